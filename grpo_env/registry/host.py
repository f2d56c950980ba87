"""The plugin host: loads plugins, and finds what they registered by name.

A plugin that the user named must load. One that is merely installed may be broken without stopping anything that
does not need it.
"""

import contextlib
import inspect
import traceback
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import get_args

import pluggy

from grpo_env import __version__
from grpo_env.errors import InputError, describe, unknown
from grpo_env.registry import hooks
from grpo_env.registry.binding import check_signature
from grpo_env.registry.foreign import written_for
from grpo_env.registry.hooks import Definition, Kind
from grpo_env.registry.plugin_files import PluginFile
from grpo_env.replies import add_family
from grpo_env.terminal import stdout_to_stderr

BUILT_IN = (
    "grpo_env.plugins.builtin",
    "grpo_env.plugins.instructions.wording",
    "grpo_env.plugins.instructions.layout",
    "grpo_env.bridges.openenv.environment",
    "grpo_env.evals.builtin",
    "grpo_env.training.builtin",
    "grpo_env.auditing.probes",
    "grpo_env.auditing.spoiling",
)
# A plugin may not take these names. It replaces a built-in of any other, so that a new one breaks nobody's plugin.
RESERVED_NAMES = frozenset({"math", "code", "format", "exact", "regex", "choice", "length", "arithmetic", "retry"})
_HOW_TO_REGISTER = (
    "Put @grpo_env.verifier above a function (completion, task). A TRL function (completions, **columns) or a verl one "
    "(solution_str, ground_truth) needs no decorator; if another function makes it, write "
    "`reward = grpo_env.from_trl(make_reward(...), name='reward')`."
)
_PLURALS = {"loss": "losses", "curriculum": "curricula", "family": "families"}
HOOKS: dict[Kind, str] = {kind: f"grpo_env_{_PLURALS.get(kind, kind + 's')}" for kind in get_args(Kind)}


@dataclass(frozen=True)
class Entry:
    kind: Kind
    name: str
    definition: Definition
    origin: str

    @property
    def summary(self) -> str:
        return (self.definition.__doc__ or "").strip().partition("\n")[0]


