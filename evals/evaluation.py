"""Evaluates on the held-out tasks and on each further benchmark, whatever plays them: a sampler or an endpoint."""

import dataclasses
import random
import time
from collections.abc import Callable, Sequence

from grpo_env.environments import screening
from grpo_env.environments.environment import Environment, rubrics_of
from grpo_env.errors import InputError
from grpo_env.evals.intervention import intervene
from grpo_env.evals.metrics import Metrics
from grpo_env.evals.recorder import Recorder
from grpo_env.evals.settings import EvalSettings
from grpo_env.ranks import Ranks
from grpo_env.rollouts.cut_off import rank_cut_offs_last
from grpo_env.rollouts.error_watch import ErrorWatch
from grpo_env.rollouts.play import Draw, Player, play
from grpo_env.rollouts.sampler_player import SamplerPlayer
from grpo_env.runs.folder import Run
from grpo_env.runs.pass_rates import write_pass_rates
from grpo_env.runs.rollout import Group
from grpo_env.task import Task

TASKS_OF_A_TENTH = 200


@dataclasses.dataclass(frozen=True)
class _Benchmark:
    prefixes: Sequence[str]  # of its metrics
    env: Environment
    tasks: Sequence[Task]
    counts: Metrics  # of those tasks, and of the set that they are from
    recorder: Recorder
    errors: ErrorWatch


class Evaluation:
    """Always the same tasks and seeds, so that two steps differ only in their weights.

    In training, too many errors stop the run. An evaluation that stands alone writes each task's pass rate instead.
    """

    def __init__(self, env: Environment, settings: EvalSettings, recorder: Recorder, in_training: bool) -> None:
        self._env, self._settings, self._recorder, self._in_training = env, settings, recorder, in_training
        self._benchmarks: list[_Benchmark] = []
        prefixes = ["eval", f"eval/{env.resolved.held_out_name}"] if env.resolved.held_out_name else ["eval"]
        if tasks := evaluation_tasks(env, settings.eval_tasks, settings.eval_split, in_training):
            self._add(prefixes, env, tasks, settings.eval_split, recorder)
        for name, other in env.resolved.benchmarks.items():
            if tasks := evaluation_tasks(other, settings.eval_tasks, "held-out", in_training=False):
                folder = _benchmark_folder(recorder.run, name, recorder.ranks)
                self._add([f"eval/{name}"], other, tasks, "held-out", Recorder(folder, other, recorder.ranks))

    @property
    def has_tasks(self) -> bool:
        return bool(self._benchmarks)

    def evaluate(self, player: Player, step: int, is_last: bool, announce: Callable[[str], None]) -> Metrics:
        """Plays and records every benchmark, and returns the metrics. `announce` is told what is going on."""
        metrics: Metrics = {}
        held_out: list[Group] = []
        started = time.perf_counter()
        for benchmark in self._benchmarks:
            label = benchmark.prefixes[-1].partition("/")[2] or benchmark.env.name
            announce(f"evaluating on {len(benchmark.tasks):,} tasks of {label}")
            groups = self._play(player, benchmark)
            own = self._record(groups, benchmark, step, is_last)
            metrics |= {f"{prefix}/{name}": value for prefix in benchmark.prefixes for name, value in own.items()}
            if benchmark.env is self._env:
                held_out = groups
        if len(self._benchmarks[0].prefixes) > 1:
            metrics["eval/has_own_name"] = True
        metrics["time/eval"] = time.perf_counter() - started
        if self._settings.intervene and is_last and isinstance(player, SamplerPlayer):
            announce("answering from before each first reflection")
            rollouts = [each for group in held_out for each in group]
            budget = self._settings.max_new_tokens
            self._recorder.intervention(intervene(rollouts, self._env, player.codec(self._env), player.sampler, budget))
        return metrics

    def _add(self, prefixes: list[str], env: Environment, tasks: list[Task], split: str, recorder: Recorder) -> None:
        errors = ErrorWatch(env, recorder.ranks, self._settings.max_error_share, ())
        self._benchmarks.append(_Benchmark(prefixes, env, tasks, _counts(env, split, len(tasks)), recorder, errors))

    def _play(self, player: Player, benchmark: _Benchmark) -> list[Group]:
        settings, ranks = self._settings, self._recorder.ranks
        seeds = random.Random(f"{settings.seed}/eval/0/{ranks.rank}")
        draw = Draw(settings.eval_samples, settings.eval_temperature, seeds)
        env, tasks = benchmark.env, ranks.share(benchmark.tasks)
        at_once = len(tasks)  # an endpoint's player keeps a limit of its own
        if env.most_episodes_at_once and isinstance(player, SamplerPlayer):
            at_once = env.most_episodes_at_once // draw.samples
        waves = [tasks[start : start + max(1, at_once)] for start in range(0, len(tasks), max(1, at_once))]
        return rank_cut_offs_last([group for wave in waves for group in play(player, env, wave, draw)], env)

    def _record(self, groups: Sequence[Group], benchmark: _Benchmark, step: int, is_last: bool) -> Metrics:
        recorded, metrics = benchmark.recorder.rollouts(groups, step, "eval")  # before any error, whose cause they show
        del metrics["teaching_share"]
        metrics["judged"] = sum(each.reward.correct is not None for group in recorded for each in group)
        if self._in_training:
            benchmark.errors.check(groups, step, "eval", 0)
        elif is_last and self._recorder.ranks.is_writer:
            write_pass_rates(benchmark.recorder.run, recorded)
        return metrics | benchmark.counts


