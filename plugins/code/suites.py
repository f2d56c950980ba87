"""Makes a suite of each way in which tests are written: calls with results, asserts, a `check`, or a test file."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from grpo_env.plugins.code import inspection
from grpo_env.plugins.code.syntax import LONG_LITERAL, names_in, nodes_of, parse, with_light_literals
from grpo_env.plugins.code.task import Functions
from grpo_env.sandbox import LIBRARIES, Suite

# For the calls form, whose expected values are JSON: tuples count as lists, keys as text, and floats within 1e-6.
_MATCHING = """
inf, nan = math.inf, math.nan

class About:
    def __init__(self, want):
        self.want = want

    def __eq__(self, got):
        want, got = self.want, got.tolist() if type(got).__name__ == "ndarray" else got
        if isinstance(want, list):
            return isinstance(got, (list, tuple)) and list(got) == [About(item) for item in want]
        if isinstance(want, dict) and isinstance(got, dict) and len(got) == len(want):
            keyed = {key if isinstance(key, str) else json.dumps(key): got[key] for key in got}
            return keyed == {key: About(item) for key, item in want.items()}
        if isinstance(want, float) and type(got) in (int, float):
            room = min(1e-6 * abs(want), max(0.01, 1e-15 * abs(want))) if want else 1e-9
            return got == want or (math.isfinite(want) and abs(got - want) <= room) or (got != got and want != want)
        if type(want) is int and type(got) is float:
            return got == want or (abs(want) < 2**53 and abs(got - want) <= 1e-9)  # `-` would round a larger one
        return got == want and isinstance(got, bool) == isinstance(want, bool)
"""
# The contest sets use plain ==, but for tuples and keys. Some wrap each result in a list of one.
_EQUALITY = """
inf, nan = math.inf, math.nan

def as_it_is_stored(value):
    if isinstance(value, dict):
        return {key if isinstance(key, str) else json.dumps(key): as_it_is_stored(value[key]) for key in value}
    if type(value).__name__ == "ndarray":
        return value.tolist()
    return [as_it_is_stored(item) for item in value] if isinstance(value, (list, tuple)) else value

def is_result(got, want, may_be_wrapped=False):
    return as_it_is_stored(got) == want or (may_be_wrapped and [as_it_is_stored(got)] == want)
