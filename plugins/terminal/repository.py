"""Reads a row of SWE-bench or SWE-smith: a repository with a bug, and the tests that must pass once it is mended."""

import bisect
import dataclasses
import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grpo_env import Task
from grpo_env.plugins.terminal import reports
from grpo_env.plugins.terminal.task import Result, Solution, TerminalTask, script_archive
from grpo_env.sandbox import Blueprint, Step, Workspace, archives, files

FOLDER = "/testbed"
NAMED_IN_A_PROMPT = 10
_OWN_RUNNERS = {"django/django": "django", "sympy/sympy": "sympy"}
_VARIABLES = {"PATH": "/opt/miniconda3/envs/testbed/bin:${PATH}", "PYTHONPATH": f"{FOLDER}:{FOLDER}/src"}


def is_row(task: Task) -> bool:
    return "FAIL_TO_PASS" in task


def adopt(task: Task) -> Task:
    """A row without a statement is told which tests fail."""
    prompt = str(task.get("problem_statement", "")).strip() or task.prompt
    if not prompt:
        failing = _names(task, "FAIL_TO_PASS", strict=False)[:NAMED_IN_A_PROMPT]
        prompt = f"The code in {FOLDER} has a bug. Find and fix it. Among the hidden tests that it fails are:\n"
        prompt += "\n".join(failing)
    return dataclasses.replace(task, id=str(task.get("instance_id", task.id)), prompt=prompt)


def read(task: Task) -> TerminalTask:
    """SWE-smith's rows are told by having no `test_patch`. Their `patch` is the bug."""
    patch, test_patch = (str(task.get(column, "")).rstrip("\n") for column in ("patch", "test_patch"))
    failing, passing = _names(task, "FAIL_TO_PASS"), _names(task, "PASS_TO_PASS")
    if not patch or not failing:
        raise ValueError("it needs a `patch`, and at least one test in `FAIL_TO_PASS`")
    is_bug = not test_patch and ("image_name" in task or "base_commit" not in task)
    tests = _tests(task, [*failing, *passing], test_patch)
    test_files = sorted({*_paths_in(test_patch), *_files_of([*failing, *passing])})
    given = {"/.task/patch": f"{patch}\n", "/.task/test_patch": test_patch and f"{test_patch}\n"}
    local = _local_repository(task)
    archive = archives.packed([*(archives.from_folder(local, FOLDER) if local else ()), *archives.from_files(given)])
    values = {
        "id": str(task.get("instance_id", "")),
        "base_commit": str(task.get("base_commit", "")),
        "is_a_clone": "yes" if local else "",
        "patch_is": "bug" if is_bug else "fix",
        "changed": _paths_in(patch),
        "packages": sorted({_package_of(path) for path in _paths_in(patch) if path.endswith(".py")}),
        "test_files": _files_of([*failing, *passing]),
        "hidden": _files_of(failing) if is_bug else [],
    }
    image = task.get("image") or task.get("image_name") or task.get("docker_image")
    if not image and not local:
        if "/" not in (repo := str(task.get("repo", "/"))):
            raise ValueError(f"it names no image, and there is no clone {repo!r} beside the data file")
        image = f"swebench/sweb.eval.x86_64.{values['id']}:latest".lower().replace("__", "_1776_")

    def blueprint(role: str) -> Blueprint:
        script = _assigned({**values, "role": role}) + Path(__file__).with_name("repository.sh").read_text()
        return Blueprint(image, steps=(Step(script, archive),), folder=FOLDER, user="root", variables=_VARIABLES)

    command = f"git apply --whitespace=nowarn {'-R' if is_bug else ''} /solution/patch"
    has_statement = str(task.get("problem_statement", "")).strip()
    return TerminalTask(
        blueprint("agent"),
        blueprint("grader"),
        tests,
        Solution(script_archive({"/solution/patch": f"{patch}\n"}), command),
        grading_seconds=1800,
        test_files=tuple(f"{FOLDER}/{path}" for path in test_files),
        is_repository=True,
        notes=() if has_statement else ("have no problem_statement, and are told which tests fail instead",),
    )


