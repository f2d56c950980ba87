"""A model that is loaded here, or a run's checkpoints, as the subject of an evaluation. This file imports torch."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grpo_env.environments.environment import Environment
from grpo_env.errors import InputError
from grpo_env.evals.checkpoints import weights_digest
from grpo_env.evals.continuing import check_same_evaluation, finished_steps, saying_how_to_go_on
from grpo_env.evals.metrics import Metrics
from grpo_env.evals.settings import EvalSettings
from grpo_env.models.loading import Model, ModelSource, has_tokenizer
from grpo_env.models.setup import ModelSetup
from grpo_env.ranks import Ranks
from grpo_env.rollouts.play import Player
from grpo_env.runs.folder import Run
from grpo_env.runs.manifest import Manifest

_SHAPE = ("model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")


class ModelSubject:
    def __init__(self, model: str | Path | Model, settings: EvalSettings, tokenizer: Any = None) -> None:
        self._model, self._settings, self._tokenizer = model, settings, tokenizer
        self.last_step = 0

    def prepare(self, env: Environment, stack: contextlib.ExitStack) -> tuple[str, Ranks, dict[str, Any]]:
        self._env, self._setup = env, ModelSetup(self._model, self._tokenizer, env, self._settings)
        self._world = stack.enter_context(self._setup.joined())
        return self._setup.source.name, self._world, dict(self._settings) | {"matmul": self._setup.settings.matmul}

    def claim(self, run: Run, manifest: Manifest, recipe: str) -> Manifest:
        run.check_new()
        return self._with_prompt(manifest)

    def load(self, run: Run, stack: contextlib.ExitStack) -> None:
        self._player = stack.enter_context(self._setup.loaded_player(self._world))

    @contextlib.contextmanager
    def playing(self, run: Run) -> Iterator[Iterator[tuple[int, Player]]]:
        self._world.say(f"writing to {run.path}")
        yield iter([(0, self._player)])

    def finish(self, run: Run) -> Metrics:
        return {}

    def _with_prompt(self, manifest: Manifest) -> Manifest:
        tasks = self._env.held_out or self._env.tasks
        prompt = self._setup.codec(self._env).rendered(tasks[0]) if tasks else None
        return dataclasses.replace(manifest, rendered_prompt=prompt)


class CheckpointsSubject(ModelSubject):
    """One sampler takes each checkpoint's weights in turn. Steps that the folder already holds are not played again."""

    def __init__(self, name: str, checkpoints: Mapping[int, str], settings: EvalSettings) -> None:
        last = checkpoints[max(checkpoints)]
        super().__init__(last, settings, tokenizer=None if has_tokenizer(last) else checkpoints.get(0))
        self._name, self._checkpoints, self.last_step = name, checkpoints, max(checkpoints)
        self._digests = {str(step): weights_digest(model) for step, model in checkpoints.items()}

    def prepare(self, env: Environment, stack: contextlib.ExitStack) -> tuple[str, Ranks, dict[str, Any]]:
        _, ranks, settings = super().prepare(env, stack)
        last = self._setup.source
        self._sources = {step: ModelSource(model, last.tokenizer) for step, model in self._checkpoints.items()}
        for source in self._sources.values():
            if _shape(source) != _shape(last):
                raise InputError(f"{source.name} and {last.name} are different models. Evaluate each on its own.")
        return self._name, ranks, settings

    def claim(self, run: Run, manifest: Manifest, recipe: str) -> Manifest:
        earlier = run.description().checkpoints if run.manifest.exists() else {}
        if earlier:
            has_results = bool(finished_steps(run))
            check_same_evaluation(run, manifest, recipe, has_results)
            if has_results and run.description().rewards != manifest.rewards:
                raise InputError(f"{run.path} holds an evaluation under another reward. Choose a new --out.")
        else:
            run.check_new()
        for step in map(str, finished_steps(run)):
            if self._digests.get(step, earlier[step]) != earlier[step]:
                raise InputError(f"{run.path} holds an evaluation of other weights at step {step}. Choose a new --out.")
        self.last_step = max([self.last_step, *finished_steps(run)])
        manifest = dataclasses.replace(manifest, checkpoints=earlier | self._digests, reruns_from_config=False)
        return self._with_prompt(manifest)

    def load(self, run: Run, stack: contextlib.ExitStack) -> None:
        if left := self._steps_left(run):
            self._loaded_step = left[0]
            self._sampler = stack.enter_context(self._setup.loaded_sampler(self._world, self._sources[left[0]]))

    @contextlib.contextmanager
    def playing(self, run: Run) -> Iterator[Iterator[tuple[int, Player]]]:
        left = self._steps_left(run)
        done = len(self._checkpoints) - len(left)
        self._world.say(f"going on in {run.path}, with {done} checkpoints done" if done else f"writing to {run.path}")
        with saying_how_to_go_on(f"To go on from there, give the same command with --out {run.path}"):
            yield self._players(left)

    def _players(self, steps: list[int]) -> Iterator[tuple[int, Player]]:
        for number, step in enumerate(steps, 1):
            self._world.say(f"step {step:,} ({number} of {len(steps)}): {self._checkpoints[step]}")
            if step != self._loaded_step:
                self._setup.give_weights(self._sampler, self._sources[step])
            yield step, self._setup.player(self._sampler)

    def _steps_left(self, run: Run) -> list[int]:
        return sorted(self._checkpoints.keys() - finished_steps(run))


def _shape(source: ModelSource) -> list[object]:
    return [getattr(source.config.get_text_config(), name, None) for name in _SHAPE]
