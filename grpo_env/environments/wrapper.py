"""The base of environments that add turns to another."""

from grpo_env.environments.base import Environment


class Wrapper(Environment):
    """An environment with the tasks, rubric and template of another."""

    def __init__(self, inner: Environment) -> None:
        super().__init__(inner.tasks, inner.rubric, held_out=inner.held_out, template=inner.template, name=inner.name)
        self.inner = inner

    def close(self) -> None:
        self.inner.close()
