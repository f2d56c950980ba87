"""What a rubric's verifiers say of a task, before any reply to it."""

import inspect
from collections.abc import Callable, Iterator

from grpo_env.registry.binding import entry_point, parameters
from grpo_env.rewards.call import harmless_reply
from grpo_env.rewards.rubric import Rubric
from grpo_env.rewards.verdict import Reward
from grpo_env.rewards.verifier import TaskCheck, Verifier
from grpo_env.task import Task


def objection(rubric: Rubric, task: Task, check: TaskCheck = "check_task") -> str | None:
    """What the first verifier that counts holds against the task, or None. One with a fallback does not count."""
    others = rubric.routing.of_other_kinds(task)
    for name, verifier in rubric.verifiers.items():
        is_paid = name not in rubric.watchers or verifier is rubric.correctness
        counts = is_paid and verifier not in others and name not in rubric.routing.fallbacks
        if counts and (problem := verifier.objection(task, check)):
            return problem
    return None


def tries_tasks(rubric: Rubric) -> bool:
    """Whether a verifier has checks that take real work."""
    return any(each.defines("try_task") or each.defines("check_teaching") for each in rubric.verifiers.values())


def adopter(rubric: Rubric | None) -> Callable[[Task], Task] | None:
    """Lets each verifier read a task's row in the schema that it knows."""
    if rubric is None:
        return None

    def adopt(task: Task) -> Task:
        for verifier in rubric.verifiers.values():
            task = verifier.methods.adopt(task)
        return task

    return adopt


def needs_gold_answer(rubric: Rubric, without_one: Task) -> str | None:
    """The name of a verifier that reads the answer, and does not skip a task that has none."""
    for name, verifier in _answer_readers(rubric):
        [verdict] = verifier.score([(harmless_reply(without_one), without_one)])
        if verdict.status != "skipped":
            return name
    return None


def unless_gold_is_missing(rubric: Rubric, task: Task, reward: Reward) -> Reward:
    """For tasks that come with their replies, unscreened: a score against no gold answer becomes an error."""
    if task.answer_text.strip():
        return reward
    for name, _ in _answer_readers(rubric):
        if name in reward.parts and reward.parts[name].status == "scored":
            reason = (
                f"the verifier {name!r} reads the gold answer, and this task has none. Name its column with "
                "answer_column. If the verifier can do without one, give it the parameter `answer=None`"
            )
            return Reward(None, reason, status="error")
    return reward


def _answer_readers(rubric: Rubric) -> Iterator[tuple[str, Verifier]]:
    for name, verifier in rubric.verifiers.items():
        is_paid = name not in rubric.watchers or verifier is rubric.correctness
        if is_paid and not verifier.is_metered and _reads_the_answer(verifier):
            yield name, verifier


def _reads_the_answer(verifier: Verifier) -> bool:
    """A class with a `check_task` says for itself what it needs, and so does a parameter with a default."""
    if hasattr(verifier.definition, "check_task"):
        return False
    function = getattr(verifier.definition, "foreign_function", None) or entry_point(verifier.definition)
    named = parameters(function)
    if given := [named[name] for name in ("answer", "answers", "ground_truth", "solution") if name in named]:
        return given[0].default is inspect.Parameter.empty
    if (code := getattr(function, "__code__", None)) is None:
        return False
    codes = [code, *filter(inspect.iscode, code.co_consts)]  # with its comprehensions
    return any({"answer", "answer_text"} & set(each.co_names) for each in codes)
