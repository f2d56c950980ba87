"""The trainer: GRPO and its variants, on torch.

A reader of the paper should start at `loop.py`, which shows a whole step, and `objective.py`, which is the formula.
`trainer.py` sets a run up, `driver.py` decides when to evaluate and save, and `resume.py` where to go on from.
`config.py` and `recipe.py` hold the settings and load no torch. This package may import `evals` and the core, and
reaches plugins only by name.
"""
