"""The built-in verifiers, environments and wrappers.

They register through the same hooks as anyone's, and nothing but the command line imports them: the core finds them by
name. Start at `builtin.py`, which lists them, or at `length.py`, a short one. They may import the core and the sandbox.
"""
