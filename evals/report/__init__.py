"""The report: one HTML file that opens offline, in which a model's text is only ever text.

Start at `page.py`, which fills in `page.html`. This package may import the rest of `evals` and the core.
"""
