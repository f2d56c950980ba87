"""Score completions. Writes one row for each, in order: its own columns plus score, status and reason."""

import argparse
from pathlib import Path

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.output import output, rows_with
from grpo_env.data.columns import ColumnNames
from grpo_env.data.sources import estimate_rows
from grpo_env.environments.settings import RubricSettings
from grpo_env.runs.rollout_files import json_line
from grpo_env.runs.scoring import Tally, score_file, score_run
from grpo_env.terminal import notice, track


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env score FILE|RUN --verifier NAME [--out OUT.jsonl] [--SETTING VALUE ...]"
    parser.add_argument("source", metavar="FILE|RUN", help="Rows with a completion and task columns, or a run folder.")
    parser.add_argument("--out", metavar="OUT.jsonl", help="Where the rows go. (default: stdout)")
    parser.add_argument(
        "--completion-column", metavar="TEXT", help="The column of completions, if it has no usual name."
    )
    add_flags(parser, "rubric", RubricSettings)


def run(args: argparse.Namespace) -> int:
    settings = RubricSettings(**given(args, RubricSettings.model_fields))
    if Path(args.source, "run.json").is_file():
        scored = score_run(Path(args.source), settings)
    else:
        names = ColumnNames(settings.prompt_column, settings.answer_column, args.completion_column)
        scored = score_file(args.source, settings, names)
    tally = Tally()
    with output(args.out, [args.source], rows_with(("score", "status", "reason"))) as file:
        for row in track(scored, "scoring", estimate_rows(args.source)):
            file.write(json_line(row.values))
            tally.add(row)
    for line in tally.lines():
        notice(line)
    return 1 if tally.statuses["error"] else 0
