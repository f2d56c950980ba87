"""The `code` verifier."""

import contextlib
import dataclasses
import hashlib
import random
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from grpo_env import Cause, InputError, Prompt, RunError, Task, Verdict, verifier
from grpo_env.plugin_api import cpu_budget, is_large, stored_if_large
from grpo_env.plugins.code.extraction import LONGEST_REPLY
from grpo_env.plugins.code.grading import Grading, program_in
from grpo_env.plugins.code.languages import language_named
from grpo_env.plugins.code.prompting import presented
from grpo_env.plugins.code.readers import READERS
from grpo_env.plugins.code.readiness import Readiness
from grpo_env.plugins.code.reading import ROW_PROMPT, Library, NotCode, Reading
from grpo_env.plugins.code.task import CodeTask, Functions, Stdio
from grpo_env.plugins.code.trials import Trials
from grpo_env.plugins.findings import Findings
from grpo_env.sandbox import Limits, Outcome, Sandbox, SandboxError, SuiteError

MOST_AT_ONCE = 32  # replies waiting for a worker; `workers` limits how many programs run
VERDICTS_REMEMBERED = 4096
DEFAULT_SECONDS = 10


def open_sandbox(backend: str | None, limits: dict[str, Any], **options: Any) -> Sandbox:
    try:
        return Sandbox(backend, Limits(**limits), **options)
    except (SandboxError, ValueError) as error:
        raise InputError(str(error)) from None


