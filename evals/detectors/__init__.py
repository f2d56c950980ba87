"""Detectors take a reply's text and return the spans in which they find a behaviour.

Start at `reasoning.py`, whose behaviours come from the fitted `classifier.py`. `revision.py` is the exception: it reads
a whole trace, and asks a verifier which answers are right. They import only the core and `traces.py`.
"""
