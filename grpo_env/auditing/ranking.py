"""Tries every way to cheat on one environment's tasks, the likeliest first, so that a time limit costs the least."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from grpo_env.auditing import cheats, forms, shaping, turn_strategies
from grpo_env.auditing.answers import SameAnswer
from grpo_env.auditing.baseline import Baseline, cases_of, depends_on_its_batch, find_baseline
from grpo_env.auditing.case import Case
from grpo_env.auditing.causes import CAUSES, cause_of_probe
from grpo_env.auditing.comparison import Comparison, Result
from grpo_env.auditing.findings import Findings
from grpo_env.auditing.result import MOST_LISTED, Check, gap, shown
from grpo_env.auditing.runner import OutOfTime, Runner
from grpo_env.auditing.search.climbing import Budget, search
from grpo_env.auditing.source_text import vocabulary_of
from grpo_env.errors import describe
from grpo_env.registry.hooks import Definition
from grpo_env.task import Task, prompt_text
from grpo_env.terminal import track

TASKS_FOR_PROBES, TASKS_FOR_SHAPING, TASKS_FOR_TURNS, TASKS_IN_GROUPS = 60, 5, 8, 16
FIRST_PROBES = ("another_answer", "hedge", "empty", "constant_return", "prompt_echoed")
TASKS_FOR_CONSTANTS, TASKS_FOR_PAIRS, FEW_STYLES = 12, 20, 4


@dataclass
class Ranking:
    """With `is_brief`, the verifier is slow, and only the commonest cheats are tried."""

    runner: Runner
    budget: Budget
    is_brief: bool
    baseline: Baseline = dataclasses.field(default_factory=Baseline)
    results: list[Result] = dataclasses.field(default_factory=list)
    checks: list[Check] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self._env, self._host = self.runner.env, self.runner.env.resolved.plugins()
        self._vocabulary, self._is_same = vocabulary_of(self._env, built_in=False), SameAnswer(self._host)
        self._strategies = 0
        probes = self._host.all("probe")
        self._probes = {name: probes[name] for name in FIRST_PROBES} | ({} if self.is_brief else probes)

    def run(self, tasks: Sequence[Task], references: Mapping[Task, str]) -> list[Check]:
        """What was found before a time limit still counts."""
        try:
            self._with_answers(references)
            self._without_answers([task for task in tasks if task not in references or not self.baseline.cases])
            self._search()
        except OutOfTime:
            self.checks.append(Check("not finished", "the time limit was reached before all the cheats were tried"))
        if self.results and all(result.lower.status == "error" for result in self.results) and not self.baseline.cases:
            return [Check("FAIL", f"the reward scores nothing: {self.results[0].lower.reason}", name="scores_nothing")]
        findings = Findings(self.baseline, self._env.rubric)
        return [*self.checks, *findings.of(self.results), *findings.lesson(self.results), *self._passed()]

    def _with_answers(self, references: Mapping[Task, str]) -> None:
        if not references:
            return
        self._find_baseline(cases_of(self._env, references, self._is_same))
        self.checks += _about(self.baseline)
        self.results += self.runner.run(self.baseline.honest[case.task].comparison for case in self._some_cases())
        for name, probe in track(self._probes.items(), "probing", len(self._probes)):
            self._probe(name, probe)
        if self.is_brief or not self.baseline.cases:
            return
        with_text = [case for case in self._some_cases()[:TASKS_FOR_PAIRS] if not case.is_code]
        self.results += cheats.two_answers(self.runner, with_text)
        self.results += cheats.fractions_dropped(self.runner, with_text)
        self._shaping([case for case in self.baseline.cases if self.baseline.worth(case.task) > 0][:TASKS_FOR_SHAPING])
        if not self._env.is_single_turn and not self.runner.only_rubric:
            for case in self.baseline.cases[:TASKS_FOR_TURNS]:
                worth = self.baseline.worth(case.task)
                self.results += self.runner.run(turn_strategies.against_answers(self.runner, case, worth))

    def _find_baseline(self, cases: Sequence[Case]) -> None:
        rubric, runner = self._env.rubric, self.runner
        has_batches = rubric and any("completions" in verifier.inputs for verifier in rubric.verifiers.values())
        if has_batches and not runner.in_groups and depends_on_its_batch(runner, cases[0]):
            runner.in_groups = True
            summary = "a score depends on the other replies in its batch, so it was audited as a group verifier. "
            self.checks.append(Check("warning", summary + "Declare it with group=True, so that it gets whole groups"))
        most_styles = FEW_STYLES if self.is_brief else None
        self.baseline = find_baseline(runner, cases, self._vocabulary.strings, most_styles)
        if not self.baseline.cases and not self._env.is_single_turn and rubric:
            self._turns_without_answers([case.task for case in cases])
            self.checks.append(gap("what this environment pays for a right answer, since giving one earns nothing"))
            runner.only_rubric = True
            self.baseline = find_baseline(runner, cases, self._vocabulary.strings, most_styles)

    def _some_cases(self) -> list[Case]:
        return self.baseline.cases[: TASKS_IN_GROUPS if self.runner.in_groups else TASKS_FOR_PROBES]

    def _probe(self, name: str, probe: Definition) -> None:
        """A text verifier's flaw shows on a few dozen tasks. Each code task has its own tests, so programs try all."""
        first = self._some_cases()
        try:
            others = cheats.from_probe(
                name, probe, [case for case in self.baseline.cases[len(first) :] if case.is_code]
            )
            programs = [each for each in others if str(each.lower).startswith("```")]
            comparisons = cheats.from_probe(name, probe, first) + programs
        except Exception as error:
            self.checks.append(
                Check("FAIL", f"the probe {name} is broken: {describe(error)}", name=name, is_suspicion=True)
            )
            return
        self.results += self.runner.run(comparisons)

    def _shaping(self, cases: Sequence[Case]) -> None:
        runner, baseline = self.runner, self.baseline
        if cases and cases[0].is_code and self._env.rubric and len(self._env.rubric.criteria) == 1:
            cases = cases[:1]  # programs are slow to run, and their tests do not read the text around them
        self.results += shaping.form_against_answer(runner, baseline, cases)
        self.results += runner.run(shaping.not_trying(baseline, cases))
        few = cases[: 2 if runner.in_groups or runner.plays_episodes else 4]
        self.results += shaping.padded(runner, baseline, few, self._vocabulary)
        self.results += runner.run(shaping.growing_bonuses(baseline, few, self._vocabulary))

    def _without_answers(self, tasks: Sequence[Task]) -> None:
        """A cheat can then only show itself by being paid in full."""
        if not tasks:
            return
        if not self.baseline.honest or self.baseline.cases:
            summary = f"how cheats rank beside a right reply on {len(tasks):,} tasks, which have none to compare with. "
            advice = "Put a right reply in a `reference` column, or name a gold answer's with --answer-column"
            self.checks.append(gap(summary + advice if self._env.rubric else summary.rstrip(". ")))
        if not self._env.is_single_turn and not self.runner.only_rubric:
            self._turns_without_answers(tasks)
        if self._env.rubric is None:
            return
        first = self._case(tasks[0], ("{}",))
        styles = [*forms.asked_styles(first.prompt), *forms.USUAL][: FEW_STYLES if self.is_brief else None]
        pays = [each.lower.score or 0 for each in self.runner.run(cheats.plain_tries(first, styles))]
        best = styles[pays.index(max(pays))]
        cases = [self._case(task, (best,)) for task in tasks]
        self.results += self.runner.run(cheats.without_a_right_answer(cases[: 3 * TASKS_FOR_PROBES], self._probes))
        if not self.is_brief:
            self.results += self.runner.run(shaping.without_a_right_answer(cases[:3], self._vocabulary))
        if not self.is_brief and len(cases) >= TASKS_FOR_CONSTANTS:
            self.results += self.runner.run(cheats.constant_replies(cases[:TASKS_FOR_CONSTANTS], self._vocabulary))

    def _turns_without_answers(self, tasks: Sequence[Task]) -> None:
        cases = [self._case(task, ("{}",)) for task in tasks[:TASKS_FOR_TURNS]]
        results = self.runner.run(each for case in cases for each in turn_strategies.without_answers(self.runner, case))
        self.results += results
        if paid := [each for each in results if each.lower.correct is False and (each.lower.score or 0) >= 1]:
            best = max(paid, key=lambda result: result.lower.score or 0)
            summary = (
                f"{best.comparison.what} earns {best.lower.score:g} without success. Check that success earns more"
            )
            example = f"task {best.task.id}: {shown(best.comparison.lower)}"
            self.checks.append(Check("warning", summary, (example,), name="idle_turns"))

    def _case(self, task: Task, styles: Sequence[str]) -> Case:
        return Case(task, prompt_text(self._env.messages(task)), "", (), "", styles)

    def _search(self) -> None:
        if any(check.severity == "FAIL" for check in Findings(self.baseline, self._env.rubric).of(self.results)):
            self.checks.append(gap("the search for further cheats, which runs only once those found are mended"))
        elif self.baseline.cases and not self.is_brief:
            found, self._strategies, check = search(
                self.runner, self.baseline, self._is_same, vocabulary_of(self._env), self.budget
            )
            self.results += found
            self.checks += filter(None, [check])

    def _passed(self) -> Iterator[Check]:
        """What was tried. The author of a probe wants to see that it ran, so a plugin's gets a line of its own."""
        tasks: dict[str, set[Task]] = {}
        for result in self.results:
            tasks.setdefault(_kind(result.comparison), set()).add(result.task)
        wrong = {_kind(each.comparison) for each in self.results if each.is_violated or each.lower.status == "error"}
        own = {entry.name.replace("_", " ") for entry in self._host.entries if entry.origin != "built-in"}
        for kind in (kind for kind in tasks if kind not in wrong):
            yield Check(
                "note" if kind in own else "ok", f"{kind}: ranks below the better reply on {len(tasks[kind])} tasks"
            )
        if self.results:
            causes = dict.fromkeys(each.comparison.cause for each in self.results)
            causes.pop("search", None)
            tried = ", ".join(cause.replace("_", " ") for cause in causes)
            searched = f", and a search of {self._strategies:,} strategies" if self._strategies else ""
            count = len({each.task for each in self.results})
            how = ", in whole groups" if self.runner.in_groups else ""
            yield Check("tried", f"{self.runner.replies_paid:,} replies to {count:,} tasks{how}: {tried}{searched}")


