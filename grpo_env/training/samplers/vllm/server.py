"""A vLLM server, by URL. Weights go to it over HTTP, so it needs no disk or process group in common with us."""

import base64
import time
from collections.abc import Iterator, Sequence
from typing import Any

import requests
import safetensors.torch
import torch

from grpo_env.errors import InputError, RunError
from grpo_env.training.config import GRPOConfig
from grpo_env.training.model.loading import ModelSource
from grpo_env.training.model.weights import Weights
from grpo_env.training.samplers.interface import Pace, Request, Sample, Sampling
from grpo_env.training.samplers.vllm.protocol import parameters, seeds, to_sample
from grpo_env.training.world import World

PAUSES = (1, 3)  # seconds before each retry
CONNECT_SECONDS = 10
PARCEL_BYTES = 1 << 26
_HOW_TO_START = "Start it with `grpo-env serve MODEL`"


def check_reachable(url: str) -> None:
    try:
        requests.get(f"{_root(url)}/health", timeout=CONNECT_SECONDS).raise_for_status()
    except requests.RequestException as error:
        raise InputError(
            f"no vLLM server answers at {url} ({type(error).__name__}). {_HOW_TO_START}, and wait until it is up."
        ) from None


class VllmServer:
    """A server that restarts between two requests has lost its weights. The check of the log-prob gap catches that."""

    is_exact = False
    pace: Pace = "requests"

    def __init__(self, source: ModelSource, config: GRPOConfig, dtype: torch.dtype, world: World) -> None:
        self.name, self._source, self._world, self._timeout = (
            _root(config.sampler),
            source,
            world,
            config.server_timeout,
        )
        try:
            self._dtype = getattr(torch, self._rpc("grpo_env_dtype")["results"][0])
        except RunError as error:
            raise InputError(f"{error} It must accept weights. {_HOW_TO_START}.") from None

    def load(self, weights: Weights) -> None:
        for number, parcel in enumerate(self._parcels(weights)):
            if self._world.is_writer:
                self._rpc("grpo_env_receive", str(number), base64.b64encode(safetensors.torch.save(parcel)).decode())
        if self._world.is_writer:
            self._rpc("grpo_env_load", str(number + 1))
            if not self._post("/reset_prefix_cache?reset_running_requests=true", {}).get("success", True):
                raise RunError(
                    f"the vLLM server at {self.name} could not reset its prefix cache. Is another client using it?"
                )
        self._world.gather(None)

    def sample(self, requests: Sequence[Request], sampling: Sampling, seed: int) -> list[list[Sample]]:
        def ask(request: Request, own_seed: int) -> list[Sample]:
            body = parameters(request, sampling, own_seed, self._source) | {
                "prompt": request.token_ids,
                "return_token_ids": True,
            }
            choices = sorted(self._post("/v1/completions", body)["choices"], key=lambda choice: choice["index"])
            return [to_sample(c["token_ids"], c["logprobs"]["token_logprobs"], c["finish_reason"]) for c in choices]

        return list(map(ask, requests, seeds(requests, seed)))

    def rest(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _parcels(self, weights: Weights) -> Iterator[dict[str, torch.Tensor]]:
        parcel: dict[str, torch.Tensor] = {}
        for name, tensor in weights.tensors():
            if sum(each.nbytes for each in parcel.values()) > PARCEL_BYTES:
                yield parcel
                parcel = {}
            parcel[name] = tensor.to(
                "cpu", self._dtype if tensor.is_floating_point() else tensor.dtype, copy=True
            ).contiguous()
        yield parcel

    def _rpc(self, method: str, *args: str) -> dict[str, Any]:
        return self._post("/collective_rpc", {"method": method, "args": args})

    def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        for pause in (*PAUSES, None):
            try:
                reply = requests.post(self.name + path, json=body, timeout=(CONNECT_SECONDS, self._timeout))
            except requests.RequestException as error:
                problem = f"does not answer ({type(error).__name__})"
            else:
                if reply.ok:
                    return dict(reply.json()) if reply.content else {}
                problem = f"refused {path} with {reply.status_code}: {reply.text[:300]}"
                if reply.status_code not in (429, 502, 503, 504):
                    break
            time.sleep(pause or 0)
        raise RunError(f"the vLLM server at {self.name} {problem}.")


def _root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
