"""A transformers model as a policy: loading it, its weights, and the log-probs of tokens.

Start at `policy.py`. `trie.py` and `attention.py` compute a shared prefix once, on the models for which
`architecture.py` has found that exact. This package imports no other part of training but the settings and `world.py`.
"""
