"""The audit that runs before the model loads, and stops the run if it shows a cheat."""

import dataclasses

from grpo_env.auditing.plan import audit
from grpo_env.auditing.result import Check
from grpo_env.environments.environment import Environment
from grpo_env.errors import RunError
from grpo_env.runs.manifest import Manifest
from grpo_env.terminal import notice, warn
from grpo_env.training.config import GRPOConfig

QUICK_AUDIT_TASKS, QUICK_AUDIT_SECONDS, QUICK_AUDIT_CALLS, QUICK_AUDIT_STRATEGIES = 24, 60, 21, 400


def audited(env: Environment, config: GRPOConfig, manifest: Manifest) -> Manifest:
    """Raises `RunError` if the audit shows a cheat that is not waived. Returns the manifest with what was waived."""
    notice("auditing the rubric")
    result = audit(
        env,
        QUICK_AUDIT_TASKS,
        QUICK_AUDIT_SECONDS,
        strategies=QUICK_AUDIT_STRATEGIES,
        judge_calls=QUICK_AUDIT_CALLS,
        settings=config,
        may_overrun=True,
    ).waiving(config.waive)
    for check in result.checks:
        if check.severity == "not finished":
            notice(f"the audit is not finished: {check.summary}. `grpo-env audit` has more time")
        elif check.name == "no_right_reply":
            warn(f"the audit could not check {_finding(check)}")
        elif check.is_gap and check.severity == "not checked":
            notice(f"not audited: {check.summary}")
        elif check.severity == "waived":
            notice(f"waived [{check.name}]: {_finding(check)}")
        elif check.severity == "FAIL" and check.is_suspicion:
            warn(f"the audit suspects a fault: {_finding(check)}")
    if shown := [check for check in result.failures if not check.is_suspicion]:
        for check in shown[1:]:
            notice(f"FAIL [{check.name}]: {_finding(check)}")
        waivers = " ".join(f"--waive {name}" for name in dict.fromkeys(check.name for check in shown))
        raise RunError(
            f"the audit failed, so nothing was trained. [{shown[0].name}]: {_finding(shown[0])}. "
            f"{shown[0].fix or 'Mend the reward'}, or train on it as it is with {waivers}"
        )
    waived = {check.name: _finding(check) for check in result.checks if check.severity == "waived"}
    is_finished = result.verdict != "not finished"
    return dataclasses.replace(manifest, is_audited=True, is_audit_finished=is_finished, waived=waived)


def _finding(check: Check) -> str:
    return "; ".join([check.summary, *check.examples[:1]])
