"""Going on with an evaluation that was interrupted, in the folder that it had begun."""

import contextlib
import re
import tomllib
from collections.abc import Iterator

from grpo_env.errors import InputError, RunError
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import Manifest

_MAY_CHANGE = {"server_timeout", "workers", "executor", "sandbox", "max_cut_off_share", "matmul", "vllm_memory_share"}


def finished_steps(run: Run) -> set[int]:
    """Those at which every episode got its score."""
    return {
        row["step"]
        for row in run.read_metrics()
        if "time/eval" in row
        and not any(value for name, value in row.items() if re.fullmatch("eval/(.+/)?errors", name))
    }


def check_same_evaluation(run: Run, now: Manifest, recipe: str, has_results: bool) -> None:
    """Settings may change for as long as nothing has been measured with them."""
    before = run.description()
    then, today = tomllib.loads(run.config.read_text("utf-8")), tomllib.loads(recipe)
    if before.format_version < 3:  # their defaults were others, and a changed setting is only asked for again
        then = today
    changed = [name for name in sorted({*then, *today} - _MAY_CHANGE) if then.get(name) != today.get(name)]
    differences = {
        f"another model, {before.model}": before.model != now.model,
        f"another endpoint, {before.endpoint}": before.endpoint not in (None, now.endpoint),
        "other tasks": before.tasks_hash != now.tasks_hash,
        f"other settings ({', '.join(changed)})": bool(changed) and has_results,
    }
    if what := next((what for what, differs in differences.items() if differs), None):
        raise InputError(f"{run.path} holds an evaluation of {what}. Choose a new --out.")


@contextlib.contextmanager
def saying_how_to_go_on(advice: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.args = (f"interrupted. {advice}",)
        raise
    except RunError as error:
        raise RunError(f"{str(error).rstrip('.')}. {advice}") from None
