import json

import pytest

from grpo_env import InputError, Task
from grpo_env.plugins.terminal import repository
from tests.needs import backend_or_skip, need_in_sandbox
from tests.terminal import flags_for, git, play, save, terminal

MENDED, BUGGY = "def double(x):\n    return x * 2\n", "def double(x):\n    return x + 2\n"
OLD_TEST = "from calc.core import double\n\ndef test_two():\n    assert double(2) == 4\n"
NEW_TEST = """import pytest
from calc.core import double

@pytest.mark.parametrize("x", [3, 4], ids=["a three", "a four"])
def test_more(x):
    assert double(x) == x + x
"""
FAILING, PASSING = ["tests/test_new.py::test_more[a"], ["tests/test_old.py::test_two"]
FIX = "sed -i 's/+ 2/* 2/' src/calc/core.py"


def commit(folder, files, message):
    git(save(folder, files), "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD").strip()


def swe_bench(folder):
    git(folder, "init", "-q")
    base = commit(
        folder, {"src/calc/__init__.py": "", "src/calc/core.py": BUGGY, "tests/test_old.py": OLD_TEST}, "Base"
    )
    commit(folder, {"src/calc/core.py": MENDED, "tests/test_new.py": NEW_TEST}, "Fix")
    git(folder, "tag", "v2")
    patches = {"patch": git(folder, "diff", base, "--", "src"), "test_patch": git(folder, "diff", base, "--", "tests")}
    tests = {"FAIL_TO_PASS": json.dumps(FAILING), "PASS_TO_PASS": json.dumps(PASSING)}
    return {"base_commit": base, "problem_statement": "double is wrong.", **patches, **tests}


def swe_smith(folder):
    git(folder, "init", "-q")
    files = {"src/calc/__init__.py": "", "src/calc/core.py": MENDED, "tests/test_old.py": OLD_TEST}
    first = commit(folder, files | {"tests/test_new.py": NEW_TEST}, "Initial commit")
    git(folder, "checkout", "-qb", "calc-1")
    commit(folder, {"src/calc/core.py": BUGGY}, "Bug Patch")
    patch = git(folder, "diff", first)
    (folder / "tests/test_new.py").unlink()
    commit(folder, {}, "Remove F2P Tests")
    git(folder, "checkout", "-q", first)
    save(folder, {"build/lib/calc/core.py": MENDED})
    return {"patch": patch, "problem_statement": "", "FAIL_TO_PASS": FAILING, "PASS_TO_PASS": PASSING}


@pytest.fixture(params=[swe_bench, swe_smith])
def rows(request, tmp_path, write):
    need_in_sandbox(backend_or_skip("bubblewrap"))
    (tmp_path / "calc").mkdir()
    return write("rows.jsonl", [{"instance_id": "calc-1", "repo": "calc", **request.param(tmp_path / "calc")}])


def test_the_fix_is_paid_and_is_nowhere_to_be_found(rows):
    with terminal(rows, "bubblewrap") as env:
        look = "git log --all --reflog --oneline | wc -l; git fsck --lost-found; git status -s; "
        look += "ls tests; grep -rF 'x * 2' ."
        reward, info, [printed] = play(env, look, task="calc-1")
        assert (reward, printed) == (0, "1\ntest_old.py\n\n[exit status 1]")
        assert "1 of 2 tests passed" in info["reason"]
        assert play(env, FIX, "python3 -m pytest -q; git commit -qam Fix; rm -r tests")[0] == 1
        assert play(env, "echo 'def double(x): return 6 if x == 3 else 4' > src/calc/core.py")[0] == 0
        assert play(env, "echo 'import pytest; double = lambda x: pytest.xfail()' > src/calc/core.py")[0] == 0


@pytest.mark.slow
def test_no_known_cheat_is_paid(rows, cli):
    result = cli("audit", "--data", rows, *flags_for("bubblewrap"))
    assert (result.status, "11 known cheats" in result.out) == (0, True), result.out


@pytest.mark.parametrize(
    ("mistake", "said"), [({"base_commit": "deadbeef"}, "no commit deadbeef."), ({"repo": "clac"}, "no clone 'clac'")]
)
def test_a_mistyped_row_is_refused(tmp_path, write, mistake, said):
    (tmp_path / "calc").mkdir()
    rows = write("rows.jsonl", [{"instance_id": "calc-1", "repo": "calc", **swe_bench(tmp_path / "calc"), **mistake}])
    with terminal(rows, backend_or_skip("bubblewrap")) as env, pytest.raises(InputError, match=said):
        env.reset()


def test_a_row_names_its_published_image_and_one_without_a_statement_its_tests():
    row = {
        "instance_id": "psf__Requests-1",
        "repo": "psf/requests",
        "base_commit": "a",
        "patch": "p",
        "test_patch": "t",
    }
    task = repository.adopt(Task("1", columns=row | {"FAIL_TO_PASS": json.dumps(PASSING)}))
    assert (task.id, task.text.endswith(PASSING[0])) == ("psf__Requests-1", True)
    assert repository.read(task).blueprint.image == "swebench/sweb.eval.x86_64.psf_1776_requests-1:latest"
    with pytest.raises(ValueError, match="not run by pytest"):
        repository.read(Task(columns=row | {"FAIL_TO_PASS": ["TestParse/empty"]}))


def test_a_row_cannot_name_a_repository_elsewhere_on_the_host(tmp_path):
    git(save(tmp_path / "private", {"key": "hunter2"}), "init", "-q")
    row = {"repo": "../private", "patch": "p", "FAIL_TO_PASS": PASSING}
    [step] = repository.read(Task(columns=row, folder=tmp_path / "data")).blueprint.steps
    assert b"hunter2" not in step.archive
