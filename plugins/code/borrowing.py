"""Finds the imports, helpers and constants that one block of a reply takes from the others."""

import ast
from collections.abc import Sequence

from grpo_env.plugins.code.syntax import bound_names, names_in, parse

_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)


def borrowed(block: str, blocks: Sequence[str], given: str = "", also: Sequence[str] = ()) -> list[str]:
    """The last definition of each name that `block` needs or `also` lists, and that `given` lacks.

    Usage examples are never run.
    """
    if len(blocks) < 2 or not (tree := parse(block)):
        return []
    declared: dict[str, tuple[int, str, ast.stmt]] = {}
    statements = [(other, node) for other in blocks if other != block and (t := parse(other)) for node in t.body]
    for at, (other, node) in enumerate(statements):
        if isinstance(node, _DECLARATIONS):
            declared |= dict.fromkeys(_declares(node), (at, other, node))
    known = _binds(tree) | {name for node in (parse(given) or tree).body for name in _declares(node)}
    taken: dict[int, str] = {}
    wanted = (names_in(tree) | set(also)) - known | ({"*"} & declared.keys())
    while wanted:
        known.add(name := wanted.pop())
        if name in declared:
            at, other, node = declared[name]
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            taken[at] = "\n".join(other.split("\n")[first - 1 : node.end_lineno])
            wanted |= names_in(node) - _binds(node) - known
    return [taken[at] for at in sorted(taken)]


def _declares(statement: ast.stmt) -> set[str]:
    return {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else _binds(statement)


def _binds(tree: ast.AST) -> set[str]:
    arguments = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return arguments | {name.partition(".")[0] for node in ast.walk(tree) for name in bound_names(node)}
