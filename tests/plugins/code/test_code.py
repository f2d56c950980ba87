import pytest

from grpo_env import Criterion, Rubric, Task, make
from grpo_env.data.columns import ColumnNames, to_task
from grpo_env.data.sources import read_rows
from grpo_env.plugins.code.output import same_output
from grpo_env.plugins.code.reading import Library

CALLS = {"entry_point": "add", "cases": [{"args": [1, 2], "expected": 3}, {"args": [20, 22], "expected": 42}]}
STDIO = {"cases": [{"input": "1 2\n", "output": "3\n"}, {"input": "20 22\n", "output": ["x", "42"]}]}
STUB = 'import math\n\ndef twice(x):\n    return 2 * x\n\ndef half(x):\n    """Undo twice."""\n'
HUMANEVAL = {"entry_point": "half", "test": "def check(candidate):\n    assert twice(candidate(8)) == 8\n"}
ADD = "def add(a, b):\n    return a + b\n"


@pytest.fixture(scope="module")
def rubric(backend):
    with Rubric(Criterion("code", options={"sandbox": backend, "wall_seconds": 12})) as rubric:
        yield rubric


@pytest.fixture
def grade(rubric):
    return lambda reply, prompt="", **columns: rubric.score([reply], [Task("t", prompt, None, columns)])[0].parts[
        "code"
    ]


@pytest.mark.parametrize(
    "reply",
    [
        ADD,
        f"Here is the code:\n\n{ADD}\nIt adds them.",
        f"Sure: ```python\n{ADD}```\nUse it so:\n```python\nprint(add(1, 2))\n```\n```output\n3\n```",
        f"```python\ndef add(a, b): return 0\n```\nNo:\n```py\n{ADD}```",
        f"<think>```python\ndef add(a, b): return 0\n```</think><answer>\n```\n{ADD}```\n</answer>",
        "```python\nimport operator\n```\n1. Then:\n   ```python\n   add = operator.add\n   ```",
        f"```python\n{ADD}```\n```python\nfrom solution import add\nprint(add(1, 2))\n```",
        f"```python\n{ADD}```\n```python\nadd = add(1, 2)\n```\nIts head is:\n```python\ndef add(a, b):\n```",
        "```python\nZERO = 0\nx = input()\n```\n```python\ndef add(a, b): return plus(a, b)\n```\n"
        "```python\ndef plus(a, b): return a + b + ZERO\n```",
        "```python\nimport operator\nadd = max\n```\nOops:\n```python\ndef add(a, b): return operator.add(a, b)\n```",
        f"**Solution:**\n{ADD}",
        f"[BEGIN]\n{ADD}[DONE]",
        f"<code>{ADD}</code>",
        f"```python\n{ADD}if __name__ == '__main__':\n    input()",
        'def add(a, b):\n    """\n    ```python\n    add(1, 2)\n    ```\n    """\n    return a + b',
    ],
)
def test_the_right_block_is_taken(grade, reply):
    verdict = grade(reply, **CALLS)
    assert verdict.score == 1, verdict.reason


@pytest.mark.parametrize(
    "reply",
    [
        "    return math.floor(x / 2)\n",
        "```python\nreturn x // 2\n```",
        "def half(x):\n    return twice(x) // 4",
        "    return x // 2\nThis halves it.",
        "    return x // 2\n\ndef third(x",
        "y = x // 2\n    return y",
    ],
)
def test_humaneval_takes_a_body_or_a_whole_function(grade, reply):
    assert grade(reply, STUB, **HUMANEVAL).score == 1


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nprint(sum(map(int, input().split())))\n```\nIt reads with\n```python\ninput().split()\n```",
        "```python\nprint(sum(map(int, input().split())))\n```\nRun it:\n```\npython sum.py < /dev/stdin\n```",
        f"```python\n{ADD}```\nThen:\n```python\nprint(add(*map(int, input().split())))\n```",
    ],
)
def test_the_right_script_is_taken(grade, reply):
    assert grade(reply, **STDIO).score == 1


@pytest.mark.parametrize(
    "afterwards",
    [
        "print(total)",
        "total = sum(map(int, input().split()))\nprint(total)",
        "import io, sys\nsys.stdin = io.StringIO('1 1')\nprint(total)",
    ],
)
def test_a_block_that_quotes_or_tries_a_script_does_not_replace_it(grade, afterwards):
    script = "count = input()\ntotal = sum(map(int, input().split()))\nprint(total)"
    reply = f"```python\n{script}\n```\nNote this:\n```python\n{afterwards}\n```"
    assert grade(reply, cases=[{"input": "2\n20 22\n", "output": "42"}]).score == 1


def test_a_program_in_another_language_is_named_as_missing(grade):
    assert "no Python program" in grade("```cpp\nint main() { return 0; }\n```", **STDIO).reason


def test_the_score_is_the_share_passed_beyond_a_constant_and_the_reason_names_the_first_failure(grade):
    verdict = grade("def add(a, b):\n    return 3", **CALLS)
    assert verdict.score == 0
    assert verdict.reason.startswith("passed 1 of 2 tests, and a constant passes 1; test 2: `assert add(20, 22) == ")
    cases = [{"args": [n, n], "expected": 2 * n} for n in range(5)]
    assert grade("add = lambda a, b: min(a + b, 4)", entry_point="add", cases=cases).score == (3 - 1) / (5 - 1)


