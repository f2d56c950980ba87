"""Chooses the groups that the report's browser holds, within a bound on memory and size. Rare kinds come first."""

import heapq
import json
import random
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from grpo_env.evals.report import episodes
from grpo_env.evals.report.episodes import Group
from grpo_env.runs.rollout import Rollout

BYTES_FOR_KINDS, BYTES_FOR_ANY, BYTES_FOR_TASKS = 8_000_000, 1_200_000, 3_000_000
MOST_OF_A_GROUP = 256  # more rollouts of one prompt go on in another card
MOST_FAILURES = 40  # different reasons
_SPLITS = ("train", "eval")


@dataclass(frozen=True)
class Sample:
    groups: list[Group]
    total_groups: int
    counts: list[dict[str, Any]]  # how many of all the rollouts have each combination of what can be filtered on
    failures: list[tuple[str, int]]


class _Entry(NamedTuple):
    priority: float
    number: int
    size: int
    group: Group


class _Reservoir:
    """A uniform sample of groups, as many as fit."""

    def __init__(self, most_bytes: float) -> None:
        self.entries: list[_Entry] = []
        self.offered = 0
        self._room = most_bytes

    def offer(self, entry: _Entry) -> None:
        heapq.heappush(self.entries, entry)
        self.offered += 1
        self._room -= entry.size
        while self._room < 0 and len(self.entries) > 1:
            self._room += heapq.heappop(self.entries).size


class _TaskEnds:
    """The groups of the first and the last evaluation of each held-out task, for as many tasks as fit.

    Tasks are dropped in the order of a hash of their ids. So one that was dropped cannot come back without its first.
    """

    def __init__(self, most_bytes: float) -> None:
        self._ends: dict[str, list[_Entry]] = {}
        self._next_to_drop: list[tuple[int, str]] = []
        self._last_dropped = (-1, "")
        self._room = most_bytes

    def entries(self) -> list[_Entry]:
        return [entry for ends in self._ends.values() for entry in ends]

    def offer(self, entry: _Entry) -> None:
        task = entry.group["task"]
        rank = (zlib.crc32(task.encode(errors="replace")), task)
        if rank <= self._last_dropped:
            return
        if task not in self._ends:
            heapq.heappush(self._next_to_drop, rank)
        before = self._ends.get(task, [])
        ends = sorted([*before, entry], key=lambda each: each.group["step"] or 0)
        del ends[1:-1]
        self._ends[task] = ends
        self._room += _size(before) - _size(ends)
        while self._room < 0 and len(self._ends) > 1:
            self._last_dropped = heapq.heappop(self._next_to_drop)
            self._room += _size(self._ends.pop(self._last_dropped[1]))


class GroupSample:
    def __init__(self, room: float) -> None:
        self._room = room
        self._total = 0
        self._random = random.Random(0)
        self._current: list[Rollout] = []
        self._by_split = {split: _Reservoir(room * BYTES_FOR_ANY) for split in _SPLITS}
        self._by_kind = defaultdict[str, _Reservoir](lambda: _Reservoir(room * BYTES_FOR_KINDS / 2))
        self._task_ends = _TaskEnds(room * BYTES_FOR_TASKS)
        self._counts, self._failures = Counter[tuple[Any, ...]](), Counter[str]()

    def add(self, trace: Rollout) -> None:
        if self._current and (_key(self._current[0]) != _key(trace) or len(self._current) == MOST_OF_A_GROUP):
            self._close()
        self._current.append(trace)

    def finish(self) -> Sample:
        """Each kind, from the rarest, may take half of the room that is left. The groups stay in that order."""
        self._close()
        chosen: dict[int, Group] = {}
        left = self._room * BYTES_FOR_KINDS
        for reservoir in sorted(self._by_kind.values(), key=lambda each: each.offered):
            left -= _take(reservoir, left / 2, chosen)
        splits = [reservoir for reservoir in self._by_split.values() if reservoir.offered]
        for reservoir in splits:
            _take(reservoir, self._room * BYTES_FOR_ANY / len(splits), chosen)
        chosen |= {entry.number: entry.group for entry in self._task_ends.entries()}
        names = ("step", "teaches", "verdict", "failure", "tags", "count")
        counts = [dict(zip(names, (*key, count), strict=True)) for key, count in self._counts.items()]
        return Sample(list(chosen.values()), self._total, counts, self._failures.most_common())

    def _close(self) -> None:
        if not (traces := self._current):
            return
        self._current = []
        self._total += 1
        group = episodes.group_view(traces)
        kinds: set[str] = set()
        for rollout in group["rollouts"]:
            if failure := rollout["failure"]:
                is_kept = failure in self._failures or len(self._failures) < MOST_FAILURES
                failure = rollout["failure"] = failure if is_kept else "another reason"
                self._failures[failure] += 1
            self._counts[group["step"], group["teaches"], rollout["verdict"], failure, tuple(rollout["tags"])] += 1
            kinds.update(rollout["tags"])
            if rollout["verdict"] == "error":
                kinds.add("error")
        size = len(json.dumps(group, ensure_ascii=False))
        entry = _Entry(self._random.random(), self._total, size, group)
        split = "eval" if group["heldOut"] else "train"
        self._by_split[split].offer(entry)
        if group["heldOut"]:
            self._task_ends.offer(entry)
        for kind in sorted(kinds.difference(episodes.UNMARKED)):
            self._by_kind[kind].offer(entry)


def _take(reservoir: _Reservoir, allowance: float, chosen: dict[int, Group]) -> float:
    """Adds groups to `chosen`, at least one, and returns their size."""
    taken, used = list[_Entry](), 0
    for entry in sorted(reservoir.entries, reverse=True):
        if entry.number not in chosen:
            if taken and used + entry.size > allowance:
                break
            taken.append(entry)
            used += entry.size
    chosen |= {entry.number: entry.group for entry in sorted(taken, key=lambda entry: entry.number)}
    return used


def _size(entries: list[_Entry]) -> int:
    return sum(entry.size for entry in entries)


def _key(trace: Rollout) -> tuple[object, ...]:
    return trace.step, trace.split, trace.group, trace.problem
