"""Runs an audit: the data, the verifiers' speed, and then the ranking."""

import dataclasses
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from grpo_env.auditing.ranking import MOST_LISTED, Ranking
from grpo_env.auditing.result import Audit, Check
from grpo_env.data.tasks import problem_key
from grpo_env.environments.base import Environment
from grpo_env.environments.foreign import Foreign
from grpo_env.host import PluginHost
from grpo_env.task import Task

DEFAULT_TASKS = 1000
SLOW_SECONDS = 0.5
TIMED_TASKS = 3


def audit(env: Environment, tasks: int = DEFAULT_TASKS) -> Audit:
    """Check all of the data, and the ranking on up to `tasks` tasks of each environment (0 means all)."""
    result, host = Audit(), env.host or PluginHost()
    for member in env.members():
        prefix = f"{member.name}: " if len(env.members()) > 1 else ""
        result.checks += [
            dataclasses.replace(check, summary=prefix + check.summary) for check in _checks(member, host, tasks)
        ]
    return result


def _checks(env: Environment, host: PluginHost, most: int) -> Iterator[Check]:
    if isinstance(getattr(env, "inner", env), Foreign):
        yield Check(
            "not checked", "everything: a plain gymnasium.Env has no rubric or gold answers to build completions from"
        )
        return
    problems = {task: env.rubric.check_task(task) for task in (*env.tasks, *env.held_out)}
    unusable = [f"task {task.id}: {why}" for task, why in problems.items() if why]
    summary = f"{len(unusable)} tasks cannot be scored" if unusable else f"all {len(problems):,} tasks can be read"
    yield Check("FAIL" if unusable else "ok", summary, tuple(unusable))
    yield from _repeats(env)
    usable = [task for task, why in problems.items() if not why]
    chosen = set(random.Random(0).sample(usable, min(most or len(usable), len(usable))))
    usable = [task for task in usable if task in chosen]
    references = {task: right for task in usable if (right := env.rubric.correctness.reference(task))}
    yield from _speed(env, [(references.get(task, "An answer."), task) for task in usable[:TIMED_TASKS]])
    if len(references) < len(usable):
        missing = len(usable) - len(references)
        yield Check(
            "not checked", f"the ranking on {missing} of {len(usable)} tasks, which have no `answer` or `reference`"
        )
    if references:
        yield from Ranking(env, references).checks(host.all("probe"))


def _repeats(env: Environment) -> Iterator[Check]:
    same: dict[str, list[Task]] = defaultdict(list)
    for task in env.tasks:
        same[problem_key(task)].append(task)
    leaked = [task for task in env.held_out if problem_key(task) in same]
    if leaked:
        examples = (
            f"held-out task {task.id} is training task {same[problem_key(task)][0].id}" for task in leaked[:MOST_LISTED]
        )
        yield Check("FAIL", f"{len(leaked)} of {len(env.held_out)} held-out tasks are also trained on", tuple(examples))
    else:
        yield (
            Check("ok", "no held-out task is trained on")
            if env.held_out
            else Check("not checked", "overlap: nothing is held out")
        )
    for task in env.held_out:
        if task not in leaked:
            same[problem_key(task)].append(task)
    repeated = [tasks for tasks in same.values() if len(tasks) > 1]
    examples = (
        f"tasks {', '.join(task.id for task in tasks[:8])}"
        + (", with different answers" * (len({t.answer_text for t in tasks}) > 1))
        for tasks in repeated[:MOST_LISTED]
    )
    yield (
        Check("warning", f"{len(repeated)} prompts appear more than once", tuple(examples))
        if repeated
        else Check("ok", "no task is a duplicate")
    )


def _speed(env: Environment, pairs: Sequence[tuple[str, Task]]) -> Iterator[Check]:
    for name, verifier in env.rubric.verifiers.items() if pairs else ():
        verifier.score(pairs[:1])  # start-up is not the verifier's pace
        started = time.perf_counter()
        verdicts = [verifier.score([pair])[0] for pair in pairs]
        seconds = (time.perf_counter() - started) / len(pairs)
        if all(verdict.status == "error" or verdict.timed_out for verdict in verdicts):
            yield Check("FAIL", f"{name} scores nothing: {verdicts[0].reason}")
        elif seconds > SLOW_SECONDS:
            yield Check("warning", f"{name} is slow: {seconds:.2f} s for each completion")
        else:
            yield Check("ok", f"{name} takes {1000 * seconds:.1f} ms for each completion")
