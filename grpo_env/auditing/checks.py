"""Runs an audit: the data, the verifiers' speed, and then the ranking."""

import dataclasses
import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from grpo_env.auditing.blind import blind_checks
from grpo_env.auditing.ranking import MOST_LISTED, Ranking
from grpo_env.auditing.result import Audit, Check
from grpo_env.data.tasks import problem_key
from grpo_env.environments.environment import Environment
from grpo_env.registry.host import PluginHost
from grpo_env.rewards.call import Pair
from grpo_env.rewards.verifier import Verifier
from grpo_env.task import Task

DEFAULT_TASKS = 1000
SLOW_SECONDS = 0.5
TIMED_TASKS = 3
REPLIES_FOR_A_TASK = 50  # about
SKEWED_SHARE = 0.75


def audit(env: Environment, tasks: int = DEFAULT_TASKS, seconds: float = math.inf) -> Audit:
    """Check all of the data, and the ranking on up to `tasks` tasks of each environment (0 means all).

    The ranking is left out where the verifiers' pace says that it would take more than `seconds`.
    """
    result, host = Audit(), env.host or PluginHost()
    for member in env.members():
        prefix = f"{member.name}: " if len(env.members()) > 1 else ""
        checks = _checks(member, host, tasks, seconds)
        result.checks += [dataclasses.replace(check, summary=prefix + check.summary) for check in checks]
    return result


def _checks(env: Environment, host: PluginHost, most: int, seconds: float) -> Iterator[Check]:
    if env.rubric is None:
        yield _gap(
            "this environment, like any plain gymnasium.Env, has no rubric or gold answers to build completions from"
        )
        return
    problems = {task: env.rubric.check_task(task) for task in (*env.tasks, *env.held_out)}
    unusable = [f"task {task.id}: {why}" for task, why in problems.items() if why]
    summary = f"{len(unusable)} tasks cannot be scored" if unusable else f"all {len(problems):,} tasks can be read"
    yield Check("FAIL" if unusable else "ok", summary, tuple(unusable))
    yield from _repeats(env)
    usable = [task for task, why in problems.items() if not why]
    chosen = set(random.Random(0).sample(usable, min(most or len(usable), len(usable))))
    if not (usable := [task for task in usable if task in chosen]):
        return
    references = {task: right for task in usable if (right := env.rubric.correctness.reference(task))}
    trials = [(references.get(task, "An answer."), task) for task in usable[:TIMED_TASKS]]
    paces = [_pace(verifier, trials) for verifier in env.rubric.verifiers.values()]
    yield from (check for check, _ in paces)
    if any(check.severity == "FAIL" for check, _ in paces):
        yield _gap("the ranking, since a verifier scores nothing")
    elif (needed := REPLIES_FOR_A_TASK * len(usable) * sum(pace for _, pace in paces)) > seconds:
        yield _gap(f"the ranking, which would take about {needed / 60:.0f} minutes. `grpo-env audit` checks it")
    else:
        yield from _ranking(env, host, usable, references)


def _ranking(env: Environment, host: PluginHost, tasks: Sequence[Task], references: dict[Task, str]) -> Iterator[Check]:
    if blind := [task for task in tasks if task not in references]:
        yield _gap(
            f"the ranking on {len(blind)} of {len(tasks)} tasks, which have no right answer to compare with. "
            "Add a `reference` column, or name the answer's with --answer-column"
        )
        yield from blind_checks(env, blind, host.all("probe"))
    if not references:
        return
    [(commonest, count)] = Counter(references.values()).most_common(1)
    if count > SKEWED_SHARE * len(references) >= 5:
        yield Check("warning", f"always answering {commonest[:80]!r} is right on {count} of {len(references)} tasks")
    math_verifier = host.find("verifier", "math")()

    def same(first: str, second: str) -> bool:
        is_short = max(len(first), len(second)) < 80 and not (first.isdigit() and second.isdigit())
        return first == second or (is_short and math_verifier(f"\\boxed{{{second}}}", Task(answer=first)).passed)

    yield from Ranking(env, references, same).checks(host.all("probe"))


def _gap(what: str) -> Check:
    return Check("not checked", what, is_gap=True)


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


def _pace(verifier: Verifier, pairs: Sequence[Pair]) -> tuple[Check, float]:
    """Whether the verifier works at all, and its seconds for each completion."""
    first = verifier.score(pairs)  # start-up is not the verifier's pace
    if all(verdict.status == "error" or verdict.timed_out for verdict in first):
        return Check("FAIL", f"{verifier.name} scores nothing: {first[0].reason}"), math.inf
    started = time.perf_counter()
    for pair in pairs:
        verifier.score([pair])
    if (seconds := (time.perf_counter() - started) / len(pairs)) > SLOW_SECONDS:
        return Check("warning", f"{verifier.name} is slow: {seconds:.2f} s for each completion"), seconds
    return Check("ok", f"{verifier.name} takes {1000 * seconds:.1f} ms for each completion"), seconds