def check_there_is_an_evaluation(env: Environment, settings: EvalSettings) -> None:
    has_tasks = env.held_out or env.resolved.benchmarks or settings.eval_split != "held-out"
    if settings.eval_tasks == 0 or not has_tasks:
        raise InputError("there are no held-out tasks to evaluate. Give --eval-data, or --eval-split all.")
    if settings.eval_samples < 2 and any(rubric.scores_groups for rubric in rubrics_of(env)):
        raise InputError(
            "a verifier compares the replies of a group, and each task would get one. Raise --eval-samples."
        )


def check_intervention(env: Environment, settings: EvalSettings) -> None:
    if settings.intervene and not env.is_single_turn:
        raise InputError("--intervene cuts a single reply, and this environment has several turns. Leave it out.")


def evaluation_tasks(env: Environment, most: int | None, split: str, in_training: bool) -> list[Task]:
    """A fixed draw from each member's tasks: the same for every seed, so that runs compare."""
    drawn: list[Task] = []
    for member in env.members():
        tasks = _tasks_in_split(member, split)
        is_own_tenth = in_training and member.task_source.split is not None
        default_limit = TASKS_OF_A_TENTH if is_own_tenth else len(tasks)
        count = min(len(tasks), default_limit if most is None else most)
        is_whole = split != "held-out" and count == len(tasks)
        drawn += tasks if is_whole else random.Random(0).sample(tasks, count)
    return drawn


def _tasks_in_split(env: Environment, split: str) -> list[Task]:
    return {"held-out": env.held_out, "train": env.tasks, "all": [*env.tasks, *env.held_out]}[split]


def _counts(env: Environment, split: str, played: int) -> Metrics:
    gone = [each for each in screening.left_out(env) if split == "all" or each.was_held_out == (split == "held-out")]
    trained = sum(each.kind == screening.TRAINED_ON for each in gone)
    in_set = len(_tasks_in_split(env, split)) + len(gone)
    return {"tasks": played, "tasks_in_set": in_set, "unscorable_tasks": len(gone) - trained, "trained_tasks": trained}


def _benchmark_folder(run: Run, name: str, ranks: Ranks) -> Run:
    folder = run.benchmark(name)
    if ranks.is_writer:
        manifest = dataclasses.replace(run.description(), environment=name, reruns_from_config=False)
        folder.describe(manifest, run.config.read_text("utf-8"))
    return folder
