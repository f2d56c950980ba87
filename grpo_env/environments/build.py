"""Builds an environment from settings."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from grpo_env.data.tasks import TaskData
from grpo_env.environments.benchmarks import EvalSource, eval_sources
from grpo_env.environments.environment import Environment, Resolved
from grpo_env.environments.gym_adapter import GymAdapter
from grpo_env.environments.mixture import Mixture
from grpo_env.environments.selection import select_tasks
from grpo_env.environments.settings import EnvironmentSettings, RubricSettings
from grpo_env.environments.task_set import TaskSet
from grpo_env.environments.template import Template
from grpo_env.environments.toolbox import Toolbox, with_tools
from grpo_env.environments.wrapper import layers
from grpo_env.errors import InputError, describe_plugin_error, unknown
from grpo_env.registry.binding import check_options, option_names
from grpo_env.registry.hooks import TRAINER_KINDS, Definition, Kind
from grpo_env.registry.host import PluginHost
from grpo_env.rewards.criterion import Criterion, CriterionLike, inheriting, name_and_weight
from grpo_env.rewards.executors.processes import WorkerPool
from grpo_env.rewards.rubric import Rubric


def make(
    source: TaskData | gymnasium.Env[Any, Any] | None = None, /, reward_fn: Definition | None = None, **settings: Any
) -> Environment:
    """Make an environment from a registered name, a data file, a list of prompts or rows, or a `gymnasium.Env`.

    `settings` are those of a recipe:

        make("arithmetic", level=2)
        make("data.csv", verifier="math")
        make(prompts, reward_fn=f, tools=[g])
        make(environment=["arithmetic:3", "countdown"])
    """
    return build(*read_arguments(source, reward_fn, **settings))


def read_arguments(
    source: TaskData | gymnasium.Env[Any, Any] | None, /, reward_fn: Definition | None = None, **settings: Any
) -> tuple[EnvironmentSettings, TaskSet | gymnasium.Env[Any, Any] | None]:
    """The arguments of `make`, as those of `build`."""
    if isinstance(source, Path) or (isinstance(source, str) and ("/" in source or Path(source).suffix[1:].isalpha())):
        settings["data"], source = source, None
    elif isinstance(source, str):
        settings["environment"], source = source, None
    if "tools" in settings:
        settings["tool"] = settings.pop("tools")
    chosen = EnvironmentSettings(**settings)
    if reward_fn is not None:
        chosen = chosen.replace(verifier=[reward_fn, *chosen.verifier])
    return chosen, source if source is None or isinstance(source, gymnasium.Env) else TaskSet(source, ())


def build(settings: EnvironmentSettings, base: TaskSet | gymnasium.Env[Any, Any] | None = None) -> Environment:
    host, pool = PluginHost(settings.plugin), functools.cache(WorkerPool)
    sources = eval_sources(settings.eval_data, host.names("environment"))
    held_out = next((each for each in sources if not each.is_environment), None)
    own = settings.replace(eval_data=held_out and held_out.source)
    env, owners = _build_members(own, host, pool, base)
    benchmarks = {}
    for source in (each for each in sources if each is not held_out):
        theirs = _benchmark_settings(own, source, base)
        benchmarks[source.name], more = _build_members(theirs, host, pool, None if source.is_environment else base)
        owners |= more
    _check_owners(settings, owners | {name for kind in TRAINER_KINDS for name in host.names(kind)}, owners)
    before = env.resolved  # an environment that was made once may be given again
    env.resolved = Resolved(
        settings=settings if base is None else None,
        host=host,
        options={**before.options, **settings.option},
        benchmarks={**before.benchmarks, **benchmarks},
        held_out_name=held_out.name if held_out else before.held_out_name,
    )
    return env


def _build_members(
    settings: EnvironmentSettings,
    host: PluginHost,
    pool: Callable[..., WorkerPool],
    base: TaskSet | gymnasium.Env[Any, Any] | None,
) -> tuple[Environment, set[str]]:
    """The environment, and the names of all that is in it and takes options."""
    members = [_member(settings, entry) for entry in settings.environment or [{}]]
    if len(members) > 1 and settings.data:
        raise InputError("`data` cannot replace the tasks of a mixture. Set it inside one [[environment]] table.")
    built = [_build_one(each, host, pool(each.settings.workers, each.settings.executor), base) for each in members]
    env = built[0] if len(built) == 1 else Mixture(built, [member.weight for member in members])
    env.resolved = dataclasses.replace(env.resolved, host=host)
    owners = {name for member in members for name in (member.name or "", *member.settings.wrapper)}
    owners |= {name for one in built if one.rubric for name in one.rubric.verifiers}
    owners |= {name for one in built for layer in layers(one) if isinstance(layer, Toolbox) for name in layer.tools}
    return env, owners - {""}


def _benchmark_settings(settings: EnvironmentSettings, source: EvalSource, base: object) -> EnvironmentSettings:
    """An environment brings its own rubric and template. A file is played just as the training tasks are."""
    if source.is_environment:
        shared = {name: getattr(settings, name) for name in ("sandbox", "workers", "executor", "system_prompt")}
        options = {key: value for key, value in settings.option.items() if key.startswith(f"{source.source}.")}
        return EnvironmentSettings(environment=[source.source], option=options, **shared)
    if len(settings.environment) > 1 or isinstance(base, gymnasium.Env):
        raise InputError(
            f"the benchmark {source.name} is a further file, which needs one registered environment to be played in. "
            "Register it as an environment of its own, and give that name to --eval-data."
        )
    return settings.replace(data=source.source, eval_data=source.source, level=[], pass_rate=None)


def build_rubric(settings: RubricSettings, host: PluginHost) -> Rubric:
    rubric = _rubric(settings, settings.verifier, host, WorkerPool(settings.workers, settings.executor))
    _check_owners(settings, set(rubric.verifiers), set(rubric.verifiers))
    return rubric


@dataclasses.dataclass(frozen=True)
class _Member:
    name: str | None
    weight: float
    label: str
    settings: EnvironmentSettings


def _member(settings: EnvironmentSettings, entry: str | Mapping[str, Any]) -> _Member:
    """Read NAME[:WEIGHT], or a table whose own settings override the recipe's."""
    table: dict[str, Any] = dict(
        entry if isinstance(entry, Mapping) else zip(("name", "weight"), name_and_weight(entry), strict=True)
    )
    name, weight, label = table.pop("name", None), table.pop("weight", 1.0), table.pop("label", None)
    if not isinstance(weight, int | float):
        raise InputError(f"the weight of the environment {name!r} must be a number, not {weight!r}.")
    own = settings.replace(**table)
    own = own.replace(option=settings.option | own.option)
    return _Member(name, weight, label or name or (Path(own.data).name if own.data else "custom"), own)


