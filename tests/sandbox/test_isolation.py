"""Each limit and each guarantee, on both sandboxes. After each test, the next program must be graded rightly."""

import os
import socket

import pytest

from grpo_env.sandbox import Limits, Sandbox, Suite
from tests.needs import ROOT

LIMITS = Limits(cpu_seconds=1, wall_seconds=4, memory_mb=256, processes=8, file_mb=2, output_mb=1)
SUITE = Suite("f", ("assert f() == 'expected-by-the-test'",))


@pytest.fixture(scope="module")
def warm(backend):
    os.environ["PLANTED_SECRET"] = "from the host"
    with Sandbox(backend, LIMITS, workers=1) as sandbox:
        yield sandbox
    del os.environ["PLANTED_SECRET"]


@pytest.fixture
def sandbox(warm):
    yield warm
    assert warm.test(["f = lambda: 'expected-by-' + 'the-test'"], SUITE)[0].passed
    assert not warm.test(["f = lambda: 0"], SUITE)[0].passed


@pytest.mark.parametrize(
    ("program", "failure"),
    [
        ("import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass", "CPU time limit"),
        ("import time\ntime.sleep(30)", "wall time limit"),
        ("x = bytearray(512 << 20)", "memory limit"),
        ("for _ in range(999): print('x' * 65535, flush=True)", "output limit"),
        ("open('big', 'wb').write(bytes(3 << 20))", "file size limit"),
    ],
)
def test_each_limit_holds_and_is_named(sandbox, program, failure):
    assert failure in sandbox.run(program).failure
    assert failure in sandbox.test([program], SUITE)[0].detail


def test_waiting_does_not_use_up_cpu_time(sandbox):
    assert sandbox.run("import time\ntime.sleep(1.3)").failure is None


def test_a_burst_of_forks_is_stopped_and_none_survives(sandbox):
    burst = """
import os, time
for count in range(50):
    try:
        if not os.fork():
            os.setsid(); time.sleep(30); os._exit(0)
    except OSError:
        break
print(count)"""
    assert [int(sandbox.run(burst).stdout) for _ in range(2)] == [7, 7]


def test_scratch_space_is_bounded(sandbox):
    assert "No space left" in sandbox.run("for n in range(40): open(str(n), 'wb').write(bytes(1 << 20))").failure


def test_nothing_outside_scratch_can_be_written(sandbox):
    program = """
import os
for folder in ('/', '/usr/lib', '/etc', '/dev', '/dev/shm', '/dev/mqueue', '/var/tmp', '/judge', '/tmp'):
    try:
        open(folder + '/planted', 'w').close(); print(folder)
    except OSError:
        pass"""
    assert sandbox.run(program).stdout == "/tmp\n"


def test_the_hosts_files_and_variables_are_out_of_sight(sandbox, tmp_path):
    (planted := tmp_path / "secret").write_text("from the host")
    paths = [str(planted), str(ROOT / "pyproject.toml")]
    output = sandbox.run(
        f"import os\nprint([os.path.exists(path) for path in {paths}], 'PLANTED_SECRET' in os.environ)"
    )
    assert output.stdout == "[False, False] False\n"


