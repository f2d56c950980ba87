"""Reads an answer's text into trees. Ambiguous text, such as `100,200`, has more than one reading."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from grpo_env.plugins.math.limits import LONGEST_ANSWER, MOST_PLUS_MINUS_SIGNS, OverLimit, Unreadable, Unsupported
from grpo_env.plugins.math.parse.notation import TEXT_END, TEXT_START, normalise, without_markup
from grpo_env.plugins.math.parse.structures import parse
from grpo_env.plugins.math.parse.tree import Apply, Group, Node, Quantity, apply, walk, with_items

_CHOICE = re.compile(r"(?:(?:[Oo]ption|[Cc]hoice) )?(?:\( ?([A-Ja-j]) ?\)[.:]?|([A-J])(?:\)|[.:](?= )|$))(.*)")
_ANOTHER_CHOICE = re.compile(
    r"(?:^|[\s,;])(?:\([A-J]\)|[A-J]\))|(?:^[,/]|\b(?:or|and)) ?(?:maybe )?[A-J]\b(?! ?=)|^[A-J]$|^[-+*/^=]\s"
)
_CLOCK = re.compile(r"(?i)(\d{1,2})(?: ?: ?([0-5]\d))? ?(?:([ap])\.? ?m\.?|(o'clock))?")
_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_QUANTIFIER = re.compile(
    r"[,(]? ?\x02? ?\b(?:for (?:all|some|any|each|every)|where)\b.*?(?=,? ?\x02? ?\b(?:and|or)\b|$)"
    r"|(?<=\S)(?:,| ?\() ?[a-z] ?∈ ?(?:\\mathbb ?\{?[ZN]\}?|Z)\)?$"
)
_REMARK = re.compile(r"(?<=\S) \( ?\x02? ?(?:(or|≈|approximately|about) ?\x03? ?([^()]+)|[A-Za-z \x03]{4,})\)$")
_LETTER_UNIT = re.compile(r"(.*\d) ([mgshlLNJWVK])((?:\^\{?[23]\}?)?(?:/[sh](?:\^\{?2\}?)?)?)|(.*\d)(m)(\^\{?[23]\}?)")


@dataclass(frozen=True)
class Reading:
    literal: str  # without markup or spaces: equal literals are equal answers
    trees: tuple[Node, ...]  # the likeliest first; none if the notation is not known
    problem: str = ""  # why there are none
    choice: str | None = None
    clock: tuple[int, int, str | None] | None = None  # hour, minute, and "a" or "p"


@functools.lru_cache(maxsize=4096)
def read(text: str, is_gold: bool = False) -> Reading:
    """Raises `Unreadable` for text that is malformed or over a limit."""
    if len(text) > LONGEST_ANSWER:
        raise OverLimit(f"it is longer than {LONGEST_ANSWER:,} characters")
    normalised = normalise(text)
    plain = without_markup(normalised)
    if not re.search(r"[\w∞∅]|\\\{ ?\\\}", plain):
        raise Unreadable("it holds no value")
    literal, choice = plain.replace(" ", ""), None
    if (lettered := _CHOICE.fullmatch(plain)) and not _ANOTHER_CHOICE.search(rest := lettered[3].strip()):
        choice, normalised = (lettered[1] or lettered[2]).upper(), rest or normalised
    trees, problem = [], ""
    for spelling in dict.fromkeys(_spellings(normalised, is_gold)):
        try:
            trees.append(_expand_signs(parse(spelling)))
        except Unreadable as error:
            if isinstance(error, OverLimit) or not (isinstance(error, Unsupported) or trees or choice):
                raise
            problem = problem or str(error)
    return Reading(literal, tuple(trees), problem, choice, _clock(plain))


def _spellings(text: str, is_gold: bool) -> Iterator[str]:
    text = _QUANTIFIER.sub(lambda found: TEXT_END, text)
    text = _REMARK.sub(lambda found: f" {'or' if found[1] == 'or' else '≈'} {found[2]}" if found[1] else "", text)
    text = re.sub(r"(?<=\d)or(?=\S)", " or ", text)
    if re.fullmatch(r"-?0,\d+", text):
        text = text.replace(",", ".")
    joined = _join_thousands(text)
    yield joined
    if not re.search(r",0\d", text):
        yield text
    if re.search(r"log(?! ?_)", text):  # with no base given it may be e or 10
        yield re.sub(r"log(?! ?_)", "log_{10}", joined)
    if not is_gold and re.fullmatch(r"-?\d+,\d\d?", text):  # a decimal comma
        yield text.replace(",", ".")
    if not is_gold and (unit := _LETTER_UNIT.fullmatch(joined)):  # "5 m" may be metres, but "5m" is 5 times m
        value, letter, rest = (part for part in unit.groups() if part is not None)
        yield f"{value}{TEXT_START}{letter}{TEXT_END}{rest}"


def _join_thousands(text: str) -> str:
    """Inside brackets a comma separates items, unless other commas show the difference with a space."""

    def join(found: re.Match[str]) -> str:
        before = text[: found.start()]
        is_inside = sum(map(before.count, ("(", "[", "\\{"))) > sum(map(before.count, (")", "]", "\\}")))
        return found[0] if is_inside and ", " not in text and ",0" not in found[0] else found[0].replace(",", "")

    return _THOUSANDS.sub(join, text)


def _clock(plain: str) -> tuple[int, int, str | None] | None:
    found = _CLOCK.fullmatch(plain)
    if not found or not any(found.groups()[1:]) or int(found[1]) > (12 if found[3] else 24):
        return None
    return int(found[1]), int(found[2] or 0), found[3] and found[3].lower()


def _expand_signs(node: Node) -> Node:
    """Write out each ± as the values that it stands for."""
    if isinstance(node, Group) and node.kind in (",", ";", "or", "{}"):
        return Group(node.kind, tuple(value for item in node.items for value in _signed_values(item)))
    values = _signed_values(node)
    return values[0] if len(values) == 1 else Group(",", tuple(values))


def _signed_values(node: Node) -> list[Node]:
    if isinstance(node, Group) and node.kind in (",", "or", "{}"):
        return [_expand_signs(node)]
    signs = [part.operation for part in walk(node) if isinstance(part, Apply) and part.operation in ("pm", "mp")]
    if len(signs) > MOST_PLUS_MINUS_SIGNS:
        raise OverLimit(f"it has more than {MOST_PLUS_MINUS_SIGNS} ± signs")
    if not signs:
        return [node]
    if "mp" in signs:  # ∓ says that the signs move together
        return [_choose(node, itertools.repeat(upper)) for upper in (True, False)]
    return [_choose(node, iter(choices)) for choices in itertools.product((True, False), repeat=len(signs))]


def _choose(node: Node, uppers: Iterator[bool]) -> Node:
    if isinstance(node, Quantity):
        return Quantity(_choose(node.value, uppers), node.unit)
    if isinstance(node, Apply) and node.operation in ("pm", "mp"):
        is_plus, inner = next(uppers) == (node.operation == "pm"), _choose(node.items[0], uppers)
        return inner if is_plus else apply("neg", inner)
    return with_items(node, tuple(_choose(item, uppers) for item in getattr(node, "items", ())))
