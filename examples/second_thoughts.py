"""A wrapper, which adds a turn to any environment and leaves all else to it.

grpo-env train arithmetic --plugin examples/second_thoughts.py --wrapper second_thoughts
"""

import grpo_env


@grpo_env.wrapper
class SecondThoughts(grpo_env.Wrapper):
    """Questions every first answer, right or wrong, and scores the second."""

    def __init__(self, inner: grpo_env.Environment, question: str = "Are you sure? Give your final answer.") -> None:
        super().__init__(inner)
        self._question = question

    async def respond(self, episode: grpo_env.Episode) -> grpo_env.Reward | str:
        if len(episode.actions) == 1:
            return self._question
        return await super().respond(episode)
