"""Sets of real numbers, however they are written: intervals, unions, inequalities or finite sets."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from grpo_env.plugins.math.compare.numeric import Evaluator, Value, is_complex, mp, real, same_value
from grpo_env.plugins.math.compare.points import FIRST_POINTS, Point
from grpo_env.plugins.math.limits import NotNumeric, Undefined
from grpo_env.plugins.math.parse.tree import Apply, Group, Node, Relation, Symbol, apply, variables, walk

_FLIPPED = {"<": ">", ">": "<", "≤": "≥", "≥": "≤", "=": "=", "≠": "≠"}
_HOLDS = {"<": {-1}, "≤": {-1, 0}, ">": {1}, "≥": {0, 1}, "=": {0}, "≠": {-1, 1}}


@dataclass(frozen=True)
class Region:
    """A test of membership, and the points at which its result can change."""

    contains: Callable[[Value], bool]
    edges: tuple[Value, ...]
    subjects: frozenset[Node] = frozenset()  # the x of x < 2


def same_region(first: Node, second: Node, evaluator: Evaluator) -> bool:
    """Two regions are equal if they agree at every edge and between each two."""
    for point in FIRST_POINTS[: 3 if len(variables(first) | variables(second)) > _has_subject(first, second) else 1]:
        try:
            ours, theirs = (_Reader(evaluator, point).region(node) for node in (first, second))
        except (NotNumeric, Undefined):
            return False
        trials = _trials(ours.edges + theirs.edges, evaluator)
        if len(ours.subjects | theirs.subjects) > 1 or any(ours.contains(x) != theirs.contains(x) for x in trials):
            return False
    return True


def _has_subject(*nodes: Node) -> bool:
    return any(isinstance(part, Relation) for node in nodes for part in walk(node))


class _Reader:
    def __init__(self, evaluator: Evaluator, point: Point) -> None:
        self._evaluator, self._point = evaluator, point

    def region(self, node: Node) -> Region:
        match node:
            case Group("()" | "[]" | "(]" | "[)" as kind, (low, high)):
                bounds = [
                    self._bound(">" if kind[0] == "(" else "≥", low),
                    self._bound("<" if kind[1] == ")" else "≤", high),
                ]
                return self._between(bounds)
            case Group("{}", items):
                return _join(any, [self._bound("=", item) for item in items])
            case Group("or", items) | Apply("union", items):
                return _join(any, [self.region(item) for item in items])
            case Group(",", items):  # "x > 0, x ≠ 1" narrows; "x < 0, x > 1" cannot have meant to
                parts = [self.region(item) for item in items]
                narrowed = _join(all, parts)
                return (
                    narrowed
                    if all(part.subjects for part in parts) and self._has_members(narrowed)
                    else _join(any, parts)
                )
            case Apply("intersection", items):
                return _join(all, [self.region(item) for item in items])
            case Apply("difference", (whole, removed)) | Apply("add", (whole, Apply("neg", (removed,)))):
                return _join(lambda held: held == [True, False], [self.region(whole), self.region(removed)])
            case Relation(("∈",), (subject, inner)):
                region = self.region(inner)
                return Region(region.contains, region.edges, frozenset({subject}))
            case Relation(signs, items) if set(signs) <= _FLIPPED.keys() and len(items) <= 3:
                return self._inequality(signs, items)
        raise NotNumeric

    def _inequality(self, signs: tuple[str, ...], items: tuple[Node, ...]) -> Region:
        at = 1 if len(items) == 3 or not _is_subject(items[0]) else 0
        if not _is_subject(subject := items[at]):
            raise NotNumeric
        limits = [(_FLIPPED[signs[0]], items[0])] if at else []
        limits += [(signs[at], items[at + 1])] if at < len(signs) else []
        if any(variables(limit) & variables(subject) for _, limit in limits):
            raise NotNumeric
        region = self._between([self._bound(sign, limit) for sign, limit in limits])
        if isinstance(subject, Apply) and subject.operation == "abs":
            mirrored = tuple(-edge for edge in region.edges)
            return Region(lambda x: region.contains(abs(x)), region.edges + mirrored, frozenset(subject.items))
        return Region(region.contains, region.edges, frozenset({subject}))

    def _has_members(self, region: Region) -> bool:
        return any(map(region.contains, _trials(region.edges, self._evaluator)))

    def _between(self, bounds: list[Region]) -> Region:
        """An empty interval is refused: the points (5, 2) and (7, 1) must not be equal for both being empty."""
        if not self._has_members(region := _join(all, bounds)):
            raise NotNumeric
        return region

    def _bound(self, sign: str, node: Node) -> Region:
        if is_complex(edge := real(self._evaluator.value(node, self._point))):
            raise NotNumeric
        return Region(lambda x: (0 if same_value(x, edge) else 1 if x > edge else -1) in _HOLDS[sign], (edge,))


def _join(rule: Callable[[list[bool]], bool], parts: list[Region]) -> Region:
    edges = tuple(edge for part in parts for edge in part.edges)
    subjects = frozenset(subject for part in parts for subject in part.subjects)
    return Region(lambda x: rule([part.contains(x) for part in parts]), edges, subjects)


def _trials(edges: tuple[Value, ...], evaluator: Evaluator) -> list[Value]:
    """Each edge, a point between each two, and one beyond each end."""
    evaluator.spend(len(edges) ** 2 * 2)
    finite = sorted({edge for edge in edges if not mp.isinf(edge)}) or [mp.mpf(0)]
    between = [(low + high) / 2 for low, high in itertools.pairwise(finite)]
    return [*between, finite[0] - abs(finite[0]) - 1, finite[-1] + abs(finite[-1]) + 1, *finite]


def _is_subject(node: Node) -> bool:
    match node:
        case Symbol() | Apply("abs", (Symbol(),)):
            return bool(variables(node))
        case Apply("call", (_, *arguments)):
            return bool(variables(apply("call", *arguments)))
    return False
