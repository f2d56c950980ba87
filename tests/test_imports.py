import subprocess
import sys

import pytest

import grpo_env


@pytest.mark.parametrize(
    "command",
    ["--help", "train --help", "plugins", "score {0} --verifier math", "analyze {0}", "audit arithmetic --tasks 2"],
)
def test_only_training_imports_torch(command, write):
    rows = write("rows.jsonl", [{"completion": "4", "answer": "4"}])
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "grpo_env", *command.format(rows).split()],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "grpo_env.cli" in imported
    assert not imported & {"torch", "transformers", "datasets"}


def test_every_public_name_exists():
    assert all(getattr(grpo_env, name) for name in grpo_env.__all__)
