"""Show which device, sampler and sandbox would be used here, and how to get what is missing.

With --train, prove them: train a small random model, and check the gradient, the sampler and a resume. Under torchrun
it proves those processes. It downloads nothing, and exits 1 if a check fails. A vLLM server holds another model, so
prove its machine there, with --sampler vllm.
"""

import argparse
import importlib.util
import platform
import tempfile
from pathlib import Path

from grpo_env import __version__
from grpo_env.cli.flags import add_flags, given
from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost
from grpo_env.training.config import GRPOConfig

_EXTRAS = {"vllm": "vllm", "peft": "lora", "ray": "ray", "reasoning_gym": "reasoning-gym"}
_EXTRAS |= {"tensorboard": "tensorboard", "wandb": "wandb"}
_SETTINGS = ("device", "precision", "sampler", "parallel", "lora_rank", "gradient_checkpointing", "out")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="Also load this file.")
    parser.add_argument("--train", action="store_true", help="Prove that training works here, in about a minute.")
    add_flags(parser, "with --train", GRPOConfig, _SETTINGS)


def run(args: argparse.Namespace) -> int:
    if args.train:
        return _run_self_test(GRPOConfig(**given(args, _SETTINGS)))
    if given(args, _SETTINGS):
        raise InputError("those settings are for `grpo-env doctor --train`.")
    host = PluginHost(args.plugin)
    _show("grpo-env", f"{__version__}, on Python {platform.python_version()}")
    _show_training()
    _show_sandbox()
    for module, extra in _EXTRAS.items():
        if importlib.util.find_spec(module):
            _show(extra, "installed")
        else:
            _show(extra, f'not installed; in the checkout: pip install ".[{extra}]"')
    _show("plugins", "; ".join(f"{origin} is broken: {error}" for origin, error in host.broken.items()) or "all load")
    return 0


def _show(topic: str, finding: str) -> None:
    print(f"{topic:<15}{finding}", flush=True)


def _run_self_test(config: GRPOConfig) -> int:
    if config.sampler.startswith("http"):
        raise InputError("a server holds a model of another shape than the one that is tried. Use --sampler vllm.")
    from grpo_env.models.loading import choose_device, choose_dtype
    from grpo_env.models.samplers.choice import choose_sampler
    from grpo_env.models.world import joined
    from grpo_env.training.self_test import prove

    with joined(choose_device(config)) as world, tempfile.TemporaryDirectory(dir=_ensure_folder(config.out)) as own:
        findings = list(prove(config, Path(world.gather(own)[0]), world))
        sampler = choose_sampler(config.sampler, world.device)[0]
        world.gather(None)  # the folder goes once all have read it
        if world.is_writer:
            _show(
                "set-up",
                f"{world.size} × {world.device.type}, {choose_dtype(config, world.device)}, the {sampler} sampler",
            )
            for finding in findings:
                _show(finding.topic, {True: "ok: ", False: "FAILED: ", None: ""}[finding.passed] + finding.text)
    return int(any(finding.passed is False for finding in findings))


def _ensure_folder(folder: str | None) -> str | None:
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
    return folder


def _show_training() -> None:
    import torch

    from grpo_env.models.loading import choose_device, choose_dtype
    from grpo_env.models.samplers.choice import choose_sampler

    try:
        device = choose_device(GRPOConfig())
    except InputError as error:
        return _show("device", str(error))
    detail = (
        f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}"
        if device.type == "cuda"
        else f"{torch.get_num_threads()} threads"
    )
    _show(
        "device",
        f"{device.type} ({detail}), {choose_dtype(GRPOConfig(), device)}, torch {torch.__version__}",
    )
    if torch.backends.mps.is_available():
        _show("", "there is an Apple GPU. Prove it with `doctor --train --device mps`, and then train with that flag")
    elif device.type == "cpu" and not torch.version.cuda:
        _show("", "this build of torch has no CUDA; for an NVIDIA GPU, install one that has")
    _show("sampler", "{} ({})".format(*choose_sampler("auto", device)))
    return None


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
