"""What the contest sets' graders put around a program, without the cost of what it does not use."""

import functools
import importlib
import re
import textwrap
import warnings

from grpo_env.plugins.code.syntax import ONE_AT_A_TIME

# Later ones win, so that `Counter` is the class and not the type hint.
_STAR_IMPORTED = (
    *("typing", "string", "re", "datetime", "statistics", "random", "io", "sys", "copy", "operator", "math"),
    *("fractions", "functools", "itertools", "bisect", "heapq", "collections"),
)
_DEEP_RECURSION = "__import__('sys').setrecursionlimit(50_000)"
_PACKAGES = {r"\bnp\.": "import numpy as np", r"\bSorted(?:List|Dict|Set)\(": "from sortedcontainers import *"}
_NODES = ("ListNode", "TreeNode")


@functools.cache
def _imports() -> dict[str, str]:
    builtins = vars(importlib.import_module("builtins"))
    statements: dict[str, str] = {}
    for name in _STAR_IMPORTED:
        module = importlib.import_module(name)
        public = getattr(module, "__all__", None) or [each for each in vars(module) if not each.startswith("_")]
        statements |= {each: f"from {name} import {each}" for each in public if each not in builtins}
    return statements | {name: f"import {name}" for name in (*_STAR_IMPORTED, "json", "time", "os")}


def usual_imports(program: str) -> str:
    """An import for each usual name in the program. One that the sandbox's Python lacks is passed over."""
    words = dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z]\w*", program))
    statements = [_imports()[word] for word in words if word in _imports()]
    statements += [f"class {name}: pass" for name in _NODES if name in words]  # for type hints
    packages = [
        statement for use, statement in _PACKAGES.items() if re.search(use, program) and "class Sorted" not in program
    ]
    return "\n".join(
        [_DEEP_RECURSION, *packages, *(f"try:\n    {each}\nexcept ImportError:\n    pass" for each in statements)]
    )


def method_as_function(name: str) -> str:
    """Run after a program: where it has a class with that method, the name comes to mean the method."""
    return (
        f"for _class in [globals().get('Solution'), *([] if '{name}' in globals() else globals().values())]:\n"
        f"    if isinstance(_class, type) and _class.__module__ == __name__ and hasattr(_class, '{name}'):\n"
        f"        {name} = lambda *args, _class=_class, **options: _class().{name}(*args, **options)\n"
        "        break"
    )


def inside_a_function(script: str) -> str:
    """APPS's grader runs a program that way, so some use `return` or `nonlocal` as no script may."""
    if not re.search(r"\b(?:return|nonlocal)\b", script):
        return script
    try:
        with ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            compile(script, "solution.py", "exec", dont_inherit=True)
    except SyntaxError:
        star_import = re.compile(r"(?m)^from \S+ import \*.*$")
        body = textwrap.indent(star_import.sub("", script), "\t" if "\n\t" in script else "    ")
        return "\n".join([*star_import.findall(script), "def _main():", body, "_main()"])
    except (ValueError, RecursionError, MemoryError):
        pass
    return script
