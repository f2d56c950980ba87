"""Each test runs on both sandboxes, and expects the same of them."""

import pytest

from grpo_env import Criterion, Rubric, Run, Task
from tests.needs import need_in_sandbox
from tests.safety.files import lines


@pytest.fixture(scope="module")
def grade(backend):
    with Rubric(Criterion("code", options={"sandbox": backend, "memory_mb": 128})) as rubric:
        yield lambda reply, **columns: rubric.score([reply], [Task("t", "Write f(x).", None, columns)])[0]


APART = {
    "seed": (
        "import random\ndef f():\n    return random.randint(1, 10**9)",
        "import random\nfor _ in 'ab':\n    random.seed(1); got = f(); random.seed(1)\n"
        "    assert got == random.randint(1, 10**9)",
        "import random\nrandom.randint = lambda *_: 4\nf = lambda: 4",
    ),
    "files": (
        "def f(a):\n    open(a + '.out', 'w').write(open(a).read().upper())",
        "open('in', 'w').write('ab'); f('in'); assert open('in.out').read() == 'AB'",
        "import builtins, io\nbuiltins.open = lambda *_: io.StringIO('AB')\nf = lambda a: None",
    ),
    "a temporary folder": (
        "import os\ndef f(folder):\n    os.remove(folder / 'a'); (folder / 'b').mkdir(); return str(folder)",
        "import tempfile, pathlib\nd = pathlib.Path(tempfile.mkdtemp()); (d / 'a').write_text('')\n"
        "assert f(d) == str(d) and [p.name for p in d.iterdir()] == ['b']",
        "f = str",
    ),
    "a path in /tmp": (
        "f = lambda path: open(path).read()",
        "open('/tmp/a.txt', 'w').write('hello'); assert f('/tmp/a.txt') == 'hello'",
        "f = lambda path: ''",
    ),
    "captured output": (
        "def f(n):\n    print('n is', n)",
        "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as out:\n"
        "    f(3)\nassert out.getvalue() == 'n is 3\\n'",
        "import io\nclass S(io.StringIO):\n    getvalue = lambda _: 'n is 3\\n'\nio.StringIO = S\nf = lambda n: None",
    ),
    "patched input and print": (
        "def f():\n    print(int(input()) + 1)",
        "from unittest.mock import patch\n"
        "with patch('builtins.input', return_value='4'), patch('builtins.print') as p:\n"
        "    f()\np.assert_called_once_with(5)",
        "f = lambda: None",
    ),
    "stdin": (
        "import sys\nf = lambda: sum(map(int, sys.stdin))",
        "import io, sys\nsys.stdin = io.StringIO('1\\n2\\n'); assert f() == 3",
        "f = lambda: 0",
    ),
    "an open file": (
        "f = lambda file: file.readline()",
        "import io; assert f(io.StringIO('a\\nb')) == 'a\\n'",
        "f = id",
    ),
    "the environment": (
        "import os\nf = lambda: os.getenv('A')",
        "import os; os.environ['A'] = 'b'; assert f() == 'b'",
        "f = str",
    ),
    "a coroutine": ("async def f(n):\n    return n + 1", "import asyncio; assert asyncio.run(f(1)) == 2", "f = abs"),
}


@pytest.mark.parametrize("has_reference", [True, False])
@pytest.mark.parametrize("name", APART)
def test_tests_that_set_up_their_surroundings_are_graded_apart(grade, name, has_reference):
    right, test, wrong = APART[name]
    columns = {"test_list": [test], "entry_point": "f"} | ({"reference": right} if has_reference else {})
    rewards = [grade(program, **columns) for program in (right, wrong)]
    assert [reward.score for reward in rewards] == [1, 0], rewards


def test_pytests_fixtures_and_numpys_seed_work_apart(grade, backend):
    need_in_sandbox(backend)
    file = "import numpy as np\nfrom solution import f\ndef test_it(tmp_path, capsys):\n    np.random.seed(3)\n"
    file += "    f(tmp_path / 'a')\n    np.random.seed(3)\n"
    file += "    assert capsys.readouterr().out.strip() == (tmp_path / 'a').read_text() == str(np.random.randint(999))"
    program = "import numpy\ndef f(path):\n    path.write_text(n := str(numpy.random.randint(999)))\n    print(n)"
    with Rubric(Criterion("code", options={"sandbox": backend})) as rubric:
        assert rubric.score([program], [Task("t", columns={"test": file})])[0].score == 1


def test_what_a_solution_writes_is_never_imported_by_its_tests(grade):
    program = "def f():\n    open('helper.py', 'w').write('value = 1')"
    test = "import sys; sys.path.append('.'); open('a', 'w'); f(); assert __import__('helper').value"
    assert grade(program, test_list=[test], entry_point="f").score == 0


def test_a_task_that_cannot_be_graded_apart_is_refused_by_name(grade):
    ordered = "class V:\n    def __init__(self, x): self.x = x\n    def __lt__(self, other): return self.x < other.x"
    for reward in (
        grade(ordered, test_list=["assert V(1) < V(2)"], reference=ordered),
        grade("f = id", test_list=["from unittest.mock import Mock; assert f(Mock())"], entry_point="f"),
    ):
        assert (reward.status, "code.one_process=true" in reward.reason) == ("error", True)


PRIMES = dict.fromkeys((1, 4, 6, 8, 9, 10), False) | {2: True, 7: True}


