"""What a name means in a test. The solution is asked last, so that it cannot supply the test's own tools."""

from __future__ import annotations

import builtins
import importlib
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

# Tests often use these modules' names bare, counting on the solution's imports.
COMMON_MODULES = ("math", "collections", "itertools", "functools", "copy", "heapq", "bisect", "typing")
LIBRARIES = {"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot", "sns": "seaborn", "mock": "unittest.mock"}
LIBRARIES.update({name: name for name in ("numpy", "pandas", "pytest", "scipy", "sympy", "torch")})
_CLASSES = {"Fraction": "fractions", "Decimal": "decimal", "timedelta": "datetime", "patch": "unittest.mock"}


class Names(dict):  # type: ignore[type-arg]
    """The test's builtins. `theirs` are the names that the task asks the solution for, and `get` fetches one."""

    def __init__(self, get: Callable[[str], Any], theirs: Collection[str]) -> None:
        super().__init__({name: value for name, value in vars(builtins).items() if name not in theirs})
        self._get, self._theirs = get, theirs

    def __missing__(self, name: str) -> Any:
        try:
            return self._get(name) if name in self._theirs else self._usual(name)
        except AttributeError:
            raise KeyError(name) from None

    def _usual(self, name: str) -> Any:
        if name in LIBRARIES or name in getattr(sys, "stdlib_module_names", sys.modules):
            return importlib.import_module(LIBRARIES.get(name, name))
        for module in map(importlib.import_module, [_CLASSES[name]] if name in _CLASSES else COMMON_MODULES):
            if hasattr(module, name):
                return getattr(module, name)
        return self._get(name)

    def as_module(self) -> types.ModuleType:
        """For `from solution import f`. Importing `*` takes nothing, and leaves each name to be looked up here."""

        def attribute(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return self[name] if name in LIBRARIES else self._get(name)

        module = types.ModuleType("solution")
        vars(module).update(__getattr__=attribute, __all__=[])
        return module