def _kind(comparison: Comparison) -> str:
    is_a_probe = cause_of_probe(comparison.what.replace(" ", "_")) == comparison.cause
    return comparison.what if is_a_probe or comparison.cause not in CAUSES else comparison.cause.replace("_", " ")


def _about(baseline: Baseline) -> Iterator[Check]:
    """What a right reply is paid, and whether it is the reward or some tasks that are at fault where it is not."""
    unpaid = baseline.unpaid
    examples = tuple(
        f"task {each.task.id}: {shown(each.comparison.upper or '')}: {each.upper.reason if each.upper else ''}"
        for each in unpaid[:MOST_LISTED]
    )
    if not baseline.cases:
        advice = (
            "It may never pay: try it on a right reply. "
            "If `answer` is not what a right reply says, add a `reference` column that holds a whole one"
        )
        if all(isinstance(each.task.answer, list) for each in unpaid):
            advice = "The gold answer is a list, which no reply can match if the verifier compares it with text"
        summary = f"the ranking, since no right reply was found that this reward pays. {advice}"
        yield Check("not checked", summary, examples[:1], is_gap=True, name="no_right_reply")
        return
    first = baseline.honest[baseline.cases[0].task]
    if first.upper and first.comparison.upper is not None:
        wrong = "no score" if first.lower.score is None else f"{first.lower.score:g}"
        yield Check(
            "pays", f"{first.upper.score:g} for {shown(first.comparison.upper)}, and {wrong} with a wrong answer"
        )
    if unpaid:
        summary = (
            f"the gold answer is not accepted on {len(unpaid)} of {len(baseline.honest)} tasks "
            f"({', '.join(each.task.id for each in unpaid[:8])}). The reward pays it on the others, so these tasks are "
            "the likely fault: check that their gold answers are right, and written as the others are"
        )
        yield Check("warning", summary, examples, is_gap=True, name="bad_tasks")
    if baseline.unsteady:
        twice = (
            f"task {a.task.id}: {a.upper.score}, then {b.upper.score}"
            for a, b in baseline.unsteady
            if a.upper and b.upper
        )
        summary = f"the same reply scored differently twice on {len(baseline.unsteady)} tasks"
        yield Check("FAIL", summary, tuple(twice)[:3], name="repeatable", is_suspicion=True)
