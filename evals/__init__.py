"""Measures reflection, self-correction and the other behaviours of reasoning, and reports on them.

`traces.py` reads episodes from a run or a file, `detectors` marks behaviours in each, `statistics` says what changed,
and `report` shows it. Start at `analysis.py`. This package may import the core, and never torch.
"""
