"""Decides whether two readings are the same answer, by their shapes: lists, equations, sets, matrices, values."""

import itertools
from collections.abc import Sequence

from grpo_env.plugins.math.compare.numeric import is_complex
from grpo_env.plugins.math.compare.regions import same_region
from grpo_env.plugins.math.compare.scalars import Scalars
from grpo_env.plugins.math.parse.reading import Reading
from grpo_env.plugins.math.parse.tree import (
    Apply,
    Digits,
    Group,
    Matrix,
    Node,
    Number,
    Quantity,
    Relation,
    Symbol,
    Words,
    apply,
    substitute,
    variables,
    walk,
)

_UNORDERED = (",", ";", "or", "{}")
_MIRRORED = {"<": ">", ">": "<", "≤": "≥", "≥": "≤", "≠": "≠"}
_SYNONYMS = (
    {"yes", "true"},
    {"no", "false"},
    {"none", "nosolution", "nosolutions", "norealsolution", "norealsolutions", "∅", "\\{\\}", "emptyset"},
    {"dne", "doesnotexist", "undefined"},
)
_REAL_LINE = Group("()", (apply("neg", Symbol("infty")), Symbol("infty")))


class Comparison:
    def __init__(self, digits: int, gold_digits: int) -> None:
        self._scalars = Scalars(digits, gold_digits)

    def matches(self, gold: Reading, answer: Reading) -> bool:
        if (
            gold.literal == answer.literal
            and len(gold.trees) == len(answer.trees)
            and gold.trees[:1] == answer.trees[:1]
        ):
            return True
        if gold.choice and answer.choice:
            return gold.choice == answer.choice
        if gold.clock and answer.clock:
            return _same_time(gold.clock, answer.clock)
        if {gold.literal[-2:], answer.literal[-2:]} == {"°C", "°F"}:
            return False
        if _same_text(gold, answer):
            return True
        # One side may take a less likely reading. If both could, 100,200 would equal 200,100 as lists.
        pairs = [*itertools.product(gold.trees[:1], answer.trees), *itertools.product(gold.trees[1:], answer.trees[:1])]
        return any(self.equal(*pair) for pair in pairs)

    def equal(self, gold: Node, answer: Node) -> bool:
        self._scalars.evaluator.spend(2)
        if gold == answer:
            return True
        gold, answer = self._settled(gold), self._settled(answer)
        if isinstance(gold, Relation) and gold.signs[-1] == "≈":  # an exact gold and its decimal: either will do
            return any(self.equal(part, answer) for part in (_shortened(gold), gold.items[-1]))
        if isinstance(answer, Relation) and answer.signs[-1] == "≈":
            is_true = self._scalars.approximates(*answer.items[-2:])
            return self.equal(gold, _shortened(answer)) or (is_true and self.equal(gold, answer.items[-1]))
        if self._same_shape(gold, answer):
            return True
        return (_is_region(gold) or _is_region(answer)) and same_region(gold, answer, self._scalars.evaluator)

    def _settled(self, node: Node) -> Node:
        """Drop what only restates: the middle of `x = 2 + 3 = 5`, and the second form in `1/2 or 0.5`."""
        match node:
            case Relation(signs, (first, *_, last)) if set(signs) == {"="} or (signs == ("≈",) and _is_name(first)):
                if not variables(first) and not variables(last):
                    return last
                if isinstance(first, Group) and isinstance(last, Group) and len(first.items) == len(last.items):
                    return Group(
                        ",", tuple(Relation(("=",), pair) for pair in zip(first.items, last.items, strict=True))
                    )
                return Relation(("=",), (first, last))
            case Group("or" | "{}" as kind, items):
                distinct: list[Node] = []
                for item in items:
                    if not any(self.equal(seen, item) for seen in distinct):
                        distinct.append(item)
                return distinct[0] if len(distinct) == 1 and kind == "or" else Group(kind, tuple(distinct))
            case Words("all real numbers" | "all reals"):
                return _REAL_LINE
        return node

    def _same_shape(self, gold: Node, answer: Node) -> bool:
        match gold, answer:
            case Relation(("=",), _), Relation(("=",), _):
                return self._same_equation(gold, answer)
            case Relation(), Relation():
                return self._same_inequality(gold, answer)
            case Relation(("=" | "∈",), (name, value)), _ if _is_name(name):
                return self.equal(value, answer)
            case _, Relation(("=" | "∈",), (name, value)) if _is_name(name):
                return self.equal(gold, value)
            case Relation(("=",), (left, right)), _ if variables(answer) == (variables(gold) - {"y"}) != set():
                return "y" in variables(gold) and self._scalars.equal(
                    *(substitute(s, {"y": answer}) for s in (left, right))
                )
            case Matrix(width, ours), Matrix(other_width, theirs):
                return width == other_width and self._in_order(ours, theirs)
            case (Matrix(width, ours), Group("()" | "[]" | ",", theirs)) | (
                Group("()" | "[]", ours),
                Matrix(width, theirs),
            ):
                return width in (1, len(ours)) and self._in_order(ours, theirs)
            case Group(), Group():
                return self._same_group(gold, answer)
            case (Group("{}", (ours,)), theirs) | (ours, Group("{}", (theirs,))):
                return self.equal(ours, theirs)
            case (Digits(digits), Number(value)) | (Number(value), Digits(digits)):
                return digits.isdigit() and value == int(digits)  # the question gave the base
            case Apply("ratio", ours), Apply("ratio", theirs) if len(ours) == len(theirs) > 2:
                return self._in_order(*([apply("ratio", part, parts[0]) for part in parts] for parts in (ours, theirs)))
            case Apply("union", ours), Apply("union", theirs):
                return self._in_any_order(ours, theirs)
            case ((Number() | Symbol() | Apply() | Quantity()), (Number() | Symbol() | Apply() | Quantity())):
                return self._scalars.equal(gold, answer)
        return False

    def _same_group(self, gold: Group, answer: Group) -> bool:
        kinds = {gold.kind, answer.kind}
        if kinds <= set(_UNORDERED):
            if _has_distinct_names(gold) and not any(isinstance(item, Relation) for item in answer.items):
                return self._in_order(gold.items, answer.items)
            return self._in_any_order(gold.items, answer.items)
        is_tuple_and_list = len(kinds & {"()", "[]"}) == 1 and len(kinds & {",", ";", "{}"}) == 1
        if is_tuple_and_list and "[]" in kinds and len(gold.items) == 2:
            return False  # a closed interval is not its two ends
        if is_tuple_and_list and "{}" in kinds:
            return False
        if is_tuple_and_list:
            gold, answer = _by_axis(gold), _by_axis(answer)
        is_vector = kinds == {"()", "[]"} and len(gold.items) > 2
        return (len(kinds) == 1 or is_tuple_and_list or is_vector) and self._in_order(gold.items, answer.items)

    def _same_equation(self, gold: Relation, answer: Relation) -> bool:
        (our_name, ours), (their_name, theirs) = gold.items, answer.items
        if _is_name(our_name) and _is_name(their_name) and _same_name(our_name, their_name):
            renaming = zip(_parameters(their_name), _parameters(our_name), strict=False)
            if self.equal(ours, substitute(theirs, {old.name: new for old, new in renaming})):
                return True
        if self._in_order(gold.items, answer.items):
            return True
        return self._scalars.ratio(_difference(gold), _difference(answer)) is not None

    def _same_inequality(self, gold: Relation, answer: Relation) -> bool:
        if gold.signs == answer.signs and self._in_order(gold.items, answer.items):
            return True
        mirrored = tuple(_MIRRORED.get(sign) for sign in reversed(answer.signs))
        if gold.signs == mirrored and self._in_order(gold.items, answer.items[::-1]):
            return True
        if len(gold.signs) > 1 or len(answer.signs) > 1 or mirrored[0] is None or not variables(gold):
            return False
        ratio = self._scalars.ratio(_difference(gold), _difference(answer))
        return ratio is not None and not is_complex(ratio) and gold.signs == (answer.signs if ratio > 0 else mirrored)

    def _in_order(self, ours: Sequence[Node], theirs: Sequence[Node]) -> bool:
        return len(ours) == len(theirs) and all(map(self.equal, ours, theirs))

    def _in_any_order(self, ours: Sequence[Node], theirs: Sequence[Node]) -> bool:
        left = list(theirs)
        for item in ours if len(ours) == len(left) else ():
            twin = item if item in left else next((other for other in left if self.equal(item, other)), None)
            if twin is None:
                return False
            left.remove(twin)
        return not left and len(ours) == len(theirs)


