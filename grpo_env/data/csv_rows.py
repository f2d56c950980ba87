"""Streams rows from delimited text. Every cell stays text: `007`, `1.10` and `NA` mean what they say."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

from grpo_env.data.columns import ColumnNames
from grpo_env.data.decimal_commas import with_decimal_points
from grpo_env.data.row import MAX_ROW_SIZE, Row, too_large
from grpo_env.errors import InputError

_DELIMITERS = ",\t;|"
_LINES_BEFORE_HEADER = 20
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|average|mean|合计|总计):?")
_FIGURE = re.compile(r"[-+\d.,%\s]+")
_UNIT = re.compile(r"[(\[][^\d()\[\],]{1,12}[)\]]|[-–—]")  # a dash stands for no unit


def read_csv(opened: Callable[[], IO[str]], label: str, names: ColumnNames) -> Iterator[Row]:
    """The header is told from a title above it by the names that it holds."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    head = list(itertools.islice(_lines(opened, label), _LINES_BEFORE_HEADER))
    if not any(line.strip() for line in head):
        return iter(())
    skipped, delimiter = _find_header(head, names.knows)
    is_spaced = head[skipped].count(f"{delimiter} ") == head[skipped].count(delimiter) > 0  # typed as `a, b`
    rows = functools.partial(_rows, opened, label, skipped, delimiter, is_spaced)
    return with_decimal_points(rows, names) if delimiter == ";" else rows()


def _rows(opened: Callable[[], IO[str]], label: str, skipped: int, delimiter: str, is_spaced: bool) -> Iterator[Row]:
    row_size = 0

    def body() -> Iterator[str]:
        nonlocal row_size
        for line in itertools.islice(_lines(opened, label), skipped, None):
            row_size += len(line)
            yield line

    reader = csv.reader(body(), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    header: list[str] = []
    while True:
        where, row_size = f"{label}, line {skipped + reader.line_num + 1}", 0
        try:
            cells = next(reader, None)
        except csv.Error:
            if row_size > csv.field_size_limit():
                raise too_large(where) from None
            raise InputError(f'{where}: a quote is misplaced or never closed. Write " as "" inside quotes.') from None
        if cells is None:
            return
        if not header:
            header = _header(cells, where)
        elif [cell.strip() for cell in cells] == header:
            raise InputError(f"{where}: the header appears again. Remove that line.")
        elif filled := [cell.strip() for cell in cells if cell.strip()]:
            _check_is_data(filled, len(header), where)
            yield _row(header, cells, where, delimiter)


def _check_is_data(filled: list[str], columns: int, where: str) -> None:
    """A spreadsheet's row of totals, or of units under the header, would be taken for a task or a reply."""
    if _TOTAL.fullmatch(filled[0]) and all(_FIGURE.fullmatch(cell) for cell in filled[1:]) and columns > 1:
        raise InputError(f"{where}: this looks like a row of totals ({filled[0]!r}), and not like data. Remove it.")
    if all(map(_UNIT.fullmatch, filled)):
        raise InputError(f"{where}: this looks like a row of units ({filled[0]!r}), and not like data. Remove it.")


def _lines(opened: Callable[[], IO[str]], label: str) -> Iterator[str]:
    with opened() as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_SIZE + 1), ""), 1):
            if len(line) > MAX_ROW_SIZE:
                raise too_large(f"{label}, line {number}")
            if number == 1 and "\0" in line:
                raise InputError(f"{label} is not a text file. Give JSONL, JSON, CSV, TSV, Parquet, Arrow or .xlsx.")
            yield line


def _find_header(head: list[str], is_column: Callable[[str], bool]) -> tuple[int, str]:
    """The line and delimiter that show the most known names, or else the most cells. The earliest wins a tie."""
    candidates = {
        (number, delimiter): [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), []) if cell.strip()
        ]
        for number, line in enumerate(head)
        if len(line) < 1 << 16
        for delimiter in _DELIMITERS
    }
    best = max(candidates, key=lambda key: sum(map(is_column, candidates[key])), default=(0, ","))
    if any(map(is_column, candidates.get(best, []))):
        same_line = [key for key in candidates if key[0] == best[0]]
        return max(same_line, key=lambda key: (sum(map(is_column, candidates[key])), len(candidates[key])))
    return next((key for key, cells in candidates.items() if len(cells) > 1), best)


def _header(cells: list[str], where: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{where}: two columns are named {twice[0]!r}. Rename one.")
    return names


def _row(header: list[str], cells: list[str], where: str, delimiter: str) -> Row:
    named = max(number for number, name in enumerate(header, 1) if name)
    if len(cells) < named or any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(
            f"{where}: the row has {len(cells)} cells and the header {len(header)}. "
            f"Give every column a cell, and put quotes around a cell that holds {delimiter!r} or a line break."
        )
    pairs = enumerate(zip(header, cells, strict=False), 1)
    return Row(
        {name or f"column_{number}": cell for number, (name, cell) in pairs if name or cell}, where, is_text=True
    )
