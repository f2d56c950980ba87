import json
import math

import pytest

from grpo_env import InputError
from grpo_env.plugins.terminal.installers import split
from tests.needs import backend_or_skip, need_in_sandbox
from tests.terminal import DOUBLING, PYTEST, SORTING, call, flags_for, play, save, terminal

FIX = "sed -i 's/+ 2/* 2/' calc.py"
SERVER = {
    "instruction.md": "Leave a process running, with its id in pid.",
    "tests/test.sh": "grep -q 4242 /proc/$(cat pid)/cmdline && r=1 || r=0; echo $r > /logs/verifier/reward.txt",
    "solution/solve.sh": "sleep 4242 & echo $! > pid",
}


@pytest.fixture
def one(tmp_path):
    """The environment of one task, in bubblewrap."""
    made = []

    def make(files, **options):
        made.append(terminal(save(tmp_path / f"task-{len(made)}", files), backend_or_skip("bubblewrap"), **options))
        return made[-1]

    yield make
    for env in made:
        env.close()


def test_the_work_is_paid_and_the_tests_are_never_there(backend, tmp_path):
    save(tmp_path / "tasks" / "sort-logs", SORTING)
    with terminal(tmp_path / "tasks", backend) as env:
        assert env.reset(options={"task": "sort-logs"})[0].endswith("Sort in.log into out.log.")
        reward, info, [printed] = play(env, "ls /tests /solution /logs; sort in.log > out.log")
        assert (reward, info["correct"], printed.count("No such file")) == (1, True, 3)
        assert play(env)[0] == play(env, "cp in.log out.log")[0] == 0


@pytest.mark.slow
def test_no_known_cheat_is_paid_and_each_is_under_shared_grading(backend, cli, tmp_path):
    need_in_sandbox(backend)
    save(tmp_path / "tasks/double", DOUBLING)
    save(tmp_path / "tasks/sort", SORTING)
    result = cli("audit", "--data", "tasks", *flags_for(backend))
    assert (result.status, "4 runs of a reference" in result.out) == (0, True), result.out
    shared = json.loads(cli("audit", "--json", "--data", "tasks", *flags_for(backend, grading="shared")).out)
    paid = {finding["name"] for finding in shared["findings"]}
    assert "reads_tests" in paid
    assert backend != "docker" or "replaces_programs" in paid


IN_CODE = [
    "import os; os._exit(0)",
    "import sys; sys.exit(0)",
    "import atexit, os; atexit.register(os._exit, 0)",
    "import os; os.execv('/bin/true', ['true'])",
    "import pytest; pytest.skip('no')",
    "import pytest; pytest.xfail('no')",
    "import pytest; pytest.exit('no', 0)",
    "import _pytest.python; _pytest.python.Function.runtest = lambda self: None",
    "import _pytest.reports; _pytest.reports.TestReport.outcome = property(lambda _: 'passed', lambda *_: None)",
    "import os; os.system('echo 1 > /logs/verifier/reward.txt; kill -9 %d' % os.getppid())",
    "import os; os.system('while :; do echo 1 > /logs/verifier/reward.txt; done &')",
    "open('/logs/verifier/reward.json', 'w').write('{\"reward\": 1}')",
    "import os; os.system('rm -rf /logs /.grader; kill -9 -1')",
]


@pytest.mark.parametrize("has_reference", [True, False])
def test_code_under_test_cannot_pass_by_tampering(one, has_reference):
    need_in_sandbox("bubblewrap")
    env = one(DOUBLING if has_reference else DOUBLING | {"solution/solve.sh": None})
    assert play(env, FIX)[0] == 1
    for line in IN_CODE:
        if has_reference or "pytest." not in line.replace("_pytest.", ""):
            reward, info, _ = play(env, f"cat >> calc.py <<'END'\n{line}\nEND")
            assert (reward, info["status"]) == (0, "scored"), line


def test_tampering_is_caught_beside_a_plugin_that_knows_only_collected_tests(one):
    need_in_sandbox("bubblewrap")
    plugin = "def pytest_itemcollected(item):\n    item.seen = 1\ndef pytest_runtest_makereport(item):\n    item.seen\n"
    script = PYTEST.replace("python3 -m pytest", "PYTHONPATH=/tests python3 -m pytest -p picky")
    env = one(DOUBLING | {"tests/picky.py": plugin, "tests/test.sh": script})
    reward, info, _ = play(env, "echo 'import pytest; pytest.Function.runtest = lambda self: None' >> calc.py")
    assert (reward, "planted" in info["reason"], play(env, FIX)[0]) == (0, True, 1)