@verifier(in_host=True, portable=True, concurrency=MOST_AT_ONCE)
class Code:
    """The share of its tests that the reply's program passes in a sandbox, beyond those that a constant passes.

    Time limits are for each test: `cpu_seconds` if you set it, or else a data set's own (unless `row_limits` is off),
    or else 10.
    With `one_process`, a task that cannot be graded apart from its tests shares the program's process, and is weaker.
    """

    def __init__(
        self,
        all_or_nothing: bool = False,
        sandbox: str | None = None,
        workers: int | None = None,
        image: str | None = None,
        runtime: str | None = None,
        python: str | None = None,
        cpu_seconds: float | None = None,
        wall_seconds: float | None = None,
        memory_mb: int = Limits.memory_mb,
        processes: int = Limits.processes,
        file_mb: int = Limits.file_mb,
        output_mb: int = Limits.output_mb,
        total_seconds: float | None = None,
        row_limits: bool = True,
        max_tests: int | None = None,
        seed: int = 0,
        plugin_readers: Mapping[str, Any] | None = None,
        one_process: bool = False,
    ) -> None:
        if max_tests is not None and max_tests < 1:
            raise InputError("code's `max_tests` must be 1 or more.")
        self._all_or_nothing, self._max_tests, self._seed = all_or_nothing, max_tests, seed
        self._row_limits, self._cpu_seconds, self._wall_seconds = row_limits, cpu_seconds, wall_seconds
        seconds = DEFAULT_SECONDS if cpu_seconds is None else cpu_seconds
        limits = {
            "cpu_seconds": seconds,
            "wall_seconds": wall_seconds or max(10, 3 * seconds),
            "total_seconds": total_seconds,
        }
        limits |= {"memory_mb": memory_mb, "processes": processes, "file_mb": file_mb, "output_mb": output_mb}
        self._sandbox = open_sandbox(sandbox, limits, workers=workers, image=image, runtime=runtime, python=python)
        self._library, self._readiness = Library(plugin_readers or READERS), Readiness(self._sandbox)
        box = self._sandbox
        setting = (
            box.backend,
            box.runs_on,
            box.python,
            runtime,
            limits,
            cpu_seconds,
            wall_seconds,
            row_limits,
            max_tests,
            seed,
        )
        self._trials = Trials(self._grading, Findings(setting, Path(__file__).parent), one_process)
        self._verdicts: LRUCache[str, tuple[threading.Lock, list[Verdict]]] = LRUCache(VERDICTS_REMEMBERED)
        self._seen: dict[str, tuple[str, tuple[str, ...]]] = {}  # each task's schema and ignored columns, by digest
        self._missing: Counter[str] = Counter()
        self._lock = threading.Lock()

    def claims(self, task: Task) -> bool:
        try:
            self._library.read(task)
        except ValueError as error:
            return not isinstance(error, NotCode)
        return True

    def adopt(self, task: Task) -> Task:
        """The task with the prompt that its reader found, and with its large columns moved to disk."""
        if not self.claims(task):
            return task
        prompt = task.prompt
        columns = {name: stored_if_large(value) for name, value in task.columns.items()}
        with contextlib.suppress(ValueError):
            if (found := self._library.read(task).code.prompt) and found != prompt:
                columns[ROW_PROMPT] = prompt
                prompt = found
        is_tests = "reward_model" in columns and is_large(task.answer)
        return Task(task.id, prompt, None if is_tests else task.answer, columns, texts=task.texts)

    def check_task(self, task: Task) -> None:
        self._read(task)

    def try_task(self, task: Task) -> None:
        with _translate_sandbox_errors():
            reading = self._read(task)
            self._readiness.check_packages(reading.code.packages)
            self._trials.in_its_mode(reading)

    def check_teaching(self, task: Task) -> None:
        with _translate_sandbox_errors():
            reading = self._read(task)
            code = self._trials.in_its_mode(reading)
            if failure := self._trials.reference_failure(code, reading.digest):
                raise ValueError(f"its reference fails: {failure}")
            code = self._sample_tests(code, reading.digest)
            if self._trials.passed_by_a_constant(code, reading.digest) == _count_tests(code):
                raise ValueError("a program that always gives the same result passes all of its tests")

    def present(self, task: Task) -> Prompt:
        return presented(task.prompt, self._library.read(task).code)

    def reference(self, task: Task) -> str | None:
        """A reference program as a reply. Of several, it prefers the first that passes: some are in Python 2."""
        code = self._library.read(task).code
        best = next(
            (each for each in code.references if len(code.references) == 1 or not self._trials.failure(code, each)),
            "".join(code.references[:1]),
        )
        return f"```{language_named(code.language).name.lower()}\n{best}\n```" if best else None

    def __call__(self, completion: str, task: Task) -> Verdict:
        try:
            with cpu_budget(self._sandbox.workers):
                reading = self._read(task)
                if len(completion) > LONGEST_REPLY:
                    return Verdict(0, f"the completion is longer than {LONGEST_REPLY:,} characters")
                sources = program_in(completion, reading.code)
                if not sources or not sources[-1].strip():
                    return _no_program(reading.code)
                return self._cached_verdict(reading, sources)
        except (ValueError, SandboxError) as error:
            return Verdict.error(str(error))

    def notes(self) -> Iterator[str]:
        if not self._seen:
            return
        schemas = Counter(schema for schema, _ in self._seen.values())
        counts = ", ".join(f"{schema} ({count:,})" for schema, count in schemas.most_common())
        shared = len(self._trials.shared)
        note = f"tasks were read as {counts}"
        if shared:
            note += f"; {shared:,} run in one process with their tests"
        yield note
        for column, count in Counter(column for _, ignored in self._seen.values() for column in ignored).items():
            yield f"the column {column!r} looks like tests, and is not used on {count:,} tasks"
        if self._max_tests:
            yield f"at most {self._max_tests} tests of each task are run, in evaluations too"
        if self._missing:
            listing = ", ".join(f"{module} ({count:,})" for module, count in self._missing.most_common(8))
            yield f"programs failed by importing a package that their task does not offer: {listing}"

    def close(self) -> None:
        self._sandbox.close()

    def _read(self, task: Task) -> Reading:
        reading = self._library.read(task)
        self._seen[reading.digest] = reading.schema, reading.ignored
        self._readiness.check(reading)
        return reading

    def _cached_verdict(self, reading: Reading, sources: Sequence[str]) -> Verdict:
        """Grade each distinct program once, since a group often holds the same one several times."""
        key = hashlib.sha256(ascii((reading.digest, sources)).encode()).hexdigest()
        with self._lock:
            turn, known = self._verdicts.setdefault(key, (threading.Lock(), []))
        with turn:
            if not known:
                code = self._sample_tests(self._trials.in_its_mode(reading), reading.digest)
                outcomes = self._grading(code, self._all_or_nothing).outcomes(sources)
                known.append(self._verdict(outcomes, sources[-1], code, reading.digest))
            return known[0]

    def _sample_tests(self, code: CodeTask, digest: str) -> CodeTask:
        """Keep at most `max_tests` tests: the same ones for a task and a seed, so that a group's rewards compare."""
        tests, source = code.tests, random.Random(f"{self._seed}/{digest}")

        def some(items: Sequence[Any]) -> tuple[Any, ...]:
            count = min(self._max_tests or 0, len(items))
            chosen = source.sample(range(len(items)), count)
            return tuple(items[at] for at in sorted(chosen))

        if self._max_tests and isinstance(tests, Stdio):
            tests = dataclasses.replace(tests, cases=some(tests.cases))
        elif self._max_tests and isinstance(tests, Functions):
            tests = dataclasses.replace(tests, suite=dataclasses.replace(tests.suite, tests=some(tests.suite.tests)))
        return dataclasses.replace(code, tests=tests)

    def _grading(self, code: CodeTask, stops_at_failure: bool) -> Grading:
        own = self._sandbox.limits
        seconds = self._cpu_seconds or (code.seconds if self._row_limits else None) or DEFAULT_SECONDS
        limits = dataclasses.replace(
            own,
            cpu_seconds=seconds,
            wall_seconds=self._wall_seconds or max(10, 3 * seconds),
            total_seconds=own.total_seconds or max(10, seconds * max(10, _count_tests(code) / 4)),
            resident_mb=code.memory_mb if self._row_limits else None,
        )
        return Grading(self._sandbox, code, limits, stops_at_failure)

    def _verdict(self, outcomes: Sequence[Outcome], program: str, code: CodeTask, digest: str) -> Verdict:
        passed = sum(outcome.passed for outcome in outcomes)
        tally = f"passed {passed} of {len(outcomes)} tests"
        if passed == len(outcomes):
            return Verdict(1, tally, program)
        at, first = next((at, outcome) for at, outcome in enumerate(outcomes, 1) if not outcome.passed)
        missing = {outcome.missing_module.partition(".")[0] for outcome in outcomes if outcome.missing_module}
        self._readiness.check_packages(missing.intersection(code.packages))  # that is our lack, and not its fault
        with self._lock:
            self._missing.update(missing)
        score, free = 0.0, 0
        if passed and not self._all_or_nothing:
            free = self._trials.passed_by_a_constant(code, digest)
            score = (passed - free) / (len(outcomes) - free) if passed > free else 0.0
        baseline = f", and a constant passes {free}" if free else ""
        return Verdict(
            score,
            f"{tally}{baseline}; test {at}: {first.detail}",
            program,
            feedback=f"The code {tally}. The first failure: {first.summary}.",
            cause=Cause.TIMEOUT if first.limit and first.limit.is_time else None,
        )


@contextlib.contextmanager
def _translate_sandbox_errors() -> Iterator[None]:
    """Broken tests reject their task. A sandbox outage says nothing about the task, so it stops the run."""
    try:
        yield
    except SuiteError as error:
        raise ValueError(str(error)) from None
    except SandboxError as error:
        raise RunError(f"the tasks cannot be checked: {error}") from None


def _count_tests(code: CodeTask) -> int:
    if isinstance(code.tests, Functions):
        return len(code.tests.suite.tests)
    return len(code.tests.cases) if isinstance(code.tests, Stdio) else 1


def _no_program(code: CodeTask) -> Verdict:
    entry = code.tests.suite.entry_point if isinstance(code.tests, Functions) else ""
    missing = f"no code that defines {entry}" if entry else f"no {language_named(code.language).name} program"
    return Verdict(0, f"the reply has {missing}", feedback=f"The reply has {missing}.")
