import ast
import subprocess
import sys

import pytest

import grpo_env
from tests.needs import ROOT

MAY_IMPORT = {
    "cli": {"training", "evals", "core", "plugins"},
    "training": {"evals", "core"},
    "evals": {"core"},
    "core": set(),
    "plugins": {"core", "sandbox"},
    "sandbox": set(),
}


def layer(parts):
    return next((part for part in parts[:2] if part in MAY_IMPORT), "core")


def test_imports_run_one_way():
    files = [path for folder in ("grpo_env", "plugins", "sandbox", "evals") for path in (ROOT / folder).rglob("*.py")]
    wrong = []
    for path in files:
        own = layer(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("grpo_env"):
                other = layer(node.module.split("."))
                if other not in {own, *MAY_IMPORT[own]} and path.parent / path.name not in FRONT_DOORS:
                    wrong.append(f"{path} imports {node.module}")
    assert len(files) > 50
    assert not wrong


FRONT_DOORS = {ROOT / "grpo_env" / "__init__.py", ROOT / "grpo_env" / "__main__.py"}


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
