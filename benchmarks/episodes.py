"""How long 16 episodes take when each has two turns that wait 0.25 s. One after another, that is 8 s."""

import argparse
import asyncio
import tempfile
import time
from typing import Any

import gymnasium
import tokenizers
import transformers

import grpo_env

WAIT = 0.25
PROMPTS = [f"Say {number}" for number in range(8)]


def outcome(episode: grpo_env.Episode) -> grpo_env.Reward | str:
    return grpo_env.Reward(len(episode.actions[-1])) if episode.observations else "Again."


class Waits(grpo_env.Environment):
    async def respond(self, episode: grpo_env.Episode) -> grpo_env.Reward | str:
        await asyncio.sleep(WAIT)
        return outcome(episode)


class Blocks(grpo_env.Environment):
    def respond(self, episode: grpo_env.Episode) -> grpo_env.Reward | str:
        time.sleep(WAIT)
        return outcome(episode)


class PlainGym(gymnasium.Env[str, str]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[str, dict[str, Any]]:
        self.turns = 0
        return f"Say {seed}", {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        time.sleep(WAIT)
        self.turns += 1
        return "Again.", len(action), self.turns == 2, False, {}


def seconds(env: gymnasium.Env[str, str]) -> float:
    """To sample and score the second step, with a model so small that nearly all of it is waiting."""
    vocabulary = {chr(code): code for code in range(128)}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    )
    shape = transformers.LlamaConfig(vocab_size=128, hidden_size=64, intermediate_size=64, num_hidden_layers=2)
    with tempfile.TemporaryDirectory() as out:
        config = grpo_env.GRPOConfig(out=out, steps=2, prompts_per_step=4, group_size=4, max_new_tokens=8)
        config = config.replace(cut_off="score", eval_tasks=0, audit=False, kl_coef=0, sampler="torch")
        run = grpo_env.GRPOTrainer(transformers.LlamaForCausalLM(shape), env, config, tokenizer=tokenizer).train()
        *_, last = run.read_metrics()
    return float(last["time/sample"] + last["time/score"])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    kinds = {"async def respond": Waits(PROMPTS), "def respond": Blocks(PROMPTS), "gymnasium.Env": PlainGym()}
    times = {name: seconds(env) for name, env in kinds.items()}
    for name, taken in times.items():
        print(f"{name:20}{taken:.2f} s")


if __name__ == "__main__":
    main()
