"""Generated file and shell tasks that one command solves, and a warm start that shows a small model the commands."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from grpo_env import Task
from grpo_env.plugins.generated import generate

DEMONSTRATIONS = 1000
SHARE_CAREFUL = 0.35
_NAMES = "notes list data report names todo draft items log cities books plan menu songs tools stock".split()
_RESULTS = "out result new final copy done saved next kept other".split()
_WORDS = "apple birch cloud delta ember flint grape heron ivory jade kelp lemon maple north olive pearl".split()


class Chore(NamedTuple):
    request: str
    command: str
    expected: Callable[[list[str], str], list[str]]  # the lines of the result, from those of the file and the word


_CHORES = {
    "copy": Chore("Copy {source} to {result}.", "cp {source} {result}", lambda lines, _: lines),
    "sort": Chore(
        "Sort the lines of {source} into {result}.", "sort {source} > {result}", lambda lines, _: sorted(lines)
    ),
    "first": Chore(
        "Save the first line of {source} in {result}.", "head -n 1 {source} > {result}", lambda lines, _: lines[:1]
    ),
    "last": Chore(
        "Save the last line of {source} in {result}.", "tail -n 1 {source} > {result}", lambda lines, _: lines[-1:]
    ),
    "count": Chore(
        "Write the number of lines in {source} to {result}.",
        "wc -l < {source} > {result}",
        lambda lines, _: [str(len(lines))],
    ),
    "find": Chore(
        "Save the lines of {source} that contain {word} in {result}.",
        "grep {word} {source} > {result}",
        lambda lines, word: [line for line in lines if word in line],
    ),
}


def tasks(size: int, seed: int) -> tuple[list[Task], list[Task]]:
    return generate(_draw, [1], [1], size, seed)


def _draw(source: random.Random, level: int) -> Task:
    kind = source.choice(list(_CHORES))
    chore, words = _CHORES[kind], source.sample(_WORDS, 7)
    names = {"source": f"{source.choice(_NAMES)}.txt", "result": f"{source.choice(_RESULTS)}.txt", "word": words[0]}
    lines = [f"{word} {source.randrange(100)}" for word in [*words[: source.randint(4, 7)], words[0]]]
    source.shuffle(lines)
    if lines == sorted(lines):  # or copying would do for sorting
        lines.reverse()
    expected = "\n".join(chore.expected(lines, words[0]))
    columns = {
        "files": {names["source"]: "".join(f"{line}\n" for line in lines)},
        "check": f"""[[ $(<{names["result"]}) == '{expected}' ]]""",
        "solution": chore.command.format_map(names),
        "names": names,
    }
    return Task(f"{kind}-{names['source'][:-4]}-{names['result'][:-4]}", chore.request.format_map(names), None, columns)


def demonstrations(tasks: Sequence[Task], seed: int) -> list[dict[str, Any]]:
    """Some run the command that was asked for. The others run any, so GRPO must teach heeding the request."""
    return [{"messages": messages} for messages in _conversations(tasks, random.Random(seed))]


def _conversations(tasks: Sequence[Task], source: random.Random) -> Iterator[list[dict[str, str]]]:
    for task in source.choices(tasks, k=DEMONSTRATIONS if tasks else 0):
        command = task["solution"]
        if source.random() > SHARE_CAREFUL:
            command = source.choice(list(_CHORES.values())).command.format_map(task["names"])
        call = json.dumps({"name": "bash", "arguments": {"command": command}})
        yield [
            {"role": "user", "content": task.text},
            {"role": "assistant", "content": f"<tool_call>{call}</tool_call>"},
            {"role": "tool", "content": "(nothing was printed)"},
            {"role": "assistant", "content": "Done."},
        ]
