"""Reads the four forms of code task. Test code is parsed here, and runs only in the sandbox."""

import ast
import builtins
import importlib
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_env import Task
from grpo_env.sandbox import Suite
from grpo_env.sandbox.inside.judge import COMMON_MODULES

# For the calls form, whose expected values are JSON: tuples count as lists, keys as text, and floats within 1e-6.
_MATCHING = """
inf, nan = math.inf, math.nan

class About:
    def __init__(self, want):
        self.want = want

    def __eq__(self, got):
        want = self.want
        if isinstance(want, list):
            return isinstance(got, (list, tuple)) and list(got) == [About(item) for item in want]
        if isinstance(want, dict) and isinstance(got, dict) and len(got) == len(want):
            keyed = {key if isinstance(key, str) else json.dumps(key): got[key] for key in got}
            return keyed == {key: About(item) for key, item in want.items()}
        if isinstance(want, float) and type(got) in (int, float):
            room = min(1e-6 * abs(want), max(0.01, 1e-15 * abs(want))) if want else 1e-9
            return got == want or (math.isfinite(want) and abs(got - want) <= room) or (got != got and want != want)
        if type(want) is int and type(got) is float:
            return abs(got - want) <= 1e-9
        return got == want and isinstance(got, bool) == isinstance(want, bool)
"""


@dataclass(frozen=True)
class FunctionTask:
    suite: Suite
    stub: str = ""  # HumanEval's prompt: imports, helpers and the function's head


@dataclass(frozen=True)
class StdioTask:
    cases: tuple[tuple[str, tuple[str, ...]], ...]  # the input, and the accepted outputs


def read_form(task: Task) -> FunctionTask | StdioTask:
    """Raises ValueError for a task in none of the forms."""
    entry, cases = task.get("entry_point") or "", _listed(task, "cases") or _listed(task, "test_list")
    if entry and not str(entry).isidentifier():
        raise ValueError(f"the entry_point {entry!r} is not a Python name")
    if cases and all(isinstance(case, str) for case in cases):
        setup = (*_listed(task, "test_imports"), task.get("test_setup_code") or "")
        return FunctionTask(
            Suite(entry or infer_entry_point(cases, setup, task), tuple(cases), tuple(filter(None, setup)))
        )
    if cases and all(
        isinstance(case, Mapping) and "expected" in case and isinstance(case.get("args"), list) for case in cases
    ):
        if not entry:
            raise ValueError("cases with `args` need an `entry_point` column")
        tests = (f"assert {entry}({repr(case['args'])[1:-1]}) == About({case['expected']!r})" for case in cases)
        return FunctionTask(Suite(entry, tuple(tests), (_MATCHING,)))
    if cases and all(
        isinstance(case, Mapping) and case.get("input") is not None and case.get("output") not in (None, [])
        for case in cases
    ):
        outputs = (case["output"] if isinstance(case["output"], list) else [case["output"]] for case in cases)
        return StdioTask(
            tuple(
                (_lines(case["input"]), tuple(map(str, accepted)))
                for case, accepted in zip(cases, outputs, strict=True)
            )
        )
    if not cases and entry and isinstance(test := task.get("test"), str):
        if not re.search(r"^def check\(", test, re.MULTILINE):
            raise ValueError("the `test` column defines no check(candidate)")
        stub = _stub(task.text, entry)
        return FunctionTask(Suite(entry, (f"check({entry})",), (stub, test)), stub)
    raise ValueError(
        "it is not a code task: it needs `test` and `entry_point`, a `test_list` of asserts, "
        "or `cases` of {args, expected} or {input, output}"
    )


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def infer_entry_point(tests: Sequence[str], setup: Sequence[str], task: Task) -> str:
    """The function that the asserts are about: called in the most of them, and least like a helper of the test."""
    trees = [parse(source) for source in (*tests, *setup)]
    if None in trees:
        raise ValueError(f"the test code {(*tests, *setup)[trees.index(None)][:80]!r} is not valid Python")
    calls = [[node for node in ast.walk(tree) if isinstance(node, ast.Call)] for tree in trees[: len(tests)] if tree]
    names = [[call.func.id for call in each if isinstance(call.func, ast.Name)] for each in calls]
    given = {name for tree in trees[len(tests) :] if tree for node in ast.walk(tree) for name in bound_names(node)}
    if not (candidates := [name for each in names for name in each if name not in given]):
        raise ValueError("its asserts call no function. Add an `entry_point` column")
    reference = reference_code(task) or ""

    def rank(name: str) -> tuple[bool, bool, bool, int, int]:
        is_library = any(hasattr(importlib.import_module(module), name) for module in COMMON_MODULES)
        is_defined = bool(re.search(rf"^def {name}\s*\(", reference, re.MULTILINE))
        place = candidates.index(name)  # outermost first; but among builtins, set(sum(...)) is about sum
        is_known = is_library or hasattr(builtins, name)
        return (
            is_defined,
            not is_known,
            not hasattr(builtins, name),
            sum(name in each for each in names),
            place if is_known else -place,
        )

    return max(dict.fromkeys(candidates), key=rank)


def reference_code(task: Task) -> str | None:
    for column in ("reference", "canonical_solution", "code", "solution", "answer"):
        if isinstance(source := task.get(column), str) and source.strip():
            return (task.text + source) if column == "canonical_solution" and source[0].isspace() else source
    return None


def signature(task: Task, suite: Suite) -> str:
    """The entry point's head, from the reference, or else from the shape of a call. It shows no test's values."""
    entry = suite.entry_point
    if found := re.search(
        rf"^def {entry}\s*\((.*?)\)\s*(?:->[^:]+)?:", reference_code(task) or "", re.MULTILINE | re.DOTALL
    ):
        return f"def {entry}({' '.join(found[1].split())}):"
    for node in ast.walk(parse(suite.tests[0]) or ast.Pass()):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == entry:
            names = [f"arg{at}" for at in range(1, len(node.args) + 1)] + [
                str(keyword.arg) for keyword in node.keywords
            ]
            return f"def {entry}({', '.join(names)}):"
    return f"def {entry}(...):"


def bound_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def _listed(task: Task, column: str) -> list[Any]:
    value = task.get(column) or []
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            value = _literal(value, column)
    if not isinstance(value, list | tuple):
        raise ValueError(f"the column {column!r} should hold a list")
    return list(value)


def _literal(text: str, column: str) -> Any:
    """A list as pandas writes it to CSV, or else lines of code."""
    if not text.lstrip().startswith("["):
        return [line for line in text.splitlines() if line.strip()]
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"the column {column!r} is not a valid JSON list") from None


def _lines(value: Any) -> str:
    return "\n".join(map(str, value)) + "\n" if isinstance(value, list) else str(value)


def _stub(prompt: str, entry: str) -> str:
    """The prompt as runnable code, if it is code. A bare head gets a body that does nothing."""
    if not re.search(rf"^def {entry}\s*\(", prompt, re.MULTILINE):
        return ""
    return next((text for text in (prompt, prompt.rstrip() + "\n    pass\n") if parse(text)), "")
