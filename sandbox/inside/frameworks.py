"""Runs one test of a unittest or pytest file. A test that is skipped while it runs has not passed."""

from __future__ import annotations

import sys
import types
from typing import Any

_FILE = "test_solution.py"


def run_test(names: dict[str, Any], path: str, needs_pytest: bool = False) -> None:
    """`path` is a function's name, or `Class::method`. Raises what the test raised."""
    __tracebackhide__ = True
    owner, _, method = path.partition("::")
    if needs_pytest:
        return _with_pytest(names, path)
    if not method:
        return _call(names[owner])
    if "unittest" in sys.modules and issubclass(names[owner], sys.modules["unittest"].TestCase):
        return _with_unittest(names[owner](method))
    return _call(getattr(names[owner](), method))


def _call(test: Any) -> None:
    if isinstance(result := test(), types.CoroutineType):
        __import__("asyncio").run(result)


def _with_unittest(case: Any) -> None:
    unittest, errors = sys.modules["unittest"], []

    class Result(unittest.TestResult):  # type: ignore[name-defined,misc]
        def _exc_info_to_string(self, error: Any, test: Any) -> str:
            errors.append(error[1])
            return ""

    unittest.TestSuite([case]).run(result := Result())
    if errors and not result.wasSuccessful():
        raise errors[0]
    if result.skipped or result.testsRun != 1 or not result.wasSuccessful():
        raise AssertionError("the test did not run to its end")


def _with_pytest(names: dict[str, Any], path: str) -> None:
    """For fixtures and marks. pytest is given the module that is already loaded."""
    import os

    import pytest

    errors, passes = [], []

    class Listener:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
            report = (yield).get_result()
            is_excused = any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
            if report.failed or (report.skipped and not is_excused):
                errors.append(call.excinfo.value if call.excinfo else None)
            passes.append(call.when == "call" or is_excused)

    open(_FILE, "a").close()
    module = sys.modules[_FILE[:-3]] = types.ModuleType(_FILE[:-3])
    vars(module).update(
        {name: value for name, value in names.items() if not name.startswith("__")}, __file__=os.path.abspath(_FILE)
    )
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    flags = [
        "-x",
        "-q",
        "--assert=plain",
        "--tb=no",
        "--noconftest",
        "-c",
        os.devnull,
        "--rootdir=.",
        "-p",
        "no:cacheprovider",
    ]
    status = pytest.main([*flags, f"{_FILE}::{path}"], plugins=[Listener()])
    if errors and isinstance(errors[0], Exception):
        raise errors[0]
    if errors or status or not any(passes):
        raise AssertionError("the test did not run to its end")
