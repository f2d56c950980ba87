"""Works out plain arithmetic such as `(8 - 2) × 4`, so that two expressions can be compared by value."""

import ast
import operator
import re
from collections.abc import Callable

_EXPRESSION = re.compile(r"[\d(][\d ().+*/-]{2,100}")  # short, so that it can neither nest deeply nor overflow
_SIGNS = str.maketrans("×÷−", "*/-")
_OPERATIONS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def work_out(expression: str) -> float | None:
    """None unless it joins numbers with the four operations, and with nothing else."""
    plain = expression.translate(_SIGNS).strip()
    if not _EXPRESSION.fullmatch(plain):
        return None
    try:
        tree = ast.parse(plain, mode="eval").body
        return _evaluate(tree) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _evaluate(node: ast.expr) -> float:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATIONS:
        return _OPERATIONS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    number = ast.literal_eval(node)
    if not isinstance(number, int | float):
        raise ValueError(f"expected a number, got {number!r}")
    return float(number)
