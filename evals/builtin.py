"""Registers the built-in behaviours."""

from grpo_env.evals.detectors.reflection import reflection, self_correction
from grpo_env.evals.detectors.surface import r1_words, repetition, well_formed

__all__ = ["r1_words", "reflection", "repetition", "self_correction", "well_formed"]
