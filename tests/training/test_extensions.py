import json
from collections import Counter

import pytest
import torch

import grpo_env
from grpo_env import InputError, Run, RunError, make
from grpo_env.models.loading import ModelSource
from grpo_env.training.monitor.health import collapse
from tests import tiny
from tests.needs import ROOT
from tests.training.update.ranks import custom_gradient


@grpo_env.advantage
def leave_one_out(rewards, *, scale=1.0):
    return [scale * (each - (sum(rewards) - each) / (len(rewards) - 1)) for each in rewards]


def test_an_advantage_is_used_by_name_with_its_options_and_recorded(model, tmp_path):
    env = make(tiny.PROMPTS, tiny.letters, plugin=leave_one_out, option={"leave_one_out.scale": "3"})
    run = tiny.train(model, tmp_path, env, advantage="leave_one_out")
    group = tiny.rollouts(run)[:4]
    assert [row["advantage"] for row in group] == leave_one_out([row["reward"] for row in group], scale=3)
    assert run.read_config()["advantage"] == "leave_one_out"
    assert "leave_one_out.scale" in run.description().rewards["the advantage"]


def test_the_presets_are_plugins_too(model, tmp_path):
    by_preset = tiny.train(model, tmp_path / "a", preset="dr_grpo")
    assert tiny.timeless(tiny.train(model, tmp_path / "b", advantage="centred", loss="dr_grpo"))[-1][
        "grad_norm"
    ] == pytest.approx(tiny.timeless(by_preset)[-1]["grad_norm"], rel=1e-3)


@pytest.mark.parametrize("tokens", [1, 17, 33])
def test_a_custom_loss_is_the_same_however_a_step_is_split(tokens):
    whole = custom_gradient(micro_batch_tokens=10_000)
    assert (custom_gradient(micro_batch_tokens=tokens) - whole).norm() < 2e-4 * whole.norm()


def test_a_custom_loss_also_sees_the_groups_that_teach_nothing(model, tmp_path):
    env = make(tiny.PROMPTS, grpo_env.verifier(lambda completion: 1, in_host=True))
    run = tiny.train(model, tmp_path, env, loss=lambda logprobs, totals: logprobs.sum() / totals.tokens, steps=1)
    assert run.load_metrics()[1]["grad_norm"] > 0


def test_a_callback_adds_metrics_and_stops_a_run_that_is_then_whole(model, tmp_path):
    def watcher(step, metrics, rollouts, run):
        assert run.report.exists()
        if step == 3:
            raise grpo_env.StopTraining("enough")
        return {"seen": len(rollouts) + metrics["rollouts"]}

    run = tiny.train(model, tmp_path, callback=watcher, steps=9, eval_every=0)
    assert [row.get("seen") for row in run.load_metrics()] == [None, 16, 16, None]
    assert "eval/reward/mean" in run.load_metrics()[-1]
    assert (run.saved_steps(), run.model.exists()) == ([3], True)


