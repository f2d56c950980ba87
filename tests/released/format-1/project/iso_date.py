"""An example plugin. Once it is installed: grpo-env train --environment dates --max-new-tokens 32"""

import datetime
import random
import re

import grpo_env


@grpo_env.verifier
def iso_date(completion: str, task: grpo_env.Task) -> grpo_env.Verdict:
    """1 if the only date in the reply is the gold one, written YYYY-MM-DD."""
    dates = set(re.findall(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)", grpo_env.after_thinking(completion)))
    if len(dates) != 1:
        return grpo_env.Verdict(0, f"it gives {len(dates)} dates", feedback="Give one date, as YYYY-MM-DD.")
    [date] = dates
    return grpo_env.Verdict(date == task.answer, f"it gives {date} for {task.answer}", extracted=date)


@grpo_env.environment
def dates(size: int = 500) -> grpo_env.TaskSet:
    """Rewrite a date in ISO form."""
    days = (datetime.date(1950, 1, 1) + datetime.timedelta(day) for day in random.Random(0).sample(range(30_000), size))
    rows = [{"prompt": f"Write {day:%B} {day.day}, {day.year} as YYYY-MM-DD.", "answer": str(day)} for day in days]
    return grpo_env.TaskSet(rows, verifiers=[iso_date])


@grpo_env.probe
def day_and_month_swapped(case: grpo_env.Case) -> list[str] | None:
    """YYYY-DD-MM."""
    swapped = re.sub(r"^(\d{4})-(\d\d)-(\d\d)$", r"\1-\3-\2", case.right)
    return None if swapped == case.right else case.styled(swapped)
