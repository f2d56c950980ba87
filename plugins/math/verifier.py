"""The `math` verifier."""

import contextlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from grpo_env import InputError, Task, Verdict
from grpo_env.plugin_api import one_line, structured
from grpo_env.plugins.math.compare.scalars import Precision
from grpo_env.plugins.math.context.matching import QUESTION_CHARACTERS, matching_reading, same_option
from grpo_env.plugins.math.context.options import options_of
from grpo_env.plugins.math.context.symbols import with_variables
from grpo_env.plugins.math.context.temperatures import with_signs
from grpo_env.plugins.math.extract.extraction import Form, Found, NoAnswer, find_answer
from grpo_env.plugins.math.form.question import objection
from grpo_env.plugins.math.gold import Gold, gold_of
from grpo_env.plugins.math.limits import LONGEST_COMPLETION, OverLimit, Unreadable
from grpo_env.plugins.math.parse.reading import Reading, read, read_gold
from grpo_env.plugins.math.parse.tree import Group
from grpo_env.replies import after_thinking, find_thinking

_ONE_AT_A_TIME = threading.Lock()  # mpmath changes its context's precision while it works


@dataclass(frozen=True)
class Math:
    """1 if the answer that the reply commits to equals the gold answer.

    `form` demands `tags` or a `box`. A decimal of at least `digits` significant digits may be a rounding of the gold
    answer, and a gold decimal of at least `gold_digits` a rounding of an exact answer; 0 turns either rule off.
    An answer that only gives the question back, or lacks a form that it asks for, gets 0. With `simplified`, so does
    any that leaves work to do for a number, such as 26 + 9.
    With `tolerance=0.01`, a number may be off by 1%. With `rounded_gold`, it must round to the gold answer at the
    last digit that this shows: 14.018 matches 14, and 14.6 does not.
    """

    form: Form = "any"
    digits: int = 6
    gold_digits: int = 3
    simplified: bool = False
    tolerance: float = 0.0
    rounded_gold: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.digits <= 30 and 0 <= self.gold_digits <= 30):
            raise InputError("math's `digits` and `gold_digits` must be between 0 and 30.")
        if not 0 <= self.tolerance < 1:
            raise InputError("math's `tolerance` is a share of the gold answer, below 1. For 2%, write 0.02.")

    def check_task(self, task: Task) -> None:
        self.reference(task)

    def reference(self, task: Task) -> str:
        with _ONE_AT_A_TIME:
            return gold_of(task).text

    def claims(self, task: Task) -> bool:
        is_a_puzzle = task.answer_text.isdigit() and any(name in task for name in ("numbers", "nums"))
        if is_a_puzzle or isinstance(structured(task.answer), Mapping):  # the second holds tests, or a puzzle too
            return False
        if ability := task.get("ability"):
            return bool(ability != "code")
        with _ONE_AT_A_TIME, contextlib.suppress(Unreadable):
            return gold_of(task).readings[0].tree is not None
        return False

    def caveat(self, task: Task) -> str | None:
        with _ONE_AT_A_TIME:
            gold = gold_of(task)
            if gold.is_only_text:
                return "are matched only as text, so a reply must spell them the same"
            return "are sentences, so a reply must repeat their words" if gold.is_sentence else None

    def __call__(self, completion: str, task: Task) -> Verdict:
        with _ONE_AT_A_TIME:
            try:
                gold = gold_of(task)
            except Unreadable as error:
                return Verdict.error(str(error))
            if len(completion) > LONGEST_COMPLETION:
                return Verdict(0, f"the completion is longer than {LONGEST_COMPLETION:,} characters")
            try:
                found = find_answer(with_signs(after_thinking(completion), task), self.form)
            except NoAnswer as error:
                where = " outside the thinking" if find_thinking(completion) else ""
                return Verdict(0, f"{error}{where}", feedback=f"No answer could be taken from that: {error}.")
            return self._judge(found, gold, task)

    def _judge(self, found: Found, gold: Gold, task: Task) -> Verdict:
        given, shown = one_line(found.text, 80), one_line(gold.text, 80)
        said = f"{given} (from {found.source})"
        try:
            question = task.text[-QUESTION_CHARACTERS:]
            answer = read(with_variables(found.text, question))
            if (spelled := with_variables(with_signs(gold.text, task), question)) != gold.text:
                gold = Gold(gold.text, tuple(read_gold(spelled)))
            precision = Precision(self.digits, self.gold_digits, self.tolerance, self.rounded_gold)
            is_the_option = same_option(gold.readings, answer, options_of(task), precision)
            if is_the_option:
                return Verdict(1, f"{said} picks the same option as {shown}", found.text)
            if is_the_option is None and (matching := matching_reading(gold.readings, answer, task.text, precision)):
                if fault := objection(task.text, gold.readings, matching, self.simplified):
                    return Verdict(0, f"{said} {fault}", found.text, feedback=f"The answer {fault}.")
                return Verdict(1, f"{said} equals {shown}", found.text)
        except Unreadable as error:
            problem = f"{said} {'is over a limit' if isinstance(error, OverLimit) else 'cannot be read'}: {error}"
            return Verdict(0, problem, found.text[:200], feedback=f"The answer {problem}.")
        if answer.tree is None and not answer.choice:
            return Verdict(0, f"{said} cannot be read ({answer.problem}), and is not spelled as {shown}", found.text)
        reason = f"{said} does not equal {shown}"
        if _is_list(answer) and not _is_list(gold.readings[0]):
            reason = f"{said} offers several answers where one, {shown}, is wanted"
        return Verdict(0, reason, found.text, feedback=f"The answer {given} is not correct.")


def _is_list(reading: Reading) -> bool:
    return isinstance(reading.tree, Group) and reading.tree.kind in (",", "or", ";") and not reading.choice
