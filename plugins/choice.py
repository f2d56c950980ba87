"""The `choice` verifier."""

import json
import re
import string

from grpo_env import Task, Verdict, verifier
from grpo_env.rewards.replies import final_answer
from grpo_env.task import Prompt

_LETTERS = r"[(*]*(?:[A-Z]\b(?!'| (?!or\b|and\b|is\b|because\b|since\b)[a-z]{2})|(?<=\()[a-z](?=\)))[)*]*"
_OFFER = re.compile(rf"{_LETTERS}(?:(?:\s*[,/&]\s*|\s+)(?:(?:or|and|maybe) )*{_LETTERS})*")
_STATED = re.compile(r"(?i)\b(?:answer|option|choice)(?: is| would be)?[*:\s]+")
_NO_CORRECTION = re.compile(r"(?i)\W*(?:(?:or|maybe|the|final|answer|is)\W+)*")


@verifier(in_host=True, concurrency=1)
class Choice:
    """1 for the right letter of a multiple-choice task, and 0 for more than one.

    The gold answer is a letter. With a `choices` column it may also be an option's text, or its index from 0.
    """

    def check_task(self, task: Task) -> None:
        self.reference(task)

    def present(self, task: Task) -> Prompt:
        options = _options(task)
        if not isinstance(task.prompt, str) or all(option in task.prompt for option in options.values()):
            return task.prompt
        listing = "\n".join(f"{letter}) {option}" for letter, option in options.items())
        return f"{task.prompt}\n\n{listing}\n\nAnswer with the letter."

    def reference(self, task: Task) -> str:
        gold, options = task.answer_text.strip(), _options(task)
        if re.fullmatch(r"\(?[A-Za-z]\)?\.?", gold) and (letter := gold.strip("().").upper()) in (
            options or string.ascii_uppercase
        ):
            return letter
        by_text = [letter for letter, option in options.items() if option == gold]
        by_index = list(options)[int(gold) : int(gold) + 1] if gold.isdecimal() else []
        if len(letters := set(by_index if isinstance(task.answer, int) and by_index else by_text + by_index)) != 1:
            why = "could be an option's text or its index" if letters else "is not a letter, or one of the `choices`"
            raise ValueError(f"the gold answer {gold!r} {why}. Give the letter")
        return letters.pop()

    def __call__(self, completion: str, task: Task) -> Verdict:
        gold, options, text = self.reference(task), _options(task), final_answer(completion)[-2000:]
        picked = _stated_letters(text)
        picked = picked or {
            letter for letter, option in options.items() if option.casefold() == text.rstrip(".").casefold()
        }
        picked = picked or ({text.upper()} if len(text) == 1 else set())
        if len(picked) != 1:
            return Verdict(0, f"picks {', '.join(sorted(picked)) or 'no option'}", feedback="Pick exactly one option.")
        return Verdict(picked == {gold}, f"picks {min(picked)}; the answer is {gold}", min(picked))


def _stated_letters(text: str) -> set[str]:
    """The letters of the last statement, and of those just before it that nothing has taken back."""
    starts = (0, *(stated.end() for stated in _STATED.finditer(text)))
    said = [offer for start in starts if (offer := _OFFER.match(text, start))]
    if not said:
        return set()
    together = [said.pop()]
    while said and _NO_CORRECTION.fullmatch(text, said[-1].end(), together[-1].start()):
        together.append(said.pop())
    listed = re.findall(r"(?:^|\s)\(?([A-Z])\)|^([A-Z])\.?$", text[together[0].end() :], re.MULTILINE)
    return {*re.findall(r"\b[A-Z]\b", " ".join(offer[0] for offer in together).upper()), *map("".join, listed)}


def _options(task: Task) -> dict[str, str]:
    options = task.get("choices", task.get("options")) or []
    options = json.loads(options) if isinstance(options, str) else options
    options = options.get("text", list(options.values())) if isinstance(options, dict) else options
    return dict(zip(string.ascii_uppercase, map(str, options), strict=False))
