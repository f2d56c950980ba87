"""Writes what a test runner says of each test to a file, one JSON pair a line, for `reports.py` to read."""

import json

PATH = "/.grader/report/lines"


def write(event: str, test: str = "") -> None:
    with open(PATH, "a") as file:
        file.write(json.dumps([event, test]) + "\n")
