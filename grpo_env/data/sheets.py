"""Streams rows from an .xlsx file, with each cell as the text that a CSV of it would hold."""

import csv
import datetime
import io
import itertools
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames
from grpo_env.data.csv_rows import read_csv
from grpo_env.data.row import Row
from grpo_env.errors import InputError, describe, unknown

_ROWS_BEFORE_HEADER = 20


def read_sheet(path: Path, label: str, sheet_name: str | None, names: ColumnNames) -> Iterator[Row]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose(book.worksheets, label, sheet_name, names)
            sheet.reset_dimensions()  # some programs write wrong ones
            table = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(
            f"{label} is a zip file, but not a whole .xlsx file ({describe(error)[:120]}). Unpack it, or save it again."
        ) from None
    text, width = io.StringIO(), max(map(len, table), default=0)
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in table)
    yield from read_csv(lambda: io.StringIO(text.getvalue()), label, names)


def _choose(sheets: list[Any], label: str, name: str | None, names: ColumnNames) -> Any:
    by_name = {sheet.title: sheet for sheet in sheets}
    if name and name not in by_name:
        raise unknown(f"sheet of {label}", name, by_name)
    heads = {sheet: sheet.iter_rows(max_row=_ROWS_BEFORE_HEADER, values_only=True) for sheet in sheets}
    likely = [sheet for sheet, head in heads.items() if any(names.knows(str(cell)) for cell in itertools.chain(*head))]
    if not name and len(likely) > 1:
        titles = ", ".join(sheet.title for sheet in likely)
        raise InputError(f"{label} has the sheets {titles}. Choose one: {label}@{likely[0].title}.")
    return by_name[name] if name else (likely or sheets)[0]


def _shown(cell: Any) -> str:
    """A number that is formatted as `000`, `0.00` or `0%` means what it shows, unless that would round it."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    if not (form := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")):
        return plain
    scaled, decimals = value * (100 if form[3] else 1), len(form[2] or "")
    shown = f"{scaled:0{len(form[0].rstrip('%'))}.{decimals}f}"
    return shown + form[3] if math.isclose(float(shown), scaled) else plain