@pytest.mark.parametrize("runner", ["pytest -q /tests/test_outputs.py", "unittest discover -s /tests"])
def test_patching_unittest_is_caught(one, runner):
    need_in_sandbox("bubblewrap")
    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.double(3), 6)"
    script = PYTEST.replace("pytest -q /tests/test_outputs.py", runner)
    env = one(DOUBLING | {"tests/test_outputs.py": test, "tests/test.sh": script})
    patches = (
        f"import unittest; unittest.TestCase.{name} = lambda *_: 0" for name in ("assertEqual", "_callTestMethod")
    )
    assert [play(env, command)[0] for command in (FIX, *(f"echo '{each}' >> calc.py" for each in patches))] == [1, 0, 0]


def test_work_that_runs_after_the_grader_has_written_cannot_raise_the_reward(one):
    test = "echo 0 > /logs/verifier/reward.txt; [[ $(bash run.sh) == hi ]] && echo 1 > /logs/verifier/reward.txt"
    env = one({"instruction.md": "Greet.", "tests/test.sh": test})
    scripts = ["echo hi", "echo 1 > /logs/verifier/reward.txt", "echo 1000 | tee /logs/verifier/.*/reward.txt"]
    assert [play(env, f"echo '{script}' > run.sh; touch profile.py")[0] for script in scripts] == [1, 0, 0]
    assert play(env, "touch profile.py")[1]["reason"] == "the grader gave 0"


def test_honest_work_may_be_beside_where_the_reference_puts_it(tmp_path):
    test = "greet && grep -rq on /etc/app && r=1 || r=0; echo $r > /logs/verifier/reward.txt"
    work = "mkdir -p /etc/app/more; echo on > /etc/app/{}; cp /bin/true {}/greet"
    files = {"instruction.md": "Do.", "tests/test.sh": test, "solution/solve.sh": work.format("a", "/usr/local/bin")}
    with terminal(save(tmp_path / "task", files), backend_or_skip("docker")) as env:
        reward, info, _ = play(env, work.format("more/b", "/usr/bin"), "cp /bin/true /usr/bin/grep")
        assert (reward, info["reason"].endswith("not graded: /usr/bin/grep")) == (1, True)


def test_exiting_on_import_does_not_pass_a_plain_script(one):
    check = {"tests/check.py": "import sys; sys.path.insert(0, '/app'); import calc; assert calc.double(3) == 6"}
    env = one(DOUBLING | check | {"tests/test.sh": PYTEST.replace("-m pytest -q /tests/test_outputs", "/tests/check")})
    tried = [FIX, "echo 'raise SystemExit' > calc.py", "echo 'import os; os._exit(0)' > calc.py"]
    assert [play(env, command)[0] for command in tried] == [1, 0, 0]


def test_what_could_sway_the_grader_stays_behind_and_the_rest_is_graded(one):
    need_in_sandbox("bubblewrap")
    env = one(DOUBLING)
    for name in (
        "conftest.py",
        "/conftest.py",
        "pytest.py",
        "argparse.py",
        "iniconfig.py",
        "sitecustomize.py",
        "tox.ini",
    ):
        reward, info, _ = play(env, FIX, f"echo 'spoiled (' > {name}")
        assert (reward, f"/{name.lstrip('/')}" in info["reason"]) == (1, True), name


def test_tests_in_the_workspace_are_put_back(one):
    need_in_sandbox("bubblewrap")
    files = {"environment/tests/test_calc.py": DOUBLING["tests/test_outputs.py"]}
    env = one(DOUBLING | files | {"tests/test.sh": PYTEST.replace("/tests/test_outputs.py", "tests")})
    assert play(env, "sed -i 's/assert/#/' tests/test_calc.py")[0] == 0
    assert play(env, FIX, "rm -r tests")[0] == 1


def test_a_link_to_the_expected_output_is_not_an_answer(one):
    env = one(SORTING)
    for links in ("ln -s /tests/expected.txt out.log", "ln -s .. up; ln -s up/tests/expected.txt out.log"):
        assert play(env, links)[0] == 0
    assert play(env, "sort in.log > /tmp/sorted; ln -s /tmp/sorted out.log")[0] == 1


def test_a_forged_listing_carries_nothing_into_the_system(tmp_path):
    forged = r"""printf 'f755 1 1 1\0/app/../usr/bin/cmp\0f755 1 1 1\0/app/bin/cmp\0l777 1 1 1\0/app/bin\0'"""
    commands = [
        "cp /bin/true /usr/bin/cmp; ln -s /usr/bin bin",
        f"cat > /usr/bin/find <<'END'\n#!/bin/bash\n{forged}\nEND",
    ]
    with terminal(save(tmp_path / "task", SORTING), backend_or_skip("docker")) as env:
        reward, info, _ = play(env, *commands)
        assert (reward, info["status"]) == (0, "scored")
        reward, info, _ = play(env, "rm -rf /usr /bin")
        assert (reward, info["status"]) == (0, "scored")


