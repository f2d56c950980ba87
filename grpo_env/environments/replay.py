"""Plays episodes whose actions are known beforehand: stored ones, and those that the audit makes up."""

from collections.abc import Sequence

from grpo_env.environments import turns
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode
from grpo_env.rewards.verdict import Reward
from grpo_env.task import Task


async def replay(env: Environment, task: Task, actions: Sequence[str]) -> Reward | None:
    """The reward for these actions, played from the start. None if the episode would have gone on after them."""
    return await replay_into(env, Episode(task, prompt=env.messages(task)), actions)


async def replay_into(
    env: Environment, episode: Episode, actions: Sequence[str], score_unfinished: bool = False
) -> Reward | None:
    """As `replay`, in a new episode that the caller keeps. `score_unfinished` is as `cut_off = "score"`."""
    async with turns.playing(env, episode) as failure:
        if failure:
            return failure
        for action in actions:
            episode.actions.append(action)
            outcome = await turns.answer(env, episode)
            if isinstance(outcome, Reward):
                return outcome
            episode.observations.append(outcome)
        if score_unfinished or env.owner(episode.task).grades_unfinished:
            unfinished: Reward | None = await turns.guarded(lambda: env.score_unfinished(episode))
            return unfinished
        return None


async def complete_group(env: Environment, episodes: Sequence[Episode], rewards: Sequence[Reward]) -> list[Reward]:
    """The rewards of one task's ended episodes, after the verifiers that score whole groups have seen them all."""
    rubric = env.owner(episodes[0].task).rubric
    if not rubric or not rubric.scores_groups or len(episodes) < 2:
        return list(rewards)
    return await rubric.complete_group([episode.submission for episode in episodes], rewards)
