"""Sampling through vLLM, in the trainer's process (`engine.py`) or on a server (`server.py`).

Start at `protocol.py`, which holds the settings that both use. `extension.py` runs inside the server. vLLM itself is
imported only when an engine starts; otherwise this package imports only `model` and the samplers' interface.
"""
