"""Finds the answer that a reply commits to. Start at `extraction.py`. It may import `parse` and `compare`."""
