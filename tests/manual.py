"""Runs the code blocks of a page of the manual."""

import json
import re
import shlex
from collections import Counter

from grpo_env.plugins.calculator import calculator
from grpo_env.training.recipe import DEFAULT_MODEL
from tests.endpoints import endpoint

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
MODELS = (  # a tiny one stands in for each
    DEFAULT_MODEL,
    "HuggingFaceTB/SmolLM2-135M",
    "Qwen/Qwen2.5-1.5B-Instruct",
    "Qwen/Qwen2.5-3B",
    "Qwen/Qwen2.5-7B-Instruct",
)
NEED_A_SANDBOX = ("sandbox", "code", "environments", "terminal", "trainers", "readme")
ENDPOINT = "http://127.0.0.1:8000/v1"  # a server of the tests' own takes its place


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["grpo-env"]:
            yield words[1:]


def shortened(command, page):
    """The tutorial runs word for word. Elsewhere, two steps show as much as fifty."""
    if command[:2] == ["train", "aha"]:
        command = [*command, "--warm-start-steps", "2"]
    if command[0] == "train" and page.stem != "tutorial":
        return [*command, "--steps", "2", "--eval-tasks", "4", "--max-new-tokens", "8"]
    if command[0] == "eval" and not command[1].startswith("http"):  # the tiny model never ends a reply
        return [*command, "--max-cut-off-share", "1"]
    return command


def run_page(page, cli, write):
    """A block with a title is saved under that name. Returns how many programs and commands ran."""
    ran, printed = 0, ""
    with endpoint(model_or_judge()) as server:
        for language, title, text in BLOCK.findall(page.read_text().replace(ENDPOINT, server.url)):
            if title:
                write(title, text)
            elif language == "python":
                exec(compile(text, page.name, "exec"), {"__name__": "__main__"})
                ran += 1
            elif language == "console":
                assert all(line in printed for line in text.splitlines()), printed
            for command in commands(text) if language == "sh" else ():
                result = cli(*shortened(command, page))
                printed = result.out + result.err
                assert result.status == ("# exits 1" in text), printed
                ran += 1
    return ran


def model_or_judge():
    """As a model, it gets every other try at a sum right."""
    tries = Counter()

    def respond(body):
        first, last = body["messages"][0], body["messages"][-1]["content"]
        if first["role"] == "user" and (asked := re.search(r"What is ([\d+\-*/ ]+)", last)):
            tries[last] += 1
            return f"It is {int(calculator(asked[1])) + tries[last] % 2}."
        return json.dumps(
            {"score": 0.5, "reason": "Fair.", "reflection": False, "self_correction": False, "sentences": []}
        )

    return respond
