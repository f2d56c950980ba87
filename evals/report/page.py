"""Writes the page from its sections."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import jinja2

from grpo_env import __version__
from grpo_env.evals.report import charts, contents
from grpo_env.evals.report.curves import Curves, title
from grpo_env.evals.report.section import Section
from grpo_env.evals.statistics.estimates import points
from grpo_env.evals.statistics.findings import MOVED
from grpo_env.evals.statistics.intervention import headline
from grpo_env.evals.statistics.tasks import STATUSES
from grpo_env.evals.statistics.text import allowance
from grpo_env.runs.atomic import atomically

MOST_TASKS_LISTED = 100  # of each kind
_FOLDER = Path(__file__).parent
_SCRIPTS = ("maths.js", "episode.js", "browser.js", "hover.js")


def write_report(sections: Sequence[Section], path: Path) -> None:
    with atomically(path) as partial:
        partial.write_text(page(sections), "utf-8", errors="replace")


def is_report(file: IO[str]) -> bool:
    return "· grpo-env</title>" in file.read(1 << 14)


def templates() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    pages.filters |= {"titled": title, "points": points, "headline": headline, "allowance": allowance}
    pages.globals |= {"layout": charts, "MOVED": MOVED, "STATUSES": STATUSES, "MOST_TASKS_LISTED": MOST_TASKS_LISTED}
    return pages


def page(sections: Sequence[Section]) -> str:
    script = '"use strict";\n' + "\n".join((_FOLDER / name).read_text("utf-8") for name in _SCRIPTS)
    by_benchmark, every = contents.by_benchmark(sections), contents.with_benchmarks(sections)
    comparisons = contents.comparisons(sections)
    return (
        templates()
        .get_template("page.html")
        .render(
            sections=sections,
            every_section=every,
            by_benchmark=by_benchmark,
            comparisons=comparisons,
            comparison=comparisons.get(""),
            task_by_task=lambda pair: contents.task_by_task(pair, sections),
            curves={name: Curves(played) for name, played in by_benchmark.items()},
            data={each.name: {"groups": each.sample.groups, "counts": each.sample.counts} for each in every},
            style=(_FOLDER / "style.css").read_text("utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
        )
    )
