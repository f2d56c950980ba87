"""`grpo_env.evaluate` and `grpo_env.analyze`, which the commands of the same names also call.

Start at either. `evaluate.py` works out a recipe and a subject from its arguments, and `evals` does the measuring.
`results.py` holds what comes back. This package may import any other but `cli`, and imports torch only to load a model.
"""
