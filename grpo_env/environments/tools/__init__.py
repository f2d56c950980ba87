"""Functions that the model may call in the middle of an episode.

Start at `toolbox.py`, the wrapper that answers a turn's calls with `tool` messages. `tool.py` makes a schema from a
function's signature and decides whose fault a failure is, and `calls.py` reads calls out of a reply. Nothing here knows
of tokens: how a model sees its tools is up to the trainer's `chat_format.py`.
"""
