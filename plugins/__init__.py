"""Built-in verifiers and task sets. `builtin.py` registers them exactly as any other plugin would."""
