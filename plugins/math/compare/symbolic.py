"""The last resort, for what has no numeric value: build sympy objects from the tree, and compare those.

Only small trees come here, and nothing is simplified, summed or integrated, so the time is bounded.
"""

import functools
from typing import Any

from grpo_env.plugins.math.limits import MOST_SYMBOLIC_NODES, NotNumeric
from grpo_env.plugins.math.parse.tree import Apply, Node, Number, Symbol, substitute, walk

_LARGEST_EXPONENT = 12


def same_symbolically(first: Node, second: Node) -> bool:
    if any(sum(1 for _ in walk(node)) > MOST_SYMBOLIC_NODES for node in (first, second)):
        return False
    try:
        return bool(to_sympy(first) == to_sympy(second))
    except NotNumeric:
        return False


def to_sympy(node: Node, depth: int = 0) -> Any:
    """sympy orders terms and factors, and collects like ones. Whatever it might compute at length stays opaque."""
    import sympy

    convert = functools.partial(to_sympy, depth=depth)
    match node:
        case Number(value):
            return sympy.Rational(value.numerator, value.denominator)
        case Symbol(name):
            return sympy.Symbol(name)
        case Apply("add" | "mul" as operation, items):
            return (sympy.Add if operation == "add" else sympy.Mul)(*map(convert, items))
        case Apply("neg", (inner,)):
            return -convert(inner)
        case Apply("inverse", (inner,)):
            return 1 / convert(inner)
        case Apply("pow", (Symbol() as base, Number(value) as exponent)) if value <= _LARGEST_EXPONENT:
            return convert(base) ** convert(exponent)
        case Apply("sum" | "prod" as operation, (body, Symbol(index), *limits)):
            renamed = substitute(body, {index: Symbol(f"#{depth}")})
            return sympy.Function(operation)(to_sympy(renamed, depth + 1), *map(convert, limits))
        case Apply(operation, items):
            return sympy.Function(operation)(*map(convert, items))
    raise NotNumeric