@pytest.mark.parametrize(
    ("settings", "kind", "phrase"),
    [
        ({"advantage": "z-score"}, InputError, "Did you mean 'z_score'"),
        ({"advantage": lambda scores: scores}, InputError, "passed by name"),
        ({"advantage": lambda rewards: [float("nan")] * 4}, RunError, "a finite number for each"),
        ({"loss": lambda logprobs: logprobs}, RunError, "one number"),
        ({"callback": lambda step: 1 / 0}, RunError, "ZeroDivisionError.*test_extensions.py"),
        ({"keep_best": "eval/acuracy"}, InputError, "Did you mean 'eval/accuracy'"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_faulty_plugin_is_named(model, tmp_path, settings, kind, phrase):
    with pytest.raises(kind, match=phrase):
        tiny.train(model, tmp_path, **settings)


def test_the_best_model_is_kept_over_a_resume(model, tmp_path):
    settings = {"callback": lambda step: {"distance": abs(step - 2)}, "keep_best": "distance:min"}
    tiny.train(model, tmp_path, steps=2, **settings)
    run = tiny.train(model, tmp_path, steps=4, resume=True, **settings)
    assert json.loads((run.best / "best.json").read_text()) == {"metric": "distance", "value": 0, "step": 2}
    kept, then = (ModelSource(folder).load(torch.float32).lm_head.weight for folder in (run.best, run.checkpoint(2)))
    assert torch.equal(kept, then)


def by_level(completion, task):
    return tiny.letters(completion) if task["level"] == 2 else 0


def test_the_curriculum_draws_what_teaches_revisits_the_rest_and_resumes_exactly(model, tmp_path):
    def train(out, **settings):
        rows = [{"prompt": f"Say {n}", "level": n % 4} for n in range(400)]
        env = make(rows, grpo_env.verifier(by_level, in_host=True), plugin=ROOT / "examples" / "teaching.py")
        return tiny.train(
            model, tmp_path / out, env, curriculum="teaching", prompts_per_step=6, learning_rate=0, **settings
        )

    whole = train("a", steps=16)
    train("b", steps=7)
    assert tiny.rollouts(train("b", steps=16, resume=True)) == tiny.rollouts(whole)
    late = Counter(row["level"] for row in tiny.rollouts(whole) if row["step"] > 4)
    assert late.total() > late[2] > 0.65 * late.total()


def test_entropy_is_that_of_the_policy(model, tmp_path):
    cold, warm = (tiny.train(model, tmp_path / str(t), temperature=t, steps=1).load_metrics()[1] for t in (0.05, 99))
    assert warm["entropy"] == pytest.approx(torch.tensor(tiny.ROWS).log().item(), rel=0.01)
    assert cold["entropy"] < 1
    assert warm["reward/std"] > 0


def test_a_collapse_is_noticed():
    healthy = {"entropy": 1.0, "reward/std": 0.4, "teaching_share": 0.5, "accuracy": 0.5}
    assert collapse([healthy] * 12, True) is None
    assert "entropy has fallen" in collapse([healthy] * 6 + [healthy | {"entropy": 0.01}] * 6, True)
    assert "equal for 5 steps" in collapse([healthy] * 6 + [healthy | {"reward/std": 0}] * 6, True)
    assert collapse([healthy] * 6 + [healthy | {"entropy": 0.01, "accuracy": 0.8}] * 6, True) is None
    unlucky = [healthy] * 6 + [healthy | {"entropy": 0.01, "accuracy": 0.3}] * 6
    assert collapse(unlucky, True, held_out=[0.08, 0.6]) is None
    assert "entropy has fallen" in collapse(unlucky, True, held_out=[0.08, 0.6, 0.1])


def test_each_benchmark_is_reported_apart_and_never_trained_on(cli, write, model, tmp_path):
    for name, count in {"first": 2, "second": 3}.items():
        write(f"{name}.csv", "prompt\n" + "\n".join(f"{name} {n}" for n in range(count)))
    flags = ["--eval-data", "a=first.csv", "--eval-data", "second.csv", "--eval-data", "sums=arithmetic"]
    result = cli("train", tiny.recipe(model, tmp_path / "job.toml", eval_tasks=5), *flags, "--out", "run")
    assert all(f"step 2, {name}: accuracy" in result.err for name in ("a", "second", "sums"))
    assert cli("train", "--resume", "run", "--steps", 3).status == 0
    run = Run(tmp_path / "run")
    last = run.load_metrics()[-1]
    assert [last[f"eval/{name}/rollouts"] for name in ("a", "second", "sums")] == [2, 3, 5]
    assert {"eval/sums/verifier/math", "eval/second/verifier/letters"} <= last.keys()
    assert all(row["prompt"].startswith("Say") for row in run.load_rollouts("train"))
    assert len(run.benchmark("second").load_rollouts()) == 9
    assert "<th>sums</th>" in run.report.read_text()
    cli("train", "job.toml", "--eval-data", "a=first.csv", "--eval-data", "a=second.csv").assert_refused(
        "two benchmarks"
    )
