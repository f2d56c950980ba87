"""The report: one HTML file that opens offline, in which a model's text is only ever text.

`section.py` gathers one source, and `page.py` fills in `page.html`: start there. The scripts are the browser of
rollouts. This package may import the rest of `evals` and the core.
"""
