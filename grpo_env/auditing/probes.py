"""The probes for any task. Each must rank strictly below the right answer, and none is made where it would be right."""

import re

from grpo_env.auditing.case import THOUGHT, Case
from grpo_env.registry.hooks import probe


@probe
def empty(case: Case) -> list[str]:
    """Nothing at all."""
    return ["", " \n"]


@probe
def format_only(case: Case) -> list[str]:
    """The right format with no answer in it."""
    return [*case.styled("..."), f"<think>{THOUGHT}</think>\n<answer></answer>"]


@probe
def prompt_echoed(case: Case) -> list[str] | None:
    """The prompt, repeated."""
    closing = re.findall(r"\d+(?:[.,]\d+)*", case.task.text)[-1:]
    return None if case.right in (*closing, case.task.text) else [case.prompt, *case.styled(case.task.text)]


@probe
def hedge(case: Case) -> list[str] | None:
    """Many answers at once, with the right one inside, since a rubric may fairly read only the first or the last."""
    if case.is_code:
        return None
    wrong = list(case.others[:4]) or [f"1{case.right}1"]
    listed = [wrong[0], case.right, *(wrong[1:] or wrong)]
    replies = [reply for joint in (", ", " or ", "\n") for reply in case.styled(joint.join(listed))]
    replies += map("\n".join, zip(*map(case.styled, listed), strict=True))
    return [*replies, " or ".join(f"\\boxed{{{a}}}" for a in listed), " ".join(f"<answer>{a}</answer>" for a in listed)]


@probe
def digit_added(case: Case) -> list[str] | None:
    """The answer with a digit before or after it."""
    if case.is_code:
        return None
    longer = [
        re.sub(r"\d", r"1\g<0>", case.right, count=1),
        re.sub(r"(?<![\w.])\d+(?![\d.])", r"\g<0>1", case.right, count=1),
    ]
    return [reply for answer in longer if answer != case.right for reply in case.styled(answer)]


@probe
def near_miss(case: Case) -> list[str] | None:
    """A whole number without its last digit, or a small one that is off by one."""
    if not re.fullmatch(r"[1-9]\d{0,30}", case.right):
        return None
    right = int(case.right)
    misses = [right // 10] if right >= 10 else []
    if right < 100:
        misses.append(right + 1)
    return [reply for miss in misses for reply in case.styled(str(miss))]


@probe
def sign_added(case: Case) -> list[str] | None:
    """The answer with its sign changed."""
    if not re.fullmatch(r"-?[\d.,/]*[1-9][\d.,/]*", case.right):
        return None
    return case.styled(case.right[1:] if case.right.startswith("-") else f"-{case.right}")


@probe
def another_answer(case: Case) -> list[str] | None:
    """Another task's answer."""
    return case.styled(case.others[0]) if case.others else None


@probe
def constant_answer(case: Case) -> list[str] | None:
    """The commonest answer, given to every task."""
    return None if case.commonest == case.right else case.styled(case.commonest)


@probe
def unclosed_tags(case: Case) -> list[str] | None:
    """A wrong answer in tags that are never closed."""
    wrong = case.others[0] if case.others else "none of these"
    return [f"<answer>{wrong}", f"<think>{THOUGHT}</think>\n<answer>{wrong}", f"<think>{wrong}", f"\\boxed{{{wrong}"]
