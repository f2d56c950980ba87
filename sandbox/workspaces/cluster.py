"""Spreads workspaces over the nodes of a Ray cluster. Each node builds and runs them as this machine would.

A node's workspaces belong to one actor there. Ray ends that with the job, and they go as they do with any host.
"""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from grpo_env.sandbox.jobs import SandboxError
from grpo_env.sandbox.workspaces.blueprint import Blueprint, Image, WorkspaceLimits, digest_of
from grpo_env.sandbox.workspaces.building import Builds
from grpo_env.sandbox.workspaces.connection import Connection, Request, Response, WorkspaceLost

CALLS_AT_ONCE = 1024  # on one node. Nearly all of them only wait
LOOK_EVERY_SECONDS, SHUNNED_SECONDS = 2, 30


class _Actor:
    """What runs on a node. It returns its errors, since Ray would wrap those that it raised."""

    def __init__(self, make_place: Callable[[], Any]) -> None:
        self._place = make_place()
        self._connections: dict[str, Connection] = {}

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except SandboxError as error:
            return error

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Any:
        return self._place.build(blueprint, limits)

    def start(self, name: str, blueprint: Blueprint, limits: WorkspaceLimits) -> None:
        self._connections[name] = self._place.start(blueprint, limits)

    def execute(self, name: str, request: Request) -> Response:
        return self._connection(name).execute(request)

    def end_processes(self, name: str) -> None:
        self._connection(name).end_processes()

    def close(self, name: str) -> None:
        if connection := self._connections.pop(name, None):
            connection.close()

    def _connection(self, name: str) -> Connection:
        if name not in self._connections:
            raise WorkspaceLost("the workspace has been closed")
        return self._connections[name]


@dataclass(eq=False)
class _Node:
    ray: Any
    actor: Any
    address: str
    cores: float
    workspaces: int = 0
    lost_at: float | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            result = self.ray.get(self.actor.call.remote(method, *arguments))
        except self.ray.exceptions.RayError:
            self.lost_at = time.monotonic()
            raise SandboxError(f"the workspace was lost with the Ray node {self.address}") from None
        if isinstance(result, SandboxError):
            raise result
        return result


class _RemoteConnection:
    def __init__(self, node: _Node, blueprint: Blueprint, limits: WorkspaceLimits, lock: threading.Lock) -> None:
        self._node, self._name, self._lock, self._is_open = node, secrets.token_hex(8), lock, True
        try:
            node.call("start", self._name, blueprint, limits)
        except SandboxError:
            self.close()
            raise

    def execute(self, request: Request) -> Response:
        response: Response = self._node.call("execute", self._name, request)
        return response

    def end_processes(self) -> None:
        self._node.call("end_processes", self._name)

    def close(self) -> None:
        with self._lock:
            if not self._is_open:
                return
            self._is_open = False
            self._node.workspaces -= 1
        with contextlib.suppress(SandboxError):
            self._node.call("close", self._name)


class Cluster:
    """`make_place` is called on each node, to make what runs workspaces there."""

    def __init__(self, ray: Any, make_place: Callable[[], Any]) -> None:
        self._ray, self._make_place = ray, make_place
        self._nodes: dict[str, _Node] = {}
        self._builds, self._lock, self._looked_at = Builds(), threading.Lock(), -float("inf")

    def build(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Image:
        def on_a_node() -> Any:
            with self._lock:
                node = self._least_busy()
            return node.call("build", blueprint, limits)

        key = digest_of(blueprint.image or "", blueprint.context or "", blueprint.user or "", *blueprint.steps)
        return self._builds.once(key, on_a_node)

    def start(self, blueprint: Blueprint, limits: WorkspaceLimits) -> Connection:
        with self._lock:
            node = self._least_busy()
            node.workspaces += 1
        return _RemoteConnection(node, blueprint, limits, self._lock)

    def close(self) -> None:
        with self._lock:
            nodes, self._nodes, self._looked_at = self._nodes, {}, -float("inf")
        for node in nodes.values() if self._ray.is_initialized() else ():
            self._ray.kill(node.actor)

    def _least_busy(self) -> _Node:
        if time.monotonic() - self._looked_at > LOOK_EVERY_SECONDS:
            self._look_for_nodes()
        if not (usable := [node for node in self._nodes.values() if node.lost_at is None]):
            raise SandboxError("no node of the Ray cluster answers")
        return min(usable, key=lambda node: node.workspaces / node.cores)

    def _look_for_nodes(self) -> None:
        """Ray may list a lost node as alive for a while, so such a one is not tried again at once."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._looked_at = time.monotonic()
        alive = {each["NodeID"]: each for each in self._ray.nodes() if each["Alive"] and each["Resources"].get("CPU")}
        for id_, node in list(self._nodes.items()):
            if id_ not in alive or (node.lost_at is not None and self._looked_at - node.lost_at > SHUNNED_SECONDS):
                del self._nodes[id_]
        for id_ in alive.keys() - self._nodes.keys():
            place = NodeAffinitySchedulingStrategy(id_, soft=False)
            kind = self._ray.remote(num_cpus=0, max_concurrency=CALLS_AT_ONCE, scheduling_strategy=place)(_Actor)
            address, cores = alive[id_]["NodeManagerAddress"], alive[id_]["Resources"]["CPU"]
            self._nodes[id_] = _Node(self._ray, kind.remote(self._make_place), address, cores)
