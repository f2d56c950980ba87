"""Runs the code blocks of a page of the manual."""

import re
import shlex

from grpo_env.cli import parse

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEED_A_SANDBOX = ("sandbox", "code", "environments", "readme")
NOT_RUN = ("scaling", "benchmarks")  # these need GPUs or public data, so their flags are only parsed


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["grpo-env"]:
            yield words[1:]
        elif "train.py" in words:
            yield ["train", *words[words.index("train.py") + 1 :]]


def shortened(command, page):
    """The tutorial runs word for word. Elsewhere, two steps show as much as fifty."""
    if command[0] == "train" and page.stem != "tutorial":
        return [*command, "--steps", "2", "--eval-tasks", "4", "--max-new-tokens", "8"]
    return command


def run_page(page, cli, write):
    """A block with a title is saved under that name. Returns how many programs and commands were tried."""
    tried = 0
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            write(title, text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), {"__name__": "__main__"})
            tried += 1
        for command in commands(text) if language == "sh" else ():
            parse(command)
            tried += 1
            if page.stem not in NOT_RUN and "--judge" not in command:
                result = cli(*shortened(command, page))
                assert result.status == 0, result.out + result.err
    return tried
