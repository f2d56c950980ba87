"""Faster matrix products for linear layers in fp32 on a CPU.

torch's default kernel is slow for the few rows of a decoding step, and on AMD's processors for any number of rows.
Which one is best is measured once and cached. Kernels round differently, so a run records its choice and a resume
repeats it.
"""

import contextlib
import functools
import json
import platform
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from grpo_env.models.loading import cache_folder
from grpo_env.runs.atomic import atomically

Kernel = Literal["default", "transposed", "onednn"]
Product = Callable[[Tensor], Tensor]

TYPICAL_ROWS = 16
LEAST_GAIN = 1.05


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`. It reads a transposed `weight` in place, and copies transposed `rows`."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return output


class _OnednnLinear(torch.autograd.Function):
    """A linear layer whose product, and the two of its gradient, all run on oneDNN."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return _onednn(rows, weight, bias)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        rows, weight = context.saved_tensors
        needs_rows, needs_weight, needs_bias = context.needs_input_grad
        gradient = outer[0].flatten(0, -2).contiguous()
        return (
            _onednn(gradient, weight.T).view_as(rows) if needs_rows else None,
            _onednn(gradient.T, rows.flatten(0, -2).contiguous().T) if needs_weight else None,
            gradient.sum(0) if needs_bias else None,
        )


def product(kernel: Kernel, weight: Tensor, bias: Tensor | None) -> Product:
    """A product for weights that will not change while it is used, so they may be repacked."""
    if kernel == "onednn":
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), TYPICAL_ROWS)
        return lambda rows: _onednn(rows, packed, bias)
    if kernel == "default":
        return lambda rows: functional.linear(rows, weight, bias)

    def transposed(rows: Tensor) -> Tensor:
        output: Tensor = (weight @ rows.flatten(0, -2).T).T.contiguous().unflatten(0, rows.shape[:-1])
        return output if bias is None else output + bias

    return transposed


@contextlib.contextmanager
def replaced(layer: nn.Module, forward: Callable[..., Tensor]) -> Iterator[None]:
    """Have a layer run `forward` in place of its class's."""
    vars(layer)["forward"] = forward
    try:
        yield
    finally:
        del vars(layer)["forward"]


@contextlib.contextmanager
def decoding(model: nn.Module, kernel: Kernel) -> Iterator[None]:
    """Run the model's linear layers on `kernel` inside the block, in which the weights must not change."""
    with contextlib.ExitStack() as stack:
        for layer in _linear_layers(model) if kernel != "default" else ():
            stack.enter_context(replaced(layer, product(kernel, layer.weight, layer.bias)))
        yield


@contextlib.contextmanager
def training(model: nn.Module, kernel: Kernel) -> Iterator[None]:
    """The same with gradients. For the update's hundreds of rows, only oneDNN's kernel gains on the default."""

    def forward(layer: nn.Linear, rows: Tensor) -> Tensor:
        linear = _OnednnLinear.apply if rows.numel() else functional.linear  # an expert may be given no rows
        output: Tensor = linear(rows, layer.weight, layer.bias)
        return output

    with contextlib.ExitStack() as stack:
        for layer in _linear_layers(model) if kernel == "onednn" else ():
            stack.enter_context(replaced(layer, functools.partial(forward, layer)))
        yield


def _linear_layers(model: nn.Module) -> list[nn.Linear]:
    return [layer for layer in model.modules() if type(layer) is nn.Linear and "forward" not in vars(layer)]


def choose(setting: Kernel | Literal["auto"], device: torch.device, dtype: torch.dtype) -> Kernel:
    if device.type != "cpu" or dtype != torch.float32:
        return "default"
    return _fastest_here() if setting == "auto" else setting


@functools.cache
def _fastest_here() -> Kernel:
    cache = cache_folder() / "matmul.json"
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
            products = [product(kernel, weight, None) for weight in weights]
            for _ in range(5):
                started = time.perf_counter()
                for each in products:
                    each(rows)
                seconds[kernel] = min(seconds.get(kernel, float("inf")), time.perf_counter() - started)
    return seconds
