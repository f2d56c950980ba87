"""Annotates traces with the behaviours in them, and turns a batch of annotations into metrics."""

import typing
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_env.errors import describe_theirs
from grpo_env.evals.revision import Revision, Scorer, between_tries, revisions
from grpo_env.evals.spans import Span, as_spans
from grpo_env.hooks import Definition, mark_of
from grpo_env.host import PluginHost
from grpo_env.replies import thinking
from grpo_env.task import Task
from grpo_env.terminal import warn

Annotation = dict[str, Any]
REVISIONS: tuple[Revision, ...] = typing.get_args(Revision)
MOST_SPANS_KEPT = 200


@dataclass(frozen=True)
class Behaviour:
    name: str
    detect: Definition
    whole: bool = False  # it is a property of a whole trace, so a rate for each 1,000 tokens means nothing
    asked_by: str | None = None  # matches the prompts and verifier names that ask for it


def behaviours(host: PluginHost) -> list[Behaviour]:
    found = [
        Behaviour(name, d, **(mark.traits if (mark := mark_of(d)) else {})) for name, d in host.all("behaviour").items()
    ]
    return sorted(found, key=lambda behaviour: (behaviour.name != "reflection", behaviour.name != "self_correction"))


class Analyst:
    def __init__(self, host: PluginHost) -> None:
        self.behaviours = behaviours(host)
        self._failed: set[str] = set()

    def annotate(
        self, records: Sequence[Mapping[str, Any]], tasks: Sequence[Task], score: Scorer | None
    ) -> list[Annotation]:
        """Each record has a `completion`. Without `score`, a record keeps the `revision` that it has."""
        texts = [record["completion"] for record in records]
        changes = revisions(texts, tasks, score) if score else [record.get("revision", "unknown") for record in records]
        annotations = []
        for record, change in zip(records, changes, strict=True):
            tries = record.get("tries") or ()
            turns = [*(action for action, _ in record.get("earlier_turns") or ()), record["completion"]]
            annotations.append(self._detect(turns) | {"revision": between_tries(tries) if len(tries) > 1 else change})
        return annotations

    def _detect(self, turns: Sequence[str]) -> Annotation:
        counts: dict[str, int | None] = {}
        spans = []
        for behaviour in self.behaviours:
            found = self._spans(behaviour, turns)
            counts[behaviour.name] = None if found is None else len(found)
            for turn, span in (found or [])[:MOST_SPANS_KEPT]:
                place = {"start": span.start, "end": span.end} | ({"turn": turn} if turn < len(turns) - 1 else {})
                text = turns[turn][span.start : span.end][:200]
                spans.append({"behaviour": behaviour.name, "kind": span.kind or behaviour.name, **place, "text": text})
        return {
            "reflection": bool(counts.get("reflection")),
            "self_correction": bool(counts.get("self_correction")),
            "behaviours": counts,
            "words": sum(len(turn.split()) for turn in turns),
            "thinking_words": sum(len(thinking(turn).split()) for turn in turns),
            "spans": spans,
        }

    def _spans(self, behaviour: Behaviour, turns: Sequence[str]) -> list[tuple[int, Span]] | None:
        """A detector that fails must not end a run, and must not read as "absent" either."""
        try:
            spans = []
            for turn, text in enumerate(turns):  # in a comprehension, our own frame would be named as the plugin's
                spans += [(turn, span) for span in as_spans(behaviour.detect(text), text)]
            return spans
        except Exception as error:
            if behaviour.name not in self._failed:
                warn(f"the behaviour {behaviour.name!r} is not measured where it fails: {describe_theirs(error)}")
            self._failed.add(behaviour.name)
            return None

    def metrics(self, records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """For annotated records that have `tokens`."""
        metrics = {"length/thinking_words": sum(record["thinking_words"] for record in records) / len(records)}
        for behaviour in self.behaviours:
            if measured := [record for record in records if record["behaviours"][behaviour.name] is not None]:
                counts = [record["behaviours"][behaviour.name] for record in measured]
                metrics[f"behaviour/{behaviour.name}/share"] = sum(map(bool, counts)) / len(counts)
                if not behaviour.whole:
                    metrics[f"behaviour/{behaviour.name}/per_1k"] = (
                        1000 * sum(counts) / sum(r["tokens"] for r in measured)
                    )
        changes = Counter(record["revision"] for record in records)
        return metrics | {f"revision/{name}": changes[name] / len(records) for name in REVISIONS[1:]}
