"""The audit: looks for ways to be paid without being right, before a model does.

The order within a group is all that GRPO learns from, so a fault is any cheat that ranks with the right answer. What
cannot be checked is said to be so. Start at `checks.py`. It sets up a `Bench`, which knows what a right and an honest
wrong reply earn, and then tries fixed `probes`, the `incentives` around them, and a `search`. `history.py` looks for
cheating in a run that has happened. This package may import `runs`, `environments` and what lies below them.
"""
