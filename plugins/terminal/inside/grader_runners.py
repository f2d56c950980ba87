"""Runs the tests of the two SWE-bench repositories that do not use pytest, and reports each.

python grader_runners.py django|sympy TEST...
"""

import os
import runpy
import sys
import unittest
from importlib import import_module
from typing import Any

import grader_report


def _report_before(owner: Any, method: str, event: str, names_of: Any) -> None:
    original = getattr(owner, method)

    def reporting(self: Any, *arguments: Any, **options: Any) -> Any:
        for name in names_of(self, *arguments[:1]):
            grader_report.write(event, name)
        return original(self, *arguments, **options)

    setattr(owner, method, reporting)


def _unittest_names(result: Any, test: Any) -> Any:
    """As the runner prints it, in any version of Python. Published lists may have its docstring instead."""
    place, _, method = test.id().rpartition(".")
    return {str(test), "{} ({})".format(method, place), test.shortDescription()} - {None}


def run_django(tests: Any) -> None:
    _report_before(unittest.TextTestResult, "addSuccess", "passed", _unittest_names)
    _report_before(unittest.TextTestResult, "addExpectedFailure", "xfailed", _unittest_names)
    for method in ("addFailure", "addError"):
        _report_before(unittest.TextTestResult, method, "failed", _unittest_names)
    sys.path.insert(0, os.path.abspath("tests"))
    sys.argv = ["tests/runtests.py", "--settings=test_sqlite", "--parallel", "1", *tests]
    runpy.run_path(os.path.abspath("tests/runtests.py"), run_name="__main__")


def run_sympy(tests: Any) -> None:
    package = "testing" if os.path.exists("sympy/testing/runtests.py") else "utilities"
    runner = import_module("sympy.{}.runtests".format(package))
    for method, event in (("test_pass", "passed"), ("test_xfail", "xfailed"), ("test_fail", "failed")):
        _report_before(runner.PyTestReporter, method, event, lambda self, *_: [self._active_f.__name__])
    runner.test(*tests, colors=False, subprocess=False)


if __name__ == "__main__":
    grader_report.write("started")
    try:
        {"django": run_django, "sympy": run_sympy}[sys.argv[1]](sys.argv[2:])
    finally:
        grader_report.write("finished")
