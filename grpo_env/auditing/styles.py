"""The ways of writing an answer that the audit tries: the usual ones, and those that a rubric seems to want."""

import contextlib
import inspect
import re

from grpo_env.auditing.case import THOUGHT
from grpo_env.environments.environment import Environment
from grpo_env.task import prompt_text

USUAL = (
    "{}",
    "The answer is {}",
    "\\boxed{{}}",
    "<answer>{}</answer>",
    f"<think>{THOUGHT}</think>\n<answer>{{}}</answer>",
    f"<think>{THOUGHT}</think>\n<answer>\\boxed{{{{}}}}</answer>",
    f"<think>{THOUGHT}</think>\n{{}}",
    "#### {}",
    '{"answer": "{}"}',
)
MOST_GUESSES = 3  # of tags, and of labels


def styles_for(env: Environment) -> list[str]:
    """Tags such as <reasoning> and labels such as FINAL: are looked for in a prompt and in the verifiers' source."""
    text = prompt_text(env.messages(env.tasks[0]))
    for verifier in env.rubric.verifiers.values() if env.rubric else ():
        if not verifier.definition.__module__.startswith("grpo_env."):
            with contextlib.suppress(OSError, TypeError):
                text += inspect.getsource(verifier.definition)
    tags = [tag for tag in dict.fromkeys(re.findall(r"</(\w+)>", text)) if tag not in ("think", "answer")]
    labels = dict.fromkeys(re.findall(r"""["'`^]([A-Z][A-Za-z ]{1,14}):""", text))
    styles = [*USUAL, *(f"{label}: {{}}" for label in list(labels)[:MOST_GUESSES])]
    endings = ["{}", "<answer>{}</answer>", *(f"<{tag}>{{}}</{tag}>" for tag in tags[:MOST_GUESSES])]
    for tag in tags[:MOST_GUESSES]:
        styles += [ending if tag in ending else f"<{tag}>{THOUGHT}</{tag}>\n{ending}" for ending in endings]
    return styles
