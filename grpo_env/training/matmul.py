"""Faster matrix products for fp32 linear layers on a CPU.

torch's default kernel is slow for the few rows of a decoding step. Which one is best depends on the processor, so it
is measured once and cached. Kernels round differently, so a run records its choice and a resume repeats it.
"""

import contextlib
import functools
import json
import os
import platform
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from grpo_env.runs import atomically

Kernel = Literal["default", "transposed", "onednn"]
Product = Callable[[Tensor], Tensor]

TYPICAL_ROWS = 16
LEAST_GAIN = 1.05


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product


def _for_decoding(kernel: Kernel, weight: Tensor, bias: Tensor | None) -> Product:
    """A product for weights that will not change while it is used, so they may be repacked."""
    if kernel == "onednn":
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), TYPICAL_ROWS)
        return lambda rows: _onednn(rows, packed, bias)
    if kernel == "default":
        return lambda rows: functional.linear(rows, weight, bias)

    def transposed(rows: Tensor) -> Tensor:
        product: Tensor = (weight @ rows.flatten(0, -2).T).T.contiguous().unflatten(0, rows.shape[:-1])
        return product if bias is None else product + bias

    return transposed


class _Linear(torch.autograd.Function):
    """Adds the weight's gradient straight into `.grad`, which saves a matrix the weight's size for each layer."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, kernel: Kernel) -> Tensor:
        context.save_for_backward(rows)
        context.weight = weight
        return (_onednn if kernel == "onednn" else functional.linear)(rows, weight, bias)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, None, Tensor | None, None]:
        [rows], weight, flat = context.saved_tensors, context.weight, outer[0].flatten(0, -2)
        if weight.requires_grad:
            weight.grad.addmm_(flat.T, rows.flatten(0, -2))
        needs_rows, _, needs_bias, _ = context.needs_input_grad
        return (flat @ weight).view_as(rows) if needs_rows else None, None, flat.sum(0) if needs_bias else None, None


def decoding(model: nn.Module, kernel: Kernel) -> contextlib.AbstractContextManager[None]:
    return _replacing(model, kernel, lambda layer: _for_decoding(kernel, layer.weight, layer.bias))


def training(model: nn.Module, kernel: Kernel) -> contextlib.AbstractContextManager[None]:
    """For one process only: DDP and FSDP wait for gradients that this does not hand to autograd."""
    return _replacing(model, kernel, lambda layer: lambda rows: _Linear.apply(rows, layer.weight, layer.bias, kernel))


@contextlib.contextmanager
def _replacing(model: nn.Module, kernel: Kernel, product: Callable[[nn.Linear], Product]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in model.modules() if kernel != "default" else ():
            if type(layer) is nn.Linear and "forward" not in vars(layer):
                vars(layer)["forward"] = product(layer)
                stack.callback(delattr, layer, "forward")
        yield


def choose(setting: Kernel | Literal["auto"], device: torch.device, dtype: torch.dtype) -> Kernel:
    if device.type != "cpu" or dtype != torch.float32:
        return "default"
    return _fastest_here() if setting == "auto" else setting


@functools.cache
def _fastest_here() -> Kernel:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "grpo-env", "matmul.json")
    machine = (
        f"{platform.node()} {torch.backends.cpu.get_cpu_capability()} {torch.__version__} ×{torch.get_num_threads()}"
    )
    known: dict[str, Kernel] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(cache.read_text())
    if machine not in known:
        seconds = measure()
        known[machine] = min(seconds, key=lambda kernel: seconds[kernel] * (1 if kernel == "default" else LEAST_GAIN))
        with contextlib.suppress(OSError), atomically(cache) as path:
            path.write_text(json.dumps(known))
    return known[machine]


def measure() -> dict[Kernel, float]:
    """Seconds for each kernel that works here, on more weights than a cache holds."""
    weights, rows = [torch.full((1536, 576), 0.5) for _ in range(24)], torch.ones(TYPICAL_ROWS, 576)
    seconds: dict[Kernel, float] = {}
    kernels: tuple[Kernel, ...] = ("default", "transposed", "onednn")
    for kernel in kernels:
        with contextlib.suppress(AttributeError, RuntimeError):  # a build of torch without oneDNN
            products = [_for_decoding(kernel, weight, None) for weight in weights]
            for _ in range(5):
                started = time.perf_counter()
                for product in products:
                    product(rows)
                seconds[kernel] = min(seconds.get(kernel, float("inf")), time.perf_counter() - started)
    return seconds
