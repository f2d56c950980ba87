"""From a rubric's criteria to verifiers that are ready to score."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from grpo_env.errors import InputError
from grpo_env.registry.binding import option_names
from grpo_env.registry.hooks import Kind
from grpo_env.registry.host import PluginHost
from grpo_env.rewards.criterion import Criterion
from grpo_env.rewards.executors.processes import WorkerPool
from grpo_env.rewards.foreign import adapted
from grpo_env.rewards.verifier import Verifier

# A verifier with one of these parameters is given all the plugins of that kind, by name.
GIVEN_PLUGINS: dict[str, Kind] = {"plugin_readers": "reader", "plugin_constraints": "constraint"}


def load_verifiers(
    criteria: Sequence[Criterion], host: PluginHost | None, workers: int | WorkerPool | None, shared: Mapping[str, Any]
) -> dict[str, Verifier]:
    names = [criterion.name for criterion in criteria]
    if not names:
        raise InputError(
            "a rubric needs a verifier. Name one with --verifier; `grpo-env plugins` lists them. "
            "For tasks that are played in a terminal, give --environment terminal."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the rubric has {twice[0]!r} twice. Remove one, or give each its own `label`.")
    plugins = functools.cache(lambda: host or PluginHost())  # a rubric of plain functions loads none
    pool = workers if isinstance(workers, WorkerPool) else WorkerPool(workers)
    verifiers = {}
    for criterion in criteria:
        given = criterion.verifier
        definition = adapted(plugins().find("verifier", given) if isinstance(given, str) else given)
        accepted = option_names("verifier", definition)
        offered: dict[str, Any] = {"workers": pool.size, **shared}
        offered |= {name: plugins().all(kind) for name, kind in GIVEN_PLUGINS.items() if name in accepted}
        options = {**criterion.options, **{name: offered[name] for name in accepted if offered.get(name) is not None}}
        verifiers[criterion.name] = Verifier(criterion.name, definition, options, criterion.timeout, pool)
    return verifiers
