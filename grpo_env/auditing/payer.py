"""What an environment really pays for a reply, however it was written."""

from collections.abc import Sequence

from grpo_env import concurrency
from grpo_env.environments.environment import Environment
from grpo_env.environments.turns import replay
from grpo_env.rewards.call import Pair
from grpo_env.rewards.rubric import Reward
from grpo_env.rewards.verdict import Cause

MOST_TURNS = 8
EPISODES_AT_ONCE = 256
_ENDLESS = Reward(None, f"the episode had not ended after {MOST_TURNS} turns", status="skipped", cause=Cause.CUT_OFF)


def is_played(env: Environment) -> bool:
    """Whether only playing an episode can show its reward."""
    return not env.is_single_turn or bool(env.rubric and any(v.reads_messages for v in env.rubric.verifiers.values()))


def pay(env: Environment, pairs: Sequence[Pair]) -> list[Reward]:
    """Where there are several turns, the same reply is given at each until the episode ends."""
    if env.rubric and not is_played(env):
        return env.rubric.score([reply for reply, _ in pairs], [task for _, task in pairs])
    rewards: list[Reward | None] = []
    for start in range(0, len(pairs), EPISODES_AT_ONCE):
        episodes = (replay(env, task, [reply] * MOST_TURNS) for reply, task in pairs[start : start + EPISODES_AT_ONCE])
        rewards += concurrency.run(concurrency.gather(episodes))
    return [reward or _ENDLESS for reward in rewards]
