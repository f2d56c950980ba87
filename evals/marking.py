"""Marks behaviours in the text of traces. With much text, the built-in detectors run on every core."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from grpo_env.environments.episode import Episode
from grpo_env.errors import describe_plugin_error
from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.detectors.language import Language, language_of
from grpo_env.evals.detectors.revision import Change, Suspect, examine
from grpo_env.evals.detectors.spans import Span, as_spans
from grpo_env.evals.workers import shared_workers
from grpo_env.replies import Family, add_family, count_words, thinking_text
from grpo_env.replies.families import added_families
from grpo_env.runs.annotation import Annotation, Highlight
from grpo_env.runs.reading import batched
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task

MOST_SPANS_KEPT = 200
LONGEST_QUOTE = 200
CHARACTERS_A_JOB = 1 << 16
CHARACTERS_WORTH_WORKERS = 1 << 19  # half a second's work, which is about what starting them takes

Found = list[tuple[int, Span]] | None
"""Each span of one behaviour, with the number of its turn. None where the behaviour was not measured."""


@dataclass(frozen=True)
class Reading:
    """What the built-in detectors make of a trace's text alone."""

    language: Language | None
    found: dict[str, Found]
    failures: dict[str, str]
    words: int
    thinking_words: int
    change: Change | Suspect


def read_all(traces: Sequence[Rollout], behaviours: Sequence[Behaviour], workers: int) -> Iterator[Reading]:
    """Any workers start at once, so the caller may do other work before it takes the readings."""
    if workers == 1 or sum(map(_characters, traces)) < CHARACTERS_WORTH_WORKERS:
        return (_read(trace, behaviours) for trace in traces)
    jobs = batched(map(_text_alone, traces), _characters, CHARACTERS_A_JOB)
    done = shared_workers(workers).map(functools.partial(_read_in_worker, behaviours, added_families()), jobs)
    return (reading for job in done for reading in job)


def detect(
    behaviours: Sequence[Behaviour], turns: Sequence[str], language: Language | None
) -> tuple[dict[str, Found], dict[str, str]]:
    """What each detector finds, and the errors of those that fail. Those must not end a run, or read as "absent"."""
    found: dict[str, Found] = dict.fromkeys(behaviour.name for behaviour in behaviours)
    failures = {}
    for behaviour in behaviours:
        if behaviour.detect and (not behaviour.languages or language in (None, *behaviour.languages)):
            try:
                spans = []
                for turn, text in enumerate(turns):  # a comprehension's frame would be named as the plugin's
                    spans += [(turn, span) for span in as_spans(behaviour.detect(text), text)]
                found[behaviour.name] = spans
            except Exception as error:
                failures[behaviour.name] = describe_plugin_error(error)
    return found, failures


def with_marks(annotation: Annotation, turns: Sequence[str], found: Mapping[str, Found]) -> Annotation:
    """What the annotation says of other behaviours stays: a run may have had a plugin that is not loaded now."""
    highlights = [span for span in annotation.spans if span.behaviour not in found]
    for name, spans in found.items():
        for turn, span in (spans or [])[:MOST_SPANS_KEPT]:
            quote = turns[turn][span.start : span.end][:LONGEST_QUOTE]
            earlier = turn if turn < len(turns) - 1 else None
            highlights.append(Highlight(name, span.kind or name, span.start, span.end, quote, earlier))
    counts = {name: None if spans is None else len(spans) for name, spans in found.items()}
    return replace(annotation, behaviours={**annotation.behaviours, **counts}, spans=highlights)


def _read(trace: Rollout, behaviours: Sequence[Behaviour]) -> Reading:
    turns = trace.episode.actions
    language = language_of("\n".join(turns))
    found, failures = detect(behaviours, turns, language)
    thinking_words = sum(count_words(thinking_text(turn)) for turn in turns)
    return Reading(language, found, failures, sum(map(count_words, turns)), thinking_words, examine(trace, language))


def _read_in_worker(behaviours: Sequence[Behaviour], families: Sequence[Family], job: list[Rollout]) -> list[Reading]:
    for family in families:
        add_family(family)
    return [_read(trace, behaviours) for trace in job]


def _text_alone(trace: Rollout) -> Rollout:
    """A task's columns may be large, or hold objects that cannot be sent to another process."""
    episode = Episode(Task(prompt=trace.task.text), trace.episode.actions, tries=trace.episode.tries)
    return Rollout(episode, cut_off=trace.cut_off)


def _characters(trace: Rollout) -> int:
    return sum(map(len, trace.episode.actions))
