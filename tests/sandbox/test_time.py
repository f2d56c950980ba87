"""What counts against a program's time, and what does not."""

import os
import subprocess
import sys

import pytest

from grpo_env.sandbox import Limit, Limits, Sandbox, Suite

BURN = """import time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
"""


@pytest.fixture(scope="module")
def sandbox(backend):
    with Sandbox(backend, Limits(cpu_seconds=1), workers=1) as sandbox:
        yield sandbox


def test_child_processes_count(sandbox):
    program = (
        BURN + "import os\nfor _ in range(4):\n    if not os.fork():\n        burn(0.6); os._exit(0)\n    os.wait()"
    )
    assert sandbox.run(program).limit is Limit.CPU_TIME
    assert sandbox.test([program], Suite("burn", ("pass",)))[0].limit is Limit.CPU_TIME


def test_each_test_has_its_own_limit_within_a_total(sandbox):
    limits = Limits(cpu_seconds=0.6, total_seconds=1.2)
    passed = [each.passed for each in sandbox.test([BURN], Suite("burn", ("burn(0.3)",) * 9), limits=limits)]
    assert passed[:3] == [True] * 3
    assert not passed[-1]
    *early, last = sandbox.run_each(BURN + "burn(0.3)", [""] * 9, limits=limits)
    assert (len(early), any(output.failure for output in early)) == (3, False)
    assert "all tests together" in last.failure


def test_queueing_for_a_core_is_not_wall_time(sandbox):
    hogs = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
        for _ in range(4 * os.cpu_count())
    ]
    try:
        assert sandbox.run(BURN + "burn(0.6)", limits=Limits(cpu_seconds=1, wall_seconds=1)).failure is None
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def test_a_program_can_be_given_files_which_the_next_does_not_see(sandbox):
    script = "import os, sys\nprint(sys.argv[1:], os.listdir('.') and open('data/a.db', 'rb').read())"
    assert sandbox.run(script, files={"data/a.db": b"\xff"}, arguments=["x"]).stdout == "['x'] b'\\xff'\n"
    assert sandbox.run(script).stdout == "[] []\n"
    with pytest.raises(ValueError, match="inside the program's folder"):
        sandbox.run("", files={"../a": ""})