@dataclass(frozen=True)
class NamedTests:
    """Each named test must be reported, by the runner itself, to have passed."""

    arguments: tuple[str, ...]  # of Python
    names: tuple[str, ...]

    def run(self, workspace: Workspace, seconds: float) -> Result:
        files.unpack(workspace, script_archive(reports.watchers()), reports.CLEAR)
        output = f"{reports.FOLDER}/report/output"
        command = f'"$(type -P python || echo python3)" {shlex.join(self.arguments)} >{output} 2>&1'
        script = f"{reports.WATCH}\n{command}\n{reports.PRINT}\nprintf '\\0'; tail -c 4000 {output}"
        ran = workspace.new_shell().run(script, seconds=seconds)
        lines, has_ended, printed = ran.stdout.partition("\0")
        report = reports.Report.read(lines)
        if ran.limit or not has_ended:
            return Result(None, f"the tests did not finish: {ran.failure}")
        if report.fault:
            return Result(0, report.fault, printed)
        if not report.has_started and "while loading conftest" not in printed:
            return Result(None, f"the tests could not start: {' '.join(printed.split())[-200:]}", printed)
        found = _matches(self.names, report.outcomes)
        acceptable = {test for test, outcome in report.outcomes.items() if outcome in ("passed", "xfailed")}
        good = {name for name in self.names if acceptable.intersection(found[name])}
        reason = f"{len(good)} of {len(self.names)} tests passed"
        if first := next((name for name in self.names if name not in good), None):
            reason += f"; {first} {report.outcomes[found[first][0]] if found[first] else 'did not run'}"
        passed = {test for tests in found.values() for test in tests if report.outcomes[test] == "passed"}
        metrics = {"tests_passed": len(good) / len(self.names)}
        return Result(float(not first), reason, printed, metrics, tuple(sorted(passed)))


def _tests(task: Task, names: Sequence[str], test_patch: str) -> NamedTests:
    if runner := _OWN_RUNNERS.get(str(task.get("repo"))):
        paths = [path for path in _paths_in(test_patch) if path.endswith(".py")]
        if runner == "django":
            paths = [path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in paths]
        return NamedTests((f"{reports.FOLDER}/grader_runners.py", runner, *paths), tuple(dict.fromkeys(names)))
    if not _files_of(names[:1]):
        raise ValueError(f"its tests, such as {names[0][:80]!r}, are not run by pytest, which is not supported")
    named = tuple(dict.fromkeys(name for name in names if _files_of([name])))  # a few lists hold scraps of a log
    options = ("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors")
    return NamedTests((*options, f"--rootdir={FOLDER}", *_files_of(named)), named)


def _matches(names: Iterable[str], reported: Mapping[str, str]) -> dict[str, list[str]]:
    """The tests that each name stands for. Published names may be cut at a space, or have a path in them shortened."""
    by_name: dict[str, list[str]] = {}
    for test in reported:
        for name in {test, test.split(" ")[0], re.sub(r"\[/[^ ]*(/[^/ ]*\])", r"[\1", test)}:
            by_name.setdefault(name, []).append(test)
    ordered = sorted(reported)
    found = {}
    for name in names:
        found[name] = by_name.get(name, [])
        if not found[name] and name.count("[") > name.count("]"):
            start = bisect.bisect_left(ordered, name)
            found[name] = ordered[start : bisect.bisect_left(ordered, name + chr(0x10FFFF))]
    return found


def _names(task: Task, column: str, strict: bool = True) -> list[str]:
    names = task.get(column) or []
    try:
        names = json.loads(names) if isinstance(names, str) else names
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
    except ValueError:
        pass
    if strict:
        raise ValueError(f"its `{column}` must be a list of test names, or the JSON text of one")
    return []


def _files_of(names: Iterable[str]) -> list[str]:
    paths = (found[1] for name in names if (found := re.match(r"([^\s\[-][^\[]*?\.(?:py|rst|txt|md))::", name)))
    return sorted(set(paths))


def _paths_in(patch: str) -> list[str]:
    return sorted(set(re.findall(r"(?m)^(?:\+\+\+ b|--- a)/([^\t\r\n]+)", patch)))


def _package_of(path: str) -> str:
    return re.sub(r"^(?:src|lib)/", "", path).partition("/")[0].removesuffix(".py")


def _local_repository(task: Task) -> Path | None:
    """A `repo` may name a clone beside the data file. One elsewhere would let a row read the user's own."""
    if not task.folder or not task.get("repo"):
        return None
    path = (task.folder / str(task["repo"])).resolve()
    is_beside = task.folder.resolve() in path.parents
    return path if is_beside and (path / ".git").is_dir() else None


def _assigned(values: Mapping[str, Sequence[str]]) -> str:
    return "".join(
        f"{name}={shlex.quote(value)}\n" if isinstance(value, str) else f"{name}=({shlex.join(value)})\n"
        for name, value in values.items()
    )
