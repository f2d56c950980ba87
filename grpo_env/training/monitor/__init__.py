"""What a run shows and writes while it trains. Nothing here changes what is learned.

Start at `recorder.py`, which stores rollouts and hands the numbers of `metrics.py` to the run folder, the terminal
(`display.py`) and other trackers (`sinks.py`). It may import `rollouts`, `evals` and the core.
"""