class PluginHost:
    """Holds the built-in plugins, the installed ones, and `plugins`: paths of files, modules or marked objects."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.entries: list[Entry] = []
        self.broken: dict[str, str] = {}
        self.versions = {"built-in": __version__}
        self._unmarked: dict[str, Definition] = {}  # the functions of plugins that have no decorator
        self._manager = pluggy.PluginManager("grpo_env")
        self._manager.add_hookspecs(hooks)
        for module in BUILT_IN:
            self._register(import_module(module), "built-in")
        for point in metadata.entry_points(group="grpo_env"):
            self._add_installed(point)
        for plugin in plugins:
            self.add(plugin)

    def add(self, plugin: object) -> None:
        if isinstance(plugin, str | Path):
            origin = str(plugin)
            if not Path(plugin).is_file():
                raise InputError(f"plugin file {origin} does not exist. Give the path of a .py file.")
            with _blame(origin):
                file = PluginFile.read(Path(plugin))
                plugin = file.load()
            self.versions[origin] = file.version
        else:
            origin = f"object {hooks.name_of(plugin)}"
        members = vars(plugin) if inspect.ismodule(plugin) else {}
        unmarked = {name: each for name, each in members.items() if callable(each) and not hooks.mark_of(each)}
        self._unmarked |= unmarked
        with _blame(origin):
            added = self._register(plugin, origin, may_be_empty=any(map(written_for, unmarked.values())))
        for entry in added:
            self.find(entry.kind, entry.name)  # a clash with what the user named is fatal at once

    def find(self, kind: Kind, name: str) -> Definition:
        found = [entry for entry in self.entries if (entry.kind, entry.name) == (kind, name)]
        if kind == "verifier" and name in self._unmarked and all(entry.origin == "built-in" for entry in found):
            if written_for(self._unmarked[name]):
                found.append(Entry(kind, name, self._unmarked[name], "your plugin"))
            elif not found:
                raise InputError(f"{name} is in your plugin, but is not a verifier. {_HOW_TO_REGISTER}")
        if len(found) > 1 and name not in RESERVED_NAMES:
            found = [entry for entry in found if entry.origin != "built-in"]
        if len(found) > 1:
            raise InputError(
                f"two {kind}s are named {name!r}: from {found[0].origin} and from {found[1].origin}. "
                f"Rename one, for example with @grpo_env.{kind}(name=...), or uninstall it."
            )
        if not found:
            advice = [f"It may be in {origin}, which is broken: {error}" for origin, error in self.broken.items()]
            foreign = [
                each for each, function in self._unmarked.items() if kind == "verifier" and written_for(function)
            ]
            raise unknown(
                kind, name, [*self.names(kind), *foreign], " ".join(advice) or "Load your own with --plugin FILE.py."
            )
        return found[0].definition

    def names(self, kind: Kind) -> list[str]:
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.kind == kind))

    def all(self, kind: Kind) -> dict[str, Definition]:
        return {name: self.find(kind, name) for name in self.names(kind)}

    def _add_installed(self, point: metadata.EntryPoint) -> None:
        origin = f"package {point.dist.name if point.dist else point.name}"
        try:
            with _blame(origin):
                self._register(point.load(), origin)
        except InputError as error:
            self.broken[origin] = str(error).removeprefix(f"{origin}: ")
        else:
            self.versions[origin] = point.dist.version if point.dist else ""

    def _register(self, plugin: object, origin: str, may_be_empty: bool = False) -> list[Entry]:
        found = [Entry(kind, name, definition, origin) for kind, name, definition in self._offers(plugin)]
        if not found and not may_be_empty:
            raise InputError(f"it registers nothing. {_HOW_TO_REGISTER}")
        for entry in found:
            check_signature(entry.kind, entry.name, entry.definition)
            if entry.kind == "family":
                add_family(entry.definition())
        known = {(entry.kind, entry.name, id(entry.definition)) for entry in self.entries}
        distinct = {(entry.kind, entry.name, id(entry.definition)): entry for entry in found}
        new = [entry for key, entry in distinct.items() if key not in known]
        self.entries += new
        return new

    def _offers(self, plugin: object) -> Iterator[tuple[Kind, str, Definition]]:
        """What one plugin's hooks return, and then the objects that its decorators marked."""
        members = {
            name: inspect.getattr_static(plugin, name, None) for name in dir(plugin) if not name.startswith("__")
        }
        self._register_hooks(plugin, members)
        others = [other for _, other in self._manager.list_name_plugin() if other is not plugin]
        for kind, hook in HOOKS.items():
            for offered in self._manager.subset_hook_caller(hook, remove_plugins=others)():
                if not isinstance(offered, Mapping):
                    raise InputError(f"{hook} returned a {type(offered).__name__}. Return a dict of {{name: {kind}}}.")
                yield from ((kind, name, definition) for name, definition in offered.items())
        for member in (plugin, *members.values()):
            if mark := hooks.mark_of(member):
                yield mark.kind, mark.name, typing.cast(Definition, member)

    def _register_hooks(self, plugin: object, members: Mapping[str, object]) -> None:
        """pluggy would pass over a misspelled or unmarked hook in silence."""
        for name, member in members.items():
            implements = self._manager.parse_hookimpl_opts(plugin, name) if inspect.isroutine(member) else None
            if implements is not None and (implements.get("specname") or name) not in HOOKS.values():
                raise unknown("hook", name, HOOKS.values())
            if implements is None and name in HOOKS.values():
                raise InputError(f"{name} is not marked as a hook. Put @grpo_env.hookimpl above it.")
        if not self._manager.is_registered(plugin):
            try:
                self._manager.register(plugin, name=str(id(plugin)))
            except pluggy.PluginValidationError as error:
                raise InputError(f"a hook has the wrong signature; hooks take no arguments. {error}") from None


@contextlib.contextmanager
def _blame(origin: str) -> Iterator[None]:
    """Turn whatever a plugin does while it loads into an error that names it, and keep its prints off stdout."""
    try:
        with stdout_to_stderr():
            yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" at line {frames[0].lineno}" if frames else ""
        raise InputError(f"{origin}: failed to load{where}: {describe(error)}") from error
