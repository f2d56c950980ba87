"""Chooses the report's charts, and the curves in each."""

from collections.abc import Iterator, Sequence

from grpo_env.evals.report.charts import Chart, Point, Series, lay_out
from grpo_env.evals.report.contents import compared
from grpo_env.evals.report.section import Section
from grpo_env.evals.statistics.findings import MOVED

LONGEST_NAME = 48  # in a chart's title
TITLES = {"r1_words": "R1 word list", "self_correction": "Self-correction", "format": "Think/answer format"}


def title(name: str) -> str:
    return TITLES.get(name, name[:1].upper() + name[1:].replace("_", " "))


class Curves:
    """One run gets a curve for each split. Several get one each, held-out where there is one, in their arm's colour."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections
        self._colours = {run.name: at for at, arm in enumerate(compared(sections).arms) for run in arm.runs}
        moved = (found.behaviour for each in sections for found in each.summary.findings if found.outcome in MOVED)
        seen = (name for each in sections for name, count in each.summary.seen.items() if count)
        self._moved = list(dict.fromkeys(moved))
        self._unmoved = [name for name in dict.fromkeys(seen) if name not in self._moved]

    def main(self) -> list[Chart]:
        """Accuracy, the share of each behaviour that moved, length, and what training logged."""
        accuracy = _drawn(lay_out("Accuracy", self._measured("accuracy"), is_share=True))
        shares = [chart for name in self._moved for chart in self._behaviour(name)[:1]]
        return [*accuracy, *shares, *_drawn(*self._by_unit("Length, in", "length")), *self._training()]

    def other_behaviours(self) -> list[Chart]:
        rates = [chart for name in self._moved for chart in self._behaviour(name)[1:]]
        return [*rates, *(chart for name in self._unmoved for chart in self._behaviour(name))]

    def _behaviour(self, name: str) -> list[Chart]:
        short = title(name) if len(name) <= LONGEST_NAME else f"{title(name)[: LONGEST_NAME - 1]}…"
        share = lay_out(f"{short}, share of traces", self._measured(f"{name}/share"), is_share=True)
        return _drawn(share, *self._by_unit(f"{short}, in 1,000", f"{name}/rate"))

    def _training(self) -> list[Chart]:
        parts = sorted(name for name in self._of_verifiers() if name.count("/") == 1)
        return _drawn(
            lay_out("Reward", self._logged("reward/mean")),
            *(lay_out(f"Score from {name.partition('/')[2]}", self._logged(name)) for name in parts if len(parts) > 1),
            lay_out("Groups that teach", self._logged("teaching_share"), is_share=True),
            lay_out("Spread of rewards in a group", self._logged("reward/std")),
            lay_out("Entropy, in nats a token", self._logged("entropy")),
            lay_out("KL to the reference", self._logged("kl")),
            lay_out("Gradient norm", self._logged("grad_norm")),
        )

    def verdict_metrics(self) -> list[Chart]:
        names = [name for name in self._of_verifiers() if name.count("/") > 1]
        return _drawn(*(lay_out(name.partition("/")[2], self._logged(name)) for name in names))

    def _of_verifiers(self) -> list[str]:
        logged = dict.fromkeys(name for each in self._sections for name in each.logged)
        return [name for name in logged if name.startswith("verifier/")]

    def _by_unit(self, heading: str, measure: str) -> Iterator[Chart | None]:
        """Tokens and words never share an axis."""
        return (lay_out(f"{heading} {unit}", self._measured(measure, unit)) for unit in ("tokens", "words"))

    def _logged(self, name: str) -> list[Series]:
        is_alone = len(self._sections) == 1
        return [
            Series(
                "" if is_alone else each.name,
                self._colours[each.name],
                each.logged.get(name, []),
                each.reward_changed_at,
            )
            for each in self._sections
        ]

    def _measured(self, measure: str, unit: str | None = None) -> list[Series]:
        series = []
        for each in self._sections:
            summary = each.summary
            for at, (split, curves) in enumerate(summary.curves.items() if unit in (None, summary.unit) else ()):
                labels = summary.step_labels[split]
                points = [Point(step, estimate, labels[step]) for step, estimate in curves.get(measure, ())]
                if len(self._sections) == 1:
                    series.append(Series(split if len(summary.curves) > 1 else "", at, points, each.reward_changed_at))
                elif at == 0:
                    series.append(Series(each.name, self._colours[each.name], points, each.reward_changed_at))
        return series


def _drawn(*charts: Chart | None) -> list[Chart]:
    return [chart for chart in charts if chart]
