"""Reads traces that were written earlier, by any trainer, and annotates them as `analyze` and `report` are asked to."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from grpo_env.data.columns import ColumnNames, normalised
from grpo_env.environments.build import build_rubric
from grpo_env.environments.settings import RubricSettings, Several
from grpo_env.errors import InputError, unknown
from grpo_env.evals.analysis import REVISIONS, Analyst
from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.judge import Judge
from grpo_env.evals.judged_behaviours import JudgedBehaviours
from grpo_env.evals.marking import Reading
from grpo_env.registry.host import PluginHost
from grpo_env.replies import find_thinking
from grpo_env.rewards.executors.budget import default_workers
from grpo_env.rewards.verdict import Reward
from grpo_env.rewards.verifier import Verifier
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import Traces, batched, is_run, read_rollouts
from grpo_env.runs.rollout import Rollout

BATCH_CHARACTERS = 1 << 20  # a trace's spans can take ten times the room of its text
_MAY_BE_THINKING = ("reasoning", "thinking", "thought", "thoughts", "cot", "chain_of_thought", "reasoning_trace")


class TraceSettings(RubricSettings):
    completion_column: str | None = None
    """The column that holds the completion, if it has no usual name."""
    step_column: str | None = None
    """The column that holds the training step, if it has no usual name."""
    thinking_column: str | None = None
    """The column that holds the thinking apart from the completion, if it is not `reasoning_content`; or `none`."""
    behaviour: Annotated[list[str], Several] = Field(default_factory=list)
    """One more behaviour to look for: in plain words, such as "the model gives up", for --judge to find; or the name
    of a detector that is off by default. Repeat it for several.
    """
    judge: str | None = None
    """The URL of an OpenAI-compatible endpoint. Its key is $GRPO_ENV_JUDGE_KEY."""
    judge_model: str | None = None
    """The model to ask there."""
    judge_concurrency: int = Field(default=8, ge=1)
    """The most calls to the judge at once."""


class TraceReader:
    def __init__(self, settings: TraceSettings) -> None:
        self._settings, self._host = settings, PluginHost(settings.plugin)
        self._names = ColumnNames(
            settings.prompt_column,
            settings.answer_column,
            settings.completion_column,
            settings.step_column,
            None if settings.thinking_column == "none" else settings.thinking_column,
        )
        asked_for = list(dict.fromkeys(" ".join(words.split()) for words in settings.behaviour))
        self._analyst = Analyst(self._host, asked_for, settings.workers or default_workers())
        self.judge = None
        if settings.judge or settings.judge_model:
            self.judge = Judge(settings.judge, settings.judge_model, settings.judge_concurrency)
        self.in_words = [words for words in asked_for if words not in self._host.names("behaviour")]
        for words in self.in_words:
            self._check_words(words)
        self._judged = JudgedBehaviours(self.judge, self.in_words) if self.judge and self.in_words else None
        self.behaviours = [*self._analyst.behaviours, *map(Behaviour, self.in_words)]

    def read(self, source: Traces) -> Iterator[Rollout]:
        """A run keeps its own verdicts, and a file the scores that it came with, unless a verifier is named."""
        named = self._settings.verifier
        with contextlib.ExitStack() as stack:
            verifier = None
            if named or not is_run(source):
                settings = self._settings.replace(verifier=named or "math")
                verifier = stack.enter_context(build_rubric(settings, self._host)).correctness
            traces = read_rollouts(source, self._names)
            if not (is_run(source) or self._settings.thinking_column):
                traces = map(_with_no_thinking_left_out, traces)
            yield from self._annotated(traces, verifier)

    def read_benchmark(self, run: Run) -> Iterator[Rollout]:
        """A further benchmark has a rubric of its own, so it always keeps its verdicts."""
        return self._annotated(run.read_rollouts(), None)

    def _annotated(self, traces: Iterable[Rollout], verifier: Verifier | None) -> Iterator[Rollout]:
        """Workers read one batch while the batch before it is scored and handed on."""
        waiting = None
        for batch in batched(traces, lambda trace: len(trace.completion), BATCH_CHARACTERS):
            started = batch, self._analyst.start(batch)
            if waiting:
                yield from self._finished(*waiting, verifier)
            waiting = started
        if waiting:
            yield from self._finished(*waiting, verifier)

    def _finished(self, batch: list[Rollout], readings: Iterator[Reading], verifier: Verifier | None) -> list[Rollout]:
        if verifier:
            batch = _with_correctness(batch, verifier, keeps_scores=not self._settings.verifier)
        annotations = self._analyst.finish(batch, readings, verifier.score if verifier else None)
        batch = [replace(trace, annotation=found) for trace, found in zip(batch, annotations, strict=True)]
        return self._judged.marked(batch) if self._judged else batch

    def _check_words(self, words: str) -> None:
        if not words or words in (*REVISIONS, "cut_off"):
            raise InputError(f'--behaviour {words!r} describes nothing new. Give words such as "the model gives up".')
        if not self.judge:
            advice = "To have a model find a behaviour that you give in words, add --judge URL and --judge-model NAME."
            raise unknown("detector", words, self._host.names("behaviour"), advice)


def _with_no_thinking_left_out(trace: Rollout) -> Rollout:
    """A `reasoning` column may as well be a data set's worked solution, and either guess would give false rates."""
    for column, cell in trace.row.values.items():
        may_be_thinking = normalised(column) in _MAY_BE_THINKING and isinstance(cell, str)
        if may_be_thinking and cell.strip() not in trace.completion and not find_thinking(trace.completion):
            raise InputError(
                f"{trace.row.where}: the column {column!r} may hold the model's thinking. "
                f"Give --thinking-column {column!r} if it does, and --thinking-column none if it does not."
            )
    return trace


def _with_correctness(traces: Sequence[Rollout], verifier: Verifier, keeps_scores: bool) -> list[Rollout]:
    """The traces with `correct` set by the verifier. Each keeps the score that it was trained with."""
    checked = list(traces)
    if not keeps_scores:
        checked = [replace(each, reward=replace(each.reward, correct=None), scored_by="") for each in traces]
    undecided = [at for at, each in enumerate(checked) if each.reward.correct is None]
    if keeps_scores:
        undecided = [at for at in undecided if checked[at].reward.status != "error"]
    places = [at for at in undecided if not verifier.objection(checked[at].task)]
    verdicts = verifier.score([(checked[at].completion, checked[at].task) for at in places])
    for at, verdict in zip(places, verdicts, strict=True):
        if verdict.status == "scored":
            stored = checked[at].reward
            parts = {verifier.name: verdict} | {
                name: part for name, part in stored.parts.items() if name != verifier.name
            }
            checked[at] = replace(checked[at], reward=Reward(stored.score, verdict.reason, verdict.passed, parts=parts))
    return checked
