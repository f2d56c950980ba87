"""A reward function and an `environment_factory` for TRL's `GRPOTrainer`.

Start at `reward.py`. It and `environment.py` both hand their rollouts to `settling.py`, which decides what TRL is told.
All that we assume of TRL's insides is in `call.py`.
"""
