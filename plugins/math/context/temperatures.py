"""Reads "4 degrees below zero" as -4, unless the question asks how far below zero it is."""

import re

from grpo_env import Task
from grpo_env.plugins.math.context.matching import QUESTION_CHARACTERS
from grpo_env.plugins.math.context.options import options_of
from grpo_env.plugins.math.parse.words import SMALL_NUMBERS

_BELOW = r"below[ ](?:zero|0(?![.,]?\d))"
_SMALL = "|".join(SMALL_NUMBERS)
_TEMPERATURE = re.compile(
    rf"""(?ix) (?<![\w.,/−-]) (?<!minus[ ]) (?<!negative[ ])
    (?: (?P<digits>\d{{1,4}}(?:[./]\d{{1,4}})?) | (?P<words>[a-z]{{3,5}}ty(?:[- ](?:{_SMALL}))?|{_SMALL}) )
    (?P<unit> (?:\\text\{{|\\\)|[ }}$*]){{0,6}} (?:degrees?|°|\^\{{?\\circ)
              (?:\\text\{{|\\\)|[ }}$*]|celsius|centigrade|fahrenheit|[CF]\b){{0,8}}? )
    [ ]{_BELOW}"""
)
_ASKS_HOW_FAR = re.compile(rf"(?i)\b(?:how (?:many|much|far)|number of degrees|in degrees)\b[^.?]{{0,80}}\b{_BELOW}")


def with_signs(text: str, task: Task) -> str:
    """The text with each such temperature as a number. An option keeps its words, by which a reply may pick it."""
    if " below " not in text or any(_TEMPERATURE.search(option) for option in options_of(task).values()):
        return text
    if _ASKS_HOW_FAR.search(task.text[-QUESTION_CHARACTERS:]):
        return _TEMPERATURE.sub(r"\g<digits>\g<words>\g<unit>", text)
    return _TEMPERATURE.sub(_negated, text)


def _negated(found: re.Match[str]) -> str:
    number = f"-{found['digits']}" if found["digits"] else f"negative {found['words']}"
    return number + found["unit"]
