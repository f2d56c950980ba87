"""Reads Python source on the host. It is parsed here, and runs only in the sandbox."""

import ast
import functools
import json
import re
import threading
import warnings
from collections.abc import Iterable

LONG_LITERAL = 20_000
ONE_AT_A_TIME = threading.Lock()  # Python 3.11's parser, and the filter of warnings, are not safe for threads
_LITERAL_START = re.compile(r'(?<=[(=,]) ?(?=\[[-+.,\w\s"\[\]]{1000})')


@functools.lru_cache(maxsize=256)
def _parse(source: str) -> ast.Module | None:
    try:
        with ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse(source: str) -> ast.Module | None:
    return _parse(source) if len(source) < LONG_LITERAL else _parse.__wrapped__(source)


def nodes_of(sources: Iterable[str]) -> list[ast.AST]:
    """Raises ValueError for a source that is not Python."""
    nodes: list[ast.AST] = []
    for source in sources:
        if not (tree := parse(source)):
            raise ValueError(f"the test code {source[:80]!r} is not valid Python")
        nodes += _walk(tree)
    return nodes


def _walk(tree: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, without contexts. Tests are mostly literals, on which this is several times as fast."""
    nodes = [tree]
    for node in nodes:
        if type(node) is not ast.Constant:
            for field in node._fields:
                if type(value := getattr(node, field)) is list:
                    nodes += [each for each in value if isinstance(each, ast.AST)]
                elif field != "ctx" and isinstance(value, ast.AST):
                    nodes.append(value)
    return nodes


def bound_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in _walk(tree) if isinstance(node, ast.Name)}


def with_light_literals(source: str) -> str:
    """Compiling a list of a million numbers takes a gigabyte. As a string of JSON it takes next to nothing."""
    pieces, at, failures = [], 0, 0
    while len(source) > 5 * LONG_LITERAL and failures < 20 and (found := _LITERAL_START.search(source, at)):
        start = found.end()
        try:
            end = json.JSONDecoder().raw_decode(source, start)[1]
        except (ValueError, RecursionError):
            end, failures = start + 1, failures + 1
        literal = source[start:end]
        pieces += [source[at:start], f"__json__({literal!r})" if len(literal) > LONG_LITERAL else literal]
        at = end
    return "".join(pieces) + source[at:]
