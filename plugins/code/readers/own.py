"""The forms in which to write tasks of your own. Two are HumanEval's and MBPP's."""

import re
from collections.abc import Mapping

from grpo_env import Task
from grpo_env.plugins.code import suites
from grpo_env.plugins.code.readers.cases import as_lines, list_of_cases
from grpo_env.plugins.code.readers.cells import listed, references
from grpo_env.plugins.code.syntax import parse
from grpo_env.plugins.code.task import CodeTask, Stdio

PLUS_SECONDS = 30  # for the hundreds of inputs in one test of HumanEval+ or MBPP+


def asserts(task: Task) -> CodeTask | None:
    """MBPP: a `test_list` of asserts."""
    tests = listed(task, "cases") or listed(task, "test_list")
    if not tests or not all(isinstance(test, str) for test in tests):
        return None
    known = own_references(task)
    setup = [*listed(task, "test_imports"), task.get("test_setup_code", "")]
    return CodeTask(
        suites.from_asserts(tests, task.text, "".join(known[:1]), setup, task.get("entry_point", "")), references=known
    )


def cases(task: Task) -> CodeTask | None:
    """`cases` of {args, expected} with an `entry_point`, or of {input, output}."""
    found, known = listed(task, "cases") or listed(task, "test_list"), own_references(task)
    if not found or not all(isinstance(case, Mapping) for case in found):
        return None
    if all("expected" in case and isinstance(case.get("args"), list) for case in found):
        if not (entry := task.get("entry_point")):
            raise ValueError("cases with `args` need an `entry_point` column")
        return CodeTask(
            suites.from_own_calls(entry, [(case["args"], case["expected"]) for case in found]), references=known
        )
    if not all(case.get("input") is not None and case.get("output") not in (None, []) for case in found):
        return None
    if found[0].get("testtype") == "functional" or found[0].get("fn_name"):
        return CodeTask(list_of_cases(found, task), None, task.get("starter_code", ""), known, has_usual_imports=True)
    accepted = (case["output"] if isinstance(case["output"], list) else [case["output"]] for case in found)
    pairs = [(as_lines(case["input"]), tuple(map(str, each))) for case, each in zip(found, accepted, strict=True)]
    return CodeTask(Stdio(pairs), references=known, language=task.get("language", "python"))


def humaneval(task: Task) -> CodeTask | None:
    """HumanEval and HumanEval+: a `test` that defines `check`, and an `entry_point`."""
    entry, test = task.get("entry_point"), task.get("test")
    if not entry or not isinstance(test, str) or ("def check(" not in test and "def test" in test):
        return None
    tests = suites.from_check(test, entry, stub=_stub(task.text, entry))
    return CodeTask(tests, references=own_references(task), seconds=PLUS_SECONDS if "def assertion(" in test else None)


def own_references(task: Task) -> list[str]:
    body = task.get("canonical_solution")
    if "reference" not in task and isinstance(body, str) and body[:1].isspace():
        return [task.text + body]
    return references(task, "canonical_solution", "code", "solution", "answer")


def _stub(prompt: str, entry: str) -> str:
    """The prompt as runnable code, if it is code. A bare head gets a body that does nothing."""
    if not re.search(rf"^def {re.escape(entry)}\s*\(", prompt, re.MULTILINE):
        return ""
    return next((text for text in (prompt, prompt.rstrip() + "\n    pass\n") if parse(text)), "")
