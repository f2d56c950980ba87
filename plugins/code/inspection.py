"""What a task's test code says about how it must be run. Only the task is looked at here, never a reply."""

import ast
import builtins
import importlib
import itertools
import re
import sys
from collections.abc import Collection, Sequence

from grpo_env.plugins.code.syntax import bound_names, names_in, nodes_of, parse
from grpo_env.sandbox import Suite
from grpo_env.sandbox.inside.names import COMMON_MODULES, LIBRARIES

# Tests that use these share files, streams, modules or objects with the program.
_SHARED_STATE = frozenset(
    "mock patch Mock MagicMock monkeypatch capsys capfd caplog redirect_stdout redirect_stderr stdout stdin stderr "
    "StringIO BytesIO open tmp_path tmpdir tempfile Path pathlib environ listdir pandas pd matplotlib plt torch "
    "seed threading asyncio assertLogs assertWarns warns sqlite3 Enum".split()
)
_DATA_METHODS = ("__init__", "__eq__", "__hash__", "__repr__", "__str__", "__lt__")


def entry_point_of(tests: Sequence[str], setup: Sequence[str], reference: str) -> str:
    """The function that the asserts are about: called in the most of them, and least like a helper of the test."""
    calls = [[node.func for node in nodes_of([test]) if isinstance(node, ast.Call)] for test in tests]
    names = [[callee.id for callee in each if isinstance(callee, ast.Name)] for each in calls]
    given = {name for node in nodes_of(setup) for name in bound_names(node)}
    given |= {node.name for node in nodes_of(tests) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    if not (candidates := [name for each in names for name in each if name not in given]):
        raise ValueError("its asserts call no function. Add an `entry_point` column")

    def rank(name: str) -> tuple[bool, bool, bool, int, int]:
        is_known = hasattr(builtins, name) or any(
            hasattr(importlib.import_module(module), name) for module in COMMON_MODULES
        )
        is_defined = bool(re.search(rf"^def {name}\s*\(", reference, re.MULTILINE))
        place = candidates.index(name)  # outermost first; but among builtins, set(sum(...)) is about sum
        uses = sum(name in each for each in names)
        return is_defined, not is_known, not hasattr(builtins, name), uses, place if is_known else -place

    return max(dict.fromkeys(candidates), key=rank)


def names_asked_for(nodes: Sequence[ast.AST], prompt: str, reference: str) -> list[str]:
    """The names in a test that mean the program's own, even where a library has one too: a second function, `gcd`."""
    defined = {name for node in (parse(reference) or ast.Module([], [])).body for name in bound_names(node)}
    defined |= set(re.findall(r"\b(?:def|class) (\w+)", prompt))
    mentioned = {name for name in re.findall(r"(?<![\w.])(\w+)\(", prompt) if not hasattr(builtins, name)}
    mentioned |= {name for name in re.findall(r"`(\w+)`", prompt) if not hasattr(builtins, name)}
    own = {name for node in nodes for name in bound_names(node)}
    called = [node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    return [name for name in dict.fromkeys(called) if name in (defined | mentioned) - own - LIBRARIES.keys()]


def needs_one_process(nodes: Sequence[ast.AST]) -> bool:
    own = {name for node in nodes if not isinstance(node, ast.alias) for name in bound_names(node)}
    for node in nodes:
        name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)
        is_keyword = isinstance(node, ast.keyword)
        if (name in _SHARED_STATE and name not in own and not is_keyword) or isinstance(node, ast.AsyncFunctionDef):
            return True
        if isinstance(node, ast.ClassDef) and not is_test_class(node):
            methods = [each.name for each in node.body if isinstance(each, ast.FunctionDef)]
            if not set(methods) <= set(_DATA_METHODS):
                return True
    return False


def is_test_class(node: ast.ClassDef) -> bool:
    return node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)


def expects_from_its_input(nodes: Sequence[ast.AST], theirs: Collection[str]) -> bool:
    """As in `f(xs) == sorted(xs)`, which a program could pass by emptying `xs`."""
    calls = [node for node in nodes if isinstance(node, ast.Call) and names_in(node.func) & set(theirs)]
    inputs = {name for call in calls for value in (*call.args, *call.keywords) for name in names_in(value)} - set(
        theirs
    )
    if not inputs:
        return False
    results = set(theirs)
    for node in nodes:
        if isinstance(node, ast.Assign) and any(part in calls for part in ast.walk(node.value)):
            results |= {name for target in node.targets for name in names_in(target)}
    for node in nodes:
        sides: list[ast.expr] = []
        if isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.Is | ast.IsNot):
            sides = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and node not in calls:
            sides = node.args
        for one, other in itertools.permutations(map(names_in, sides[:4]), 2):
            if one & results and other & inputs and not other & results:
                return True
    return False


def packages_of(suite: Suite, preamble: str) -> set[str]:
    """The packages from outside the standard library that the tests need."""
    sources = [source for source in (*suite.setup, *suite.tests, preamble) if re.search(r"import|\w\.[a-z]", source)]
    nodes = nodes_of(sources)
    optional = {id(part) for node in nodes if isinstance(node, ast.Try) for part in node.body}
    modules = {
        alias.name
        for node in nodes
        if isinstance(node, ast.Import) and id(node) not in optional
        for alias in node.names
    }
    modules |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and id(node) not in optional}
    used = {node.value.id for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}
    modules |= {
        LIBRARIES[name] for name in used & LIBRARIES.keys() - {name for node in nodes for name in bound_names(node)}
    }
    if any(test.startswith("__run_test__") and test.endswith("True)") for test in suite.tests):
        modules.add("pytest")
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"solution", ""}
