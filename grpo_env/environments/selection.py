"""Which of the tasks that the settings name are trained on, and which are held out."""

import functools
from collections.abc import Callable, Sequence

from grpo_env.data.columns import ColumnNames
from grpo_env.data.splits import HoldOut, Sides, split
from grpo_env.data.tasks import TaskData, load_tasks
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.environments.task_source import TaskSource
from grpo_env.errors import InputError, unknown
from grpo_env.rewards.rubric import Rubric
from grpo_env.rewards.task_checks import adopter
from grpo_env.task import Task
from grpo_env.terminal import notice


def select_tasks(
    settings: EnvironmentSettings,
    tasks: TaskData,
    held_out: TaskData | None,
    rubric: Rubric | None,
    is_test_set: bool = False,
    read: Callable[[str], TaskData] = str,
) -> TaskSource:
    """`tasks` and `held_out` are the environment's own, which the settings may replace by what `read` gives."""
    if isinstance(settings.eval_data, list):
        raise InputError("an [[environment]] table takes one `eval_data`. List several at the top of the recipe.")
    names = ColumnNames(settings.prompt_column, settings.answer_column)
    adopt = adopter(rubric)
    if settings.data:
        tasks, held_out = read(settings.data), None
    if settings.eval_data:
        held_out = read(settings.eval_data)
    loaded = _at_levels(load_tasks(tasks, names, adopt), settings.level)
    is_all_test = is_test_set and not settings.data and settings.hold_out == "auto"
    if held_out is None:
        rule: HoldOut = "all" if is_all_test else settings.hold_out
        split_by = functools.partial(_split, loaded, settings)
        return TaskSource(*split_by(rule), rule=rule, split=split_by)
    if settings.eval_data and settings.eval_data == settings.data:
        held = list(loaded)
    else:
        held = _at_levels(load_tasks(held_out, names, adopt), settings.level)
    return TaskSource([] if is_all_test else _chosen(loaded, settings), held)


def _split(tasks: list[Task], settings: EnvironmentSettings, rule: HoldOut) -> Sides:
    training, held = split(tasks, rule)
    return _chosen(training, settings), held


def _chosen(tasks: list[Task], settings: EnvironmentSettings) -> list[Task]:
    return _at_pass_rates(tasks, *settings.pass_rate_range()) if settings.pass_rate and tasks else tasks


def _at_levels(tasks: list[Task], levels: Sequence[int]) -> list[Task]:
    wanted = set(map(str, levels))
    kept = [task for task in tasks if not wanted or str(task.get("level")).removeprefix("Level ") in wanted]
    if tasks and not kept:
        raise unknown("level", str(levels[0]), {str(task["level"]) for task in tasks if "level" in task})
    return kept


def _at_pass_rates(tasks: list[Task], low: float, high: float) -> list[Task]:
    rates = [(task, _pass_rate(task)) for task in tasks if task.get("pass_rate", "") != ""]
    if not rates:
        raise InputError(
            "--pass-rate needs a pass_rate column. `grpo-env eval MODEL --data FILE --eval-split all --eval-samples 8` "
            "writes the tasks with one, as tasks.jsonl."
        )
    if not (kept := [task for task, rate in rates if low <= rate <= high]):
        seen = ", ".join(f"{rate:g}" for rate in sorted({rate for _, rate in rates})[:12])
        raise InputError(f"no training task has a pass rate from {low:g} to {high:g}. Theirs are: {seen}.")
    unmeasured = f"; {len(tasks) - len(rates):,} have none" if len(rates) < len(tasks) else ""
    notice(f"{len(kept):,} of {len(tasks):,} training tasks have a pass rate from {low:g} to {high:g}{unmeasured}")
    return kept


def _pass_rate(task: Task) -> float:
    try:
        return float(task["pass_rate"])
    except (TypeError, ValueError):
        raise InputError(
            f"task {task.id} has the pass_rate {task['pass_rate']!r}. Write a share, such as 0.25."
        ) from None
