import json

from grpo_env.environments.episode import Episode
from grpo_env.evals.report import sampling
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Task

ROOM = 0.02


def sample_of_evaluations(tasks):
    sample = sampling.GroupSample(ROOM)
    for step in range(10):
        for number in range(tasks):
            episode = Episode(Task(f"t{number}", f"Q{number}"), ["word " * 10 * (step + 1)])
            sample.add(Rollout(episode, step=step, split="eval", environment="sums"))
        finished = sample.finish()  # as the report of a run that is still training does
    return finished


def tasks_with_both_ends(sample):
    first, last = ({group["task"] for group in sample.groups if group["step"] == step} for step in (0, 9))
    return first & last


def test_a_sample_keeps_the_first_and_last_evaluation_of_each_held_out_task():
    sample = sample_of_evaluations(30)
    assert len(sample.groups) < sample.total_groups / 2
    assert len(tasks_with_both_ends(sample)) == 30


def test_where_not_all_tasks_fit_it_keeps_both_ends_of_as_many_as_do():
    sample = sample_of_evaluations(300)
    assert 35 <= len(tasks_with_both_ends(sample)) < 300
    size = sum(len(json.dumps(group)) for group in sample.groups)
    assert size <= ROOM * (sampling.BYTES_FOR_ANY + sampling.BYTES_FOR_TASKS)


def test_a_task_in_a_file_keeps_its_id_though_its_row_number_changes():
    first, again, other = (
        Rollout(Episode(Task(str(row), prompt), ["4"])).lasting_id for row, prompt in enumerate("PPQ")
    )
    assert first == again != other
