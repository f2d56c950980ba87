"""What a player asks of a sampler: from token ids to further token ids and their log-probs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Finish = Literal["stop", "length"]
Scheduling = Literal["lockstep", "batched", "concurrent"]
"""When a sampler is called.

lockstep: once every episode that is still going has asked. Rounding depends on a batch's shape, so only this repeats.
batched: whenever it is free, with all the requests that wait.
concurrent: for each request as it comes, from several threads.
"""


@dataclass(frozen=True)
class Request:
    token_ids: tuple[int, ...]
    count: int
    max_tokens: int
    stop: tuple[str, ...] = ()
    may_go_on: bool = False  # a later request may start with these tokens and the sample's


@dataclass(frozen=True)
class Sampling:
    temperature: float  # 0 is greedy
    top_p: float
    end_ids: frozenset[int]


@dataclass(frozen=True)
class Sample:
    token_ids: tuple[int, ...]  # with the end token, or the token that completed a stop string
    logprobs: tuple[float, ...]
    finish: Finish
    weights_step: int | None = None  # where weights can change while episodes go on
    entropy: float | None = None  # of the whole distribution, summed over the tokens. Only under top-p


class Sampler(Protocol):
    scheduling: Scheduling

    def sample(self, requests: Sequence[Request], sampling: Sampling, seed: int) -> list[list[Sample]]:
        """`count` independent samples for each request."""

    def forget(self) -> None:
        """None of the requests so far will go on."""
