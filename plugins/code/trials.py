"""Settles by trial what is true of a task, whatever a reply does: how it can be graded, and whether it can teach."""

import dataclasses
from collections.abc import Callable

from grpo_env.plugins.code.constants import passed_by_a_constant
from grpo_env.plugins.code.grading import Grading, program_in
from grpo_env.plugins.code.reading import Reading
from grpo_env.plugins.code.task import CodeTask, Functions
from grpo_env.plugins.findings import Findings
from grpo_env.sandbox import SuiteError

_LACKS = "it imports "


class Trials:
    """`grading_of` takes a task, and whether to stop at its first failure."""

    def __init__(self, grading_of: Callable[[CodeTask, bool], Grading], findings: Findings, one_process: bool) -> None:
        self._grading_of, self._findings, self._one_process = grading_of, findings, one_process
        self.shared: set[str] = set()  # the digests of the tasks that run in one process

    def in_its_mode(self, reading: Reading) -> CodeTask:
        """Tests are apart from the program unless the user or the data set says otherwise. Raises ValueError."""
        code, tests = reading.code, reading.code.tests
        if not isinstance(tests, Functions):
            return code
        if not tests.suite.is_shared:
            if not tests.may_need_one_process or not (why := self._why_not_apart(reading, tests)):
                return code
            if not self._one_process:
                raise ValueError(
                    f"it cannot be graded apart from its tests: {why}. --option code.one_process=true grades such "
                    "tasks in the program's own process, where a wrong program can fool them"
                )
        self.shared.add(reading.digest)
        return _in_one_process(code, tests)

    def reference_failure(self, code: CodeTask, digest: str) -> str | None:
        """Why none of the task's references passes, if it has any and none does."""

        def first_failure() -> str | None:
            failures = []
            for reference in code.references:
                if not (failure := self.failure(code, reference)):
                    return None
                failures.append(failure)
            return next(iter(failures), None)

        is_shared = isinstance(code.tests, Functions) and code.tests.suite.is_shared
        return self._findings.of(f"reference {is_shared}", digest, first_failure, lambda why: _LACKS not in (why or ""))

    def passed_by_a_constant(self, code: CodeTask, digest: str) -> int:
        return self._findings.of("constant", digest, lambda: passed_by_a_constant(self._grading_of(code, False)))

    def failure(self, code: CodeTask, program: str) -> str | None:
        if not (sources := program_in(program, code)):
            return "it holds no program"
        try:
            outcomes = self._grading_of(code, True).outcomes(sources)
        except SuiteError as error:
            return str(error)
        if not (failed := next((outcome for outcome in outcomes if not outcome.passed), None)):
            return None
        return f"{_LACKS}{failed.missing_module}, which the sandbox lacks" if failed.missing_module else failed.detail

    def _why_not_apart(self, reading: Reading, tests: Functions) -> str | None:
        code = reading.code
        if not code.references:
            return tests.why_not_apart and f"{tests.why_not_apart}, and no `reference` shows that this works apart"
        if not (failure := self.reference_failure(code, reading.digest)):
            return None
        if not self.reference_failure(_in_one_process(code, tests), reading.digest):
            return f"its reference passes only in one process ({failure})"
        return tests.why_not_apart


def _in_one_process(code: CodeTask, tests: Functions) -> CodeTask:
    suite = dataclasses.replace(tests.suite, is_shared=True)
    return dataclasses.replace(code, tests=dataclasses.replace(tests, suite=suite))
