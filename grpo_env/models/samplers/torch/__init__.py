"""The sampler that runs the trainer's own model, and repeats exactly for a seed.

Start at `sampler.py`. `shared.py` decodes with common prefixes computed once, on the cache in `cache.py`, and keeps
episodes from turn to turn in `store.py`. `plain.py` is for models that cannot do that. Both draw through `tokens.py`.
It imports only `models` and the samplers' interface.
"""
