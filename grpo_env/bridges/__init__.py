"""Takes rewards and environments to other trainers, and brings OpenEnv's environments here.

Start at `origin.py`, which every bridge to a trainer holds, and then read `verl.py`, the shortest. Reward functions go
the other way in `rewards/foreign.py`. A bridge may import `evals` and all below it, and never TRL or verl.
"""
