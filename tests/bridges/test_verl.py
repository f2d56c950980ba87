import asyncio
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import grpo_env
from grpo_env import InputError, Run, RunError, Verdict, to_verl
from tests.needs import need_package

STDIO = json.dumps({"inputs": ["2\n", "5\n"], "outputs": ["4\n", "10\n"]})
CALLS = json.dumps({"fn_name": "twice", "inputs": [[2], [5]], "outputs": [4, 10]})
PROGRAM = "```python\nprint(2 * int(input()))\n```"
PUZZLE = {"target": np.int64(3), "numbers": np.array([1, 2])}
NO_COMMA = {"instruction_id_list": np.array(["punctuation:no_comma"]), "kwargs": np.array([{}])}


@pytest.mark.parametrize(
    ("verifier", "truth", "extra_info", "right"),
    [
        ("math", "18", {"answer": "9 + 8\n#### 17", "question": "How many?"}, "#### 18"),
        ("code", STDIO, None, PROGRAM),
        ("code", CALLS, {}, "```python\ndef twice(x):\n    return 2 * x\n```"),
        ("code", json.loads(STDIO), {}, PROGRAM),
        ("countdown", PUZZLE, {}, "<answer>1 + 2</answer>"),
        ("countdown", '{"target": 3, "numbers": [1, 2]}', {}, "2 + 1"),
        ("exact", {"target": np.array(["Paris", "paris, France"])}, {}, "<answer>Paris</answer>"),
        ("choice", "B", {"choices": np.array(["red", "blue"])}, "The answer is B."),
        ("regex", "42", {"pattern": r"is (\d+)"}, "It is 42"),
        ("json_schema", '{"type": "object", "required": ["a"]}', {}, '{"a": 1}'),
        ("instructions", "", NO_COMMA, "There are none here."),
        ("instructions", NO_COMMA, {}, "There are none here."),
        ("format", "", {}, "So.</think><answer>1</answer>"),
    ],
)
def test_each_verifier_reads_verls_rows(verifier, truth, extra_info, right, any_backend):
    compute_score = to_verl(verifier)
    good, bad = (compute_score("anywhere", reply, truth, extra_info) for reply in (right, "No, sorry."))
    compute_score.close()
    assert (good["score"], good["acc"], bad["score"], bad["acc"], list(good)) == (1, 1, 0, 0, list(bad))


def test_one_file_mixes_sources_and_every_row_has_the_same_keys(any_backend):
    def counted(completion):
        return Verdict(0, metrics={"fences": 2}) if "```" in completion else 0

    made = to_verl(["math", "code", "countdown", "instructions", counted])
    compute_score = pickle.loads(pickle.dumps(made))
    rows = [("Wait, let me check. 4", "4"), (PROGRAM, STDIO), ("1 + 2", PUZZLE), ("No commas.", NO_COMMA)]
    results = list(ThreadPoolExecutor(4).map(lambda row: compute_score("mixed", *row), rows))
    assert [compute_score("", reply, "3", {"nums": [1, 2]})["score"] for reply in ("1 + 2", "3")] == [1, 0]
    compute_score.close()
    assert [(each["score"], each["acc"], each.keys()) for each in results] == [(1, 1, results[0].keys())] * 4
    math_row, code_row, _, words_row = results
    assert (math_row["reflection"], math_row["self_correction"], math_row["verifier/math"]) == (1, 0, 1)
    assert (code_row["verifier/counted/fences"], words_row["verifier/instructions/prompt_strict"]) == (2, 1)
    assert math.isnan(code_row["verifier/math"])


def test_a_row_without_a_score_is_never_a_zero():
    with pytest.raises(RunError, match="no gold answer"):
        to_verl("math")(data_source="gsm8k", solution_str="4", ground_truth="")
    with pytest.raises(InputError, match="one reply at a time"):
        to_verl(grpo_env.verifier(lambda completions, task: [0] * len(completions), group=True))


@pytest.mark.slow
def test_verls_own_manager_loads_our_file_and_scores_its_parquet(cli, write, any_backend):
    need_package("verl")
    import datasets
    import torch
    from omegaconf import OmegaConf
    from verl import DataProto
    from verl.trainer.ppo.reward import load_reward_manager

    from tests import tiny

    file = write(
        "reward.py",
        'import grpo_env\ncompute_score = grpo_env.to_verl(["math", "code"], out="run", rollouts_per_step=4)',
    )
    rows = [
        {
            "data_source": source,
            "prompt": [{"role": "user", "content": "Do it."}],
            "reward_model": {"style": "rule", "ground_truth": truth},
            "extra_info": {"index": index, "split": "train"},
        }
        for index, (source, truth) in enumerate([("openai/gsm8k", "18"), ("my/contests", STDIO)])
    ]
    datasets.Dataset.from_list(rows).to_parquet("train.parquet")
    sums, programs = datasets.Dataset.from_parquet("train.parquet")
    tokenizer = tiny.tokenizer()

    def sample(row, reply):
        ids = torch.tensor([tokenizer.encode(reply, add_special_tokens=False)])
        columns = {
            name: np.array([dict(cell) if isinstance(cell, dict) else cell], dtype=object)
            for name, cell in row.items()
            if name != "prompt"
        }
        return DataProto.from_dict({"responses": ids, "attention_mask": torch.ones_like(ids)}, columns)

    async def score(samples):
        function = {"path": str(file), "name": "compute_score"}
        reward = {"custom_reward_function": function, "reward_manager": {"source": "register", "name": "naive"}}
        manager = load_reward_manager(OmegaConf.create({"reward": reward}), tokenizer)
        return await asyncio.gather(*map(manager.run_single, samples))

    for _ in range(2):
        samples = [sample(sums, "#### 18"), sample(programs, PROGRAM), sample(programs, "print(4)"), sample(sums, "17")]
        results = asyncio.run(score(samples))
        assert [each["reward_score"] for each in results] == [1, 1, 0, 0]
    assert [(group[0].step, len(group)) for group in Run("run").groups("train")] == [(1, 2), (1, 2), (2, 2), (2, 2)]
    assert all(row["score"] == row["reward"] for row in cli("score", "run").rows)
    assert (cli("report", "run").status, cli("analyze", "run").status) == (0, 0)
    assert "the run's rubric itself" not in cli("audit", "run").out
