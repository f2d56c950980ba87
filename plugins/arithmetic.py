"""The `arithmetic` environment."""

import operator
import random
from collections.abc import Sequence

from grpo_env import Criterion, Task, TaskSet
from grpo_env.plugins.generated import generate

_OPERATIONS = {"+": operator.add, "-": operator.sub, "×": operator.mul}
_DIGITS = {1: (1, 1), 2: (2, 1), 3: (2, 2), 4: (3, 2), 5: (4, 3)}


def arithmetic(levels: Sequence[int] = (1, 2), size: int = 2400, seed: int = 0) -> TaskSet:
    """Generated sums, differences and products, from one digit by one (level 1) to four by three (level 5)."""
    tasks, held_out = generate(_draw, levels, _DIGITS, size, seed)
    return TaskSet(tasks, [Criterion("math", options={"simplified": True})], held_out)


def _draw(source: random.Random, level: int) -> Task:
    numbers = (source.randrange(10 ** (digits - 1), 10**digits) for digits in _DIGITS[level])
    small, large = sorted(numbers)
    sign = source.choice(list(_OPERATIONS))
    return Task(f"{large}{sign}{small}", f"What is {large} {sign} {small}?", str(_OPERATIONS[sign](large, small)))
