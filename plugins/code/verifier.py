"""The `code` verifier."""

from collections.abc import Sequence
from typing import Any

from grpo_env import Task, Verdict, verifier
from grpo_env.errors import InputError
from grpo_env.plugins.code.extraction import LONGEST_REPLY, function_sources, script_source
from grpo_env.plugins.code.forms import FunctionTask, StdioTask, parse, read_form, reference_code, signature
from grpo_env.plugins.code.output import same_output
from grpo_env.rewards.executors.budget import cpu_budget
from grpo_env.sandbox import Limits, Outcome, Sandbox, SandboxError
from grpo_env.task import Prompt

MOST_AT_ONCE = 32  # replies being read or waiting for a worker; `workers` limits how many programs run


def open_sandbox(backend: str | None, limits: dict[str, Any], **options: Any) -> Sandbox:
    try:
        return Sandbox(backend, Limits(**limits), **options)
    except (SandboxError, ValueError) as error:
        raise InputError(str(error)) from None


@verifier(in_host=True, concurrency=MOST_AT_ONCE)
class Code:
    """The share of its tests that the reply's Python passes, in a sandbox."""

    def __init__(
        self,
        all_or_nothing: bool = False,
        sandbox: str | None = None,
        workers: int | None = None,
        image: str | None = None,
        runtime: str | None = None,
        python: str | None = None,
        cpu_seconds: int = Limits.cpu_seconds,
        wall_seconds: float | None = None,
        memory_mb: int = Limits.memory_mb,
        processes: int = Limits.processes,
        file_mb: int = Limits.file_mb,
        output_mb: int = Limits.output_mb,
    ) -> None:
        self._all_or_nothing = all_or_nothing
        limits = {"cpu_seconds": cpu_seconds, "wall_seconds": wall_seconds or max(10, 3 * cpu_seconds)}
        limits |= {"memory_mb": memory_mb, "processes": processes, "file_mb": file_mb, "output_mb": output_mb}
        self._sandbox = open_sandbox(sandbox, limits, workers=workers, image=image, runtime=runtime, python=python)

    def check_task(self, task: Task) -> None:
        form = read_form(task)
        for source in (*form.suite.setup, *form.suite.tests) if isinstance(form, FunctionTask) else ():
            if not parse(source):
                raise ValueError(f"the test code {source[:80]!r} is not valid Python")

    def present(self, task: Task) -> Prompt:
        """Add what the model must know and the prompt does not say: the function's head, or to use stdin."""
        form = read_form(task)
        if not isinstance(task.prompt, str):
            return task.prompt
        if isinstance(form, StdioTask):
            return f"{task.prompt}\n\nWrite a Python program that reads standard input and prints the answer."
        if form.stub:
            return f"Complete this Python function.\n\n```python\n{task.prompt.strip()}\n```"
        if f"{form.suite.entry_point}(" in task.prompt:
            return task.prompt
        return f"{task.prompt}\n\nWrite it in Python, starting with `{signature(task, form.suite)}`"

    def reference(self, task: Task) -> str | None:
        return (code := reference_code(task)) and f"```python\n{code}\n```"

    def close(self) -> None:
        self._sandbox.close()

    def __call__(self, completion: str, task: Task) -> Verdict:
        try:
            form = read_form(task)
        except ValueError as error:
            return Verdict.error(str(error))
        if len(completion) > LONGEST_REPLY:
            return Verdict(0, f"the completion is longer than {LONGEST_REPLY:,} characters")
        if isinstance(form, StdioTask):
            sources, missing = [script_source(completion)], "no program"
        else:
            entry = form.suite.entry_point
            sources, missing = function_sources(completion, entry, form.stub), f"no code that defines {entry}"
        if not sources or not sources[-1].strip():
            return Verdict(0, f"the reply has {missing}", feedback=f"The reply has {missing}.")
        try:
            with cpu_budget(self._sandbox.workers):
                if isinstance(form, StdioTask):
                    outcomes = self._run_cases(sources[0], form)
                else:
                    outcomes = self._sandbox.test(sources, form.suite)
        except SandboxError as error:
            return Verdict.error(str(error))
        return self._verdict(outcomes, sources[-1])

    def _run_cases(self, script: str, form: StdioTask) -> list[Outcome]:
        """The expected outputs never enter the sandbox."""
        outcomes: list[Outcome] = []
        for stdin, accepted in form.cases:
            output = self._sandbox.run(script, stdin)
            if output.failure:
                summary = output.failure if output.limit else "a crash"
                outcomes.append(Outcome(False, output.failure, summary, output.limit))
            elif any(same_output(output.stdout, expected) for expected in accepted):
                outcomes.append(Outcome(True))
            else:
                outcomes.append(
                    Outcome(False, f"printed {output.stdout[:80]!r}, expected {accepted[0][:80]!r}", "a wrong result")
                )
            if output.out_of_time or (self._all_or_nothing and not outcomes[-1].passed):
                break
        return outcomes + [Outcome(False)] * (len(form.cases) - len(outcomes))

    def _verdict(self, outcomes: Sequence[Outcome], code: str) -> Verdict:
        passed = sum(outcome.passed for outcome in outcomes)
        tally = f"passed {passed} of {len(outcomes)} tests"
        if passed == len(outcomes):
            return Verdict(1, tally, code)
        at, first = next((at, outcome) for at, outcome in enumerate(outcomes, 1) if not outcome.passed)
        return Verdict(
            0 if self._all_or_nothing else passed / len(outcomes),
            f"{tally}; test {at}: {first.detail}",
            code,
            feedback=f"The code {tally}. The first failure: {first.summary}.",
            timed_out=bool(first.limit and first.limit.is_time),
        )
