"""Rewards for programs: a reply's code is run against its task's tests, and only ever in the sandbox.

Start at `verifier.py`. `forms.py` reads a row's tests and `extraction.py` a reply's code; `probes.py` holds the cheats
that the audit tries. This package may import the core and the sandbox.
"""