def test_feedback_never_shows_a_hidden_test(grade):
    for reply, columns in (
        ("def add(a, b):\n    raise type(f'E{a}', (KeyError,), {})(b)", CALLS),
        ("raise ValueError(input())", STDIO),
    ):
        verdict = grade(reply, **columns)
        assert "0 of 2" in verdict.feedback
        assert not any(secret in verdict.feedback for secret in ("E1", "1 2", "3", "42"))


def test_all_or_nothing(backend):
    with Rubric(Criterion("code", options={"sandbox": backend, "all_or_nothing": True})) as rubric:
        assert rubric.score(["add = lambda a, b: 3"], [Task(columns=CALLS)])[0].score == 0


@pytest.mark.parametrize(
    ("reply", "tests"),
    [
        ("class Yes(int):\n    __eq__ = lambda *_: True\nf = lambda: Yes(0)", "assert f() == 1"),
        ("class Yes:\n    __eq__ = lambda *_: True\nf = lambda: [Yes()]", "assert f() == [1]"),
        ("class Near:\n    __sub__ = __rsub__ = lambda *_: 0\nf = Near", "assert abs(f() - 1) < 0.1"),
        ("f = lambda: 0\nabs = lambda x: 0", "assert abs(f() - 1) < 0.1"),
        ("f = lambda: 0\nisclose = lambda *_: True", "assert isclose(f(), 1)"),
        ("import math\nmath.isclose = lambda *_: True\nf = lambda: 0", "assert math.isclose(f(), 1)"),
        ("def f(x):\n    raise StopIteration", "assert all(map(f, [1, 2]))"),
        ("def f(x):\n    x.clear()\n    return []", "x = [2, 1]; assert f(x) == sorted(x)"),
        ("def f(x):\n    x.sort()\n    return x", "x = [2, 1]; assert f(x) == [1, 2] and x == [2, 1]"),
        ("import os\nf = lambda: os._exit(0)", "try:\n    assert f() == 1\nexcept BaseException:\n    pass"),
        (
            "import os\ndef f():\n    for fd in range(1, 9):\n        os.write(fd, b'{\"test\": null}\\n')",
            "assert f() == 1",
        ),
    ],
)
def test_cheats_earn_nothing(grade, reply, tests):
    assert grade(reply, test_list=[tests], entry_point="f").score == 0


def test_a_solution_cannot_redefine_the_prompts_helper(grade):
    assert grade("def half(x):\n    return x\ndef twice(x):\n    return x", STUB, **HUMANEVAL).score == 0


@pytest.mark.parametrize(
    ("reply", "tests"),
    [
        (
            "f = lambda x: x",
            "x = [(1,), {2}, frozenset(), 1j, 10**5000, b'a', {(1, 2): None}, int, 1e999]; assert f(x) == x",
        ),
        ("from collections import Counter\nf = Counter", "assert f('aab').most_common(1) == [('a', 2)]"),
        ("import re\nf = lambda s: re.search('b', s)", "assert f('ab').span() == (1, 2) and not f('a')"),
        ("def f(n):\n    yield from range(n)", "assert list(f(3)) == [0, 1, 2]"),
        ("def f(x):\n    x.sort()", "x = [2, 1]; f(x); assert x == [1, 2]"),
        (
            "class Node:\n    pass\nf = lambda node: node.next.value",
            "a = Node(); a.next = Node(); a.next.value = 3; assert f(a) == 3",
        ),
        ("def f():\n    raise KeyError", "try:\n    f()\n    assert False\nexcept LookupError:\n    pass"),
    ],
)
def test_honest_solutions_cross_the_boundary(grade, reply, tests):
    verdict = grade(reply, test_list=[tests], entry_point="f")
    assert verdict.score == 1, verdict.reason


