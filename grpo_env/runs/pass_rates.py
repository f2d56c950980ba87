"""`tasks.jsonl`: an evaluation's tasks, each with how often the model passed it. It is valid training data."""

import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_env.data.json_rows import Spelled
from grpo_env.replies import final_answer
from grpo_env.runs.atomic import atomically
from grpo_env.runs.folder import Run
from grpo_env.runs.rollout import Rollout
from grpo_env.runs.rollout_files import json_line
from grpo_env.runs.rows import damaged
from grpo_env.task import as_text, prompt_text

FEWEST_TO_AGREE = 2
LONGEST_ANSWER = 200


@dataclass(frozen=True)
class TaskResult:
    id: str
    prompt: str
    answer: str  # the gold one
    pass_rate: float | None
    pass_samples: int
    cut_off_share: float
    agreed_answer: str | None  # the wrong answer that every reply gave, which is usually a wrong label


def read_pass_rates(run: Run) -> Iterator[TaskResult]:
    if not run.tasks.exists():
        return
    with run.tasks.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(line)
                figures = (row[name] for name in ("pass_rate", "pass_samples", "cut_off_share", "agreed_answer"))
                gold = "" if row.get("answer") is None else as_text(row["answer"])
                result = TaskResult(row["id"], prompt_text(row["prompt"]), gold, *figures)
                if not 0 <= (result.pass_rate or 0) <= 1 or result.pass_samples < 0:
                    raise ValueError
            except (ValueError, TypeError, LookupError):
                raise damaged(f"{run.tasks}, line {number}") from None
            yield result


def write_pass_rates(run: Run, groups: Iterable[Sequence[Rollout]]) -> None:
    with atomically(run.tasks) as path, path.open("w", encoding="utf-8") as file:
        file.writelines(json_line(_row(group)) for group in groups)


def _row(group: Sequence[Rollout]) -> dict[str, Any]:
    """Replies that could not be scored are left out of the rate, which is null if there are no others."""
    task, judged = group[0].task, [record for record in group if record.reward.correct is not None]
    row = {"id": task.id, "prompt": task.prompt} | ({} if task.answer is None else {"answer": task.answer})
    row |= {name: task[name] for name in task.columns}
    row = {name: str(value) if isinstance(value, Spelled) else value for name, value in row.items()}
    rate = statistics.fmean(bool(record.reward.correct) for record in judged) if judged else None
    answers = set(map(_answer, judged))
    is_agreed = rate == 0 and task.answer is not None and len(judged) >= FEWEST_TO_AGREE and len(answers) == 1
    row |= {"pass_rate": rate, "pass_samples": len(judged)}
    row["cut_off_share"] = statistics.fmean(bool(record.cut_off) for record in group)
    return row | {"agreed_answer": answers.pop() if is_agreed else None}


def _answer(record: Rollout) -> str | None:
    if record.cut_off:
        return None
    answer = record.extracted or final_answer(record.completion)
    return answer.strip() if 0 < len(answer.strip()) <= LONGEST_ANSWER else None
