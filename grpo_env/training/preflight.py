"""What is checked of the tasks and the rubric before the model loads."""

from grpo_env.auditing.checks import audit
from grpo_env.data.tasks import problem_key
from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError
from grpo_env.terminal import notice, warn
from grpo_env.training.config import GRPOConfig

_SHOWN = 5
QUICK_AUDIT_TASKS, QUICK_AUDIT_SECONDS, QUICK_AUDIT_CALLS = 12, 60, 21


def check_tasks(env: Environment, config: GRPOConfig) -> None:
    for each in (env, *env.benchmarks.values()):
        _drop_unusable_tasks(each, config)
    _check_answers_are_found(env)
    trained_on = set(map(problem_key, env.tasks)) if config.steps and env.benchmarks else set()
    for name, benchmark in env.benchmarks.items():
        if seen := sum(problem_key(task) in trained_on for task in benchmark.held_out):
            warn(f"{seen:,} of the {len(benchmark.held_out):,} tasks of the benchmark {name} are also trained on")


def check_there_is_an_evaluation(env: Environment, config: GRPOConfig) -> None:
    if not config.eval_tasks or not (env.held_out or env.benchmarks or config.eval_split != "held-out"):
        raise InputError("there are no held-out tasks to evaluate. Give --eval-data, or --eval-split all.")
    if config.eval_samples < 2 and any(member.rubric and member.rubric.scores_groups for member in env.members()):
        warn("a verifier that compares a group's replies is skipped, since each task gets one. Raise --eval-samples")


def _drop_unusable_tasks(env: Environment, config: GRPOConfig) -> None:
    """Tasks that nothing could be scored on are reported and left out. Too many of them is bad input."""
    total = len(env.tasks) + len(env.held_out)
    if not (dropped := env.drop_unusable()):
        return
    if len(dropped) > config.max_error_share * total or not all(member.tasks for member in env.members()):
        task, why = dropped[0]
        raise InputError(
            f"{len(dropped):,} of {total:,} tasks cannot be scored. Task {task.id}: {why}. "
            "Fix the data, or check --verifier and --answer-column; `grpo-env audit` lists them all."
        )
    warn(f"{len(dropped):,} of {total:,} tasks cannot be scored and are left out; `grpo-env audit` lists them all")
    for task, why in dropped[:_SHOWN]:
        warn(f"task {task.id}: {why}")


def _check_answers_are_found(env: Environment) -> None:
    """A function that reads the answer would otherwise compare every reply with None."""
    for member in env.members():
        code = member.rubric and getattr(member.rubric.correctness.definition, "__code__", None)
        reads_answer = code and {"answer", "answers", "answer_text"} & {
            *code.co_names,
            *code.co_varnames[: code.co_argcount],
        }
        if reads_answer and all(task.answer is None for task in member.tasks):
            columns = ", ".join(map(repr, member.tasks[0].columns))
            warn(f"the verifier reads the answer, and no task has one. Name it with --answer-column, from: {columns}")


def quick_audit(env: Environment) -> None:
    notice("auditing the rubric")
    result = audit(env, QUICK_AUDIT_TASKS, QUICK_AUDIT_SECONDS, search_seconds=0, judge_calls=QUICK_AUDIT_CALLS)
    if result.failures:
        warn("the audit found faults. `grpo-env audit` with the same settings shows more, and --no-audit skips this")
    for failure in result.failures[:_SHOWN]:
        warn(f"{failure.summary}. {failure.examples[0] if failure.examples else ''}")
    for gap in (check for check in result.checks if check.is_gap and result.passed):
        notice(f"not audited: {gap.summary}")
