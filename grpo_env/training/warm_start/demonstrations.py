"""Reads demonstrations from a file, an earlier run or the environment, and keeps held-out tasks out of them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from grpo_env.data.columns import ColumnNames, as_messages_cell, is_verdict
from grpo_env.data.messages import read_messages
from grpo_env.data.row import Row
from grpo_env.data.sources import read_rows
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.errors import InputError
from grpo_env.evals.traces import Trace, is_run, traces_in_row
from grpo_env.runs.folder import Run
from grpo_env.task import Message, Prompt, Task, as_messages
from grpo_env.terminal import one_line


class Demonstration(NamedTuple):
    episode: Episode
    where: str  # for messages


def is_wanted(env: Environment, source: str | None, steps: int | None) -> bool:
    has_some = bool(source) or any(member.demonstrations for member in env.members())
    if steps and not has_some:
        raise InputError(f"{env.name} has no demonstrations of its own for --warm-start-steps. Give --warm-start FILE.")
    return has_some and steps != 0


def read_demonstrations(env: Environment, source: str | None) -> tuple[list[Demonstration], int]:
    """Those of `source`, or else the environment's own; and how many were left out as wrong or cut off."""
    if source is None:
        found = [each for member in env.members() for each in _from_rows(_own_rows(member, env))]
    elif is_run(source):
        found = list(_from_run(Run(source)))
    else:
        found = list(_from_rows(read_rows(source, ColumnNames())))
    tasks = {_question(task.prompt): task for task in env.tasks}
    kept = [Demonstration(_episode(trace, where, env, tasks), where) for trace, where in found if _is_good(trace)]
    if not kept:
        why = f"none of its {len(found):,} replies is right and whole" if found else "it holds no replies"
        raise InputError(f"there is nothing to learn from in {source or env.name}: {why}. Give another --warm-start.")
    _refuse_overlap(kept, env)
    return kept, len(found) - len(kept)


def _own_rows(member: Environment, env: Environment) -> Iterator[Row]:
    owner: Mapping[str, Any] = {"environment": member.name} if len(env.members()) > 1 else {}
    for number, row in enumerate(member.demonstrations, 1):
        yield Row({**row, **owner}, f"demonstration {number} of {member.name}")


def _from_run(run: Run) -> Iterator[tuple[Trace, str]]:
    """Its training rollouts, or all if it only evaluated. Those that are the same are taken once."""
    seen, split = set(), "train" if any(row["step"] for row in run.read_metrics()) else "eval"
    for row, record in run.records():
        trace = Trace.of(record, row.values)
        if record.split == split and (key := (trace.problem, *trace.replies)) not in seen:
            seen.add(key)
            task = dataclasses.replace(trace.task, columns={"environment": record.environment, **trace.task.columns})
            yield dataclasses.replace(trace, task=task, correct=bool(trace.correct), scored_by="correct"), row.where


def _from_rows(rows: Iterable[Row]) -> Iterator[tuple[Trace, str]]:
    names = ColumnNames()
    for number, row in enumerate(rows, 1):
        for trace in traces_in_row(_with_completion(row, names), number, names):
            if not trace.task.text.strip() or not all(reply.strip() for reply in trace.replies):
                raise InputError(f"{row.where}: the prompt or a reply is empty. Fill it in or remove the row.")
            yield trace, row.where


def _with_completion(row: Row, names: ColumnNames) -> Row:
    """A whole conversation is split at the assistant's first message."""
    if names.find(row, "completion") and names.find(row, "prompt"):
        return row
    for column, cell in row.values.items():
        messages = read_messages(as_messages_cell(row, cell)) or []
        if first := next((at for at, message in enumerate(messages) if message["role"] == "assistant"), 0):
            others = {name: value for name, value in row.values.items() if name != column}
            holds_verdicts = names.find(row, "answer") == "correct" and is_verdict(others["correct"])
            split = {"prompt": messages[:first], "completion": messages[first:]}
            return Row(others | split, row.where, row.is_text, holds_verdicts)
    raise InputError(
        f"{row.where}: no demonstration among the columns {', '.join(map(repr, row.values))}. "
        "Give 'prompt' and 'completion', or 'messages' with a reply from the assistant."
    )


def _is_good(trace: Trace) -> bool:
    """A column such as `score` may mean anything in a set of demonstrations, so only a plain verdict counts."""
    return not trace.cut_off and (trace.correct or trace.scored_by not in ("correct", "is_correct"))


def _episode(trace: Trace, where: str, env: Environment, tasks: Mapping[str, Task]) -> Episode:
    task, known = trace.task, tasks.get(_question(trace.task.prompt))
    if known:  # it has the columns that the environment may show with the prompt
        task = dataclasses.replace(known, columns={**known.columns, **task.columns}, prompt=task.prompt)
    if len(names := [member.name for member in env.members()]) > 1 and task.get("environment") not in names:
        raise InputError(f"{where}: whose template is it for? Give it an 'environment' column: {' or '.join(names)}.")
    observations = [turn.observation for turn in trace.earlier_turns]
    return Episode(task, trace.replies, observations, prompt=_shown(task, env))


def _shown(task: Task, env: Environment) -> list[Message]:
    try:
        return env.messages(task)
    except (InputError, ValueError, KeyError):  # a demonstration need not have a task's tests or options
        return env.template_for(task).messages(task.prompt)


def _question(prompt: Prompt) -> str:
    """What is asked, whatever the system message, the case and the spacing."""
    asked = (message["content"] for message in as_messages(prompt) if message["role"] != "system")
    return "".join(" ".join(asked).casefold().split())


def _refuse_overlap(demonstrations: list[Demonstration], env: Environment) -> None:
    """A prompt that training tasks have too, as in a game with a hidden number, gives nothing away."""
    shared = {_question(task.prompt) for task in env.tasks if task.answer is None}
    held_out = {
        _question(prompt): task
        for own in (env, *env.benchmarks.values())
        for task in own.held_out
        for prompt in (task.prompt, own.messages(task))
        if _question(task.prompt) not in shared
    }
    leaks = {
        where: task
        for episode, where in demonstrations
        for asked in (episode.task.prompt, *episode.observations)
        if (task := held_out.get(_question(asked)))
    }
    if leaks:
        where, task = next(iter(leaks.items()))
        raise InputError(
            f"{len(leaks):,} of the {len(demonstrations):,} demonstrations are of held-out tasks, so evaluation would "
            f"measure recall. The first is {where}: {one_line(task.text, 80)!r}. Remove them, or hold out other tasks "
            "with --eval-data."
        )
