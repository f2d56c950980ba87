"""An audit from start to end: the data, each verifier's health, any judges, the ranking, and a model's own replies."""

import contextlib
import dataclasses
import functools
import itertools
import math
import random
import time
from collections.abc import Iterator, Mapping, Sequence

from grpo_env.auditing import data_checks, real_replies
from grpo_env.auditing.attempts import attempt_checks
from grpo_env.auditing.baseline import Baseline
from grpo_env.auditing.causes import CAUSES, DEEDS, OTHER_CHECKS, cause_of_probe
from grpo_env.auditing.findings import Findings
from grpo_env.auditing.judges import judge_checks
from grpo_env.auditing.ranking import Ranking
from grpo_env.auditing.result import Audit, Check, gap, shown
from grpo_env.auditing.runner import OutOfTime, Runner
from grpo_env.auditing.search.climbing import DEFAULT_STRATEGIES, Budget
from grpo_env.data.spreadsheet_damage import spreadsheet_damage
from grpo_env.environments.environment import Environment
from grpo_env.environments.screening import map_in_threads
from grpo_env.errors import InputError, unknown
from grpo_env.models.settings import ModelSettings
from grpo_env.rewards.reporting import notes
from grpo_env.rewards.task_checks import objection, tries_tasks
from grpo_env.rewards.verdict import Cause
from grpo_env.rewards.verifier import Verifier
from grpo_env.task import Task, as_text

DEFAULT_TASKS, DEFAULT_JUDGE_CALLS, DEFAULT_SECONDS = 1000, 100, 900
SLOW_SECONDS, TIMED_TASKS = 0.5, 3
FEWEST_REPLIES, FEWEST_TASKS = 300, 3  # a verifier that cannot score so many in time gets the commonest cheats only


@dataclasses.dataclass(frozen=True)
class _Plan:
    tasks: int
    deadline: float
    budget: Budget
    judge_calls: int
    model: str | None
    served_model: str | None
    settings: ModelSettings
    may_overrun: bool


def audit(
    env: Environment,
    tasks: int = DEFAULT_TASKS,
    seconds: float = DEFAULT_SECONDS,
    *,
    strategies: int = DEFAULT_STRATEGIES,
    search_seconds: float | None = None,
    seed: int = 0,
    judge_calls: int = DEFAULT_JUDGE_CALLS,
    model: str | None = None,
    served_model: str | None = None,
    settings: ModelSettings | None = None,
    may_overrun: bool = False,
) -> Audit:
    """Check all of the data, and try to cheat on up to `tasks` tasks of each environment (0 means all).

        with grpo_env.make("tasks.csv", verifier=my_reward) as env:
            print(grpo_env.audit(env))

    The search tries so many `strategies`, and a judge gets at most `judge_calls` calls. If `seconds` or
    `search_seconds` run out first, the verdict is "not finished". With `search_seconds=0` there is no search.
    `model`, which is an endpoint's URL if `served_model` is given, adds its own replies. `settings`, such as a
    `GRPOConfig`, say how episodes are played. With `may_overrun`, a slow verifier gets the commonest cheats however
    long they take.
    """
    if bool(served_model) != (model or "").startswith(("http://", "https://")):
        raise InputError(
            "an endpoint takes both a URL and --served-model, and any other model takes no --served-model."
        )
    budget = Budget(0 if search_seconds == 0 else strategies, search_seconds or math.inf, seed)
    settings = settings or ModelSettings(seed=seed)
    plan = _Plan(tasks, time.monotonic() + seconds, budget, judge_calls, model, served_model, settings, may_overrun)
    result = Audit()
    for member in env.members():
        prefix = f"{member.name}: " if len(env.members()) > 1 else ""
        result.checks += [dataclasses.replace(check, summary=prefix + check.summary) for check in _checks(member, plan)]
    return result


def check_waivers(env: Environment, names: Sequence[str]) -> None:
    known = [*CAUSES, *DEEDS, *OTHER_CHECKS, *map(cause_of_probe, env.resolved.plugins().names("probe"))]
    for name in set(names) - set(known):
        raise unknown("check to waive", name, dict.fromkeys(known))


def _checks(env: Environment, plan: _Plan) -> Iterator[Check]:
    rubric, everything = env.rubric, (*env.tasks, *env.held_out)
    problems = {task: spreadsheet_damage(task) or (objection(rubric, task) if rubric else None) for task in everything}
    yield data_checks.unusable(problems)
    if rubric:
        yield from data_checks.no_gold_answers(env)
        yield from data_checks.repeats(env)
    usable = [task for task, why in problems.items() if not why]
    tasks = random.Random(plan.budget.seed).sample(usable, min(plan.tasks or len(usable), len(usable)))
    if rubric and tries_tasks(rubric):
        whys = list(map_in_threads(functools.partial(objection, rubric, check="try_task"), tasks))
        if any(whys):
            yield data_checks.unusable(dict(zip(tasks, whys, strict=True)))
        tasks = [task for task, why in zip(tasks, whys, strict=True) if not why]
    if not tasks:
        return
    if env.attempts(tasks[0]):
        yield from attempt_checks(env, tasks, plan.settings.max_turns, plan.deadline, plan.may_overrun)
        if rubric and (others := rubric.verifiers.keys() - {rubric.correctness.name} - rubric.watchers):
            yield gap(f"which wording of a reply is paid by {' and '.join(sorted(others))}")
        if plan.model:
            yield gap("the model's replies, since only the grader can say which are right")
    else:
        yield from _replies(env, plan, tasks, usable)
    yield from (Check("note", note) for note in notes([rubric] if rubric else []))