def _build_one(
    member: _Member, host: PluginHost, pool: WorkerPool, base: TaskSet | gymnasium.Env[Any, Any] | None
) -> Environment:
    settings = member.settings
    factory: Any = functools.partial(copy.deepcopy, base)
    if member.name:
        factory, settings = _factory(member.name, settings, host)
        given, base = base, factory()
        if isinstance(given, TaskSet) and isinstance(base, TaskSet):  # as with `data`, its rubric and template stay
            base = dataclasses.replace(base, tasks=given.tasks, held_out=given.held_out, is_test_set=False)
        if not isinstance(base, TaskSet | gymnasium.Env):
            raise InputError(
                f"environment {member.name!r} gave a {type(base).__name__}. Return a TaskSet or a gymnasium.Env."
            )
    if base is None and not settings.data:
        raise InputError("there are no tasks. Name a recipe or an --environment, or give --data and --verifier.")
    if base is None or isinstance(base, TaskSet):
        base = base or TaskSet((), ())
        env = _from_task_set(base, member.label, settings, host, pool)
        settings = settings.replace(tool=settings.tool or list(base.tools))
    elif isinstance(base, Environment):
        env = _with_settings(base, settings, host, pool)
        env.name = member.label if member.name else env.name
        settings = settings.replace(tool=list(dict.fromkeys([*env.own_tools, *settings.tool])))
    elif settings.data or settings.verifier:
        raise InputError("a plain gymnasium.Env makes its own tasks and rewards. Leave out `data` and `verifier`.")
    else:
        env = GymAdapter(factory, member.name and member.label)
    if settings.template is not None:
        env.template = Template.of(settings.template)
    if settings.system_prompt:
        system = "\n\n".join(filter(None, [settings.system_prompt, env.template.system]))
        env.template = dataclasses.replace(env.template, system=system)
    return _wrapped(env, settings, host)


