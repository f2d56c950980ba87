"""Registers the built-in behaviours."""

from collections.abc import Mapping

from grpo_env.evals.detectors import language, reasoning, surface
from grpo_env.registry.hooks import Definition, hookimpl, name_of


@hookimpl
def grpo_env_behaviours() -> Mapping[str, Definition]:
    found = (
        reasoning.reflection,
        reasoning.self_correction,
        reasoning.verification,
        reasoning.backtracking,
        reasoning.search_by_trial,
        reasoning.subgoal_setting,
        language.language_mixing,
        surface.well_formed,
        surface.repetition,
        surface.r1_words,
    )
    return {name_of(detector): detector for detector in found}
