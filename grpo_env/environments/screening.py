"""Leaves out the tasks that cannot be scored or would teach the wrong thing, before any is played."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from grpo_env.data.shown import with_options, with_system_message
from grpo_env.data.splits import problem_key, question_key
from grpo_env.data.spreadsheet_damage import spreadsheet_damage
from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.environments.task_source import LeftOut
from grpo_env.errors import InputError
from grpo_env.rewards.executors.budget import default_workers
from grpo_env.rewards.task_checks import needs_gold_answer, objection, tries_tasks
from grpo_env.task import Task, as_messages, prompt_text
from grpo_env.terminal import track

UNSCORABLE = "cannot be scored"
UNFIT = "would teach the wrong thing"
TWIN = "have a twin that is held out"
TRAINED_ON = "were trained on"


def leave_out_refused(env: Environment) -> None:
    """The tasks that a verifier refuses. What is left identifies a run's data."""
    for member in env.members():
        if member.rubric:
            _leave_out(member, UNSCORABLE, functools.partial(objection, member.rubric))


def leave_out_failing_when_tried(env: Environment, checks_gold: bool = True) -> None:
    """The tasks whose gold answer is missing or spoiled, or that a verifier can tell only by trying them."""
    for member in env.members():
        if not (rubric := member.rubric):
            continue
        _leave_out(member, UNSCORABLE, spreadsheet_damage)
        everything = [*member.tasks, *member.held_out]
        without = [task for task in everything if not task.answer_text.strip()] if checks_gold else []
        if without and (name := needs_gold_answer(rubric, without[0])):
            if len(without) == len(everything):
                raise InputError(
                    f"the verifier {name!r} reads the gold answer, and no task has one. Name its column with "
                    f"--answer-column, from: {', '.join(map(repr, without[0].columns)) or '(there are no others)'}. "
                    "If it needs none, give --waive gold_answers."
                )
            _leave_out(member, UNSCORABLE, lambda task: None if task.answer_text.strip() else "it has no gold answer")
        if tries_tasks(rubric):
            _leave_out(member, UNSCORABLE, functools.partial(objection, rubric, check="try_task"), is_slow=True)


def leave_out_bad_for_training(env: Environment) -> None:
    """The training tasks that would teach the wrong thing, or that would spoil a held-out figure."""
    held_out: dict[str, list[tuple[Environment, Task]]] = defaultdict(list)
    for benchmark in with_benchmarks(env):
        for task in benchmark.held_out:
            held_out[problem_key(task)].append((benchmark.owner(task), task))
    for member in env.members():

        def twin(task: Task, member: Environment = member) -> str | None:
            twins = (
                other for owner, other in held_out.get(problem_key(task), ()) if are_twins(member, task, owner, other)
            )
            return next((f"it is a twin of the held-out task {other.id}" for other in twins), None)

        _leave_out(member, TWIN, twin, only_training=True)
        if member.rubric and tries_tasks(member.rubric):
            misleads = functools.partial(objection, member.rubric, check="check_teaching")
            _leave_out(member, UNFIT, misleads, only_training=True, is_slow=True)


def leave_out_trained(env: Environment, trained: set[tuple[str, str]]) -> None:
    """The held-out tasks that a model has been trained on. `trained` holds the `identity_of` each such task."""
    questions = {question for question, _ in trained}
    for member in env.members():
        seen = []
        for task in member.held_out:
            if _may_have_hidden_state(member, task):
                was_trained_on = identity_of(task) in trained
            else:
                was_trained_on = problem_key(task) in questions
            if was_trained_on:
                seen.append(LeftOut(task, TRAINED_ON, "the model was trained on it", was_held_out=True))
        member.task_source.leave_out(seen)


def identity_of(task: Task) -> tuple[str, str]:
    """In a game of several turns, tasks may share a prompt and differ in what is hidden."""
    return problem_key(task), task.answer_text or str(task.get("seed", ""))


def left_out(env: Environment) -> list[LeftOut]:
    return [each for member in env.members() for each in member.task_source.left_out]


def counts(found: Sequence[LeftOut]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in Counter(each.kind for each in found).items())


def are_twins(env: Environment, task: Task, other_env: Environment, other: Task) -> bool:
    """Whether two tasks with the same `problem_key` are duplicates.

    They may not be: a verifier may add to a prompt, and a game may hide a difference.
    """
    has_same_verifiers = (
        env.rubric and other_env.rubric and env.rubric.verifiers.keys() == other_env.rubric.verifiers.keys()
    )
    if has_same_verifiers and _added_text(env, task) != _added_text(other_env, other):
        return False
    if task.answer_text and task.answer_text == other.answer_text:
        return True
    return not _may_have_hidden_state(env, task) and _system(task) == _system(other)


def _added_text(env: Environment, task: Task) -> str:
    """What the model is shown besides the task's own prompt, such as its options."""
    presented = env.rubric.correctness_for(task).methods.present(task) if env.rubric else task.prompt
    added = question_key(with_options(presented, task)).replace(question_key(task.prompt), "")
    return question_key(added.lstrip(".?!:;,"))


def _may_have_hidden_state(env: Environment, task: Task) -> bool:
    """Whether the innermost environment is multi-turn. Tools and retries around a plain task do not count."""
    return not env.layers_for(task)[-1].is_single_turn


def _system(task: Task) -> str:
    return prompt_text(
        [each for each in as_messages(with_system_message(task.prompt, task)) if each["role"] == "system"]
    )


def _leave_out(
    member: Environment,
    kind: str,
    why: Callable[[Task], str | None],
    only_training: bool = False,
    is_slow: bool = False,
) -> None:
    sides = [(task, False) for task in member.tasks]
    if not only_training:
        sides += [(task, True) for task in member.held_out]
    tasks = [task for task, _ in sides]
    reasons = map_in_threads(why, tasks) if is_slow else map(why, tasks)
    pairs = zip(sides, reasons, strict=True)
    member.task_source.leave_out([LeftOut(task, kind, reason, is_held) for (task, is_held), reason in pairs if reason])


def map_in_threads(why: Callable[[Task], str | None], tasks: Sequence[Task]) -> Iterator[str | None]:
    threads = ThreadPoolExecutor(default_workers())
    try:
        yield from track(threads.map(why, tasks), "checking tasks", len(tasks))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
