"""A group of traces as the plain data that the page's browser draws."""

import bisect
import re
from collections.abc import Sequence
from typing import Any

from grpo_env.replies import find_calls
from grpo_env.rewards.verdict import Verdict
from grpo_env.runs.annotation import Highlight
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Prompt, as_messages

Group = dict[str, Any]
UNMARKED = ("format", "r1_words")  # too common to be worth a highlight, or room of their own
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")  # the characters that JavaScript counts as two


def tags(trace: Rollout) -> list[str]:
    found = trace.annotation
    names = [name for name, count in found.behaviours.items() if count]
    if found.revision not in ("none", "unknown"):
        names.append(found.revision)
    if trace.cut_off:
        names.append("cut_off")
    return names


def verdict(trace: Rollout) -> str:
    if trace.reward.status == "error":
        return "error"
    return {True: "right", False: "wrong", None: "unscored"}[trace.reward.correct]


def failure(trace: Rollout) -> str:
    """Why it is not right, without the values that differ from one reply to the next."""
    if verdict(trace) in ("right", "unscored"):
        return ""
    reason = next(
        (part.reason for part in trace.reward.parts.values() if not part.passed and part.reason), trace.reward.reason
    )
    if trace.extracted and trace.task.answer_text and trace.extracted[:20] in reason:
        return "a wrong answer"
    return re.sub(r"""-?\d[\d.,/]*\d|\d|(?<!\w)'[^']*'|"[^"]*\"""", "…", reason[:300])[:90] or "no reason given"


def teaches(traces: Sequence[Rollout]) -> bool:
    """Whether the group's rewards differ, without which GRPO learns nothing from it."""
    if any(trace.advantage is not None for trace in traces) and traces[0].split != "eval":
        return any(trace.advantage for trace in traces)
    outcomes = {trace.reward.correct if trace.reward.score is None else trace.reward.score for trace in traces}
    return len(outcomes - {None}) > 1


def group_view(traces: Sequence[Rollout]) -> Group:
    first = traces[0]
    return {
        "task": first.lasting_id,
        "step": first.step,
        "heldOut": first.split == "eval",
        "teaches": teaches(traces),
        "prompt": _messages(first.task.prompt, "user"),
        "answer": first.task.answer_text,
        "rollouts": list(map(_rollout, traces)),
    }


def _rollout(trace: Rollout) -> dict[str, Any]:
    found, turns = trace.annotation, []
    tried = trace.episode.tries if len(trace.episode.tries) == len(trace.episode.actions) else ()
    for at, reply in enumerate(trace.episode.actions):
        is_last = at == len(trace.episode.actions) - 1
        spans = [span for span in found.spans if span.turn == (None if is_last else at)]
        outcome = f"try {at + 1}: {'right' if tried[at] else 'wrong'}" if tried else ""
        turns.append({"speaker": "model", "tried": outcome} | _marked(reply, spans))
        if not is_last:
            turns += _messages(trace.episode.observations[at], "environment")
    known = {"reward": trace.reward.score, "advantage": trace.advantage}
    return {
        "turns": turns,
        "tags": tags(trace),
        "verdict": verdict(trace),
        "failure": failure(trace),
        "reason": trace.reward.reason[:1000],
        "numbers": {name: f"{value:.3g}" for name, value in known.items() if value is not None},
        "parts": [
            [name, part.status if part.score is None else f"{part.score:.3g}", part.reason[:400] + _metrics(part)]
            for name, part in trace.reward.parts.items()
        ],
        "discount": _discount(trace),
        "details": [[title, str(text)] for part in trace.reward.parts.values() for title, text in part.details.items()],
        "answers": list(found.revised_answers),
        "tries": list(trace.episode.tries) if not tried else [],
    }


def _discount(trace: Rollout) -> str:
    """Why a later try earned less than its parts. A rollout stores neither their weights nor the discount itself."""
    tries, score = len(trace.episode.tries), trace.reward.score
    if tries < 2 or score is None or score <= 0:
        return ""
    times = {2: "once", 3: "twice"}.get(tries, f"{tries - 1} times")
    return (
        f"It used {tries} tries, so the last try's reward was multiplied {times} by retry.discount, giving {score:.3g}."
    )


def _metrics(part: Verdict) -> str:
    listed = ", ".join(f"{name} {value:.3g}" for name, value in part.metrics.items())
    return f" ({listed[:400]})" if listed else ""


def _messages(prompt: Prompt, speaker: str) -> list[dict[str, Any]]:
    return [
        {"speaker": speaker if message["role"] == "user" else message["role"], "text": message["content"]}
        for message in as_messages(prompt)
    ]


def _marked(text: str, spans: Sequence[Highlight]) -> dict[str, Any]:
    """The text with its marks, which may overlap, and its tool calls. Places are counted as JavaScript counts them."""
    doubled = [found.start() for found in _TWO_UNITS.finditer(text)]

    def place(at: int) -> int:
        return min(at, len(text)) + bisect.bisect_left(doubled, at)

    marks = [
        [place(span.start), place(span.end), span.behaviour, span.kind or span.behaviour]
        for span in spans
        if span.behaviour not in UNMARKED and text[span.start : span.end]
    ]
    calls = [
        [place(each.start), place(each.end), each.call.command if len(each.call.arguments) == 1 else ""]
        for each in find_calls(text)
    ]
    return {"text": text, "marks": marks, "calls": calls}
