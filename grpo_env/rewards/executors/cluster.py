"""Runs a verifier on the nodes of an existing Ray cluster.

Each node runs it just as this machine would, so verdicts and timeouts are the same. A task goes to a node once, and
later calls only name it. The calls of a node that is lost are made again on another.
"""

import contextlib
import hashlib
import json
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from grpo_env.awaiting import in_thread
from grpo_env.errors import InputError, describe
from grpo_env.replies.families import added_families
from grpo_env.rewards.call import Call, Failure, Result, Submission
from grpo_env.rewards.executors.budget import Slots
from grpo_env.rewards.executors.node import Node
from grpo_env.rewards.executors.worker import Packed
from grpo_env.rewards.verdict import Cause
from grpo_env.stored import Stored
from grpo_env.task import Task
from grpo_env.terminal import stdout_to_stderr, warn

CALLS_FOR_EACH_CORE = 2  # one at work, and one on its way
WAITING_CALLS = 64  # of an async verifier
MOST_ROWS, MOST_ROWS_OF_A_BATCH = 4, 64
MOST_LOSSES = 4  # of one call: more means that the call itself brings nodes down
LOOK_EVERY_SECONDS, PATIENCE_SECONDS = 2, 60


@dataclass(eq=False)
class _Remote:
    id: str
    address: str
    cores: int
    actor: Any
    loading: Any
    sent: dict[bytes, Any] = field(default_factory=dict)  # for each task's digest, the call that carries the task
    calls: int = 0


class Cluster:
    def __init__(self, pack: Callable[[], Packed], call: Call, concurrency: int | None) -> None:
        self._pack, self._ray = pack, connect_to_ray()
        if not (cores := sum(self._alive().values())):
            raise InputError("the Ray cluster has no node with a CPU. Add one with `ray start --address ...`.")
        self.width: int = concurrency or max(CALLS_FOR_EACH_CORE * cores, WAITING_CALLS * call.is_async)
        self.rows_at_once: int | None = MOST_ROWS_OF_A_BATCH if call.is_batch else MOST_ROWS
        self._slots, self._lock = Slots(self.width), threading.Lock()
        self._packed: Packed | None = None
        self._nodes: dict[str, _Remote] = {}
        self._looked = -math.inf

    async def run(self, calls: Sequence[Sequence[Submission]], alone: bool = False) -> list[Result]:
        async with self._slots.take(alone):
            return await in_thread(self._run_anywhere, calls, alone)

    def _run_anywhere(self, calls: Sequence[Sequence[Submission]], alone: bool) -> list[Result]:
        """Ray's own retries would wait for the same node, since each actor is tied to one."""
        digests = {id(each.task): _digest(each.task) for call in calls for each in call}
        tasks = {digests[id(each.task)]: each.task for call in calls for each in call}
        named = [[(each.completion, digests[id(each.task)], each.messages) for each in call] for call in calls]
        for _ in range(MOST_LOSSES):
            node = self._choose(tasks)
            if node is None:
                break
            try:
                return self._run_on(node, tasks, named, alone)
            except self._ray.exceptions.RayError as error:
                self._lose(node, error)
        return [Failure(Cause.UNRESPONSIVE, "no node of the Ray cluster answered")] * len(calls)

    def notes(self) -> list[str]:
        found = []
        for node in list(self._nodes.values()):
            with contextlib.suppress(self._ray.exceptions.RayError):
                notes = self._ray.get(node.actor.notes.remote(), timeout=LOOK_EVERY_SECONDS)
                found += [f"on {node.address}: {note}" for note in notes]
        return found

    def close(self) -> None:
        with self._lock:
            nodes, self._nodes, self._packed, self._looked = self._nodes, {}, None, -math.inf
        for node in nodes.values() if self._ray.is_initialized() else ():
            self._ray.wait([node.actor.close.remote()], timeout=10)
            self._ray.kill(node.actor)

    def _run_on(self, node: _Remote, tasks: Mapping[bytes, Task], calls: object, alone: bool) -> list[Result]:
        try:
            if problem := self._ray.get(node.loading):
                raise InputError(f"the verifier cannot be loaded on the Ray node {node.address}: {problem}")
            with self._lock:
                for digest in tasks.keys() - node.sent.keys():
                    large = {
                        name: each.data() for name, each in tasks[digest].columns.items() if isinstance(each, Stored)
                    }
                    node.sent[digest] = node.actor.keep.remote(digest, tasks[digest], large)
            self._ray.get([node.sent[digest] for digest in tasks])
            results: list[Result] | InputError = self._ray.get(node.actor.run.remote(calls, alone, added_families()))
        finally:
            with self._lock:
                node.calls -= 1
        if isinstance(results, InputError):
            raise results
        return results

    def _choose(self, tasks: Mapping[bytes, Task]) -> _Remote | None:
        """A node with a free core that has these tasks, or else the least busy. With none, it waits for one to join."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with self._lock:
                self._look_for_nodes()
                if nodes := self._nodes.values():
                    node = min(nodes, key=lambda n: (n.calls // n.cores, not tasks.keys() <= n.sent.keys(), n.calls))
                    node.calls += 1
                    return node
            time.sleep(LOOK_EVERY_SECONDS)
        return None

    def _look_for_nodes(self) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if time.monotonic() - self._looked < LOOK_EVERY_SECONDS:
            return
        self._looked, self._packed = time.monotonic(), self._packed or self._pack()
        for (id_, address), cores in self._alive().items():
            if id_ not in self._nodes:
                place = NodeAffinitySchedulingStrategy(id_, soft=False)
                kind = self._ray.remote(num_cpus=0, max_concurrency=self.width + 4, scheduling_strategy=place)(Node)
                actor = kind.remote()
                loading = actor.load.remote(*self._packed.contents, cores)
                self._nodes[id_] = _Remote(id_, address, cores, actor, loading)

    def _alive(self) -> dict[tuple[str, str], int]:
        """The cores of each node that has any, by its id and address."""
        nodes = (node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
        return {(node["NodeID"], node["NodeManagerAddress"]): math.ceil(node["Resources"]["CPU"]) for node in nodes}

    def _lose(self, node: _Remote, error: Exception) -> None:
        with self._lock:
            if self._nodes.get(node.id) is node:
                del self._nodes[node.id]
                self._looked = time.monotonic() + 5 * LOOK_EVERY_SECONDS * bool(self._nodes)  # Ray may not know yet
                warn(f"the Ray node {node.address} was lost, and its calls are made again ({describe(error)[:300]})")


def _digest(task: Task) -> bytes:
    """A large column is on disk, and shows here as a digest of its own."""
    return hashlib.sha256(json.dumps(vars(task), default=_pickled).encode()).digest()


def _pickled(value: object) -> str:
    return bytes(cloudpickle.dumps(value)).hex()


def connect_to_ray() -> Any:
    """The `ray` module, connected to the cluster that is running or that $RAY_ADDRESS names."""
    try:
        import ray
    except ImportError:
        raise InputError('--executor ray needs Ray. Run pip install ".[ray]" in the grpo-env checkout.') from None
    if not ray.is_initialized():
        try:
            with stdout_to_stderr():
                ray.init(os.environ.get("RAY_ADDRESS") or "auto", log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise InputError(
                f"no Ray cluster was found ({describe(error)[:200]}). "
                "Start one with `ray start --head`, or set RAY_ADDRESS."
            ) from None
    return ray
