"""Checks of the tasks themselves: their gold answers, duplicates, and what is held out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from grpo_env.auditing.result import MOST_LISTED, Check, Severity
from grpo_env.data.splits import problem_key
from grpo_env.environments.environment import Environment
from grpo_env.environments.screening import are_twins
from grpo_env.rewards.task_checks import needs_gold_answer
from grpo_env.task import Task

FEW, LARGE_FILE = 0.05, 50  # so small a share of so many tasks is only a warning
MOST_NAMED = 8  # of the tasks that fail for one reason
SKEWED_SHARE, NEARLY_ALL = 0.75, 0.85


def unusable(problems: Mapping[Task, str | None]) -> Check:
    ids: dict[str, list[str]] = defaultdict(list)
    for task, why in problems.items():
        if why:
            ids[why].append(task.id)
    if not (count := sum(map(len, ids.values()))):
        return Check("ok", f"all {len(problems):,} tasks can be read")
    severity: Severity = "warning" if len(problems) >= LARGE_FILE and count <= FEW * len(problems) else "FAIL"
    examples = tuple(f"{_named(own)}: {why}" for why, own in ids.items())
    summary = f"{count:,} of {len(problems):,} tasks cannot be scored"
    return Check(severity, summary, examples, is_gap=True, name="unscorable_tasks", is_suspicion=True, lists_tasks=True)


def no_gold_answers(env: Environment) -> Iterator[Check]:
    everything = [*env.tasks, *env.held_out]
    has_none = not any(task.answer_text.strip() for task in everything)
    if env.rubric and everything and has_none and (name := needs_gold_answer(env.rubric, everything[0])):
        summary = f"the verifier {name!r} reads the gold answer, and no task has one"
        yield Check("FAIL", summary, name="gold_answers", is_suspicion=True, fix="Name it with --answer-column")


def _named(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - MOST_NAMED:,} more" if len(ids) > MOST_NAMED else ""
    return f"task {', '.join(ids[:MOST_NAMED])}{more}"


def gold_answers(env: Environment, tasks: Sequence[Task], references: Mapping[Task, str]) -> Iterator[Check]:
    caveats: dict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        if env.rubric and (caveat := env.rubric.correctness_for(task).methods.caveat(task)):
            caveats[caveat].append(task)
    for caveat, own in caveats.items():
        examples = (f"task {task.id}: {task.answer_text[:100]!r}" for task in own[:3])
        yield Check("warning", f"{len(own):,} of {len(tasks):,} gold answers {caveat}", tuple(examples))
    indexed = [task for task, right in references.items() if _is_index(task, right)]
    if len(indexed) > len(references) / 2:
        example = f"task {indexed[0].id}: a right reply would have to say {references[indexed[0]]!r}"
        yield Check(
            "FAIL",
            f"the gold answers of {len(indexed)} tasks look like an option's index, taken for the answer itself. "
            "Use --verifier choice",
            (example,),
            name="gold_answers",
            is_suspicion=True,
        )
    for commonest, count in Counter(references.values()).most_common(1):
        if count > SKEWED_SHARE * len(references) >= 5:
            yield Check(
                "FAIL" if count > NEARLY_ALL * len(references) >= 15 and "```" not in commonest else "warning",
                f"always answering {commonest[:80]!r} is right on {count} of {len(references)} tasks",
                name="skewed_answers",
                is_suspicion=True,
                fix="Balance the tasks, so that no one answer is nearly always right",
            )


def _is_index(task: Task, right: str) -> bool:
    """A small number beside a list of options, which is none of them and which the prompt does not use as a label."""
    options = task.get("choices", task.get("options"))
    options = options.get("text", list(options.values())) if isinstance(options, dict) else options
    if not isinstance(options, list) or not right.isdecimal() or int(right) > len(options):
        return False
    return right not in map(str, options) and not re.search(rf"(?:^|[\s(]){right}[.):] ", task.text)


def repeats(env: Environment) -> Iterator[Check]:
    same: dict[str, list[Task]] = defaultdict(list)
    for task in env.tasks:
        same[problem_key(task)].append(task)
    twins = ((task, other) for task in env.held_out for other in same.get(problem_key(task), ())[:1])
    if leaked := [task for task, other in twins if are_twins(env, task, env, other)]:
        examples = (
            f"held-out task {task.id} is training task {same[problem_key(task)][0].id}" for task in leaked[:MOST_LISTED]
        )
        summary = f"{len(leaked)} of {len(env.held_out)} held-out tasks have a twin among the training tasks"
        yield Check("FAIL", summary, tuple(examples), name="overlap", is_suspicion=True)
    elif env.held_out:
        yield Check("ok", "no held-out task is trained on")
    else:
        yield Check("not checked", "overlap: nothing is held out")
    for task in env.held_out:
        if task not in leaked:
            same[problem_key(task)].append(task)
    if repeated := [tasks for tasks in same.values() if len(tasks) > 1]:
        yield Check(
            "warning", f"{len(repeated)} prompts appear more than once", tuple(map(_twins, repeated[:MOST_LISTED]))
        )
    else:
        yield Check("ok", "no task is a duplicate")


def _twins(tasks: Sequence[Task]) -> str:
    disagree = ", with different answers" if len({task.answer_text for task in tasks}) > 1 else ""
    return f"tasks {', '.join(task.id for task in tasks[:8])}{disagree}"