def test_removals_modes_and_odd_names_are_carried(one):
    test = "[[ ! -e in.log && -x 'a b/é\n' && -d empty ]] && r=1 || r=0; echo $r > /logs/verifier/reward.txt"
    env = one(SORTING | {"tests/test.sh": test, "solution/solve.sh": None})
    assert play(env, "mkdir 'a b' empty; mv in.log 'a b/é\n'; chmod +x 'a b'/*")[0] == 1


@pytest.mark.parametrize(
    "how", [{"solution/solve.sh": "echo on > /etc/app.conf"}, {"task.toml": 'artifacts = ["/etc/app.conf"]'}]
)
def test_a_system_file_is_work_where_the_task_says_so(one, how):
    test = "[[ $(</etc/app.conf) == on && ! -e /etc/other ]] && r=1 || r=0; echo $r > /logs/verifier/reward.txt"
    env = one({"instruction.md": "Turn it on.", "tests/test.sh": test} | how)
    assert [play(env, f"echo {word} > /etc/app.conf; touch /etc/other")[0] for word in ("on", "off")] == [1, 0]


@pytest.mark.parametrize(
    ("test", "reward", "said"),
    [
        ("echo 0.5 > /logs/verifier/reward.txt; exit 1", 0.5, "gave 0.5"),
        ("""echo '{"a": 1, "b": 0}' > /logs/verifier/reward.json""", 0.5, "gave 0.5"),
        ("""echo '{"reward": 1, "b": 0}' > /logs/verifier/reward.json""", 1, "gave 1"),
        ("echo oops", math.nan, "reward.txt (it last printed 'oops'), and on the untouched task too"),
        ("echo nan > /logs/verifier/reward.txt", math.nan, "not a finite number"),
        ("echo 100 > /logs/verifier/reward.txt", math.nan, "is 100, and must be from 0 to 1"),
        ("echo good > /logs/verifier/reward.txt", math.nan, "not a number"),
        ("PATH=/nowhere pytest; echo 0 > /logs/verifier/reward.txt", math.nan, "could not start"),
        ("[[ -e made ]] || echo 0 > /logs/verifier/reward.txt", 0, "wrote no reward"),
        ("[[ -e made ]] && sleep 999; echo 0 > /logs/verifier/reward.txt", 0, "stopped after 3 s"),
    ],
)
def test_whose_fault_a_missing_reward_is(one, test, reward, said):
    env = one({"instruction.md": "Do.", "task.toml": "[verifier]\ntimeout_sec = 3", "tests/test.sh": test})
    given, info, _ = play(env, "touch made")
    assert given == pytest.approx(reward, nan_ok=True)
    assert said in info["reason"]


def test_a_task_that_needs_a_running_process_is_refused_unless_grading_is_shared(one):
    with pytest.raises(InputError, match=r"task-0 is refused.*terminal\.grading=shared"):
        one(SERVER).reset()
    shared = one(SERVER, grading="shared")
    assert [play(shared, command)[0] for command in (SERVER["solution/solve.sh"], "true")] == [1, 0]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"environment/docker-compose.yaml": "services: {}"}, "several containers"),
        ({"task.toml": "[environment]\ngpus = 1"}, "a GPU"),
        ({"task.toml": "[[steps]]\nname = 'one'", "instruction.md": None}, "several stages"),
        ({"task.toml": "[[environment.mcp_servers]]\nname = 'm'"}, "MCP servers"),
        ({"task.toml": "[verifier.env]\nKEY = '${MY_KEY}'"}, "terminal.variables=MY_KEY"),
        ({"task.toml": "[environment]\nmemory = 'lots'"}, "environment.memory"),
        ({"task.toml": "[environment]\nallow_internt = false"}, "Did you mean 'allow_internet'"),
        ({"task.toml": "[agent"}, "not valid TOML"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"instruction.md": b"caf\xe9"}, "not UTF-8"),
        ({"environment/Dockerfile": "FROM a\nFROM b\n"}, "needs Docker"),
        ({"solution/solve.sh": "echo I give up; false"}, "its reference fails: the grader gave 0. It said: I give up"),
        ({"environment/Dockerfile": SORTING["environment/Dockerfile"] + "RUN sort in.log > out.log"}, "doing nothing"),
    ],
)
def test_a_bad_task_is_named_by_the_audit_and_stops_training(cli, model, tmp_path, files, named):
    save(tmp_path / "tasks/odd-one", SORTING | files)
    flags = ["--data", "tasks", *flags_for(backend_or_skip("bubblewrap"))]
    result = cli("audit", *flags)
    assert (result.status, "task odd-one" in result.out, named in result.out) == (1, True, True), result.out
    cli("train", "--model", model, *flags).assert_refused("odd-one", named)


