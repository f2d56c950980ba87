"""Takes the program from a reply."""

import re
import textwrap

from grpo_env.plugins.code.forms import parse
from grpo_env.replies import after_thinking, tagged_answers

LONGEST_REPLY = 200_000
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[ \t]*([\w+#-]*)[^`]*")
_PYTHON = {"", "python", "python3", "py", "py3"}
_DECLARATION = re.compile(r"(?:import|from|def|async def|class)\s|[@#)\]]")
_READS_INPUT = re.compile(r"\binput\s*\(|\bstdin\b|\bopen\s*\(\s*0|\bread\s*\(\s*0|fileinput")


def python_blocks(text: str) -> list[str]:
    """The fenced blocks that may be Python. A last one that is never closed runs to the end."""
    blocks: list[tuple[str, list[str]]] = []
    closing = None
    for line in re.sub(r"(?m)(?<=[^\s`])[ \t]*(```python)[ \t]*$", r"\n\1", text).split("\n"):
        if closing is None and (fence := _FENCE.fullmatch(line)):
            closing = fence[1]
            blocks.append((fence[2].lower(), []))
        elif closing and line.rstrip().endswith(closing) and line.count(closing) == 1:
            blocks[-1][1].append(line.rstrip().removesuffix(closing).rstrip("`~"))
            closing = None
        elif closing:
            blocks[-1][1].append(line)
    return ["\n".join(lines) for language, lines in blocks if language in _PYTHON and "".join(lines).strip()]


def function_sources(reply: str, entry: str, stub: str) -> list[str]:
    """The pieces to load, in order: the stub, blocks of helpers, and the last block that defines the entry point."""
    text = _final(reply)
    defines = re.compile(
        rf"^(?:(?:async\s+)?def\s+{entry}\s*\(|class\s+{entry}\b|{entry}\s*=|from .* import .*\b{entry}\b)",
        re.MULTILINE,
    )
    is_bare = "```" not in text or (defines.search(text) and parse(text))
    blocks = [text] if is_bare and not text.lstrip().startswith("~~~") else python_blocks(text)
    if stub and not is_bare and text.startswith((" ", "\t")) and parse(stub + text.partition("```")[0]):
        blocks.insert(0, text.partition("```")[0])  # a body, and then the fence that the prompt never opened
    dedented = [textwrap.dedent(block) for block in blocks]
    for at in reversed(range(len(blocks))):
        if defines.search(dedented[at]):
            helpers = [block for block in dedented[:at] if not defines.search(block) and _only_declares(block)]
            return [stub, *helpers, _without_prose(dedented[at]) if is_bare else dedented[at]]
    bodies = [block for block in blocks if stub and re.search(r"\b(?:return|yield)\b", block)]
    if bodies:
        body = bodies[-1] if bodies[-1].lstrip("\r\n").startswith((" ", "\t")) else textwrap.indent(bodies[-1], "    ")
        return [f"{stub.rstrip()}\n{body}"]
    return [block for block in dedented[-1:] if parse(block) and not stub]


def script_source(reply: str) -> str:
    """The last block that reads input, or else the last that prints, or else the last."""
    text = _final(reply)
    if not (blocks := [] if parse(text) else [textwrap.dedent(block) for block in python_blocks(text)]):
        return _without_prose(textwrap.dedent(text))
    return ([block for block in blocks if _READS_INPUT.search(block)] or [b for b in blocks if "print" in b] or blocks)[
        -1
    ]


def _final(reply: str) -> str:
    text = after_thinking(reply).replace("\r\n", "\n")
    answers = tagged_answers(text) if not parse(text) else []
    return (answers[-1] or "") if answers else text


def _only_declares(block: str) -> bool:
    outer = [line for line in block.split("\n") if line and not line[0].isspace()]
    return all(map(_DECLARATION.match, outer)) and parse(block) is not None


def _without_prose(text: str) -> str:
    """Unfenced code between sentences: drop the unindented lines that read as prose, before and after it."""
    if parse(text):
        return text
    lines = text.split("\n")
    is_prose = [bool(re.match(r"[A-Z][a-z']*[,!.:]?(?: [\w`'*]|$)", line)) for line in lines]
    start = next((at for at, line in enumerate(lines) if line.strip() and not is_prose[at]), 0)
    end = next((at for at in range(start, len(lines)) if is_prose[at]), len(lines))
    return "\n".join(lines[start:end]) or text