def _shortened(relation: Relation) -> Node:
    return Relation(relation.signs[:-1], relation.items[:-1]) if len(relation.signs) > 1 else relation.items[0]


def _difference(relation: Relation) -> Node:
    return apply("add", relation.items[0], apply("neg", relation.items[1]))


def _is_region(node: Node) -> bool:
    """Whether it can only be a set of numbers. (1, 2) alone may be a point."""
    return any(
        (isinstance(part, Relation) and part.signs[0] not in "=≈")
        or (isinstance(part, Apply) and part.operation in ("union", "intersection", "difference"))
        or (isinstance(part, Apply) and part.operation == "neg" and isinstance(part.items[0], Group))
        for part in walk(node)
    )


def _is_name(node: Node) -> bool:
    """The left of `=` where it only labels a value: x, f(x), |AB|, a:b, AB/CD, (x, y)."""
    match node:
        case Symbol(name):
            return name not in ("pi", "infty")
        case Apply("call", _):
            return True
        case Apply("abs" | "ratio" | "inverse", items) | Group("()", items):
            return all(map(_is_name, items))
        case Apply("mul", items):
            return all(map(_is_name, items))
        case Apply("sin" | "cos" | "tan", (Symbol(),)):
            return True
    return False


def _same_name(first: Node, second: Node) -> bool:
    """A function may be called y, and a root x_1. But x = 3 is not y = 3."""
    ours, theirs = (
        node.items[0] if isinstance(node, Apply) and node.operation == "call" else node for node in (first, second)
    )
    if not isinstance(ours, Symbol) or not isinstance(theirs, Symbol):
        return ours == theirs
    names = sorted((ours.name, theirs.name), key=len)
    is_label = len(names[1]) > 3 and names[1].replace(" ", "").isalpha() and len(names[0]) == 1
    is_function = names[1].endswith("()") and names[0] in ("y", names[1][:-2])
    return names[0] in (names[1], names[1].partition("_")[0]) or is_function or is_label


