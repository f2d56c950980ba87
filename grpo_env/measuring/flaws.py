"""Why an evaluation's figure should not be used as it stands."""

from collections.abc import Iterator

from grpo_env.evals.settings import EvalSettings
from grpo_env.evals.statistics.coverage import coverage_of
from grpo_env.rewards.verdict import Cause
from grpo_env.runs.folder import Run

FEWEST_CALLS_TO_BLAME = 5


def flaws(run: Run, settings: EvalSettings) -> Iterator[str]:
    """Missing scores count at any step. Replies that are cut off count at the last: before it, they are a finding."""
    manifest, steps, folders = run.description(), run.load_metrics(), (run, *run.benchmarks())
    for metrics in steps:
        for each in coverage_of(metrics, manifest.environment):
            if each.errors:
                rewards = (rollout.reward for folder in folders for rollout in folder.read_rollouts())
                first = next(reward.reason for reward in rewards if reward.status == "error").rstrip(".")
                where = f" at step {metrics['step']}" if manifest.checkpoints else ""
                can_go_on = run.journal.exists() or manifest.checkpoints
                again = f" The same command with --out {run.path} tries only those again." if can_go_on else ""
                yield f"{each.errors:,} episodes of {each.name}{where} have no score. The first: {first}.{again}"
    for each in coverage_of(steps[-1], manifest.environment):
        if each.unscorable_tasks:
            yield f"{each.unscorable_tasks:,} tasks of {each.name} cannot be scored: see {run.left_out}."
        causes = (rollout.reward.cause for folder in folders for rollout in folder.read_rollouts())
        if each.cut_off_share > settings.max_cut_off_share and settings.cut_off != "score" and Cause.CUT_OFF in causes:
            yield (
                f"{each.cut_off_share:.0%} of the replies to {each.name} were cut off, more than --max-cut-off-share "
                f"{settings.max_cut_off_share:g}, so the figure measures the budget. Raise --max-new-tokens, which is "
                f"{settings.max_new_tokens}, or --max-turns."
            )
    for name, calls in steps[-1].items():
        failures = steps[-1].get(name.removesuffix("/calls") + "/failures")
        if name.endswith("/calls") and calls >= FEWEST_CALLS_TO_BLAME and calls == failures:
            yield f"All {calls:,} calls of the tool {name.split('/')[-2]} failed."
