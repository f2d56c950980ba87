"""The trainer: GRPO and its variants, on torch.

A reader of the paper should start at `loop.py`, which shows a whole step, and `objective.py`, which is the formula.
`trainer.py` sets a run up, `driver.py` decides when to evaluate and save, and `resume.py` where to go on from.
`config.py` and `recipe.py` hold the settings and load no torch. This package may import `evals` and the core, and
reaches plugins only by name.
"""

import os

# torch reads this as it is imported. By default its threads spin while they wait for each other, which on a busy
# machine slows a step by far more than its share of the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
