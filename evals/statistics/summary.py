"""Everything that the statistics say about one run or one set of traces."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpo_env.evals.analysis import REVISIONS
from grpo_env.evals.behaviours import Behaviour
from grpo_env.evals.statistics import detector_error, estimates, findings
from grpo_env.evals.statistics.difficulty import Difficulty, length_by_difficulty
from grpo_env.evals.statistics.estimates import Association, Estimate, Ratio
from grpo_env.evals.statistics.findings import Ends, Finding, Window
from grpo_env.evals.statistics.intervention import Effect, wrong_to_right
from grpo_env.evals.statistics.phrases import Phrases
from grpo_env.evals.statistics.table import Table, TableBuilder
from grpo_env.runs.manifest import is_under_this_reward
from grpo_env.runs.rollout import Rollout

PROMPTS_READ = 200
_DERIVED = (Behaviour("wrong_to_right", whole=True, asked_by="retry"), Behaviour("cut_off", whole=True))

Curve = list[tuple[int, Estimate]]


@dataclass(frozen=True)
class Summary:
    traces: int
    without_verdict: int  # which accuracy leaves out
    unit: str
    basis: str
    is_enough: bool  # to speak of a change
    accuracy: tuple[Estimate | None, Estimate | None]
    thinking_words: tuple[Estimate | None, Estimate | None]
    findings: list[Finding]
    seen: dict[str, int]  # traces with each behaviour, over all steps
    revisions: dict[str, int]
    associations: dict[str, Association]
    difficulty: Difficulty | None
    pass_rates: dict[str, Estimate]
    curves: dict[str, dict[str, Curve]]  # by split, then by measure
    by_label: dict[str, dict[str, float]]
    accuracy_change: Estimate | None
    scored_by: list[str]  # the source's own columns that said which traces are right
    pass_rates_at_start: dict[str, Estimate]
    pass_rate_changes: dict[str, Estimate]
    step_labels: dict[str, dict[int, str]]  # by split: which steps each point of a curve stands for


class Summariser:
    """Takes traces one at a time, and keeps none of their text."""

    def __init__(
        self,
        behaviours: Sequence[Behaviour],
        instructions: str = "",
        verifiers: Sequence[str] = (),
        label_column: str | None = None,
        reward_changed_at: int | None = None,
    ) -> None:
        self._reward_changed_at = reward_changed_at
        self._behaviours, self._instructions, self._verifiers = behaviours, instructions, verifiers
        self._builder = TableBuilder([behaviour.name for behaviour in behaviours], label_column)
        self._prompts: set[str] = set()
        self._scored_by: set[str] = set()
        self._changes_without_gold = 0
        self._phrases = Phrases([behaviour.name for behaviour in behaviours if not behaviour.whole])

    def counts(self, trace: Rollout) -> bool:
        """A branch with another reward is not compared with its parent's steps."""
        return is_under_this_reward(trace.step, trace.split, self._reward_changed_at)

    def add(self, trace: Rollout) -> None:
        if not self.counts(trace):
            return
        self._builder.add(trace)
        self._phrases.add(trace)
        self._scored_by.add(trace.scored_by)
        is_unscored = trace.annotation.revision == "unknown" and bool(trace.annotation.revised_answers)
        self._changes_without_gold += is_unscored and trace.task.answer is None
        if len(self._prompts) < PROMPTS_READ:
            self._prompts.add(trace.task.text[:2000])

    def ends(self) -> Ends:
        return findings.ends(self._builder.build())

    def summary(self, effect: Effect | None = None) -> Summary:
        """`effect` is that of an intervention at the last step, if one was made."""
        table = self._builder.build()
        sides, unit = findings.ends(table), table.unit
        measured = [b for b in (*self._behaviours, *_DERIVED) if not np.isnan(table.count(b.name)).all()]
        associations = {
            b.name: estimates.association(table, b.name) for b in self._behaviours if b in measured and not b.is_weak
        }
        splits = {"held-out": table.where(table["held_out"] == 1), "training": table.where(table["held_out"] == 0)}
        courses = {name: course for name, part in splits.items() if (course := findings.windows(part))}
        before, after = sides.before, sides.after
        passed_before, passed_after = estimates.pass_rates(before), estimates.pass_rates(after)
        found = [
            self._explained(findings.find(b, sides, list(courses.values()), unit), b, table)
            for b in (*self._behaviours, *(derived for derived in _DERIVED if derived in measured))
        ]
        revisions: Counter[str] = Counter(REVISIONS[int(code)] for code in table["revision"])
        if self._changes_without_gold > len(table) - revisions["none"] - revisions["unknown"]:
            # The traces that are left are those that kept their answer, so their share would be a false 0%.
            note = f"{self._changes_without_gold:,} traces change their answer, and have no gold answer to judge it by."
            unmeasured = Finding("wrong_to_right", "not measured", None, None, (None, None), None, None, note)
            found = [unmeasured if each.behaviour in REVISIONS else each for each in found]
            measured = [b for b in measured if b.name not in REVISIONS]
        return Summary(
            traces=len(table),
            without_verdict=int(np.isnan(table["correct"]).sum()),
            unit=unit,
            basis=sides.basis + _without_a_step(table),
            is_enough=sides.is_enough,
            accuracy=(_accuracy(before), _accuracy(after)),
            thinking_words=(_mean(before, "thinking_words"), _mean(after, "thinking_words")),
            findings=[
                wrong_to_right(each, found[0], effect) if each.behaviour in REVISIONS else each for each in found
            ],
            seen={b.name: int((table.count(b.name) > 0).sum()) for b in measured},
            revisions=dict(revisions),
            associations={name: link for name, link in associations.items() if link},
            difficulty=length_by_difficulty(sides, self._builder.levels),
            pass_rates=_shares(passed_after),
            curves={name: _curves(course, measured, unit) for name, course in courses.items()},
            by_label={
                label: _overview(table.where(table["label"] == code), measured, unit)
                for label, code in self._builder.labels.items()
            },
            accuracy_change=findings.change_in_accuracy(sides),
            scored_by=sorted(self._scored_by - {""}),
            pass_rates_at_start=_shares(passed_before),
            pass_rate_changes={
                name: estimates.difference(passed_before[name], ratio, 0.95)
                for name, ratio in passed_after.items()
                if name in passed_before and sides.is_enough
            },
            step_labels={name: {w.middle: w.label for w in course} for name, course in courses.items()},
        )

    def _explained(self, finding: Finding, behaviour: Behaviour, table: Table) -> Finding:
        """The finding with its caveats added to its note."""
        name, notes = behaviour.name, [finding.note]
        asks = re.compile(behaviour.asked_by or "(?!)", re.IGNORECASE).search
        # One problem that happens to say "verify" asks for nothing, so most prompts must.
        if asks(self._instructions) or 2 * sum(bool(asks(prompt)) for prompt in self._prompts) > len(self._prompts):
            notes.append("The prompt asks for it.")
        if name in self._verifiers or any(map(asks, self._verifiers)):
            notes.append("A part of the reward depends on it.")
        if name != "r1_words":
            notes.append(self._phrases.warning(name))
        missing = 0 if name == "cut_off" else int(np.isnan(table.count(name)).sum())
        if missing:
            if name in REVISIONS:
                why = "they are cut off, in another language, or have no gold answer"
            elif behaviour.languages:
                why = f"it reads only {' and '.join(behaviour.languages)}"
            else:
                why = "its detector failed" if behaviour.detect else "its judge or detector gave no answer"
            notes.append(f"Not measured in {missing:,} of {len(table):,} traces: {why}.")
        return replace(finding, note=" ".join(filter(None, notes)))


