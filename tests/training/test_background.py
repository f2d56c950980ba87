import json

import grpo_env
from grpo_env.evals import marking, recorder
from grpo_env.evals.report import live
from tests import tiny


def test_workers_write_the_same_run_and_report_as_the_trainer_alone(model, tmp_path, monkeypatch):
    def train(name):
        plugin = grpo_env.behaviour(name="has_a", languages=["English"])(lambda text: "a" in text)
        env = grpo_env.make(tiny.PROMPTS, tiny.letters, plugin=plugin)
        return tiny.train(model, tmp_path / name / "run", env, steps=3, eval_every=1)

    alone = train("alone")
    monkeypatch.setattr(marking, "CHARACTERS_WORTH_WORKERS", 0)
    monkeypatch.setattr(recorder, "default_workers", lambda: 2)
    monkeypatch.setattr(live, "BYTES_WORTH_A_WORKER", 0)
    monkeypatch.setattr(live, "RunReader", None)
    helped = train("helped")
    assert tiny.timeless(helped) == tiny.timeless(alone)
    assert json.dumps(helped.load_rollouts()) == json.dumps(alone.load_rollouts())
    assert helped.report.read_text() == alone.report.read_text()
