"""What a training run leaves on disk, and how it is read back.

Start at `folder.py`, which knows where each file lives. `records.py` and `manifest.py` are the types of what is stored,
and read every earlier format. `atomic.py` writes so that a crash leaves a file whole or absent, `paths.py` finds a
run's inputs after a move, and `scoring.py` scores stored replies again. This package may import the rest of the core,
and never torch.
"""

from grpo_env.runs.folder import Run

__all__ = ["Run"]