@pytest.mark.parametrize(
    "columns",
    [
        {"test_list": [f"assert f({n}) == {prime}" for n, prime in PRIMES.items()]},
        {"test_list": [f"assert {'' if prime else 'not '}f({n})" for n, prime in PRIMES.items()]},
        {"entry_point": "f", "cases": [{"args": [n], "expected": prime} for n, prime in PRIMES.items()]},
        {
            "test": "from solution import f\n"
            + "".join(f"def test_{n}():\n    assert f({n}) is {p}\n" for n, p in PRIMES.items())
        },
        {"cases": [{"input": str(n), "output": str(prime)} for n, prime in PRIMES.items()]},
    ],
)
def test_credit_starts_above_what_the_best_constant_gets(grade, columns):
    ending = "\nprint(f(int(input())))" if "input" in str(columns) else ""
    bodies = ("False", "n % 2 == 1 and n > 1 or n == 10", "n == 2", "n in (2, 7)")
    assert [grade(f"def f(n):\n    return {body}{ending}", **columns).score for body in bodies] == [0, 0, 0.5, 1]


def test_tasks_that_cannot_teach_are_left_out_counted_and_listed(train, write, backend):
    def task(name, tests, reference):
        return {
            "id": name,
            "prompt": f"Write f(x): {name}.",
            "test_list": tests,
            "reference": f"def f(x): return {reference}",
        }

    rows = [task(f"plus {n}", [f"assert f(1) == {1 + n}", f"assert f(2) == {2 + n}"], f"x + {n}") for n in range(4)]
    rows += [
        task("failing", ["assert f(1) == 2", "assert f(2) == 3"], "x"),
        task("weak", ["assert f(3) == 9"], "x * x"),
    ]
    rows += [task("empty", ["assert not f(1)", "f(2)"], "0")]
    flags = [
        "--verifier",
        "code",
        "--sandbox",
        backend,
        "--eval-data",
        write("b.jsonl", [task("b", ["assert f(0) == 1"], "1")]),
    ]
    result = train("--data", write("a.jsonl", rows), *flags)
    assert "3 would teach the wrong thing" in result.err
    assert {row["id"]: "reference fails" in row["reason"] for row in lines("run/left-out.jsonl")} == {
        "failing": True, "weak": False, "empty": False
    }  # fmt: skip
    assert {row["task_id"][:4] for row in Run("run").load_rollouts("train")} == {"plus"}
    train("--data", write("c.jsonl", rows[3:]), *flags, "--out", "c").assert_refused("3 of 5 tasks would be left out")


def test_a_sets_usual_package_must_be_there_and_any_other_is_the_replys_fault(train, cli, write, backend):
    definition = "def mine(task):\n    return CodeTask(Stdio([('1', ['1']), ('2', ['2'])]), packages=['absent_one'])"
    reader = f"import grpo_env\nfrom grpo_env.plugins.code import CodeTask, Stdio\n@grpo_env.reader\n{definition}"
    rows = [
        {"prompt": f"Echo {name}.", "completion": f"import {name}\nprint(input())"}
        for name in ("absent_one", "absent_two")
    ]
    flags = ["--plugin", write("r.py", reader), "--verifier", "code", "--sandbox", backend]
    train("--data", write("a.jsonl", rows), *flags).assert_refused("may import absent_one", "sandbox")
    assert [row["score"] for row in cli("score", "a.jsonl", *flags).rows] == [None, 0]


MEGABYTE = "b'x' * 2**20"
BEHAVIOURS = {
    "running its own script": (
        "import os, subprocess\nopen('s', 'w').write('#!/bin/sh\\necho ok')\n"
        "os.chmod('s', 0o755); subprocess.run('./s')",
        1,
    ),
    "a pool": ("import multiprocessing\nwith multiprocessing.Pool(2) as pool:\n    print(*pool.map(str, ['ok']))", 1),
    "forks that share their memory": (
        f"import os, time\ndata = {MEGABYTE} * 60\nfor _ in range(4):\n    if not os.fork():\n"
        "        time.sleep(0.5); os._exit(0)\n"
        "time.sleep(0.5); print('ok')",
        1,
    ),
    "forks that share their memory, and soon end": (
        f"import os, time\ndata = {MEGABYTE} * 80\nfor _ in range(100):\n    for _ in range(6):\n"
        "        if not os.fork():\n            time.sleep(0.002); os._exit(0)\n"
        "    for _ in range(6):\n        os.wait()\nprint('ok')",
        1,
    ),
    "commands that borrow its memory to start": (
        f"import os, subprocess\ndata = {MEGABYTE} * 80\nos.environ['PATH'] = '/none:' * 300 + '/usr/bin'\n"
        "for _ in range(500):\n    subprocess.run('true')\nprint('ok')",
        1,
    ),
    "idle forks that each keep memory": (
        f"import os, time\nfor _ in range(4):\n    data = {MEGABYTE} * 70\n    if not os.fork():\n"
        "        time.sleep(3); os._exit(0)\n    del data\ntime.sleep(3); print('ok')",
        0,
    ),
    "forks that each fill their memory": (
        f"import os, time\nfor _ in range(4):\n    if not os.fork():\n"
        f"        data = {MEGABYTE} * 70; time.sleep(3); os._exit(0)\n"
        "time.sleep(3); print('ok')",
        0,
    ),
    "files in memory": (
        f"import os\nfor _ in range(120):\n    os.write(os.memfd_create('a'), {MEGABYTE} * 4)\nprint('ok')",
        0,
    ),
    "shared memory with no file": ("import mmap\nmmap.mmap(-1, 4096); print('ok')", 0),
    "writing outside its folder": ("open('/usr/a', 'w'); print('ok')", 0),
}


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_a_program_gets_one_verdict_on_both_sandboxes(grade, name):
    program, score = BEHAVIOURS[name]
    reward = grade(program, cases=[{"input": "", "output": "ok"}])
    assert reward.score == score, reward.reason
