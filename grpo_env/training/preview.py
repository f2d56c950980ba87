"""What a run would show the model and pay it for, as `train --dry-run` prints it."""

from collections.abc import Iterator

from grpo_env.environments.environment import Environment
from grpo_env.rewards.criterion import Criterion
from grpo_env.rollouts.codec import Codec
from grpo_env.task import Task


def first_task(env: Environment, seed: int) -> Task:
    return next(env.stream(seed)) if env.tasks else env.held_out[0]


def preview(env: Environment, codec: Codec, seed: int) -> Iterator[str]:
    task = first_task(env, seed)
    yield f"Task {task.id} as the model sees it, in {len(codec.prompt(task).token_ids):,} tokens:"
    yield from ("-" * 40, codec.rendered(task), "-" * 40)
    if task.answer_text:
        yield f"Its gold answer, which the model does not see: {task.answer_text[:200]}"
    longest = codec.check_lengths([*env.tasks, *env.held_out])
    yield f"The longest prompt has {longest:,} tokens, and the model's context {codec.context:,}."
    for member in env.members():
        left_out = f", {len(gone):,} left out" if (gone := member.task_source.left_out) else ""
        yield f"{member.name}: {len(member.tasks):,} training tasks, {len(member.held_out):,} held out{left_out}"
        if rubric := member.rubric:
            yield from (_described(each, each.name == rubric.correctness.name) for each in rubric.criteria)
        else:
            yield "  it gives its own rewards"
    for name, benchmark in env.resolved.benchmarks.items():
        yield f"{name}: {len(benchmark.held_out):,} tasks, only evaluated"


def _described(criterion: Criterion, decides_accuracy: bool) -> str:
    notes = [f"weight {criterion.weight:g}"]
    notes += [f"a gate at {float(criterion.gate):g}"] if criterion.gate else []
    notes += ["it decides accuracy"] if decides_accuracy else []
    return f"  {criterion.name}: {', '.join(notes)}"
