"""What a verifier asks of whatever runs its calls."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from grpo_env.rewards.call import Result, Submission


class Executor(Protocol):
    width: int
    """How many calls can run at once."""

    rows_at_once: int | None
    """The most submissions that one `run` should be given, or None for no limit."""

    def run(self, calls: Sequence[Sequence[Submission]], alone: bool = False) -> Iterator[Result]:
        """Make the calls one after another, and yield the result of each. Any thread may do this at any time.

        A call's clock starts when its work does. With `alone`, no other call of this verifier runs meanwhile.
        """

    def close(self) -> None:
        """Stop any processes. Running again starts new ones."""
