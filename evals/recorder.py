"""Gathers the rollouts of all processes, finds their behaviours, and writes them and their metrics to the run."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from grpo_env.environments.environment import Environment, rubrics_of
from grpo_env.environments.toolbox import Toolbox
from grpo_env.environments.wrapper import layers
from grpo_env.errors import RunError
from grpo_env.evals.analysis import Analyst
from grpo_env.evals.metrics import Metrics, summarise
from grpo_env.evals.statistics.intervention import effect, headline
from grpo_env.ranks import Ranks
from grpo_env.rewards import reporting
from grpo_env.rewards.executors.budget import default_workers
from grpo_env.runs.annotation import Annotation, Intervention
from grpo_env.runs.folder import Run
from grpo_env.runs.rollout import Group, Split
from grpo_env.terminal import notice


class Recorder:
    """All processes call its methods together, and one of them writes."""

    def __init__(self, run: Run, env: Environment, ranks: Ranks) -> None:
        self.run, self._env, self.ranks = run, env, ranks
        self.analyst = Analyst(env.resolved.plugins(), workers=default_workers())
        boxes = [each for member in env.members() for each in layers(member) if isinstance(each, Toolbox)]
        self._tools = list(dict.fromkeys(name for box in boxes for name in box.tools))
        self._usage = reporting.usage(rubrics_of(env))
        self._noted: set[str] = set()

    def rollouts(self, groups: Sequence[Group], step: int, split: Split) -> tuple[list[Group], Metrics]:
        """Returns the groups of all processes as they were recorded, and their metrics."""
        return self.finish(self.start(groups, step, split), step, split)

    def start(self, groups: Sequence[Group], step: int, split: Split) -> "Annotating":
        """Sets workers to read the rollouts, if there is much text. The update can run before `finish` is called."""
        own = [[each.as_recorded(step, split, self._env.owner(each.task).name) for each in group] for group in groups]
        return Annotating(own, self._env, self.analyst)

    def finish(self, annotating: "Annotating", step: int, split: Split) -> tuple[list[Group], Metrics]:
        gathered = [group for theirs in self.ranks.gather(annotating.groups()) for group in theirs]
        if self.ranks.is_writer:
            with self._writing():
                self.run.write_rollouts(step, split, gathered)
        metrics = summarise(gathered, len(self._env.members()) > 1, self._tools)
        metrics |= self.analyst.metrics([each for group in gathered for each in group])
        return gathered, metrics | self._new_usage()

    def intervention(self, records: Sequence[Intervention]) -> None:
        gathered = [record for theirs in self.ranks.gather(records) for record in theirs]
        if self.ranks.is_writer:
            with self._writing():
                self.run.write_intervention(gathered)
            if found := effect(gathered):
                notice(f"intervention: {headline(found)}")

    def metrics(self, metrics: Metrics, is_late: bool = False) -> None:
        """Late metrics join the line that their step may already have."""
        if self.ranks.is_writer:
            line = dict.fromkeys(metrics) | finite(metrics)
            with self._writing():
                if is_late:
                    self.run.amend_metrics(metrics["step"], line)
                else:
                    self.run.append_metrics(line)

    def pass_on_notes(self, is_end: bool = False) -> None:
        """Each of the verifiers' notes when it first appears, and all at the end with their final counts."""
        for note in reporting.notes(rubrics_of(self._env)) if self.ranks.is_writer else ():
            kind = re.sub(r"[\d,]+", "", note)
            if is_end or kind not in self._noted:
                self._noted.add(kind)
                notice(note)

    def _new_usage(self) -> Metrics:
        """What the verifiers of all processes have spent since this was last asked."""
        before, self._usage = self._usage, reporting.usage(rubrics_of(self._env))
        spent = self.ranks.gather({name: total - before[name] for name, total in self._usage.items()})
        return {f"usage/{name}": sum(each.get(name, 0) for each in spent) for name in self._usage}

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write in {self.run.path}: {error.strerror}. Free some space.") from error


class Annotating:
    """Groups whose behaviours are being marked. Each environment's own verifier decides its revisions."""

    def __init__(self, groups: Sequence[Group], env: Environment, analyst: Analyst) -> None:
        self._groups, self._analyst, self._started = groups, analyst, []
        for member in env.members():
            own = [each for group in groups for each in group if each.environment == member.name]
            self._started.append((member, own, analyst.start(own)))

    def groups(self) -> list[Group]:
        """Waits for the workers."""
        annotations: dict[str, Iterator[Annotation]] = {}
        for member, own, readings in self._started:
            check = member.rubric and member.rubric.correctness
            score = check.score if check and not check.is_metered and not check.is_group else None
            annotations[member.name] = iter(self._analyst.finish(own, readings, score))
        return [
            [replace(each, annotation=next(annotations[each.environment])) for each in group] for group in self._groups
        ]


def finite(metrics: Metrics) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
