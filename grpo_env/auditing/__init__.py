"""The audit: builds completions from the user's own tasks, with no model, and checks how they are ranked.

The order within a group is all that GRPO learns from, so a fault is any cheat that ranks with the right answer. What
cannot be checked is said to be so. Start at `checks.py`. This package may import `environments` and what lies below it.
"""
