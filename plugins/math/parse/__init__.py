"""Reads LaTeX and plain text into a tree. Start at `reading.py`. It imports neither of its neighbours."""
