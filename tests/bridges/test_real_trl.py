"""TRL's own trainer, on a tiny model and on SmolLM2-135M."""

import statistics
import subprocess
import sys

import pytest

import grpo_env
from grpo_env import InputError, Run, to_trl, to_trl_environment
from grpo_env.data.columns import ColumnNames
from grpo_env.runs.reading import read_rollouts
from grpo_env.task import as_text
from tests.needs import ROOT, need_model

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def trainer(model, folder, rows, settings, **arguments):
    import datasets
    import trl

    usual = {"num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 8, "max_steps": 1}
    usual |= {"logging_steps": 1, "save_strategy": "no", "bf16": False, "use_cpu": True, "report_to": []}
    usual |= {"gradient_checkpointing": False, "disable_tqdm": True, "lr_scheduler_type": "constant"}
    config = trl.GRPOConfig(str(folder), **usual | settings)
    data = datasets.Dataset.from_list(rows) if isinstance(rows, list) else rows
    return trl.GRPOTrainer(str(model), args=config, train_dataset=data, **arguments)


def rows_of(env, count):
    return [
        {"prompt": env.messages(task), "answer": task.answer} | {name: as_text(task[name]) for name in task.columns}
        for task in env.tasks[:count]
    ]


def fails_on_some(completions, tasks):
    return [grpo_env.Verdict.error("down") if text < "5" else len(set(text)) for text in completions]


def constant(completions, **columns):
    return [0.5] * len(completions)


def test_its_logger_our_run_and_its_own_dump_agree(model, tmp_path, cli):
    import datasets

    from tests import tiny

    rows = [{"prompt": prompt, "answer": "a"} for prompt in tiny.PROMPTS]
    settings = {
        "max_steps": 2,
        "log_completions": True,
        "eval_strategy": "steps",
        "eval_steps": 2,
        "save_strategy": "steps",
    }
    settings |= {"save_steps": 1}

    def made():
        held_out, reward = datasets.Dataset.from_list(rows[:2]), to_trl(tiny.letters, out="run")
        return trainer(model, "trl", rows, settings, reward_funcs=reward, eval_dataset=held_out)

    (first := made()).train()
    logged, recorded = first.state.log_history[0], Run("run").load_rollouts()
    assert [(row["step"], row["split"]) for row in recorded[::8]] == [(1, "train"), (2, "train"), (2, "eval")]
    mean = statistics.fmean(row["reward"] for row in recorded[:8])
    assert 0 < logged["reward"] == pytest.approx(mean) == logged["verifier/letters"]
    assert "behaviour/reflection/share" in logged
    dumped = [each.reward.score for each in read_rollouts("trl", ColumnNames())]
    assert statistics.fmean(dumped[:8]) == pytest.approx(mean)
    commands = [["analyze"], ["report"], ["audit"], ["score", "--verifier", "exact"]]
    assert [cli(command, "trl", *flags).status for command, *flags in commands] == [0] * 4
    with pytest.raises(InputError, match="earlier run"):
        made().train()
    made().train(resume_from_checkpoint="trl/checkpoint-1")
    assert len(Run("run").load_rollouts()) == len(recorded)


@pytest.mark.parametrize("others", [[], [constant]], ids=["alone", "beside another"])
def test_an_error_never_has_an_advantage(model, tmp_path, others):
    reward = to_trl(fails_on_some, max_error_share=1, out=tmp_path / "run")
    settings = {"num_generations": 8, "per_device_train_batch_size": 16, "log_completions": True}
    made = trainer(
        model, tmp_path / "trl", [{"prompt": "a"}, {"prompt": "b"}], settings, reward_funcs=[reward, *others]
    )
    made.train()
    pairs = list(zip(made._logs["completion"], made._logs["advantages"], strict=True))
    failing = [pair for group in (pairs[:8], pairs[8:]) if min(group)[0] < "5" for pair in group]
    assert {advantage for text, advantage in failing if text < "5"} == {0}
    assert any(advantage for _, advantage in failing) == (not others)


def test_two_ranks_share_a_group_and_a_run(model, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
import grpo_env
from tests.bridges.test_real_trl import trainer

@grpo_env.verifier(group=True, in_host=True)
def size(completions, task):
    return [len(completions)] * len(completions)

reward, settings = grpo_env.to_trl(size, out="run"), dict(per_device_train_batch_size=2, max_steps=2)
trainer({str(model)!r}, "trl", [dict(prompt="a"), dict(prompt="b")], settings, reward_funcs=reward).train()
""")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    done = subprocess.run(
        [*command, "--nproc-per-node", "2", script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert [[each.reward.score for each in group] for group in Run(tmp_path / "run").groups("train")] == [[4] * 4] * 2


def test_the_math_reward_rises(tmp_path):
    settings = {"num_generations": 8, "gradient_accumulation_steps": 2, "max_completion_length": 16, "max_steps": 7}
    with grpo_env.make("arithmetic", level=1) as env:
        reward = to_trl("math", cut_off="zero")
        made = trainer(
            need_model(SMOL), tmp_path, rows_of(env, 14), settings | {"learning_rate": 2e-5}, reward_funcs=reward
        )
    made.train()
    rewards = [row["reward"] for row in made.state.log_history if "reward" in row]
    assert statistics.fmean(rewards[-3:]) > statistics.fmean(rewards[:2]) + 0.15, rewards


def test_code_is_scored_in_the_sandbox(tmp_path, any_backend):
    settings = {"per_device_train_batch_size": 4, "max_completion_length": 48, "max_steps": 2, "temperature": 0.5}
    with grpo_env.make("functions", level=1) as env:
        reward = to_trl("code", out=tmp_path / "run")
        trainer(need_model(SMOL), tmp_path / "trl", rows_of(env, 2), settings, reward_funcs=reward).train()
        recorded = list(Run(tmp_path / "run").read_rollouts())
        by_prompt = {grpo_env.Task(prompt=env.messages(task)).text: task for task in env.tasks[:2]}
        ours = env.score([each.completion for each in recorded], [by_prompt[each.task.text] for each in recorded])
    assert [each.reward.score for each in recorded] == [each.score for each in ours]
    assert any(each.score for each in ours)


def test_a_tool_environment_is_played_and_its_last_message_is_scored(tmp_path, cli):
    import datasets
    import transformers
    from trl.chat_template_utils import qwen2_5_chat_template

    tokenizer = transformers.AutoTokenizer.from_pretrained(need_model(SMOL))
    tokenizer.chat_template = qwen2_5_chat_template  # its own knows no tools
    factory = to_trl_environment("products", level=1, out="run")

    def shown(a, b):
        call = {"function": {"name": "calculator", "arguments": {"expression": f"{a} * {b}"}}, "type": "function"}
        return [
            {"role": "user", "content": f"What is {a} * {b}?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": str(a * b)},
            {"role": "assistant", "content": f"It is {a * b}."},
        ]

    examples = [*shown(31, 47), *shown(86, 29)]
    rows = [row | {"prompt": examples + row["prompt"]} for row in factory.dataset().select(range(2))]
    data = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    settings = {"num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 96, "max_steps": 2}
    settings |= {"temperature": 0.3}
    made = trainer(SMOL, "trl", data, settings, environment_factory=factory, processing_class=tokenizer)
    made.train()
    recorded = list(Run("run").read_rollouts())
    assert any(each.episode.tool_calls and each.reward.correct for each in recorded), [
        each.episode for each in recorded
    ]
    assert "verifier/math" in made.state.log_history[0]
    assert all(row["score"] == row["reward"] for row in cli("score", "run").rows)
