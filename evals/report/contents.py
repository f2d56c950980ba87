"""What the page and the export both draw on: the sections by benchmark, and the comparison of each benchmark's."""

from collections.abc import Mapping, Sequence

from grpo_env.evals.report.section import Section
from grpo_env.evals.statistics.comparison import Comparison, Entrant, Paired, compare
from grpo_env.evals.statistics.rows import PairedRow, paired_rows


def by_benchmark(sections: Sequence[Section]) -> dict[str, list[Section]]:
    """The runs' own tasks come first, under no name. Then each further benchmark, with the runs that played it."""
    grouped = {"": list(sections)}
    for name in dict.fromkeys(name for each in sections for name in each.benchmarks):
        played = (each if each.held_out_name == name else each.benchmarks.get(name) for each in sections)
        grouped[name] = [each for each in played if each]
    return grouped


def with_benchmarks(sections: Sequence[Section]) -> list[Section]:
    return [each for section in sections for each in (section, *section.benchmarks.values())]


def compared(sections: Sequence[Section]) -> Comparison:
    return compare([Entrant(each.name, each.settings, each.ends, each.summary.findings) for each in sections])


def comparisons(sections: Sequence[Section]) -> Mapping[str, Comparison]:
    """For each benchmark that several runs played."""
    return {name: compared(played) for name, played in by_benchmark(sections).items() if len(played) > 1}


def task_by_task(pair: Paired, sections: Sequence[Section]) -> list[PairedRow]:
    tasks = {problem: task for each in with_benchmarks(sections) for problem, task in each.tasks.items()}
    return paired_rows(pair, tasks)
