import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from grpo_env.cli import main
from tests.needs import backend_or_skip, need

os.environ.setdefault("DOCKER_HOST", "unix:///nonexistent/docker.sock")  # tests use only an engine named for them
os.environ["WANDB_MODE"] = "offline"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny, and tests run side by side


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("GRPO_ENV_DATA")
    need("data", folder, "set GRPO_ENV_DATA to the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session", params=["docker", "bubblewrap"])
def backend(request):
    return backend_or_skip(request.param)


@pytest.fixture(scope="session")
def any_backend():
    return backend_or_skip("auto")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a tiny random Llama with tied embeddings."""
    from tests import tiny

    return tiny.save(tmp_path_factory.mktemp("model"))


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_refused(self, *phrases):
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, len(errors)) == (2, 1), self.err
        assert "Traceback" not in self.err
        assert all(phrase in errors[0] for phrase in phrases), errors[0]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        return Result(main(list(map(str, arguments))), *capfd.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, or a list of rows as JSON Lines."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
