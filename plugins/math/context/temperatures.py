"""Reads "4 degrees below zero" as -4, unless the question asks how far below zero it is."""

import re

from grpo_env import Task
from grpo_env.plugins.math.context.matching import QUESTION_CHARACTERS
from grpo_env.plugins.math.context.options import options_of
from grpo_env.plugins.math.parse.words import SMALL_NUMBERS

_ZERO = r"(?:zero|0(?![.,]?\d))"
_SMALL = "|".join(SMALL_NUMBERS)
_MARKUP = r"\\text\{|\\\)|[ }$*]"
_TEMPERATURE = re.compile(
    rf"""(?ix) (?<![\w.,/−-]) (?<!minus[ ]) (?<!negative[ ])
    (?P<number> \d{{1,4}}(?:[./]\d{{1,4}})? | [a-z]{{3,5}}ty(?:[- ](?:{_SMALL}))? | {_SMALL} )
    (?P<unit> (?:{_MARKUP}){{0,6}}?
        (?P<degrees> (?:degrees?|°|\^\{{?\\circ) (?:{_MARKUP}|celsius|centigrade|fahrenheit|[CF]\b){{0,8}}? )? )
    [ ] (?P<side>above|below) [ ] (?:{_ZERO} | (?:(?<=celsius[ ]below[ ])|(?<=\bC[ ]below[ ])) freezing)"""
)
_ASKS_HOW_FAR = re.compile(
    rf"(?i)\b(?:how (?:many|much|far)|number of degrees|in degrees)\b[^.?]{{0,80}}\bbelow (?:{_ZERO}|freezing)"
)
_ASKS_FOR_A_TEMPERATURE = re.compile(r"(?i)\b(?:what\b[^.?]{0,40}\btemperature|how (?:cold|warm|many degrees))\b")


def with_signs(text: str, task: Task) -> str:
    """The text with each such temperature as a number. An option keeps its words, by which a reply may pick it."""
    if " below " not in text and " above " not in text:
        return text
    if any(_TEMPERATURE.search(option) for option in options_of(task).values()):
        return text
    question = task.text[-QUESTION_CHARACTERS:]
    negative_side = "above" if _ASKS_HOW_FAR.search(question) else "below"
    is_about_temperature = _ASKS_FOR_A_TEMPERATURE.search(question)

    def signed(found: re.Match[str]) -> str:
        if not found["degrees"] and not is_about_temperature:
            return found[0]  # "3 below zero" may be a count of numbers
        minus = "-" if found["number"][0].isdigit() else "negative "
        sign = minus if found["side"].lower() == negative_side else ""
        return sign + found["number"] + found["unit"]

    return _TEMPERATURE.sub(signed, text)
