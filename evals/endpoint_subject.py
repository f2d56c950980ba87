"""A model behind an OpenAI-compatible endpoint, as the subject of an evaluation. It imports no torch."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from grpo_env.endpoint import API_KEY, Endpoint
from grpo_env.environments.environment import Environment
from grpo_env.environments.tools.schemas import with_description
from grpo_env.errors import InputError
from grpo_env.evals.continuing import check_same_evaluation, finished_steps, saying_how_to_go_on
from grpo_env.evals.metrics import Metrics
from grpo_env.evals.settings import EvalSettings
from grpo_env.ranks import Ranks
from grpo_env.rollouts.endpoint_player import EndpointPlayer
from grpo_env.rollouts.play import Player
from grpo_env.runs.folder import Run
from grpo_env.runs.journal import Journal
from grpo_env.runs.manifest import Manifest
from grpo_env.task import prompt_text
from grpo_env.terminal import notice

_AS_SETTINGS = {"temperature": "eval_temperature", "max_tokens": "max_new_tokens"}


class EndpointSubject:
    """In the folder of an unfinished evaluation of the same thing, it goes on from what that one has paid for."""

    last_step = 0

    def __init__(
        self,
        url: str,
        served_model: str,
        settings: EvalSettings,
        concurrency: int = 16,
        retries: int = 5,
        leave_to_endpoint: Sequence[str] = (),
    ) -> None:
        if settings.intervene:
            raise InputError(
                "--intervene has the model go on from the middle of its reply, which an endpoint cannot do."
            )
        self._endpoint = Endpoint(url, served_model, API_KEY, concurrency, settings.server_timeout, retries)
        self._settings, self._concurrency, self._left_to_endpoint = settings, concurrency, list(leave_to_endpoint)

    def prepare(self, env: Environment, stack: contextlib.ExitStack) -> tuple[str, Ranks, dict[str, Any]]:
        """The record holds no value for a setting that is not sent."""
        is_chat = all(member.template.chat and not member.template.prefill for member in env.members())
        if not is_chat and "template" not in self._left_to_endpoint:
            raise InputError(
                "an endpoint applies its own chat template, and cannot open a reply with this template's prefill. "
                "Choose another --template, or give --leave-to-endpoint template."
            )
        shown = (with_description(env.messages(task), env.tools_for(task)) for task in (*env.held_out, *env.tasks))
        self._first_prompt = "\n\n".join(f"{each['role']}: {prompt_text([each])}" for each in next(shown))
        unsent = {_AS_SETTINGS.get(name, name) for name in self._left_to_endpoint}
        return self._endpoint.model, Ranks(), {key: value for key, value in self._settings if key not in unsent}

    def claim(self, run: Run, manifest: Manifest, recipe: str) -> Manifest:
        manifest = dataclasses.replace(manifest, endpoint=self._endpoint.url, left_to_endpoint=self._left_to_endpoint)
        manifest = dataclasses.replace(manifest, rendered_prompt=self._first_prompt)
        if run.journal.exists():
            _check_continues(run, manifest, recipe)
        else:
            run.check_new()
        return manifest

    def load(self, run: Run, stack: contextlib.ExitStack) -> None:
        """The endpoint has loaded the model."""

    @contextlib.contextmanager
    def playing(self, run: Run) -> Iterator[Iterator[tuple[int, Player]]]:
        journal = Journal(run.journal)
        notice(f"going on in {run.path}, with what was already paid for" if len(journal) else f"writing to {run.path}")
        player = EndpointPlayer(self._endpoint, self._concurrency, journal, self._settings, self._left_to_endpoint)
        with saying_how_to_go_on(f"To go on without paying twice, give the same command with --out {run.path}"):
            yield iter([(0, player)])

    def finish(self, run: Run) -> Metrics:
        notice(self._endpoint.usage_as_text())
        left = [*self._left_to_endpoint, *self._endpoint.left_out]
        run.describe(dataclasses.replace(run.description(), left_to_endpoint=left), run.config.read_text("utf-8"))
        return {f"usage/endpoint/{name}": count for name, count in self._endpoint.usage.items()}


def _check_continues(run: Run, now: Manifest, recipe: str) -> None:
    if not run.manifest.exists():  # it was killed as it began
        return
    if finished_steps(run):
        raise InputError(f"{run.path} holds a finished evaluation, which is never changed. Choose a new --out.")
    check_same_evaluation(run, now, recipe, has_results=run.journal.stat().st_size > 0)
