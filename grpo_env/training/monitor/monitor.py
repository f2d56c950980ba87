"""Shows a run as it trains, times its phases, copies its metrics to other trackers, and warns when it goes badly."""

import contextlib
from collections.abc import Iterator, Sequence

from grpo_env.evals.metrics import Metrics
from grpo_env.evals.recorder import Annotating, Recorder, finite
from grpo_env.runs.rollout import Group, Rollout
from grpo_env.terminal import warn
from grpo_env.training.config import GRPOConfig
from grpo_env.training.monitor.display import Display
from grpo_env.training.monitor.health import COLLAPSE_STEPS, collapse, of_tokens, why_nothing_teaches
from grpo_env.training.monitor.sinks import Sink, open_sinks
from grpo_env.training.monitor.timing import Stopwatch

IDLE_STEPS_BEFORE_WARNING = 5


class Monitor:
    def __init__(self, recorder: Recorder, config: GRPOConfig) -> None:
        self.recorder, self._config, self._is_writer = recorder, config, recorder.ranks.is_writer
        self.stopwatch = Stopwatch()
        self.latest: list[Group] = []  # the last step's groups, of all processes
        self._display = Display(config.steps)
        self._sinks: list[Sink] = []
        self._history = [_watched(metrics) for metrics in recorder.run.read_metrics() if metrics["step"]]
        self._has_learned = any(each["teaching_share"] for each in self._history)
        self._has_collapsed = False
        self._held_out = [each for metrics in recorder.run.read_metrics() for each in _held_out_accuracy(metrics)]

    @contextlib.contextmanager
    def open(self, first_step: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._is_writer:
                self._sinks = open_sinks(self.recorder.run, self._config, first_step)
                for sink in self._sinks:
                    stack.callback(sink.close)
                stack.enter_context(self._display)
            self.recorder.pass_on_notes()
            yield
            self.recorder.pass_on_notes(is_end=True)

    def doing(self, activity: str) -> None:
        self._display.doing(activity)

    def rollouts(self, groups: Sequence[Group], step: int, annotating: Annotating | None = None) -> Metrics:
        """Record a step's rollouts, and return their metrics. `annotating` is what `recorder.start` gave."""
        self.latest, metrics = self.recorder.finish(
            annotating or self.recorder.start(groups, step, "train"), step, "train"
        )
        own = [rollout for group in groups for rollout in group]
        metrics |= of_tokens(own, step, self._config.top_p, self.recorder.ranks.gather)
        if self._is_writer:
            self._warn(step, metrics, self.latest[0][0])
        return metrics

    def metrics(self, metrics: Metrics, is_late: bool = False) -> None:
        self.recorder.metrics(metrics, is_late)
        if self._is_writer:
            self._held_out += _held_out_accuracy(metrics)
            self._display.show(metrics)
            self.recorder.pass_on_notes()
            for sink in self._sinks:
                sink.log(metrics["step"], finite(metrics))

    def _warn(self, step: int, metrics: Metrics, example: Rollout) -> None:
        self._history.append(_watched(metrics))
        del self._history[COLLAPSE_STEPS:-COLLAPSE_STEPS]
        self._has_learned = self._has_learned or bool(metrics["teaching_share"])
        if not self._has_learned and step in (IDLE_STEPS_BEFORE_WARNING, self._config.steps):
            warn(f"no group has taught anything up to step {step}: {why_nothing_teaches(metrics, example)}.")
        if not self._has_collapsed and (what := collapse(self._history, self._has_learned, self._held_out)):
            self._has_collapsed = True
            warn(f"the policy may have collapsed by step {step}: {what}.")


def _watched(metrics: Metrics) -> Metrics:
    return {name: metrics.get(name) for name in ("teaching_share", "entropy", "reward/std", "accuracy")}


def _held_out_accuracy(metrics: Metrics) -> list[float]:
    return [] if metrics.get("eval/accuracy") is None else [metrics["eval/accuracy"]]
