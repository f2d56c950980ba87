"""A plain `gymnasium.Env` of several turns. To train on it:

grpo-env train --plugin examples/guess_the_number.py --environment guess_the_number \
    --max-new-tokens 8 --cut-off score --learning-rate 1e-5 --kl-coef 0 --steps 20
"""

import re
from typing import Any

import gymnasium

import grpo_env


@grpo_env.environment
class GuessTheNumber(gymnasium.Env[str, str]):
    """Find a number in three guesses, being told "higher" or "lower" after each."""

    def __init__(self, largest: int = 7) -> None:
        self.largest = largest

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        self.secret, self.guesses = int(self.np_random.integers(1, self.largest + 1)), 0
        return f"Guess my number from 1 to {self.largest}. Reply with one number.", {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self.guesses += 1
        numbers = [int(number) for number in re.findall(r"\d{1,6}", action)]
        if numbers == [self.secret]:
            return "Right.", 1.0, True, False, {"is_success": True}
        hint = "Reply with one number." if len(numbers) != 1 else "Higher." if numbers[0] < self.secret else "Lower."
        return hint, 0.0, False, self.guesses == 3, {"is_success": False}
