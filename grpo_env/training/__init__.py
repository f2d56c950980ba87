"""The GRPO trainer. Start reading at `trainer.py` and `objective.py`."""
