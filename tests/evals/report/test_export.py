import csv
import re
from xml.etree import ElementTree

import pytest

COURSES = {"learned": "WWR", "forgotten": "WRW", "never solved": "WWW", "always solved": "RRR"}
FORMULA = '=HYPERLINK("x"), é\x01'


@pytest.fixture
def traces(write):
    rows = [
        {"step": 10 * at, "id": f"{status}-{n}", "prompt": f"{FORMULA} {status} {n}", "answer": "4"}
        | {"completion": "\\boxed{4}" if verdict == "R" else "Let me double-check that. \\boxed{5}"}
        for at in range(3)
        for status, course in COURSES.items()
        for n in range(6)
        for verdict in course[at]
    ]
    return lambda name="a.jsonl": write(name, rows)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_tables_hold_the_figures_and_text_stays_text(cli, traces, tmp_path):
    assert cli("report", traces(), "--export", "paper").status == 0
    tasks = table(tmp_path / "paper" / "tasks.csv")
    assert len(tasks) == 24
    assert all(row["id"].startswith(row["status"]) and row["prompt"].startswith("'=HYPERLINK") for row in tasks)
    curve = [row for row in table(tmp_path / "paper" / "curves.csv") if row["measure"] == "accuracy"]
    assert [(row["step"], float(row["value"])) for row in curve] == [("0", 0.25), ("10", 0.5), ("20", 0.5)]
    page = (tmp_path / "report.html").read_text()
    assert all(f"{status.capitalize()}: 6" in page for status in COURSES)
    links = re.findall(r"task=(\w+)", page)
    assert len(links) == 24
    assert all(f'"{link}"' in page for link in links)


def test_each_figure_stands_alone_with_its_axes_and_its_key(cli, traces, tmp_path):
    cli("report", traces("<b>&\x02.jsonl"), traces("=b.jsonl"), "--export", "paper")
    figures = {path.stem: ElementTree.parse(path) for path in (tmp_path / "paper").glob("*.svg")}
    assert len(figures) == (tmp_path / "report.html").read_text().count("<figure>")
    texts = {node.text for node in figures["accuracy"].findall("{*}text")}
    assert {"Accuracy", "Step", "20", "<b>&.jsonl", "=b.jsonl"} <= texts
    [pair] = table(tmp_path / "paper" / "paired-differences.csv")
    assert (pair["other_run"], float(pair["difference"])) == ("'=b.jsonl", 0)


def test_an_export_replaces_only_an_earlier_export(cli, traces, write, tmp_path):
    notes = write("paper/notes.txt", "mine")
    cli("report", traces(), traces("b.jsonl"), "--export", "paper")
    assert cli("report", traces(), "--export", "paper").status == 0
    assert not (tmp_path / "paper" / "paired-tasks.csv").exists()
    theirs = write("other/tasks.csv", "mine")
    cli("report", traces(), "--export", "other").assert_refused("tasks.csv exists")
    assert notes.read_text() == theirs.read_text() == "mine"
