"""Real chat templates, which TRL's package holds, on a tokenizer of single characters."""

import importlib.util
import re
from pathlib import Path

from grpo_env import GRPOConfig, make
from grpo_env.models.loading import ModelSource
from grpo_env.rollouts.codec import Codec
from grpo_env.rollouts.play import play
from grpo_env.rollouts.sampler_player import SamplerPlayer
from grpo_env.rollouts.sampling import Sample
from tests import tiny

SPECIAL = (
    "<|im_start|> <|im_end|> <|eot_id|> <|start_header_id|> <|end_header_id|> <start_of_turn> <end_of_turn>".split()
)
NOT_SPECIAL = "<tool_call> </tool_call> <tool_response> </tool_response> <think> </think>".split()


def echo(text: str):
    """Say it back."""
    return text


def source_for(name, end, more_special=()):
    template = (Path(importlib.util.find_spec("trl").origin).with_name("chat_templates") / f"{name}.jinja").read_text()
    tokenizer = tiny.tokenizer(template)
    special = [*SPECIAL, *more_special]
    tokenizer.add_special_tokens({"additional_special_tokens": special, "eos_token": end, "bos_token": "<turn>"})
    tokenizer.add_tokens([*NOT_SPECIAL, *sorted(set(re.findall(r"[^\0-\x7f]", template)))])
    return ModelSource(tiny.model(max_position_embeddings=9999), tokenizer)


class Script:
    """A sampler that says these replies in turn, a character at a time, which is not how they would be encoded.

    A reply is its text, or its text and the token that ends it.
    """

    scheduling = "lockstep"

    def forget(self):
        pass

    def __init__(self, tokenizer, replies):
        pairs = [(reply, tokenizer.eos_token) if isinstance(reply, str) else reply for reply in replies]
        self.asked = []
        self.said = [tuple(tokenizer.convert_tokens_to_ids([*text, *filter(None, [end])])) for text, end in pairs]

    def sample(self, requests, sampling, seed):
        self.asked.append(requests[0].token_ids)
        token_ids = self.said[len(self.asked) - 1]
        return [[Sample(token_ids, (0.0,) * len(token_ids), "stop")]]

    def loss_mask(self, rollout):
        """True just where the rollout holds what was said, each reply right after the tokens that it was asked with."""
        mask = [False] * len(rollout.token_ids)
        for asked, said in zip(self.asked, self.said, strict=True):
            assert rollout.token_ids[: len(asked) + len(said)] == asked + said
            mask[len(asked) : len(asked) + len(said)] = [True] * len(said)
        return tuple(mask)


def played(source, replies, prompts=("Go.",), **settings):
    env = make(list(prompts), **{"verifier": tiny.letters, "tools": [echo], **settings})
    script, codec = Script(source.tokenizer, replies), Codec(source, env)
    [[rollout]] = play(SamplerPlayer(source, script, GRPOConfig(max_new_tokens=999)), env, env.tasks[:1])
    return rollout, script, codec, env
