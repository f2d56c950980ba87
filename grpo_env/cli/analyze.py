"""Find reflection, self-correction and answer revisions in traces.

Writes each row with reflection, self_correction, revision and spans added, and prints the findings.
"""

import argparse
import contextlib
import json
import sys
from typing import IO

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.output import output, rows_with
from grpo_env.environments.settings import RubricSettings
from grpo_env.errors import InputError, RunError
from grpo_env.evals.traces import TraceSettings
from grpo_env.measuring.analyze import Analysing, AnalysisSettings
from grpo_env.runs.rollout_files import json_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env analyze RUN|FILE [--out OUT.jsonl] [--verifier NAME] [--SETTING VALUE ...]"
    parser.add_argument(
        "source", metavar="RUN|FILE", help="A run, a file of traces, or TRL's or verl's folder of rollouts."
    )
    parser.add_argument("--out", metavar="OUT.jsonl", help="Where the rows go. (default: stdout)")
    parser.add_argument(
        "--summary", metavar="OUT.json", help="Also write all the statistics, with their curves by step."
    )
    add_trace_flags(parser, AnalysisSettings)


def add_trace_flags(parser: argparse.ArgumentParser, settings: type[TraceSettings]) -> None:
    own = [name for name in settings.model_fields if name not in RubricSettings.model_fields]
    add_flags(parser, "what to look for", settings, own)
    add_flags(
        parser,
        "the verifier that decides accuracy and revisions (default: the scores on file, or else math)",
        RubricSettings,
    )


def run(args: argparse.Namespace) -> int:
    if args.out and args.out == args.summary != "-":
        raise InputError("--out and --summary are the same file. Give each its own.")
    work = Analysing(args.source, AnalysisSettings(**given(args, AnalysisSettings.model_fields)))
    failure = None
    with contextlib.ExitStack() as stack:
        summary_file = args.summary and stack.enter_context(
            output(args.summary, [args.source], _is_summary, "--summary")
        )
        with output(args.out, [args.source], rows_with(("reflection", "revision", "spans"))) as file:
            file.writelines(map(json_line, work.rows()))
        found = work.analysis()
        try:
            work.finish(found)
        except (InputError, RunError) as error:
            failure = error  # raised once the files are whole
        print(found, file=sys.stdout if args.out else sys.stderr)
        if summary_file:
            json.dump(found.statistics(), summary_file, indent=1)
    if failure:
        raise failure
    return 0


def _is_summary(file: IO[str]) -> bool:
    return file.read(12) == '{\n "traces":'
