"""The calls that only a GPU can run, made against vLLM's own classes with NCCL alone left out."""

import importlib.util
import inspect
import json
from unittest import mock

import pytest
import torch

from grpo_env import GRPOConfig
from grpo_env.models.loading import ModelSource
from grpo_env.models.samplers.vllm import engine, transfer
from grpo_env.models.weights import Weights
from grpo_env.models.world import World
from tests.needs import need


@pytest.fixture(scope="module", autouse=True)
def vllm():
    need("vllm", importlib.util.find_spec("vllm"), "vLLM is not installed")


def test_a_broadcast_sends_every_weight_by_routes_that_the_server_has(model, monkeypatch):
    from vllm.distributed.weight_transfer import nccl_engine
    from vllm.entrypoints.rl.online.api_router import router

    calls, sent = [], {}

    def call(method, path, retries=0, **request):
        calls.append((method, path, json.loads(json.dumps(request.get("json")))))
        return {"world_size": 1}

    monkeypatch.setattr(nccl_engine, "open_trainer_endpoint", lambda info: mock.Mock())
    monkeypatch.setattr(nccl_engine, "packed_nccl_broadcast_producer", lambda iterator, **_: sent.update(iterator))
    monkeypatch.setattr(nccl_engine.NCCLTrainerWeightTransferEngine, "_post_send_sync", lambda self: None)
    monkeypatch.setattr(transfer, "_address_seen_from", lambda url: ("127.0.0.1", 1))
    monkeypatch.setattr(transfer.Files, "send", lambda self, weights: None)
    client, world = mock.Mock(call=call), World(torch.device("cpu"))
    weights = Weights(ModelSource(model), torch.float32)
    broadcast = transfer.Broadcast(client, transfer.Files(client, torch.bfloat16, world), world)
    broadcast.send(weights)
    broadcast.send(weights)
    broadcast.close()
    assert sent.keys() == dict(weights.as_in_checkpoints()).keys()
    assert {(method, path) for method, path, _ in calls} <= {(m, r.path) for r in router.routes for m in r.methods}
    bodies = {path: body for _, path, body in calls}
    assert nccl_engine.NCCLWeightTransferInitInfo(**bodies["/init_weight_transfer_engine"]["init_info"]).world_size == 2
    assert nccl_engine.NCCLWeightTransferUpdateInfo(**bodies["/update_weights"]["update_info"]).names == list(sent)


def test_starting_sleeping_and_waking_fit_the_engines_signatures(model, monkeypatch):
    import vllm

    start = inspect.signature(vllm.LLM).parameters.keys() | inspect.signature(vllm.EngineArgs).parameters.keys()
    monkeypatch.setattr(vllm, "LLM", llm := mock.create_autospec(vllm.LLM))
    llm.return_value.collective_rpc.return_value = [[]]
    world, source = mock.Mock(device=torch.device("cuda"), size=2), ModelSource(model)
    sampler = engine.VllmEngine(source, GRPOConfig(), torch.bfloat16, world, 100)
    sampler.rest()
    sampler.load(Weights(source, torch.float32))
    assert llm.call_args.kwargs.keys() <= start
    made = [name for name, _, _ in llm.return_value.method_calls]
    assert made == ["sleep", "wake_up", "collective_rpc", "wake_up", "reset_prefix_cache"]