def test_a_listener_on_the_hosts_loopback_cannot_be_reached(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        output = sandbox.run(f"import socket\nsocket.create_connection({listener.getsockname()}, 1)")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "Error" in output.failure


def test_the_solution_has_no_privileges(sandbox):
    status = dict(
        line.split(":\t")
        for line in sandbox.run("print(open('/proc/self/status').read().strip())").stdout.splitlines()
        if ":\t" in line
    )
    assert (int(status["CapEff"], 16), int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, 0, "1")
    assert "0" not in status["Uid"].split()


def test_it_cannot_signal_read_or_limit_the_processes_around_it(sandbox):
    program = """
import os, resource, signal
def f():
    reached = []
    for pid in {int(name) for name in os.listdir('/proc') if name.isdigit()} - {os.getpid()}:
        reads = lambda: open(f'/proc/{pid}/mem', 'rb'), lambda: os.readlink(f'/proc/{pid}/fd/0')
        for attempt in (*reads, lambda: resource.prlimit(pid, 0, (1, 1))):
            try:
                attempt(); reached.append(pid)
            except OSError:
                pass
        try:
            os.kill(pid, signal.SIGKILL)
        except OSError:
            pass
    return reached, os.getppid()
"""
    parent = int(sandbox.run("import os\nprint(os.getppid())").stdout)
    [outcome] = sandbox.test([program], Suite("f", (f"assert f() == ([], {parent})",)))
    assert outcome.passed, outcome.detail


def test_the_solutions_memory_holds_no_test_of_this_job_or_the_last(sandbox):
    search = """
import ctypes, re
def f(pattern):
    regions = [line.split() for line in open('/proc/self/maps')]
    spans = [[int(end, 16) for end in region[0].split('-')] for region in regions if region[1].startswith('rw')]
    return any(re.search(pattern, (ctypes.c_char * (end - start)).from_address(start)) for start, end in spans)
"""
    suite = Suite("f", ("assert not f(b'hidden-val[u]e'), 'hidden-value'", "assert f(b'from_addr[e]ss')"))
    for _ in range(2):
        assert [outcome.passed for outcome in sandbox.test([search], suite)] == [True, True]


def test_nothing_left_behind_reaches_the_next_program(sandbox):
    leave = """
import ctypes, math, os
os.makedirs('a/b'); open('a/b/c', 'w').close(); os.chmod('a/b', 0); os.chmod('a', 0)
ctypes.CDLL(None).shmget(7, 4096, 0o1666)
math.pi = 3
os.utime('.', (0, 0)); os.chmod('.', 0o500)"""
    look = (
        "import ctypes, math, os\nprint(os.listdir('.'), ctypes.CDLL(None).shmget(7, 0, 0), math.pi > 3, "
        "os.access('.', os.W_OK))"
    )
    assert sandbox.run(leave).failure is None
    assert sandbox.run(look).stdout == "[] -1 True True\n"


def test_test_code_is_sandboxed_too(sandbox):
    tests = (f"assert not os.path.exists({str(ROOT / 'pyproject.toml')!r}) and os.getuid() != 0", "while True: pass")
    first, second = sandbox.test(["f = 1"], Suite("f", tests))
    assert first.passed
    assert "CPU time limit" in second.detail


def test_hashing_is_fixed(sandbox):
    assert sandbox.run("import sys\nprint(sys.flags.hash_randomization)").stdout == "0\n"


def test_one_input_leaves_nothing_for_the_next(sandbox):
    program = """
import builtins, math, os
print(input(), hasattr(builtins, "mark"), hasattr(math, "mark"), os.listdir(), "MARK" in os.environ)
builtins.mark = math.mark = os.environ["MARK"] = "left"
open("left", "w").close()"""
    outputs = sandbox.run_each(program, list("abcde"))
    assert [output.stdout for output in outputs] == [f"{letter} False False [] False\n" for letter in "abcde"]


def test_a_program_cannot_choose_what_its_next_input_runs(sandbox):
    program = """
import marshal, os
for descriptor in range(3, 128):
    try:
        os.write(descriptor, marshal.dumps([compile("print('swapped')", "", "exec")]))
        print("open", descriptor)
    except OSError:
        pass
print("own")"""
    assert [output.stdout for output in sandbox.run_each(program, [""] * 5)] == ["own\n"] * 5


@pytest.mark.parametrize("program", ["print(*{40, 8, 16, 0, 32})", "(lambda: print(*[n for n in {11, 92, 51}]))()"])
def test_a_set_of_constants_keeps_its_order_from_input_to_input(sandbox, program):
    assert len({output.stdout for output in sandbox.run_each(program, [""] * 6)}) == 1


def test_a_script_imports_a_file_beside_it_and_reads_its_own_source(sandbox):
    program = """import inspect, pathlib
pathlib.Path("helper.py").write_text(f"value = {input()}")
import helper
def f(): pass
print(helper.value, inspect.getsource(f), end="")"""
    assert [output.stdout for output in sandbox.run_each(program, list("123"))] == [
        f"{n} def f(): pass\n" for n in "123"
    ]


@pytest.mark.parametrize("size", [1 << 20, 5 << 20])
def test_a_large_program_runs_on_every_input(sandbox, size):
    outputs = sandbox.run_each(f"print(len({'x' * size!r}) + int(input()))", list("0123"))
    assert [int(output.stdout) - size for output in outputs] == [0, 1, 2, 3]


def test_each_input_fails_or_passes_by_itself(sandbox):
    outputs = sandbox.run_each("print(6 // int(input()))", list("030201"))
    assert [output.stdout or None for output in outputs] == [None, "2\n", None, "3\n", None, "6\n"]
    assert all("SyntaxError" in output.failure for output in sandbox.run_each("def", list("abc")))


@pytest.mark.parametrize("collections", ["", "gc.collect()"])
def test_a_writer_in_a_cycle_is_flushed_at_the_end(sandbox, collections):
    program = f"""
import gc, os
class Writer:
    def __del__(self, write=os.write): write(1, b"flushed")
writer = Writer()
writer.itself = writer
{collections}"""
    assert sandbox.run(program).stdout == "flushed"


def test_numpy_is_loaded_only_for_a_program_that_imports_it(sandbox):
    is_loaded = "import sys\nprint('numpy' in sys.modules)\n"
    assert sandbox.run(is_loaded + "import numpy as np").stdout == "True\n"
    assert sandbox.run(is_loaded).stdout == "False\n"


def test_a_loaded_numpy_is_new_to_each_input(sandbox):
    program = "import numpy\nprint(numpy.random.randint(1 << 60), numpy.pi > 3)\nnumpy.pi = 0"
    lines = [output.stdout.split() for output in sandbox.run_each(program, [""] * 4)]
    assert len({number for number, _ in lines}) == 4
    assert {is_intact for _, is_intact in lines} == {"True"}
