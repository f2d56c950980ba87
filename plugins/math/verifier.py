"""The `math` verifier."""

import contextlib
import functools
import threading
from dataclasses import dataclass

from grpo_env import Task, Verdict
from grpo_env.errors import InputError
from grpo_env.plugins.math.compare.comparison import Comparison
from grpo_env.plugins.math.compare.numeric import Evaluator
from grpo_env.plugins.math.extract.extraction import Form, Found, NoAnswer, find_answer
from grpo_env.plugins.math.limits import LONGEST_COMPLETION, NotNumeric, OverLimit, Undefined, Unreadable
from grpo_env.plugins.math.parse.reading import Reading, read
from grpo_env.plugins.math.parse.tree import Apply, Node, Number, Relation, Words, operations, variables, walk
from grpo_env.rewards.replies import after_thinking
from grpo_env.terminal import one_line

_PLACEHOLDERS = {"n/a", "nan", "null", "todo", "tbd"}
_LONGEST_WORDED_GOLD = 25  # words
_ONE_AT_A_TIME = threading.Lock()  # mpmath changes its context's precision while it works


@dataclass(frozen=True)
class Math:
    """1 if the answer that the reply commits to equals the gold answer.

    `form` demands `tags` or a `box`. A decimal of at least `digits` significant digits may be a rounding of the gold
    answer, and a gold decimal of at least `gold_digits` a rounding of an exact answer; 0 turns either rule off.
    With `simplified`, 26 + 9 is not accepted for 35.
    """

    form: Form = "any"
    digits: int = 6
    gold_digits: int = 3
    simplified: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.digits <= 30 and 0 <= self.gold_digits <= 30):
            raise InputError("math's `digits` and `gold_digits` must be between 0 and 30.")

    def check_task(self, task: Task) -> None:
        with _ONE_AT_A_TIME:
            _gold(_gold_text(task))

    def reference(self, task: Task) -> str:
        with _ONE_AT_A_TIME:
            return _gold(_gold_text(task))[0]

    def __call__(self, completion: str, task: Task) -> Verdict:
        with _ONE_AT_A_TIME:
            try:
                shown, gold = _gold(_gold_text(task))
            except Unreadable as error:
                return Verdict.error(str(error))
            if len(completion) > LONGEST_COMPLETION:
                return Verdict(0, f"the completion is longer than {LONGEST_COMPLETION:,} characters")
            try:
                found = find_answer(after_thinking(completion), self.form, _is_words(gold))
            except NoAnswer as error:
                reason = (
                    f"{error} outside the thinking" if "think>" in completion and "found" in str(error) else str(error)
                )
                return Verdict(0, reason, feedback=f"No answer could be taken from that: {error}.")
            return self._judge(found, one_line(shown, 80), gold)

    def _judge(self, found: Found, shown: str, gold: Reading) -> Verdict:
        said = f"{one_line(found.text, 80)} (from {found.source})"
        comparison = Comparison(self.digits, self.gold_digits)
        try:
            offers = [read(offer) for offer in dict.fromkeys(found.offers)]
            answer = read(found.text)
            if self.simplified and _is_working(answer, gold):
                return Verdict(
                    0, f"{said} is not worked out", found.text, feedback="Work the expression out to a number."
                )
            if comparison.matches(gold, answer) or (
                len(offers) > 1 and all(comparison.matches(gold, o) for o in offers)
            ):
                return Verdict(1, f"{said} equals {shown}", found.text)
        except Unreadable as error:
            problem = f"{said} {'is over a limit' if isinstance(error, OverLimit) else 'cannot be read'}: {error}"
            return Verdict(0, problem, found.text[:200], feedback=f"The answer {problem}.")
        if not answer.trees and not answer.choice:
            return Verdict(0, f"{said} cannot be read ({answer.problem}), and is not spelled as {shown}", found.text)
        is_hedge = _count(answer) > 1 and _count(gold) == 1
        reason = (
            f"{said} offers several answers where one, {shown}, is wanted"
            if is_hedge
            else f"{said} does not equal {shown}"
        )
        return Verdict(0, reason, found.text, feedback=f"The answer {one_line(found.text, 80)} is not correct.")


def _gold_text(task: Task) -> str:
    return ", ".join(map(str, task.answer)) if isinstance(task.answer, list | tuple) else task.answer_text


@functools.lru_cache(maxsize=1024)
def _gold(text: str) -> tuple[str, Reading]:
    """The gold answer, bare or at the end of a worked solution."""
    if not text.strip():
        raise Unreadable("the task has no gold answer")
    try:
        bare = text.strip()
        if "####" in bare:
            bare = bare.rpartition("####")[2].strip()
        elif any(marker in bare.lower() for marker in ("\\boxed", "\\fbox", "<answer>", "answer is")):
            bare = find_answer(bare).text
        reading = read(bare, is_gold=True)
        if bare.lower() in _PLACEHOLDERS:
            raise Unreadable("it is a placeholder")
        if sum(word.isalpha() for word in bare.split()) > _LONGEST_WORDED_GOLD:
            raise Unreadable("it is prose with no \\boxed{} or #### in it")
        if not reading.trees and bare.count("{") != bare.count("}"):
            raise Unreadable("its braces do not match")
        with contextlib.suppress(NotNumeric, OverLimit):
            if reading.trees and not reading.clock and not variables(reading.trees[0]):
                Evaluator().value(reading.trees[0])
    except (Unreadable, NoAnswer, Undefined) as error:
        raise Unreadable(
            f"the gold answer {one_line(text, 80)!r} cannot be read: {str(error) or 'it has no value'}"
        ) from None
    return bare, reading


def _is_words(reading: Reading) -> bool:
    return bool(reading.trees) and isinstance(reading.trees[0], Words)


def _count(reading: Reading) -> int:
    tree = reading.trees[0] if reading.trees and not reading.choice else None
    return len(getattr(tree, "items", ())) if getattr(tree, "kind", None) in (",", "or", ";") else 1


def _is_working(answer: Reading, gold: Reading) -> bool:
    """Whether the answer still has arithmetic to do, when the gold answer is a plain number."""
    if not answer.trees or not gold.trees or operations(gold.trees[0]) - {"neg"} or variables(gold.trees[0]):
        return False
    value: Node = answer.trees[0]
    value = value.items[-1] if isinstance(value, Relation) else value
    numbers = sum(isinstance(part, Number) for part in walk(value))
    is_fraction = isinstance(value, Apply) and numbers == 2 and "inverse" in operations(value)
    return bool(operations(value) - {"neg"}) and numbers > 1 and not (is_fraction and "." in gold.literal)
