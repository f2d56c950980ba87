"""What a model plays in: tasks, a prompt template, and an answer to each of its turns.

Three things are kept apart. A `TaskSource` holds the tasks and their order. An `Environment` answers one `Episode` at a
time, by default with its rubric's reward. `gym_interface.py` offers any environment as a `gymnasium.Env`, and
`gym_adapter.py` does the reverse. Start at `environment.py`; `build.py` makes one from settings. This package may
import `rewards`, `registry` and `data`, and knows nothing of tokens or models.
"""
