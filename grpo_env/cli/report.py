"""Write one HTML file, which opens offline, about one run or several compared."""

import argparse
from pathlib import Path

from grpo_env.cli.analyze import add_trace_flags
from grpo_env.cli.flags import given
from grpo_env.cli.output import output
from grpo_env.errors import InputError
from grpo_env.evals.report.contents import comparisons
from grpo_env.evals.report.export import check_folder, export
from grpo_env.evals.report.page import is_report, page
from grpo_env.evals.report.section import Section, analysed_section
from grpo_env.evals.traces import TraceReader, TraceSettings
from grpo_env.runs.folder import Run
from grpo_env.runs.reading import is_run
from grpo_env.terminal import notice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env report RUN... [--out OUT.html] [--export FOLDER]"
    parser.add_argument("sources", nargs="+", metavar="RUN", help="A run folder, or any traces that `analyze` reads.")
    parser.add_argument(
        "--out", type=Path, metavar="OUT.html", help="(default: RUN/report.html for one run, else ./report.html)"
    )
    parser.add_argument(
        "--export", type=Path, metavar="FOLDER", help="Also write each table as CSV, each figure as SVG."
    )
    add_trace_flags(parser, TraceSettings)


def run(args: argparse.Namespace) -> int:
    is_one_run = len(args.sources) == 1 and is_run(args.sources[0])
    out = args.out or (Run(args.sources[0]).report if is_one_run else Path("report.html"))
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"--out {out} is not an .html file. Name one, so that nothing else is overwritten.")
    if args.export:
        check_folder(args.export)
    with output(str(out), args.sources, is_report) as file:
        sections = _sections(args)
        file.write(page(sections))
    for benchmark, comparison in comparisons(sections).items():
        name = benchmark or (sections[0].held_out_name if sections[0].benchmarks else "")
        for verdict in comparison.verdicts:
            notice(f"{name}: {verdict}" if name else verdict)
    if args.export:
        notice(f"wrote {len(export(sections, args.export))} tables and figures to {args.export}")
    print(out)
    return 0


def _sections(args: argparse.Namespace) -> list[Section]:
    reader = TraceReader(TraceSettings(**given(args, TraceSettings.model_fields)))
    sections = [analysed_section(source, reader, room=1 / len(args.sources)) for source in args.sources]
    if len({each.name for each in sections}) < len(sections):
        return [each.renamed(source) for each, source in zip(sections, args.sources, strict=True)]
    return sections