def _parameters(name: Node) -> list[Symbol]:
    return (
        [item for item in name.items[1:] if isinstance(item, Symbol)]
        if isinstance(name, Apply) and name.operation == "call"
        else []
    )


def _has_distinct_names(group: Group) -> bool:
    """Then `a=2, b=3` against bare values means in that order. Roots such as x_1 and x_2 have none."""
    names = [item.items[0] for item in group.items if isinstance(item, Relation) and item.signs == ("=",)]
    stems = {name.name.partition("_")[0] if isinstance(name, Symbol) else name for name in names}
    return len(stems) == len(group.items)


def _by_axis(group: Group) -> Group:
    """`y=2, x=3` is the point (3, 2)."""
    axes = [Symbol(name) for name in "xyz"[: len(group.items)]]
    named = {item.items[0]: item for item in group.items if isinstance(item, Relation)}
    return (
        Group(group.kind, tuple(named[axis] for axis in axes))
        if len(group.items) < 4 and set(axes) == set(named)
        else group
    )


def _same_text(gold: Reading, answer: Reading) -> bool:
    """Words compare in any case. So does notation that we cannot parse, but only letter for letter."""
    texts = {gold.literal.lower(), answer.literal.lower()}
    if any(texts <= synonyms for synonyms in _SYNONYMS):
        return True
    if not gold.trees or not answer.trees:
        return gold.literal == answer.literal
    has_words = any(isinstance(part, Words) for reading in (gold, answer) for part in walk(reading.trees[0]))
    return len(texts) == 1 and has_words


def _same_time(gold: tuple[int, int, str | None], answer: tuple[int, int, str | None]) -> bool:
    halves = [half or ("p" if hour > 12 else "a" if hour == 0 else None) for hour, _, half in (gold, answer)]
    return (gold[0] % 12, gold[1]) == (answer[0] % 12, answer[1]) and (None in halves or halves[0] == halves[1])
