"""From annotated traces to estimates with intervals, and findings in words.

Problems are the unit of chance, since the traces of one problem are alike. Start at `summary.py`. This package may
import the rest of `evals` but the report.
"""