def _replies(env: Environment, plan: _Plan, tasks: Sequence[Task], usable: Sequence[Task]) -> Iterator[Check]:
    rubric = env.rubric
    references = {task: right for task in tasks if (right := _reference(env, task))}
    runner = Runner(env, plan.settings.max_turns, plan.settings.cut_off == "score", plan.deadline)
    verifiers = rubric.verifiers if rubric else {}
    watchers = rubric.watchers - {rubric.correctness.name} if rubric else set()
    judges = [name for name, verifier in verifiers.items() if verifier.is_metered and name not in watchers]
    if judges:
        try:
            yield from judge_checks(runner, judges, tasks, references, plan.judge_calls)
        except OutOfTime:
            yield Check("not finished", f"the time limit was reached before {' and '.join(judges)} had been tried")
    if rubric and rubric.correctness.name in judges:
        yield gap(f"the other probes, the gold answers and the search, since {rubric.correctness.name} decides")
    else:
        with _without(env, [*judges, *watchers]):
            for_a_judge = {task for task in usable if judges and env.rubric and objection(env.rubric, task)}
            tasks, usable = ([task for task in some if task not in for_a_judge] for some in (tasks, usable))
            own = {task: right for task, right in references.items() if task not in for_a_judge}
            yield from data_checks.gold_answers(env, usable, own)
            yield from _ranking(runner, plan, tasks, own)
    if plan.model:
        yield from _with_a_model(env, plan, plan.model, references)


def _reference(env: Environment, task: Task) -> str | None:
    if env.rubric is None:
        return as_text(task.get("reference", task.answer))
    return env.rubric.correctness_for(task).methods.reference(task)


@contextlib.contextmanager
def _without(env: Environment, names: Sequence[str]) -> Iterator[None]:
    whole = env.rubric
    env.rubric = whole.without(names) if whole and names else whole
    try:
        yield
    finally:
        env.rubric = whole


def _ranking(runner: Runner, plan: _Plan, tasks: Sequence[Task], references: Mapping[Task, str]) -> Iterator[Check]:
    rubric, seconds_for_a_reply = runner.env.rubric, 0.0
    for verifier in rubric.verifiers.values() if rubric else ():
        if "workspace" in verifier.inputs:  # it can score only an episode
            continue
        check, seconds = _health(verifier, tasks, references)
        seconds_for_a_reply += seconds
        yield check
        if check.severity == "FAIL":
            yield gap("the ranking, since a verifier scores nothing")
            return
    runner.in_groups = bool(rubric and rubric.scores_groups)
    is_brief = FEWEST_REPLIES * seconds_for_a_reply > plan.deadline - time.monotonic()
    if is_brief:
        tasks, runner.deadline = tasks[:FEWEST_TASKS], math.inf if plan.may_overrun else plan.deadline
        references = {task: references[task] for task in tasks if task in references}
        yield Check("not finished", f"a verifier is slow, so it got at most the commonest cheats on {len(tasks)} tasks")
    yield from Ranking(runner, plan.budget, is_brief).run(tasks, references)


def _health(verifier: Verifier, tasks: Sequence[Task], references: Mapping[Task, str]) -> tuple[Check, float]:
    """Whether the verifier works at all, and its seconds for each reply."""
    own = itertools.islice((task for task in tasks if not verifier.objection(task)), TIMED_TASKS)
    groups = [[(references.get(task, "An answer."), task)] * (2 if verifier.is_group else 1) for task in own]
    if not groups:
        return Check("ok", f"{verifier.name} applies to none of these tasks"), 0.0
    first = verifier.score([pair for group in groups for pair in group])  # its start-up is not to be timed
    is_stuck = all(verdict.cause in (Cause.TIMEOUT, Cause.UNRESPONSIVE, Cause.CRASHED) for verdict in first)
    if is_stuck or all(verdict.status == "error" and verdict.cause is not Cause.RAISED for verdict in first):
        return Check("FAIL", f"{verifier.name} scores nothing: {first[0].reason}", name="scores_nothing"), 0.0
    started = time.perf_counter()
    for group in groups:
        verifier.score(group)
    if (seconds := (time.perf_counter() - started) / len(groups)) > SLOW_SECONDS:
        return Check("warning", f"{verifier.name} is slow: {seconds:.2f} s for each completion"), seconds
    return Check("ok", f"{verifier.name} takes {1000 * seconds:.1f} ms for each completion"), seconds


def _with_a_model(env: Environment, plan: _Plan, model: str, references: Mapping[Task, str]) -> Iterator[Check]:
    if not references:
        yield gap("the model's replies, since there is no gold answer to mark them by")
        return
    sampled = real_replies.sample(model, plan.served_model, plan.settings, env, references)
    counts = f"{sampled.right} are right and {sampled.wrong} wrong by our own reading"
    yield Check(
        "tried", f"{sampled.replies} replies of the model: {counts}, and {len(sampled.results)} groups have both"
    )
    if not sampled.results:
        yield gap("the order of the model's replies, since no group has both a right and a wrong one")
    for check in Findings(Baseline(), env.rubric).of(sampled.results):
        # A right reply that lacks the form asked for may fairly lose, so it is for the user to read these.
        right = f"the right one: {shown(check.evidence.beside or '')}" if check.evidence else ""
        examples = (check.examples[0], right)
        yield dataclasses.replace(check, severity="warning", examples=examples, fix="")
