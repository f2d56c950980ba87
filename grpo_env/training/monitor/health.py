"""How a policy is doing: its entropy, whether it has collapsed, and why nothing teaches it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from grpo_env.evals.metrics import Metrics, mean
from grpo_env.rewards.verdict import Cause
from grpo_env.runs.rollout import Rollout

COLLAPSE_STEPS, COLLAPSED_SHARE, CLEAR_RISE = 5, 0.1, 0.1


def of_tokens(rollouts: Sequence[Rollout], step: int, top_p: float, gather: Callable[[Any], list[Any]]) -> Metrics:
    """The mean of −log p over tokens drawn from the whole distribution estimates the policy's entropy.

    Under top-p that would be too low. There the torch sampler works the entropy out, and with vLLM it is not known.
    """
    behind = Counter(step - 1 - drawn_at for rollout in rollouts for drawn_at in rollout.drawn_at)
    entropies = [-sum(each.sampler_logprobs) if top_p == 1 else each.entropy for each in rollouts]
    own_tokens = sum(each.tokens or 0 for each in rollouts)
    tokens_by_rank, entropies_by_rank, lags = zip(*gather((own_tokens, entropies, behind)), strict=True)
    tokens = sum(tokens_by_rank)
    all_entropies = [entropy for own in entropies_by_rank for entropy in own]
    metrics = {"entropy": None if None in all_entropies or not tokens else sum(all_entropies) / tokens}
    if behind := sum(lags, Counter()):
        metrics["staleness/mean"] = sum(lag * count for lag, count in behind.items()) / behind.total()
        metrics["staleness/max"] = max(behind)
    return metrics


def collapse(history: Sequence[Metrics], has_learned: bool, held_out: Sequence[float] = ()) -> str | None:
    """What has collapsed over the latest steps, if anything has. A policy that has learned is sure of itself too, so
    low entropy counts only where accuracy has not risen. A few steps hold few tasks, so a rise in the `held_out`
    accuracies counts too.
    """
    if len(history) < 2 * COLLAPSE_STEPS:
        return None
    first, last = history[:COLLAPSE_STEPS], history[-COLLAPSE_STEPS:]
    entropy_before, entropy = (mean(each["entropy"] for each in part) for part in (first, last))
    accuracy_before, accuracy = (mean(each["accuracy"] for each in part) or 0.0 for part in (first, last))
    if accuracy > accuracy_before + CLEAR_RISE or (held_out and held_out[-1] > held_out[0] + CLEAR_RISE):
        return None
    if has_learned and not any(each["reward/std"] for each in last):
        what = f"the rewards of every group have been equal for {COLLAPSE_STEPS} steps"
    elif entropy is not None and entropy < COLLAPSED_SHARE * (entropy_before or 0):
        what = f"entropy has fallen from {entropy_before:.2f} to {entropy:.3f} nats a token, and accuracy has not risen"
    else:
        return None
    if accuracy > 0.95:
        return f"{what}, and nearly all are right. Use harder tasks"
    return f"{what}. Lower --learning-rate, or raise --temperature or --kl-coef, from an earlier checkpoint"


def why_nothing_teaches(metrics: Metrics, example: Rollout) -> str:
    reason = example.reward.reason
    if metrics["timeouts"] > 0.9 * metrics["rollouts"]:
        return "the verifier times out on nearly every reply. Make it faster, or raise its timeout"
    if metrics["cut_off_share"] > 0.9:
        if example.episode.observations:
            other_way = " or --max-turns"
        elif example.reward.cause is Cause.CUT_OFF:
            other_way = ", or use --cut-off score"
        else:
            other_way = ""
        return f"nearly every reply is cut off. Raise --max-new-tokens{other_way}"
    if metrics["reward/mean"] is None:
        return f"no reply gets a score ({reason})"
    if metrics["accuracy"] == 1:
        return f"every reply already counts as right ({reason}). Use harder tasks, or a finer reward"
    if not metrics["accuracy"]:
        return (
            f"no reply is right ({reason}). If the verifier is sound, use easier tasks, a stronger model or "
            "partial rewards, or train on demonstrations first with --warm-start FILE"
        )
    return "each task's replies all get the same reward. Raise --temperature or --group-size, or try --warm-start FILE"
