"""What is checked of the tasks before a model is trained or evaluated on them."""

from collections import Counter

from grpo_env.environments import screening
from grpo_env.environments.environment import Environment, with_benchmarks
from grpo_env.environments.task_source import LeftOut
from grpo_env.errors import InputError
from grpo_env.terminal import notice

SHOWN = 3


def check_tasks(env: Environment, will_train: bool) -> None:
    """The quick checks. The tasks that pass them are what identifies a run's data."""
    for each in with_benchmarks(env):
        screening.leave_out_refused(each)
        _check_enough_is_left(each, is_trained=will_train and each is env)


def screen_tasks(env: Environment, will_train: bool, checks_gold: bool, verbose: bool) -> list[LeftOut]:
    """The checks that take work, such as running each task's reference. Returns all that has been left out."""
    left_out = []
    for each in with_benchmarks(env):
        is_trained = will_train and each is env
        screening.leave_out_failing_when_tried(each, checks_gold)
        if is_trained:
            screening.leave_out_bad_for_training(each)
        _check_enough_is_left(each, is_trained)
        found = screening.left_out(each)
        if verbose and found:
            notice(f"{each.name}: these tasks are left out, and listed in the run: {screening.counts(found)}")
            for one in found[:SHOWN]:
                notice(f"task {one.task.id}: {one.reason}")
        left_out += found
    return left_out


def counted_by_kind(left_out: list[LeftOut]) -> dict[str, int]:
    return dict(Counter(each.kind for each in left_out))


def _check_enough_is_left(env: Environment, is_trained: bool) -> None:
    for member in env.members():
        gone = [each for each in member.task_source.left_out if each.kind != screening.TRAINED_ON]
        if is_trained and not member.tasks and all(each.was_held_out for each in gone):
            raise InputError(
                f"{member.name} is a test set, so all of it is held out. Measure on it with --eval-data {member.name}, "
                "or train on nine tenths of it with --hold-out tenth."
            )
        _refuse_if_most(gone, len(member.tasks) + len(member.held_out))
        if is_trained:
            _refuse_if_most([each for each in gone if not each.was_held_out], len(member.tasks))


def _refuse_if_most(lost: list[LeftOut], kept: int) -> None:
    if len(lost) > kept:
        raise InputError(
            f"{len(lost):,} of {len(lost) + kept:,} tasks would be left out: {screening.counts(lost)}. "
            f"Task {lost[0].task.id}: {lost[0].reason.rstrip('.')}. "
            "Fix the data, or check --verifier and --answer-column; `grpo-env audit` lists them all."
        )
