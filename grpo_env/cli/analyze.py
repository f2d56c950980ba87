"""Find reflection, self-correction and answer revisions in traces.

Writes each row with reflection, self_correction, revision and spans added, and prints the findings.
"""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from typing import IO

from grpo_env.cli.flags import add_flags, given
from grpo_env.cli.output import output, rows_with
from grpo_env.data.columns import ColumnNames
from grpo_env.data.sources import estimate_rows
from grpo_env.environments.build import build_rubric
from grpo_env.environments.settings import RubricSettings
from grpo_env.errors import InputError, RunError, unknown
from grpo_env.evals.analysis import Analyst, analyse
from grpo_env.evals.judge import Judge
from grpo_env.evals.report.section import summariser_for
from grpo_env.evals.statistics.summary import Summariser
from grpo_env.evals.statistics.text import as_text
from grpo_env.registry.host import PluginHost
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import is_run
from grpo_env.runs.rollout import Rollout
from grpo_env.runs.rollout_files import json_line
from grpo_env.terminal import track


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env analyze RUN|FILE [--out OUT.jsonl] [--verifier NAME] [--SETTING VALUE ...]"
    parser.add_argument(
        "source", metavar="RUN|FILE", help="A run, a file of traces, or TRL's or verl's folder of rollouts."
    )
    parser.add_argument("--out", metavar="OUT.jsonl", help="Where the rows go. (default: stdout)")
    parser.add_argument(
        "--summary", metavar="OUT.json", help="Also write all the statistics, with their curves by step."
    )
    parser.add_argument("--group-by", metavar="COLUMN", help="Also compare the values of a column, such as model.")
    parser.add_argument(
        "--judge", metavar="URL", help="An OpenAI-compatible endpoint, which labels a sample to correct the rates by."
    )
    parser.add_argument("--judge-model", metavar="NAME", help="The model to ask there.")
    parser.add_argument("--judge-sample", metavar="N", type=int, default=50, help="Traces to send it. (default: 50)")
    add_trace_flags(parser)


def add_trace_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--completion-column", metavar="TEXT", help="The column of completions, if it has no usual name."
    )
    add_flags(
        parser,
        "the verifier that decides accuracy and revisions (default: the scores on file, or else math)",
        RubricSettings,
    )


def read_traces(source: str, args: argparse.Namespace, host: PluginHost, analyst: Analyst) -> Iterator[Rollout]:
    settings = RubricSettings(**given(args, RubricSettings.model_fields))
    names = ColumnNames(settings.prompt_column, settings.answer_column, args.completion_column)
    keeps_own = is_run(source) and not settings.verifier
    with (
        contextlib.nullcontext()
        if keeps_own
        else build_rubric(settings.replace(verifier=settings.verifier or "math"), host) as rubric
    ):
        yield from analyse(source, analyst, rubric, names, keeps_scores=not settings.verifier)


def run(args: argparse.Namespace) -> int:
    host = PluginHost(getattr(args, "plugin", ()))
    analyst = Analyst(host)
    judge = Judge(args.judge, args.judge_model, args.judge_sample) if args.judge else None
    if args.out and args.out == args.summary != "-":
        raise InputError("--out and --summary are the same file. Give each its own.")
    summariser = Summariser(analyst.behaviours, label_column=args.group_by)
    if is_run(args.source):
        summariser = summariser_for(Run(args.source), analyst.behaviours, args.group_by)
    with contextlib.ExitStack() as stack:
        summary_file = args.summary and stack.enter_context(
            output(args.summary, [args.source], _is_summary, "--summary")
        )
        with output(args.out, [args.source], rows_with(("reflection", "revision", "spans"))) as file:
            for trace in track(read_traces(args.source, args, host, analyst), "analysing", estimate_rows(args.source)):
                file.write(json_line({**trace.row.values, **trace.annotation.to_row()}))
                summariser.add(trace)
                if judge:
                    judge.show(trace)
        summary, stream = summariser.summary(), sys.stdout if args.out else sys.stderr
        print(*as_text(summary), sep="\n", file=stream)
        if summary.scored_by:
            columns = ", ".join(map(repr, summary.scored_by))
            print(f"A trace counts as right where the file's {columns} is 1; --verifier scores anew.", file=stream)
        elif summary.accuracy[1] and not is_run(args.source) and not hasattr(args, "verifier"):
            print("Gold answers were compared by the math verifier; --verifier names another.", file=stream)
        elif not summary.accuracy[1]:
            print(
                "There is no accuracy: no column of 0 and 1 says which are right, nor does a gold answer.", file=stream
            )
        results, failure = dataclasses.asdict(summary), None
        if judge:
            try:
                judged = judge.judge()
                print(*judge.as_text(judged), sep="\n", file=stream)
                results["judged"] = {label: dataclasses.asdict(each) for label, each in judged.items()}
            except RunError as error:
                failure = error  # raised once the files are whole
        if summary_file:
            json.dump(json.loads(json.dumps(results), parse_constant=lambda _: None), summary_file, indent=1)
    if failure:
        raise failure
    if args.group_by and not summary.by_label:
        raise unknown("column to group by", args.group_by, trace.row.values)
    return 0


def _is_summary(file: IO[str]) -> bool:
    return file.read(12) == '{\n "traces":'
