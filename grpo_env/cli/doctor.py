"""Show which device, sampler and sandbox would be used here, and how to get what is missing."""

import argparse
import importlib.util
import platform

from grpo_env import __version__
from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost

_EXTRAS = {"vllm": "vllm", "peft": "lora", "tensorboard": "tensorboard", "wandb": "wandb"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="Also load this file.")


def run(args: argparse.Namespace) -> int:
    host = PluginHost(args.plugin)
    _show("grpo-env", f"{__version__}, on Python {platform.python_version()}")
    _show_training()
    _show_sandbox()
    for module, extra in _EXTRAS.items():
        _show(
            extra,
            "installed"
            if importlib.util.find_spec(module)
            else f'not installed; in the checkout: pip install ".[{extra}]"',
        )
    _show("plugins", "; ".join(f"{origin} is broken: {error}" for origin, error in host.broken.items()) or "all load")
    return 0


def _show(topic: str, finding: str) -> None:
    print(f"{topic:<13}{finding}", flush=True)


def _show_training() -> None:
    import torch

    from grpo_env.training.config import GRPOConfig
    from grpo_env.training.model.loading import choose_device, choose_dtype
    from grpo_env.training.samplers.choice import choose_sampler

    device = choose_device(GRPOConfig())
    detail = (
        f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}"
        if device.type == "cuda"
        else f"{torch.get_num_threads()} threads"
    )
    _show(
        "device",
        f"{device.type} ({detail}), {choose_dtype(GRPOConfig(), device)}, torch {torch.__version__}",
    )
    if device.type == "cpu" and not torch.version.cuda:
        _show("", "this build of torch has no CUDA; for an NVIDIA GPU, install one that has")
    _show("sampler", "{} ({})".format(*choose_sampler("auto", device)))


def _show_sandbox() -> None:
    from grpo_env.plugins.code.verifier import open_sandbox

    try:
        with open_sandbox(None, {}, workers=1) as sandbox:
            works = sandbox.run("print(6 * 7)").stdout == "42\n"
    except InputError as error:
        return _show("sandbox", f"none: {error}")
    _show("sandbox", f"{sandbox.backend}, Python {sandbox.python}; a test program {'ran' if works else 'FAILED'}")
    for name, why in sandbox.passed_over.items():
        _show("", f"{name} is not used: {why}")
    return None