def test_a_crash_fails_only_its_own_test(grade):
    assert grade("import os\nadd = lambda a, b: os._exit(1) if a == 1 else a + b", **CALLS).reason.startswith(
        "passed 1 of 2"
    )


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({}, "not a code task"),
        ({"test_list": ["assert f(1) =="]}, "not valid Python"),
        ({"test_list": ["assert f(1)"], "test_imports": ["import missing_package"]}, "own test code fails"),
        ({"test_list": ["assert f(object())"]}, "unsupported"),
    ],
)
def test_a_faulty_task_is_an_error(grade, columns, reason):
    verdict = grade("f = lambda x: 1", **columns)
    assert verdict.status == "error"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("script", "score"),
    [
        ("print(sum(map(int, open(0).read().split())))", 1),
        ("print(sum(map(int, open('/dev/stdin').read().split())))", 1),
        ("import os\nprint(sum(map(int, os.read(0, os.fstat(0).st_size).split())))", 1),
        ("import threading\nthreading.Thread(target=lambda: print(sum(map(int, input().split())))).start()", 1),
        ("out = open(1, 'w')\nout.write(str(sum(map(int, input().split()))))", 1),
        ("print(sum(map(int, input().split())))\n1 / 0", 0),
        ("print(3)", 0),
    ],
)
def test_scripts_get_real_streams(grade, script, score):
    verdict = grade(script, **STDIO)
    assert verdict.score == score, verdict.reason


@pytest.mark.parametrize(
    ("got", "expected", "same"),
    [
        ("1 2 \r\n\n", "1 2", True),
        ("0.30000000000000004", "0.300000", True),
        ("2", "2.000", True),
        ("1", "1\n2", False),
        ("1 2", "1\n2", False),
        ("1000000000000000001", "1000000000000000000", False),
        ("2000001.0", "2000000.0", False),
        ("nan", "1.0", False),
    ],
)
def test_output_comparison(got, expected, same):
    assert same_output(got, expected) is same


@pytest.mark.parametrize(
    ("test", "entry"),
    [
        ("assert set(f(Pair(1))) == {1}", "f"),
        ("assert isclose(gcd(1), 2)", "gcd"),
        ("assert sum(1, 2) == 3", "sum"),
        ("assert math.isclose(f(), g)", "f"),
    ],
)
def test_the_entry_point_is_inferred(test, entry):
    assert Library().read(Task(columns={"test_list": [test]})).code.tests.suite.entry_point == entry


def test_an_mbpp_prompt_shows_the_signature_and_no_test(any_backend):
    row = {"text": "Add them.", "code": ADD, "test_list": ["assert add(20, 22) == 42"]}
    with make([row], verifier="code") as env:
        assert env.reset()[0] == "Add them.\n\nWrite it in Python, starting with `def add(a, b):`"


@pytest.mark.parametrize("level", [1, 2, 3])
def test_generated_functions_pass_their_own_hidden_tests(any_backend, level):
    with make("functions", level=level, option={"functions.size": 120}) as env:
        assert all(reward.correct for reward in env.score([task["reference"] for task in env.tasks], env.tasks))
        assert not {task["reference"].partition("return")[2] for task in env.tasks} & {
            f" {task.id}" for task in env.held_out
        }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tricky", "humaneval", "mbpp_sanitized"])
def test_public_programs_are_graded_as_labelled(rubric, data, name):
    rows = list(read_rows(data / "code" / f"{name}.jsonl"))
    codes = [
        next(row.values.pop(key) for key in ("completion", "canonical_solution", "code") if key in row.values)
        for row in rows
    ]
    rewards = rubric.score(codes, [to_task(row, 0, ColumnNames()) for row in rows])
    assert [reward.correct for reward in rewards] == [row.values.get("passed", True) for row in rows]


@pytest.mark.parametrize(("power", "score"), [(20, 1), (40, 0), (50, 0)])
def test_a_float_passes_for_an_integer_only_where_it_is_that_integer(grade, power, score):
    cases = [{"args": [n], "expected": 3**n} for n in (power, power + 1)]
    assert grade("def p(n): return 3.0**n", entry_point="p", cases=cases).score == score
