import os
import subprocess
import sys

import pytest

from tests.needs import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("is_example", [False, True])
def test_a_plugin_package_passes_its_tests_and_is_found_once_installed(cli, tmp_path, is_example):
    folder, name = (
        (ROOT / "examples" / "iso-date-plugin", "iso_date") if is_example else (tmp_path / "my-reward", "my_reward")
    )
    assert is_example or cli("new-plugin", "my-reward").status == 0
    if not is_example:
        (tmp_path / "my-reward/.gitignore").write_text("*.csv\n")
        (tmp_path / "my-reward/my_reward/words.csv").write_text("cat\n")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            [sys.executable, "-m", *map(str, arguments)], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site", folder)
    assert is_example or (tmp_path / "site/my_reward/words.csv").read_text() == "cat\n"
    assert " passed" in python("pytest", "-p", "no:cacheprovider", folder)
    assert [name, "package"] in [line.split()[:2] for line in python("grpo_env", "plugins").splitlines()]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("math", "already named"), ("json", "already named"), ("2x", "cannot name"), ("used", "exists")],
)
def test_an_unusable_name_is_refused(cli, write, name, phrase):
    write("used/file", "")
    cli("new-plugin", name).assert_refused(phrase)
