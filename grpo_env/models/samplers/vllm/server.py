"""A vLLM server, by URL. It needs no disk in common with us."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from grpo_env.errors import RunError
from grpo_env.models.loading import ModelSource
from grpo_env.models.samplers.vllm.client import Client
from grpo_env.models.samplers.vllm.protocol import parameters, seeds, to_sample
from grpo_env.models.samplers.vllm.transfer import choose_transfer
from grpo_env.models.settings import ModelSettings
from grpo_env.models.weights import Weights
from grpo_env.models.world import World
from grpo_env.rollouts.sampling import Request, Sample, Sampling, Scheduling


class VllmServer:
    """Weights change only between requests, so each sample is of one step's weights, and says which.

    A server that restarts between two requests has lost its weights. The check of the log-prob gap catches that.
    """

    is_exact = False
    scheduling: Scheduling = "concurrent"

    def __init__(self, source: ModelSource, config: ModelSettings, world: World) -> None:
        self._source, self._world = source, world
        self._client = Client(config.sampler, config.server_timeout)
        self.name = self._client.url
        self._transfer = choose_transfer(self._client, config.weight_transfer, world)
        self._condition = threading.Condition()
        self._requests = 0
        self._is_loading = False
        self._is_closed = False
        self._weights_step = 0

    def load(self, weights: Weights) -> None:
        with self._condition:
            self._is_loading = True
            self._condition.wait_for(lambda: not self._requests)
        self._world.gather(None)
        self._transfer.send(weights)
        reset: dict[str, Any] = {"params": {"reset_running_requests": "true"}, "json": {}}
        if self._world.is_writer and not self._client.call("POST", "/reset_prefix_cache", **reset).get("success", True):
            raise RunError(
                f"the vLLM server at {self.name} could not reset its prefix cache. Is another client using it?"
            )
        self._world.gather(None)
        with self._condition:
            self._is_loading, self._weights_step = False, weights.step
            self._condition.notify_all()

    def sample(self, requests: Sequence[Request], sampling: Sampling, seed: int) -> list[list[Sample]]:
        with self._holding_weights():
            return [self._ask(each, sampling, own) for each, own in zip(requests, seeds(requests, seed), strict=True)]

    def forget(self) -> None:
        """The server manages its own cache."""

    def rest(self) -> None:
        pass

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._transfer.close()

    def _ask(self, request: Request, sampling: Sampling, seed: int) -> list[Sample]:
        body = parameters(request, sampling, seed, self._source) | {
            "prompt": request.token_ids,
            "return_token_ids": True,
        }
        choices = sorted(self._client.call("POST", "/v1/completions", json=body)["choices"], key=lambda c: c["index"])
        samples = (
            to_sample(c["token_ids"], c["logprobs"]["token_logprobs"], c["finish_reason"], request, self._source)
            for c in choices
        )
        return [dataclasses.replace(sample, weights_step=self._weights_step) for sample in samples]

    @contextlib.contextmanager
    def _holding_weights(self) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: self._is_closed or not self._is_loading)
            if self._is_closed:
                raise RunError("the run has ended.")
            self._requests += 1
        try:
            yield
        finally:
            with self._condition:
                self._requests -= 1
                self._condition.notify_all()
