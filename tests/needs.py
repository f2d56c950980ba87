"""Tests that need something outside Python skip without it, unless $GRPO_ENV_REQUIRE names it."""

import functools
import importlib.util
import os
import time
from pathlib import Path

import psutil
import pytest

from grpo_env.sandbox import Sandbox, SandboxError

ROOT = Path(__file__).parent.parent


def need(name, is_present, reason):
    if not is_present:
        (pytest.fail if name in os.environ.get("GRPO_ENV_REQUIRE", "").split(",") else pytest.skip)(reason)


def backend_or_skip(name):
    try:
        with Sandbox(name, workers=1) as sandbox:
            return sandbox.backend
    except SandboxError as error:
        hint = " (these tests use the engine that DOCKER_HOST names)" if name == "docker" else ""
        return need(name.replace("auto", "bubblewrap"), False, f"{error}{hint}")


@functools.cache
def _has_packages(backend):
    with Sandbox(backend, workers=1) as sandbox:
        return not sandbox.run("import numpy, pytest, sortedcontainers, shutil; assert shutil.which('g++')").failure


def need_in_sandbox(backend):
    need("packages", _has_packages(backend), "the sandbox needs numpy, pytest, sortedcontainers and g++")


def need_model(name):
    import transformers

    try:
        transformers.AutoConfig.from_pretrained(name)
    except OSError:
        need("models", False, f"{name} cannot be downloaded")
    return name


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def need_package(name):
    need(name, importlib.util.find_spec(name), f"{name} is not installed")