def _without_a_step(table: Table) -> str:
    count = int(np.isnan(table["step"]).sum())
    return f" The {count:,} traces with no step are left out of that." if count and len(table.steps()) > 1 else ""


def _accuracy(table: Table) -> Estimate | None:
    return estimates.share_estimate(estimates.mean(table, table["correct"]))


def _mean(table: Table, column: str) -> Estimate | None:
    return estimates.mean(table, table[column]).estimate()


def _shares(ratios: dict[str, Ratio]) -> dict[str, Estimate]:
    return {name: estimate for name, ratio in ratios.items() if (estimate := estimates.share_estimate(ratio))}


def _curves(windows: Sequence[Window], behaviours: Sequence[Behaviour], unit: str) -> dict[str, Curve]:
    curves: dict[str, Curve] = {}
    for window in windows:
        part = window.table
        measures = {"accuracy": _accuracy(part), "length": _mean(part, unit)}
        for behaviour in behaviours:
            measures[f"{behaviour.name}/share"] = detector_error.share(part, behaviour.name, behaviour.known_error)
            measures[f"{behaviour.name}/rate"] = detector_error.rate(part, behaviour, unit)
        for name, estimate in measures.items():
            if estimate:
                curves.setdefault(name, []).append((window.middle, estimate))
    return curves


def _overview(table: Table, behaviours: Sequence[Behaviour], unit: str) -> dict[str, float]:
    overview = {"traces": len(table), unit: float(table[unit].mean())}
    overview |= {behaviour.name: estimates.share(table, behaviour.name).value for behaviour in behaviours}
    return overview | {"reflection/rate": estimates.rate(table, "reflection", unit).value}
