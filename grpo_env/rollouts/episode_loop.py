"""Plays one episode: the model replies and the environment answers, until there is a reward."""

from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple, Protocol

from grpo_env.environments import turns
from grpo_env.environments.environment import Environment
from grpo_env.environments.episode import Episode, Outcome
from grpo_env.environments.tools.results import shortened
from grpo_env.rewards.verdict import Reward
from grpo_env.rollouts.cut_off import unfinished
from grpo_env.rollouts.settings import PlaySettings
from grpo_env.runs.rollout import Rollout
from grpo_env.task import Prompt

Answer = Callable[[Environment, Episode], Awaitable[Outcome]]

SHORTER_RESULTS = (1000, 200)  # in characters, for those that do not fit the context whole


class Reply(NamedTuple):
    text: str
    tokens: int
    is_cut_off: bool


class Speaker(Protocol):
    """The model's side of one episode. It keeps the conversation as its model needs it: as tokens, or as messages."""

    async def reply(self) -> Reply: ...

    def add_observation(self, observation: Prompt) -> bool:
        """Add the environment's answer. False, with nothing added, if it leaves no room for another reply."""

    def rollout(self, episode: Episode, reward: Reward, cut_off: bool) -> Rollout: ...


class NoRoom(Exception):
    """A speaker has found out only now that the conversation leaves no room for a reply."""


async def play_episode(
    env: Environment, episode: Episode, speaker: Speaker, settings: PlaySettings, answer: Answer = turns.answer
) -> Rollout:
    grades_unfinished = settings.cut_off == "zero" and env.owner(episode.task).grades_unfinished
    scores_cut_offs = settings.cut_off == "score" or grades_unfinished
    async with turns.playing(env, episode) as failure:
        if failure:
            episode.actions.append("")
            return speaker.rollout(episode, failure, cut_off=False)
        while True:
            try:
                reply = await speaker.reply()
            except NoRoom:
                episode.observations.pop()
                break
            episode.actions.append(reply.text)
            if reply.is_cut_off and not scores_cut_offs:
                return speaker.rollout(episode, unfinished(f"cut off at {reply.tokens} tokens", settings), cut_off=True)
            outcome = await answer(env, episode)
            if isinstance(outcome, Reward):
                return speaker.rollout(episode, outcome, reply.is_cut_off)
            if reply.is_cut_off and grades_unfinished:
                break
            forms = _ever_shorter(outcome) if grades_unfinished else [outcome]
            if (
                len(episode.actions) >= settings.max_turns
                or (seen := next(filter(speaker.add_observation, forms), None)) is None
            ):
                break
            episode.observations.append(seen)
        reward = await turns.guarded(lambda: env.score_unfinished(episode)) if scores_cut_offs else None
        reason = f"cut off after turn {len(episode.actions)}: no turns or context left"
        return speaker.rollout(episode, reward or unfinished(reason, settings), cut_off=True)


def _ever_shorter(observation: Prompt) -> Iterator[Prompt]:
    yield observation
    if not isinstance(observation, str):
        for most in SHORTER_RESULTS:
            yield [
                {**each, "content": shortened(each["content"], most)} if each["role"] == "tool" else each
                for each in observation
            ]
