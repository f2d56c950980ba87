"""Harbor's way of grading: /tests/test.sh is run, and writes the reward to a file."""

import json
import math
import re
import signal
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from grpo_env.plugins.terminal import reports
from grpo_env.plugins.terminal.task import Result
from grpo_env.sandbox import Workspace, archives, digest_of, exports, files

_LOGS = "/logs/verifier"
_OWN_PROCESSES = 5  # the keeper, and the four with which it runs a command
_COULD_NOT_START = re.compile(
    r"\b(?:pytest|uvx?|python3?|npm|node): (?:command )?not found|No module named '?pytest|Could not resolve"
    r"|Temporary failure in name resolution|Network connectivity is disabled"
)

# The reward is read at once, with no program. Then it is overwritten, to show whether anything else is writing it.
_RUN = f"""\
{reports.WATCH}
/tests/test.sh >{reports.FOLDER}/report/output 2>&1
printf '%s\\0' $?
for file in "$__logs"/reward.{{txt,json}}; do
    text=; [[ -f $file ]] && IFS= read -r -d '' -n 65536 text <$file
    printf '%s\\0' "$text"
done
processes=(/proc/[0-9]*)
for file in "$__logs"/reward.{{txt,json}}; do
    [[ -e $file ]] || continue
    [[ -f $file && ! -L $file ]] && echo 0 >$file || {{ echo contested; continue; }}
    ((${{#processes[@]}} > {_OWN_PROCESSES})) && sleep 0.5
    [[ $(<$file) == 0 ]] || echo contested
done 2>/dev/null
printf '\\0'; {reports.PRINT}
printf '\\0'; tail -c 4000 {reports.FOLDER}/report/output
"""


@dataclass(frozen=True)
class RewardFileTests:
    archive: bytes = field(repr=False)  # of /tests, and of what watches them
    variables: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    logs: str = _LOGS  # where the reward is written

    @classmethod
    def of(
        cls, script: str, others: list[archives.Member], variables: Mapping[str, str], user: str | None = None
    ) -> "RewardFileTests":
        """The work may run while it is graded. So where the script names the reward file, that is moved elsewhere."""
        logs = f"{_LOGS}/.{digest_of(script)[:12]}" if f"{_LOGS}/reward" in script else _LOGS
        moved = _LOGS.encode(), logs.encode()
        others = [(info, text.replace(*moved) if info.name.endswith((".py", ".sh")) else text) for info, text in others]
        script = script.replace(_LOGS, logs)
        script = re.sub(r"""(?<![\w${])PYTHONPATH=""", f"PYTHONPATH={reports.FOLDER}:", script)
        own = {"/tests/test.sh": script if script.startswith("#!") else f"#!/bin/bash\n{script}", **reports.watchers()}
        return cls(archives.packed([*others, *archives.from_files(own)]), variables, user, logs)

    def run(self, workspace: Workspace, seconds: float) -> Result:
        clear = f"rm -rf /tests {_LOGS}; mkdir -p -m 777 {_LOGS} {self.logs}; chmod 755 /logs; {reports.CLEAR}"
        files.unpack(workspace, self.archive, clear)
        ran = workspace.new_shell(self.user).run(
            f"{exports(self.variables)}__logs={self.logs}\n{_RUN}", seconds=seconds
        )
        if ran.limit or len(parts := ran.stdout.split("\0", 5)) < 6:
            return Result(None, f"the grader did not finish: {ran.failure}")
        status, text, as_json, contested, lines, output = parts
        report = reports.Report.read(lines)
        try:
            score, metrics = min(_rewards(text, as_json), key=lambda reward: reward[0])
        except ValueError as error:
            return Result(None, f"{error}{_last_line(output)}", output)
        if score <= 0 and not report.has_started and (found := _COULD_NOT_START.search(output)):
            return Result(None, f"the grader could not start ({found[0]})", output)
        fault = report.fault
        if contested:
            fault = "something other than the grader writes the reward file"
        elif status.isdigit() and int(status) - 128 in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            fault = "the grader was killed"
        if fault and score > 0:
            return Result(0, fault, output)
        counted = f"; {len(report.passed)} of {len(report.outcomes)} tests passed" if report.outcomes else ""
        return Result(score, f"the grader gave {score:g}{counted}", output, metrics, report.passed)


def _rewards(text: str, as_json: str) -> list[tuple[float, dict[str, float]]]:
    """Each file's reward and metrics. Of several named numbers, `reward` is the reward, or else their mean is."""
    if not text.strip() and not as_json.strip():
        raise ValueError("the grader wrote no reward to /logs/verifier/reward.txt")
    try:
        rewards: list[tuple[float, dict[str, float]]] = [(float(text), {})] if text.strip() else []
        if as_json.strip():
            named = {name: float(value) for name, value in json.loads(as_json).items()}
            rewards.append((named.pop("reward") if "reward" in named else statistics.fmean(named.values()), named))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(f"the grader's reward is not a number: {(as_json or text).strip()[:60]!r}") from None
    if not all(math.isfinite(value) for score, named in rewards for value in (score, *named.values())):
        raise ValueError("the grader's reward is not a finite number")
    if outside := [score for score, _ in rewards if not 0 <= score <= 1]:
        raise ValueError(f"the grader's reward is {outside[0]:g}, and must be from 0 to 1")
    return rewards


def _last_line(output: str) -> str:
    return f" (it last printed {output.strip().splitlines()[-1][:160]!r})" if output.strip() else ""
