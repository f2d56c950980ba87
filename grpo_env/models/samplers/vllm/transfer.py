"""The two ways that weights reach a server: vLLM's own broadcast between GPUs, and files over HTTP elsewhere."""

import contextlib
import functools
import importlib.util
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol
from urllib.parse import urlsplit

import safetensors.torch
import torch

from grpo_env.errors import InputError, RunError, describe
from grpo_env.models.samplers.vllm.client import HOW_TO_START, Client
from grpo_env.models.samplers.vllm.extension import ROUTE
from grpo_env.models.samplers.vllm.protocol import check_arrived
from grpo_env.models.weights import Weights
from grpo_env.models.world import World
from grpo_env.terminal import notice

PARCEL_BYTES = 1 << 24


class Transfer(Protocol):
    def send(self, weights: Weights) -> None:
        """All processes call it, since sharded weights take all of them to gather. The writer sends."""

    def close(self) -> None: ...


def choose_transfer(client: Client, setting: str, world: World) -> Transfer:
    try:
        workers = client.on_workers("grpo_env_describe")
    except RunError as error:
        raise InputError(f"{error} It must accept weights. {HOW_TO_START}, from this version of grpo-env.") from None
    files = Files(client, getattr(torch, workers[0]["dtype"]), world)
    if setting == "http" or world.device.type != "cuda":
        return files
    own = world.gather(str(torch.cuda.get_device_properties(world.device).uuid))[0]
    obstacles = {
        "vLLM is not installed beside the trainer": not importlib.util.find_spec("vllm"),
        "the server has no GPU": not workers[0]["gpu"],
        "the server shares the trainer's GPU": own in [worker["gpu"] for worker in workers],
    }
    if obstacle := next((why for why, holds in obstacles.items() if holds), None):
        if world.is_writer:
            notice(f"weights go over HTTP, which is slower than NCCL, since {obstacle}")
        return files
    return Broadcast(client, files, world)


class Files:
    def __init__(self, client: Client, dtype: torch.dtype, world: World) -> None:
        self._client, self._dtype, self._world = client, dtype, world

    def tensors(self, weights: Weights) -> Iterator[tuple[str, torch.Tensor]]:
        for name, tensor in weights.as_in_checkpoints():
            yield name, tensor.to(self._dtype if tensor.is_floating_point() else tensor.dtype).contiguous()

    def send(self, weights: Weights) -> None:
        """One parcel is on its way while the next is packed."""
        if not self._world.is_writer:
            for _ in weights.tensors():
                pass
            return
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(dict[str, Any])
            for number, parcel in enumerate(self._parcels(weights)):
                sent.result()
                sent = thread.submit(self._client.call, "PUT", f"{ROUTE}/{number}", content=parcel)
            sent.result()
        missing = self._client.on_workers("grpo_env_take_files", str(number + 1))
        self._client.call("DELETE", ROUTE)
        check_arrived(missing)

    def close(self) -> None:
        pass

    def _parcels(self, weights: Weights) -> Iterator[bytes]:
        parcel: dict[str, torch.Tensor] = {}
        for name, tensor in self.tensors(weights):
            storages = {each.untyped_storage().data_ptr() for each in parcel.values()}
            tensor = tensor.cpu()
            if parcel and sum(each.nbytes for each in parcel.values()) + tensor.nbytes > PARCEL_BYTES:
                yield safetensors.torch.save(parcel)
                parcel = {}
            parcel[name] = tensor.clone() if tensor.untyped_storage().data_ptr() in storages else tensor
        yield safetensors.torch.save(parcel)


class Broadcast:
    """The first weights go as files, since only that way can say whether every parameter got some."""

    def __init__(self, client: Client, files: Files, world: World) -> None:
        self._client, self._files, self._world = client, files, world
        self._engine: Any = None

    def send(self, weights: Weights) -> None:
        if not self._engine:
            self._files.send(weights)
        try:
            if self._engine:
                self._engine.send_weights()
            else:
                self._engine = self._join(weights)
        except (OSError, RuntimeError, ValueError) as error:
            raise RunError(
                f"NCCL cannot reach the vLLM server ({describe(error)[:300]}). Try --weight-transfer http."
            ) from error

    def close(self) -> None:
        if self._engine and self._world.is_writer:
            with contextlib.suppress(OSError, RuntimeError):
                self._engine.shutdown()

    def _join(self, weights: Weights) -> Any:
        from vllm.distributed.weight_transfer import base, factory, nccl_engine

        tensors = functools.partial(self._files.tensors, weights)
        shapes = [base.ParamMeta(name, tensor.dtype, tuple(tensor.shape)) for name, tensor in tensors()]

        class Source(base.WeightSource):  # type: ignore[misc]
            def metadata(self) -> list[Any]:
                return shapes

            def __iter__(self) -> Iterator[tuple[str, torch.Tensor]]:
                return tensors()

        address, port = _address_seen_from(self._client.url)
        workers = self._client.call("GET", "/get_world_size")["world_size"]
        return factory.WeightTransferTrainerFactory.trainer_init(
            nccl_engine.NCCLTrainerInitInfo(address, port, workers + 1, rank=self._world.rank),
            client=WeightRoutes(self._client),
            source=Source(),
        )


class WeightRoutes:
    """vLLM's `VLLMWeightSyncClient`, by way of our client: the one that vLLM ships can't send a token."""

    def __init__(self, client: Client) -> None:
        self._post = functools.partial(client.call, "POST", retries=0)  # a broadcast can't be received twice

    def init_weight_transfer_engine(self, init_info: dict[str, Any]) -> None:
        self._post("/init_weight_transfer_engine", json={"init_info": init_info})

    def shutdown_weight_transfer_engine(self) -> None:
        self._post("/shutdown_weight_transfer_engine")

    def start_weight_update(self) -> None:
        self._post("/start_weight_update")

    def update_weights(self, update_info: dict[str, Any]) -> None:
        self._post("/update_weights", json={"update_info": update_info})

    def finish_weight_update(self, weight_version: str | None = None) -> None:
        self._post("/finish_weight_update", json=weight_version and {"weight_version": weight_version})


def _address_seen_from(url: str) -> tuple[str, int]:
    """This machine's address on the way to the server, and a port that is free there."""
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port or socket.getservbyname(parts.scheme))) as connection:
        address, family = connection.getsockname()[0], connection.family
    with socket.create_server((address, 0), family=family) as probe:
        return address, probe.getsockname()[1]