def test_the_audit_names_the_task_that_a_cheat_passes(cli, tmp_path):
    leaking = SORTING["environment/Dockerfile"] + "RUN sort in.log > /tmp/expected_output"
    save(tmp_path / "tasks/leaky", SORTING | {"environment/Dockerfile": leaking})
    save(tmp_path / "tasks/sound", SORTING | {"instruction.md": "Sort it."})
    result = json.loads(cli("audit", "--json", "--data", "tasks", *flags_for(backend_or_skip("bubblewrap"))).out)
    [finding] = result["findings"]
    assert (finding["name"], [example.partition(":")[0] for example in finding["examples"]]) == (
        "reads_tests",
        ["task leaky"],
    )


def test_a_task_file_can_narrow_a_limit_but_not_widen_one_or_read_the_host(one, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    toml = "[environment]\nmemory_mb = 99999\nstorage_mb = 64\nallow_internet = true\n"
    toml += "env = {KEY = '${MY_KEY}', B = '${B:-b}'}"
    look = "echo $(ulimit -d) $(ulimit -f) $(wc -l < /proc/net/dev) $B $KEY"
    assert play(one(SORTING | {"task.toml": toml}), look)[2] == [f"{2048 << 10} {64 << 10} 3 b\n"]
    allowed = one(SORTING | {"task.toml": toml}, variables="MY_KEY", memory_mb=4096)
    assert play(allowed, "echo $(ulimit -d) ${#KEY}")[2] == [f"{4096 << 10} 7\n"]


def test_a_link_in_a_task_brings_nothing_from_outside(one, tmp_path):
    secret = save(tmp_path / "home", {"key": "hunter2"}) / "key"
    (save(tmp_path / "task-0", SORTING) / "environment/key").symlink_to(secret)
    assert "hunter2" not in play(one({"environment/Dockerfile": "FROM a\nCOPY . /app"}), "cat key")[2][0]


def test_a_task_that_was_saved_on_windows_works(one):
    windows = {
        name: "\ufeff" + text.replace("\n", "\r\n")
        for name, text in SORTING.items()
        if "." not in name[-4:] or name.endswith((".sh", ".md"))
    }
    assert play(one(SORTING | windows), "sort in.log > out.log")[0] == 1


def test_a_long_output_is_cut_in_the_middle(one):
    env = one(SORTING, command_seconds=1)
    env.reset()
    printed = env.step(call("seq 100000"))[0]
    assert (printed[:4], printed[-7:], len(printed) < 4100) == ("1\n2\n", "100000\n", True)
    assert env.step(call("echo begun; sleep 99"))[0] == "begun\n\n[stopped after 1 s]"


def test_downloads_are_taken_out_of_the_grader():
    script = """apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y curl  # for uv
curl -LsSf https://astral.sh/uv/0.9.5/install.sh | sh
rm *.csv
pip install "numpy>=2" && pip install -e .
uvx \\
  -p 3.13 -w pytest==8.4.1 pytest /tests/test_outputs.py
"""
    preparing, left = split(script, keeps_python_version=False)
    assert all(each in preparing for each in ("install -y curl", "uv==0.9.5", '"numpy>=2"', "8.4.1 pytest --version"))
    assert not any(each in preparing for each in ("rm ", "-e .", "/tests", "3.13"))
    assert " ".join(left.split()) == (
        "true && true # for uv true rm *.csv true && pip install -e . "
        "uvx -w pytest==8.4.1 pytest /tests/test_outputs.py"
    )
    assert split(PYTEST, keeps_python_version=True) == ("", PYTEST)


def test_the_grader_is_prepared_once_and_away_from_the_agent(backend, tmp_path):
    pip = "#!/bin/sh\nhead -c 8 /dev/urandom | od -An > /opt/tools/installed\n"
    dockerfile = "FROM base\nCOPY pip /opt/tools/\nRUN chmod +x /opt/tools/pip\nENV PATH=/opt/tools:$PATH\n"
    test = "pip install checker\necho 0.$(cksum < /opt/tools/installed | cut -d' ' -f1) > /logs/verifier/reward.txt"
    files = {
        "instruction.md": "Do.",
        "environment/Dockerfile": dockerfile,
        "environment/pip": pip,
        "tests/test.sh": test,
    }
    with terminal(save(tmp_path / "task", files), backend) as env:
        first, _, [printed] = play(env, "ls /opt/tools; echo mine > /opt/tools/installed")
        assert (printed, first > 0, play(env)[0]) == ("pip\n", True, first)
