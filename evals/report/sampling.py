"""Chooses the groups that the report's browser shows, in bounded memory and to a bounded size."""

import heapq
import itertools
import json
import random
from collections.abc import Sequence
from typing import Any

from grpo_env.evals.traces import Trace
from grpo_env.runs.records import Highlight
from grpo_env.task import prompt_text

GROUPS_OF_EACH_KIND = 80
ROLLOUTS_OF_A_GROUP = 16
LONGEST_TEXT = 6000
_UNMARKED = ("format", "r1_words")

Group = dict[str, Any]


class GroupSample:
    """Three uniform samples: of training groups, of held-out ones, and of those with a rare behaviour."""

    def __init__(self) -> None:
        self.total = 0
        self._current: list[Trace] = []
        self._kept: dict[str, list[tuple[float, int, list[Trace]]]] = {"train": [], "eval": [], "rare": []}
        self._random = random.Random(0)

    def add(self, trace: Trace) -> None:
        if self._current and _key(self._current[0]) != _key(trace):
            self._close()
        if len(self._current) < ROLLOUTS_OF_A_GROUP:
            self._current.append(trace)

    def groups(self, most_bytes: int) -> list[Group]:
        """In the order of the run."""
        self._close()
        ranked = (sorted(kept, key=lambda entry: entry[0], reverse=True) for kept in self._kept.values())
        chosen: dict[int, Group] = {}
        for _, number, traces in filter(None, itertools.chain(*itertools.zip_longest(*ranked))):
            if number not in chosen and (most_bytes := most_bytes - len(json.dumps(group := _group(traces)))) > 0:
                chosen[number] = group
        return [chosen[number] for number in sorted(chosen)]

    def _close(self) -> None:
        if not (traces := self._current):
            return
        self._current, self.total = [], self.total + 1
        kinds = ["eval" if traces[0].split == "eval" else "train"]
        if any(t.annotation.behaviours.get("reflection") or _is_revised(t) or t.is_error for t in traces):
            kinds.append("rare")
        for kind in kinds:
            heapq.heappush(self._kept[kind], (self._random.random(), self.total, traces))
            if len(self._kept[kind]) > GROUPS_OF_EACH_KIND:
                heapq.heappop(self._kept[kind])


def _key(trace: Trace) -> tuple[object, ...]:
    return trace.step, trace.split, trace.group, trace.problem


def _group(traces: Sequence[Trace]) -> Group:
    first = traces[0]
    about = {"step": first.step, "heldOut": first.split == "eval", "prompt": _cut(first.task.text, 1500)}
    return about | {"answer": _cut(first.task.answer_text, 200), "rollouts": list(map(_rollout, traces))}


def _is_revised(trace: Trace) -> bool:
    return trace.annotation.revision not in ("none", "unknown")


def _rollout(trace: Trace) -> dict[str, Any]:
    found = trace.annotation
    pieces: list[tuple[str, str]] = []
    for turn, (action, observation) in enumerate(trace.earlier_turns):
        pieces += _marked(action, [span for span in found.spans if span.turn == turn])
        pieces.append((_cut(prompt_text(observation), 1000), "observation"))
    pieces += _marked(trace.completion, [span for span in found.spans if span.turn is None])
    tags = [name for name, count in found.behaviours.items() if count]
    if _is_revised(trace):
        tags.append(found.revision)
    if trace.cut_off:
        tags.append("cut_off")
    verdict = "error" if trace.is_error else {True: "right", False: "wrong", None: "unscored"}[trace.correct]
    known = {"reward": trace.reward, "advantage": trace.advantage}
    numbers = {name: f"{value:.3g}" for name, value in known.items() if value is not None}
    return {"pieces": pieces, "tags": tags, "verdict": verdict, "reason": trace.reason[:400], "numbers": numbers}


def _marked(text: str, spans: Sequence[Highlight]) -> list[tuple[str, str]]:
    """The text as (piece, kind) pairs. It is split here because JavaScript counts characters differently."""
    shown = [span for span in spans if span.behaviour not in _UNMARKED]
    shown.sort(key=lambda span: (span.start, span.behaviour != "self_correction"))
    pieces, at = [], 0
    for span in shown:
        if at <= span.start < LONGEST_TEXT:
            pieces += [
                (text[at : span.start], ""),
                (text[span.start : (at := min(span.end, LONGEST_TEXT))], span.kind),
            ]
    pieces.append((text[at:LONGEST_TEXT], ""))
    if len(text) > LONGEST_TEXT:
        pieces += [
            (f"{max(0, len(text) - LONGEST_TEXT - 500):,} characters left out", "observation"),
            (text[max(LONGEST_TEXT, len(text) - 500) :], ""),
        ]
    return [piece for piece in pieces if piece[0]]


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
