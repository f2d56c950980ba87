"""Runs the commands of the GPU guide on one machine's CPU: two processes, tiny models, few steps and loopback."""

import json
import os
import re
import shlex
import sys

from tests import loopback, tiny
from tests.manual import BLOCK, MODELS
from tests.needs import ROOT

PAGE = ROOT / "docs" / "scaling.md"
SMALLER = {
    "--nnodes 2 --nproc-per-node 8": "--nnodes 2 --nproc-per-node 1",
    "--nproc-per-node 8": "--nproc-per-node 2",
    "--steps 800": "--steps 4",
    "step-000750": "step-000003",
    "10.0.0.9": "127.0.0.1",
}
SHORT = "--steps 2 --checkpoint-every 1 --prompts-per-step 2 --group-size 2 --max-new-tokens 8 --eval-tasks 4"
GSM8K_CARD = """---
configs:
- config_name: main
  data_files: [{split: train, path: train.jsonl}, {split: test, path: test.jsonl}]
---
"""


def commands(needing, addresses=()):
    """Those that need "a server", "ray" or "nothing". `addresses` maps the guide's to those of the test's own."""
    for _, _, text in BLOCK.findall(PAGE.read_text()):
        if needing != _needed_by(text):
            continue
        for old, new in (dict(addresses) | SMALLER).items():
            text = text.replace(old, new)
        assert not re.search(r"\b10\.\d+\.\d+\.\d+", text), "a test reaches only what it has set up"
        for line in text.replace("\\\n", " ").splitlines():
            if not line.startswith("pip "):
                yield _as_arguments(line)


def _needed_by(block):
    if "grpo-env serve" in block:
        return "a server"
    return "ray" if "RAY_ADDRESS" in block else "nothing"


def _as_arguments(line):
    if re.search(r"(grpo-env train|train\.py) (?!--resume)", line):
        line += f" {SHORT}"
    torchrun = loopback.TORCHRUN if "--rdzv-endpoint" in line else loopback.TORCHRUN + loopback.ANY_RENDEZVOUS
    programs = {"grpo-env": [sys.executable, "-m", "grpo_env"], "torchrun": torchrun, "train.py": [ROOT / "train.py"]}
    return ["env", *(str(each) for word in shlex.split(line) for each in programs.get(word, [word]))]


def furnish(folder):
    """Stand-ins for what the guide takes from the Hub. Returns the arguments with which to start a command there."""
    for name in MODELS:
        tiny.save(folder / name, vocab_size=len(tiny.tokenizer()), max_position_embeddings=1024)
    (gsm8k := folder / "openai" / "gsm8k").mkdir(parents=True)
    (gsm8k / "README.md").write_text(GSM8K_CARD)
    for split, numbers in {"train": range(10, 40), "test": range(50, 60)}.items():
        rows = [{"question": f"How many legs have {n} hens?", "answer": f"Two each.\n#### {2 * n}"} for n in numbers]
        (gsm8k / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub")}
    return {"cwd": folder, "env": os.environ | loopback.VARIABLES | offline}
