"""Decides whether two trees have one value. Start at `comparison.py`. It may import `parse`."""
