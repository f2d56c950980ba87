"""Detectors take a reply's text and return the spans in which they find a behaviour.

Start at `reflection.py`. `revision.py` is the exception: it also asks a verifier which answers are right. They import
only the core.
"""
