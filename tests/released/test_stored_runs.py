import json
import shutil
from pathlib import Path

import pytest
import transformers

from tests.needs import ROOT

RUNS = ("plain", "lora", "retry", "gymnasium")
DETECTED = {"behaviours", "spans", "reflection", "self_correction", "revision"}


def lines(*paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


@pytest.fixture
def project(tmp_path):
    """The stored project, with its absolute paths made to lead here."""
    shutil.copytree(Path(__file__).parent / "format-1" / "project", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "base", tmp_path / "base")
    for name in ("config.toml", "run.json", "adapter_config.json"):
        for path in tmp_path.rglob(name):
            path.write_text(path.read_text().replace("/tmp/project", str(tmp_path)))
    return tmp_path


@pytest.mark.parametrize("name", RUNS)
def test_it_opens_whole(cli, project, name):
    run = project / "runs" / name
    stored = lines(*(run / "rollouts").iterdir())
    assert cli("report", run).status == 0
    for command, rewritten in (("analyze", DETECTED), ("score", {"reason", "parts"})):
        shown = cli(command, run).rows
        assert len(shown) == len(stored) >= 14
        for row in stored:
            kept = {key: value for key, value in row.items() if key not in rewritten}
            assert any(kept.items() <= other.items() for other in shown)
    assert transformers.AutoModelForCausalLM.from_pretrained(run / "model").num_parameters()


@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_as_its_config_would_have_gone_on(cli, project, name):
    run = project / "runs" / name
    before = lines(run / "metrics.jsonl")
    result = cli("train", "--resume", run, "--steps", 3)
    assert result.status == 0, result.err
    assert lines(run / "metrics.jsonl")[:3] == before
    assert cli("train", run / "config.toml", "--steps", 3, "--out", "again").status == 0
    resumed, again = (lines(folder / "rollouts" / "train-000003.jsonl") for folder in (run, project / "again"))
    assert [row["task_id"] for row in resumed] == [row["task_id"] for row in again]
    assert cli("report", run, "again").status == 0


@pytest.mark.parametrize("name", RUNS)
def test_its_checkpoint_evaluates_as_it_did(cli, project, name):
    run = project / "runs" / name
    assert cli("eval", run / "checkpoints" / "step-000002", "--out", "measured").status == 0
    then, now = lines(run / "rollouts" / "eval-000002.jsonl"), lines(*(project / "measured" / "rollouts").iterdir())
    assert [row["completion"] for row in now] == [row["completion"] for row in then]
