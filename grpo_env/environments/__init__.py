"""Environments: tasks, a prompt template and a rubric, as a `gymnasium.Env` from text to text."""
