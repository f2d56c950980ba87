"""How an evaluation's pass rates are spread over its tasks, and which gold answers look wrong."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from grpo_env.runs.folder import Run
from grpo_env.runs.pass_rates import read_pass_rates
from grpo_env.terminal import one_line

BANDS = ("never", "up to 25%", "up to 50%", "up to 75%", "under 100%", "always")
MOST_IN_TEXT = 5


class Suspect(NamedTuple):
    """A task on which every reply gives one answer, and it is not the gold one."""

    id: str
    prompt: str
    gold: str
    agreed: str
    replies: int


@dataclass(frozen=True)
class Spread:
    tasks: dict[str, int]  # by band
    suspects: list[Suspect]
    samples: int  # the most for any task


def spread(run: Run) -> Spread | None:
    tasks, suspects, samples = dict.fromkeys(BANDS, 0), [], 0
    for task in read_pass_rates(run):
        if task.pass_rate is not None:
            tasks[BANDS[-1 if task.pass_rate == 1 else math.ceil(4 * task.pass_rate)]] += 1
        samples = max(samples, task.pass_samples)
        if task.agreed_answer:
            prompt, gold = one_line(task.prompt, 300), one_line(task.answer, 100)
            suspects.append(Suspect(task.id, prompt, gold, task.agreed_answer, task.pass_samples))
    return Spread(tasks, suspects, samples) if any(tasks.values()) else None


def spread_as_text(found: Spread) -> Iterator[str]:
    yield "tasks passed: " + ", ".join(f"{count:,} {band}" for band, count in found.tasks.items() if count)
    if found.samples < 2:
        yield "with one reply for each task, a pass rate is 0 or 1. Give --eval-samples 8 to filter by them"
    if found.suspects:
        yield f"on {len(found.suspects):,} tasks every reply agrees on another answer, so check their gold answers:"
    for each in found.suspects[:MOST_IN_TEXT]:
        yield one_line(f"task {each.id}: gold {each.gold!r}, and all {each.replies} replies say {each.agreed!r}")