"""
_PYTEST_ONLY = re.compile(r"pytest\.(?:mark|fixture)|from pytest import|def (?:setup|teardown)(?:_\w+)?\(")
_RUNS_ITSELF = re.compile(r"(?m)^(?:unittest|pytest)\.main\(.*$")

Call = tuple[Sequence[Any], Any]  # the arguments, and the result


def from_own_calls(entry: str, calls: Sequence[Call]) -> Functions:
    tests = (f"assert {entry}({_arguments(args)}) == About({_literal(result)})" for args, result in calls)
    return Functions(Suite(_name(entry), tuple(tests), (_MATCHING,), guards_arguments=False))


def from_calls(entry: str, calls: Sequence[Call], may_be_wrapped: bool = False) -> Functions:
    wrapped = ", True" if may_be_wrapped else ""
    tests = (f"assert is_result({entry}({_arguments(args)}), {_literal(result)}{wrapped})" for args, result in calls)
    return Functions(Suite(_name(entry), tuple(tests), (_EQUALITY,), guards_arguments=False))


def from_asserts(
    tests: Sequence[str], prompt: str, reference: str, setup: Sequence[str] = (), entry: str = ""
) -> Functions:
    """Each item is a test. One that only defines test functions stands for those."""
    setup, runs = [with_light_literals(source) for source in setup if source], list[str]()
    for test in map(with_light_literals, tests):
        test = test if parse(test) else test.strip()
        if "def test" in test and (found := list(_tests_in(test))):
            runs += [f"{test}\n{call}" for call in found]
        else:
            runs.append(test)
    entry = _name(
        entry
        or inspection.entry_point_of(
            tests=[run.partition("\n__run_test__")[0] for run in runs], setup=setup, reference=reference
        )
    )
    return _free_form(entry, runs, setup, prompt, reference)


def from_check(test: str, entry: str, setup: Sequence[str] = (), stub: str = "") -> Functions:
    """A `check(candidate)`, which counts as one test. `entry` may be a method, as in `Solution().name`."""
    if not re.search(r"^def check\(", test, re.MULTILINE):
        raise ValueError("the `test` column defines no check(candidate)")
    test = with_light_literals(re.sub(r"(?m)^check\(.*\)\s*$", "", test))
    name = _name(re.sub(r"\(\)\.\w+$", "", entry))
    nodes = nodes_of([test])
    suite = Suite(
        name,
        (f"check({entry})",),
        (*setup, stub, test),
        guards_arguments=inspection.expects_from_its_input(nodes, [name, "candidate"]),
        mirrors=inspection.mirrors_of(nodes),
        patched=inspection.patched_names(nodes),
    )
    return Functions(suite, stub)


def from_file(source: str, prompt: str, reference: str, entry: str = "", setup: Sequence[str] = ()) -> Functions:
    """A pytest or unittest file. Each of its tests counts, and one that has none counts as one."""
    source = _RUNS_ITSELF.sub("", with_light_literals(source))
    if not re.search(r"\bpytest\.(?!main)", source):
        source = re.sub(r"(?m)^import pytest *$", "", source)  # so that the package is needed only where it is used
    tests = list(_tests_in(source))
    return _free_form(entry, tests or [source], [*setup, source] if tests else setup, prompt, reference)


def _free_form(entry: str, tests: Sequence[str], setup: Sequence[str], prompt: str, reference: str) -> Functions:
    nodes = nodes_of([*setup, *tests])
    names = inspection.names_asked_for(nodes, prompt, reference)
    imported = [
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module == "solution"
        for alias in node.names
    ]
    theirs = [name for name in dict.fromkeys([entry, *imported, *names]) if name.isidentifier()]
    suite = Suite(
        entry,
        tuple(tests),
        tuple(setup),
        tuple(name for name in theirs if name not in LIBRARIES),
        guards_arguments=inspection.expects_from_its_input(nodes, theirs),
        mirrors=inspection.mirrors_of(nodes),
        patched=inspection.patched_names(nodes),
    )
    return Functions(suite, may_need_one_process=True, why_not_apart=inspection.why_not_apart(nodes))


def _tests_in(source: str) -> Iterator[str]:
    """A statement that runs each test that the source defines and does not call or skip."""
    nodes = nodes_of([source])
    body = getattr(nodes[0], "body", [])
    called = {name for node in body if isinstance(node, ast.Expr) for name in names_in(node)}
    found: dict[str, bool] = {}
    for node in body:
        is_class = isinstance(node, ast.ClassDef) and inspection.is_test_class(node)
        for test in node.body if is_class else [node]:
            if isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef) and _is_to_run(test, called):
                required = len(test.args.args) - len(test.args.defaults)
                if is_class:
                    required -= 1  # self
                takes_fixtures = required > 0 and not test.decorator_list
                found[f"{node.name}::{test.name}" if is_class else test.name] = takes_fixtures
    for path, takes_fixtures in found.items():
        yield f"__run_test__({path!r}{', True' if takes_fixtures or _PYTEST_ONLY.search(source) else ''})"


def _is_to_run(test: ast.FunctionDef | ast.AsyncFunctionDef, called: set[str]) -> bool:
    is_skipped = any(re.match(r"(?:unittest\.)?skip\b", ast.unparse(mark)) for mark in test.decorator_list)
    return test.name.startswith("test") and test.name not in called and not is_skipped


def _name(entry: object) -> str:
    if not str(entry).isidentifier():
        raise ValueError(f"the entry_point {entry!r} is not a Python name")
    return str(entry)


def _arguments(values: Sequence[Any]) -> str:
    return ", ".join(map(_literal, values))


def _literal(value: Any) -> str:
    text = repr(value)
    return text if len(text) < LONG_LITERAL else f"__json__({json.dumps(value)!r})"
