"""Writes the report's tables as CSV, and its figures as SVG for a paper."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from grpo_env.errors import InputError
from grpo_env.evals.report import contents
from grpo_env.evals.report.charts import Chart
from grpo_env.evals.report.curves import Curves
from grpo_env.evals.report.page import templates
from grpo_env.evals.report.section import Section
from grpo_env.evals.report.tables import tables
from grpo_env.runs.atomic import atomically
from grpo_env.runs.folder import Run

LISTING = ".exported"  # the files that the last export wrote, which alone may be replaced
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's, for any colour vision
DASHES = ("none", "6 3", "2 2", "8 3 2 3", "1 3")  # for print in grey
LABEL_WIDTH = 27
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--export {folder} is a file. Name a folder.")
    if (run := Run.around(folder)) and run.owns(folder):
        raise InputError(f"--export {folder} is a part of the run {run.path}. Choose another folder.")


def export(sections: Sequence[Section], folder: Path) -> list[str]:
    """Returns the names of the files. An earlier export in the folder is replaced, and nothing else is."""
    files = {f"{name}.csv": _as_csv(rows) for name, rows in tables(sections).items()} | dict(_figures(sections))
    listing = folder / LISTING
    earlier = {Path(name).name for name in listing.read_text("utf-8").splitlines()} if listing.exists() else set()
    if others := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise InputError(f"{folder / others[0]} exists, and no export wrote it. Choose another folder for --export.")
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, text in {LISTING: "".join(f"{name}\n" for name in files), **files}.items():
        encoding = "utf-8-sig" if name.endswith(".csv") else "utf-8"  # without the mark, Excel guesses
        with atomically(folder / name) as partial:
            partial.write_bytes(text.encode(encoding, errors="replace"))
    return list(files)


def _as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _figures(sections: Sequence[Section]) -> Iterator[tuple[str, str]]:
    taken: set[str] = set()
    for benchmark, played in contents.by_benchmark(sections).items():
        curves, label = Curves(played), benchmark or (played[0].held_out_name if played[0].benchmarks else "")
        for chart in (*curves.main(), *curves.other_behaviours(), *curves.verdict_metrics()):
            name = re.sub(r"\W+", "-", f"{benchmark} {chart.title}".lower().replace("1,000", "1000")).strip("-")[:120]
            name = f"{name}-{len(taken)}" if name in taken else name
            taken.add(name)
            yield f"{name}.svg", _as_svg(chart, f" on {label}" if label else "")


def _as_svg(chart: Chart, where: str) -> str:
    label = textwrap.wrap(chart.title + where, LABEL_WIDTH, max_lines=4, placeholder=" …")
    drawn = templates().get_template("figure.svg").render(chart=chart, label=label, colours=COLOURS, dashes=DASHES)
    return _NOT_IN_XML.sub("", drawn)
