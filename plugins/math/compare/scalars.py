"""Compares two single values or formulas: exact rationals, then values at seeded points, then sympy."""

from collections.abc import Iterator
from fractions import Fraction

from grpo_env.plugins.math.compare.numeric import POINTS, Evaluator, Value, is_complex, mp, real, same_value
from grpo_env.plugins.math.compare.symbolic import same_symbolically
from grpo_env.plugins.math.limits import NotNumeric, Undefined
from grpo_env.plugins.math.parse.tree import (
    Apply,
    Node,
    Number,
    Quantity,
    Symbol,
    apply,
    number,
    operations,
    substitute,
    variables,
    walk,
)
from grpo_env.plugins.math.parse.units import measure

_MARKS = {"percent", "degrees"}
_ON_WHOLE_NUMBERS = {"floor", "ceil", "factorial", "double_factorial", "binomial", "gcd", "lcm"}
_UNEVALUATED = {"sum", "prod", "int"}
_COUNTERS = set("kmn")
FEWEST_POINTS = 2


class Scalars:
    def __init__(self, digits: int, gold_digits: int) -> None:
        self.evaluator = Evaluator()
        self._digits, self._gold_digits = digits, gold_digits

    def equal(self, gold: Node, answer: Node) -> bool:
        if isinstance(gold, Quantity) and isinstance(answer, Quantity):
            ours, theirs = measure(gold.unit), measure(answer.unit)
            if ours and theirs and ours != theirs:
                return ours[0] == theirs[0] and self.equal(
                    gold.value, apply("mul", answer.value, number(theirs[1] / ours[1]))
                )
        in_radians = any(isinstance(node, Quantity) and node.unit.startswith("rad") for node in (gold, answer))
        gold, answer = (node.value if isinstance(node, Quantity) else node for node in (gold, answer))
        try:
            if self._same(gold, answer):
                return True
            marks = [operations(node) & _MARKS for node in (gold, answer)]
            if in_radians:
                return False
            if bool(marks[0]) != bool(marks[1]) or (marks[0] and marks[0] == marks[1]):  # 25% is also written 25
                return self._same(_unmarked(gold), _unmarked(answer))
            return self._same_family(gold, answer)
        except NotNumeric:
            return all(operations(node) & _UNEVALUATED for node in (gold, answer)) and same_symbolically(gold, answer)

    def approximates(self, exact: Node, rounded: Node) -> bool:
        """Whether `exact ≈ rounded` is true, to the last place that `rounded` shows."""
        exact, rounded = (node.value if isinstance(node, Quantity) else node for node in (exact, rounded))
        try:
            ours, theirs = self.evaluator.value(exact), self.evaluator.value(rounded)
        except (NotNumeric, Undefined):
            return False
        if isinstance(rounded, Number) and not rounded.last_place:
            return bool(abs(real(ours) - real(theirs)) < 1)
        return _is_rounding(rounded, theirs, ours, 1)

    def ratio(self, first: Node, second: Node) -> Value | None:
        """The constant, other than 0, by which `first` is a multiple of `second`."""
        try:
            pairs = list(self._samples(first, second))
        except NotNumeric:
            return None
        if len(pairs) < FEWEST_POINTS or not all(a != 0 and b != 0 for a, b in pairs):
            return None
        ratios = [real(a) / real(b) for a, b in pairs]
        return ratios[0] if all(same_value(ratios[0], ratio) for ratio in ratios) else None

    def _same(self, gold: Node, answer: Node) -> bool:
        if variables(gold) or variables(answer):
            agreed = 0
            for pair in self._samples(gold, answer):
                if not same_value(*pair):
                    return False
                agreed += 1
            return agreed >= FEWEST_POINTS
        try:
            ours, theirs = self.evaluator.value(gold), self.evaluator.value(answer)
        except Undefined:
            return False
        if same_value(ours, theirs):
            return True
        if _is_rounding(answer, theirs, ours, self._digits):
            return True
        # Against a gold decimal, a longer decimal is more likely another number than a better one.
        is_exact = _terminates(theirs) or (isinstance(ours, Fraction) and (16 * ours).denominator == 1)  # 12.5
        return not is_exact and _is_rounding(gold, ours, theirs, self._gold_digits, may_truncate=False)

    def _samples(self, first: Node, second: Node) -> Iterator[tuple[Value, Value]]:
        """Both values at each point where both have one. Away from the first two, that means a real one."""
        whole = any(_needs_whole_numbers(part) for node in (first, second) for part in walk(node))
        has_steps = bool((operations(first) | operations(second)) & {"floor", "ceil"})
        for point in POINTS:
            whole = whole or (has_steps and point == POINTS[-1])  # where floors and ceilings jump
            try:
                pair = self.evaluator.value(first, point, whole), self.evaluator.value(second, point, whole)
            except Undefined:
                continue
            if point < FEWEST_POINTS or not any(map(is_complex, pair)):
                yield pair

    def _same_family(self, gold: Node, answer: Node) -> bool:
        """kπ and nπ name the same angles."""
        ours, theirs = variables(gold), variables(answer)
        if (
            len(ours) == len(theirs) == 1
            and ours != theirs
            and ours | theirs <= _COUNTERS
            and Symbol("pi") in walk(gold)
        ):
            return self._same(gold, substitute(answer, {theirs.pop(): Symbol(ours.pop())}))
        return False


def _needs_whole_numbers(node: Node) -> bool:
    if not isinstance(node, Apply) or not (
        names := variables(node) if node.operation in (*_ON_WHOLE_NUMBERS, "pow") else None
    ):
        return False
    if node.operation == "pow":
        return node.items[0] == apply("neg", number(1))
    return node.operation not in ("floor", "ceil") or not names & {"x", "y", "t"}


def _unmarked(node: Node) -> Node:
    if not isinstance(node, Apply):
        return node
    if node.operation in _MARKS:
        return node.items[0]
    return Apply(node.operation, tuple(map(_unmarked, node.items))) if node.operation in ("neg", "mul", "add") else node


def _terminates(value: Value) -> bool:
    return isinstance(value, Fraction) and pow(10, value.denominator.bit_length(), value.denominator) == 0


def _is_rounding(written: Node, value: Value, exact: Value, digits: int, may_truncate: bool = True) -> bool:
    """Whether `written` is a decimal of at least `digits` significant digits that `exact` rounds or truncates to."""
    while isinstance(written, Apply) and written.operation in ("neg", "percent", "degrees", "mul"):
        if written.operation == "mul" and not _is_power_of_ten(written.items[1:]):
            return False
        written = written.items[0]
    if (
        not digits
        or not isinstance(written, Number)
        or not written.last_place
        or is_complex(exact)
        or mp.isinf(real(exact))
    ):
        return False
    units = written.value / written.last_place  # how many of its last place it is
    if units < 10 ** (digits - 1) or (isinstance(exact, Fraction) and exact.denominator == 1):
        return False
    excess = (real(exact) / real(value) - 1) * real(units)
    return bool(-0.5 <= excess < (1 - 1e-9 if may_truncate else 0.5))


def _is_power_of_ten(factors: tuple[Node, ...]) -> bool:
    return (
        len(factors) == 1
        and isinstance(factors[0], Apply)
        and factors[0].items[0] == number(10)
        and factors[0].operation == "pow"
    )
