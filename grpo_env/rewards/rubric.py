"""A rubric: named verifiers with weights and gates. It combines their verdicts into a reward."""

import copy
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from grpo_env import portal
from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost
from grpo_env.rewards.call import Submission
from grpo_env.rewards.criterion import Criterion, CriterionLike
from grpo_env.rewards.executors.processes import WorkerPool
from grpo_env.rewards.loading import load_verifiers
from grpo_env.rewards.routing import Routing
from grpo_env.rewards.verdict import Cause, Reward, Verdict
from grpo_env.rewards.verifier import Verifier
from grpo_env.task import Message, Task


class Rubric:
    """The reward is the weighted sum of the parts. An error in a part that counts makes the whole an error.

        with Rubric(["math", "format:0.2"]) as rubric:
            [reward] = rubric.score(["<think>6 × 7</think><answer>42</answer>"], [Task(answer="42")])

    `host` finds the verifiers that are given by name. `workers` is a number of processes, or a pool to share with other
    rubrics. `shared` options go to every verifier that has a parameter of that name.
    """

    def __init__(
        self,
        criteria: Iterable[CriterionLike] | CriterionLike,
        *,
        host: PluginHost | None = None,
        workers: int | WorkerPool | None = None,
        shared: Mapping[str, Any] | None = None,
    ) -> None:
        listed = criteria if isinstance(criteria, Iterable) and not isinstance(criteria, str) else [criteria]
        self.criteria = tuple(map(Criterion.of, listed))
        self.verifiers = load_verifiers(self.criteria, host, workers, shared or {})
        self.routing = Routing(self.verifiers)
        self.correctness = self._correctness_check()
        self.watchers = {each.name for each in self.criteria if each.only_watches} - {*self.routing.fallbacks.values()}

    def score(
        self,
        completions: Sequence[str],
        tasks: Sequence[Task],
        messages: Sequence[Sequence[Message] | None] | None = None,
    ) -> list[Reward]:
        """`messages` are the whole episodes, where they hold more than a prompt and a completion."""
        if len(completions) != len(tasks):
            raise InputError(f"there are {len(completions)} completions and {len(tasks)} tasks. Give a task for each.")
        return portal.run(self.rewards, list(map(Submission, completions, tasks, messages or [None] * len(tasks))))

    async def rewards(self, submissions: Sequence[Submission], are_whole_groups: bool = True) -> list[Reward]:
        """Without whole groups, the parts that need one are left for `complete_group`."""
        return list(map(self.combine, await self.routing.verdicts(submissions, are_whole_groups)))

    async def complete_group(self, submissions: Sequence[Submission], rewards: Sequence[Reward]) -> list[Reward]:
        """The rewards of a group's ended episodes, with the parts that had to wait for the whole group."""
        waiting = {name for each in rewards for name, part in each.parts.items() if part.cause is Cause.NEEDS_GROUP}
        verdicts = {name: await self.verifiers[name].verdicts(submissions) for name in sorted(waiting)}
        return [
            self._with_parts(reward, {name: verdicts[name][at] for name in waiting & reward.parts.keys()})
            for at, reward in enumerate(rewards)
        ]

    def combine(self, parts: Mapping[str, Verdict]) -> Reward:
        deciding = self.routing.deciding(parts)
        failed = {name: part for name, part in deciding.items() if part.status == "error"}
        if failed.keys() - self.watchers or len(failed) == len(deciding):
            return Reward(None, self._explain(failed), None, "error", parts, next(iter(failed.values())).cause)
        scores = {name: part.score for name, part in deciding.items() if part.score is not None}
        reason = self._explain(deciding)
        if not scores:
            return Reward(None, reason, None, "skipped", parts)
        scored = [criterion for criterion in self.criteria if criterion.name in scores]
        terms = [criterion.weight * scores[criterion.name] for criterion in scored]
        shut = [criterion.name for criterion in scored if criterion.gate and scores[criterion.name] < criterion.gate]
        if shut:
            terms = [min(term, 0.0) for term in terms]  # penalties stay, or failing a gate would be a way round them
            reason = f"gate {shut[0]} not passed; {reason}"
        return Reward(math.fsum(terms), reason, self._is_correct(deciding), "scored", parts)

    def correctness_for(self, task: Task) -> Verifier:
        """The correctness check, or in a file of several kinds of task, the verifier that claims this one."""
        others = self.routing.of_other_kinds(task)
        return next(each for each in (self.correctness, *self.routing.claimants) if each not in others)

    @property
    def scores_groups(self) -> bool:
        return any(verifier.is_group for verifier in self.verifiers.values())

    def resolved_criteria(self) -> list[Criterion]:
        """Its criteria with each name looked up, so that they make the same rubric without its plugins."""
        return [replace(each, verifier=self.verifiers[each.name].definition, label=each.name) for each in self.criteria]

    def without(self, names: Container[str]) -> Self:
        """A view of the other parts, which must include the correctness check."""
        other = copy.copy(self)
        other.criteria = tuple(criterion for criterion in self.criteria if criterion.name not in names)
        other.verifiers = {name: verifier for name, verifier in self.verifiers.items() if name not in names}
        other.routing = Routing(other.verifiers)
        return other

    def close(self) -> None:
        """End the worker processes and sandboxes. Scoring again starts new ones."""
        for verifier in self.verifiers.values():
            verifier.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _correctness_check(self) -> Verifier:
        marked = [criterion.name for criterion in self.criteria if criterion.correctness]
        eligible = [name for name, each in self.verifiers.items() if not each.is_group and not each.fallback_for]
        if len(marked) > 1:
            raise InputError(f"{' and '.join(marked)} are both marked as the correctness check. Mark one.")
        if marked and marked[0] not in eligible:
            raise InputError(f"{marked[0]} ranks a group or is a fallback, so it cannot be the correctness check.")
        return self.verifiers[(marked or eligible or list(self.verifiers))[0]]

    def _is_correct(self, parts: Mapping[str, Verdict]) -> bool | None:
        if self.correctness.is_group:  # the best of a group may be wrong
            return None
        checks = (parts[each.name] for each in (self.correctness, *self.routing.claimants))
        check = next(each for each in checks if each.cause is not Cause.OTHER_KIND)
        return check.passed if check.status == "scored" else None

    def _with_parts(self, reward: Reward, more: Mapping[str, Verdict]) -> Reward:
        """Whatever an environment has added to the rubric's reward, or taken from it, stays so."""
        if not more:
            return reward
        before, after = self.combine(reward.parts), self.combine({**reward.parts, **more})
        if after.score is None or reward.score is None:
            return after
        return replace(after, score=after.score + reward.score - (before.score or 0.0), correct=reward.correct)

    def _explain(self, parts: Mapping[str, Verdict]) -> str:
        reasons = {name: part.reason or f"scored {part.score}" for name, part in parts.items()}
        return "; ".join(f"{name}: {reason}" if len(self.criteria) > 1 else reason for name, reason in reasons.items())
