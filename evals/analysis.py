"""Annotates traces with the behaviours in them, and turns a batch of annotations into metrics."""

import statistics
import typing
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from grpo_env.evals import marking
from grpo_env.evals.behaviours import behaviours
from grpo_env.evals.detectors.revision import Scorer, Suspect, settle
from grpo_env.registry.host import PluginHost
from grpo_env.runs.annotation import Annotation, Revision
from grpo_env.runs.rollout import Rollout
from grpo_env.terminal import warn

REVISIONS: tuple[Revision, ...] = typing.get_args(Revision)


class Analyst:
    """Built-in detectors may run in `workers` processes. Those of plugins always run in this one."""

    def __init__(self, host: PluginHost, asked_for: Collection[str] = (), workers: int = 1) -> None:
        self.behaviours = behaviours(host, asked_for)
        self._built_in = [behaviour for behaviour in self.behaviours if behaviour.is_built_in]
        self._of_plugins = [behaviour for behaviour in self.behaviours if not behaviour.is_built_in]
        self._workers = workers
        self._failed: set[str] = set()

    def annotate(self, traces: Sequence[Rollout], score: Scorer | None) -> list[Annotation]:
        """Without `score`, a trace whose answer changed keeps the verdict on that change that it came with."""
        return self.finish(traces, self.start(traces), score)

    def start(self, traces: Sequence[Rollout]) -> Iterator[marking.Reading]:
        """The first half of `annotate`, for a caller that has other work to do while workers read."""
        return marking.read_all(traces, self._built_in, self._workers)

    def finish(
        self, traces: Sequence[Rollout], readings: Iterable[marking.Reading], score: Scorer | None
    ) -> list[Annotation]:
        annotations, changes = [], []
        for trace, reading in zip(traces, readings, strict=True):
            turns, change = trace.episode.actions, reading.change
            found, failures = marking.detect(self._of_plugins, turns, reading.language)
            for name, error in (reading.failures | failures).items():
                if name not in self._failed:
                    warn(f"the behaviour {name!r} is not measured where it fails: {error}")
                    self._failed.add(name)
            marked = marking.with_marks(trace.annotation, turns, reading.found | found)
            annotations.append(replace(marked, words=reading.words, thinking_words=reading.thinking_words))
            changes.append(change._replace(trace=trace) if isinstance(change, Suspect) else change)
        return [
            replace(annotation, revision=change.revision, revised_answers=change.answers)
            for annotation, change in zip(annotations, settle(changes, score), strict=True)
        ]

    def metrics(self, records: Sequence[Rollout]) -> dict[str, float]:
        metrics = {"length/thinking_words": statistics.fmean(record.annotation.thinking_words for record in records)}
        for behaviour in self.behaviours:
            counted = [(record.annotation.behaviours[behaviour.name], record.tokens or 0) for record in records]
            if measured := [(count, tokens) for count, tokens in counted if count is not None]:
                counts, tokens = zip(*measured, strict=True)
                metrics[f"behaviour/{behaviour.name}/share"] = sum(map(bool, counts)) / len(counts)
                if sum(tokens) and not behaviour.whole:
                    metrics[f"behaviour/{behaviour.name}/per_1k"] = 1000 * sum(counts) / sum(tokens)
        revised = Counter(record.annotation.revision for record in records)
        return metrics | {f"revision/{name}": revised[name] / len(records) for name in REVISIONS[1:]}