def _from_task_set(
    base: TaskSet, name: str, settings: EnvironmentSettings, host: PluginHost, pool: WorkerPool
) -> Environment:
    rubric = _rubric(settings, inheriting(settings.verifier, base.verifiers) or base.verifiers, host, pool)
    source = select_tasks(settings, base.tasks, base.held_out, rubric, base.is_test_set)
    env = Environment(source.tasks, rubric, held_out=source.held_out, template=base.template, name=name)
    env.task_source, env.demonstrations = source, base.demonstrations
    return env


def _with_settings(env: Environment, settings: EnvironmentSettings, host: PluginHost, pool: WorkerPool) -> Environment:
    """Gives an environment that its plugin or its user has made the rubric and the tasks that the settings ask for."""
    own = env.rubric
    runs_elsewhere = settings.workers or settings.sandbox or settings.executor != "local"
    if settings.verifier:
        env.rubric = _rubric(settings, inheriting(settings.verifier, own.criteria if own else ()), host, pool)
    elif own and (runs_elsewhere or any(map(settings.options_of, own.verifiers))):
        env.rubric = _rubric(settings, own.resolved_criteria(), host, pool)
    if settings.data or settings.eval_data or settings.level or settings.pass_rate or not env.task_source.split:
        held_out = None if not env.held_out and settings.hold_out in ("tenth", "all") else env.held_out
        env.task_source = select_tasks(settings, env.tasks, held_out, env.rubric, read=env.read_tasks)
    return env


def _wrapped(env: Environment, settings: EnvironmentSettings, host: PluginHost) -> Environment:
    """Tools come first, and then each wrapper in the order given."""
    if settings.tool or not any(isinstance(layer, Toolbox) for layer in layers(env)):
        env = with_tools(env, settings.tool, host, settings.options_of, settings.sandbox)
    for name in settings.wrapper:
        wrap = functools.partial(host.find("wrapper", name), env)
        options = settings.options_of(name)
        if settings.sandbox and "sandbox" in option_names("wrapper", wrap):
            options["sandbox"] = settings.sandbox
        env = wrap(**check_options("wrapper", name, wrap, options), **_settings_for("wrapper", wrap, settings))
    return env


def _settings_for(kind: Kind, definition: Definition, settings: EnvironmentSettings) -> dict[str, Any]:
    """A plugin that has this parameter is told of `--data`, `--sandbox`, `--executor` and the rest."""
    return {"environment_settings": settings} if "environment_settings" in option_names(kind, definition) else {}


def _factory(name: str, settings: EnvironmentSettings, host: PluginHost) -> tuple[Any, EnvironmentSettings]:
    """The environment's factory with its options, and the settings that are left for us to apply."""
    definition, options = host.find("environment", name), settings.options_of(name)
    if name in host.names("verifier"):  # one name for both: each takes the options that it knows
        options = {key: value for key, value in options.items() if key in option_names("environment", definition)}
    taken = {f"{name}.{key}" for key in options}
    settings = settings.replace(option={key: value for key, value in settings.option.items() if key not in taken})
    if settings.level and "levels" in option_names("environment", definition):
        options["levels"], settings = settings.level, settings.replace(level=[])
    options = check_options("environment", name, definition, options)
    options |= _settings_for("environment", definition, settings)

    def factory() -> Any:
        try:
            return definition(**options)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the environment {name!r} could not be made: {describe_plugin_error(error)}") from error

    return factory, settings


def _rubric(
    settings: RubricSettings,
    given: Sequence[CriterionLike],
    host: PluginHost,
    pool: WorkerPool,
) -> Rubric:
    criteria = [Criterion.of(item) for item in given]
    criteria = [dataclasses.replace(c, options={**c.options, **settings.options_of(c.name)}) for c in criteria]
    return Rubric(criteria, host=host, workers=pool, shared={"sandbox": settings.sandbox})


def _check_owners(settings: RubricSettings, owners: set[str], suggested: set[str]) -> None:
    for key in settings.option:
        if (owner := key.partition(".")[0]) not in owners:
            raise unknown(f"verifier or environment in the option {key!r}:", owner, suggested)
