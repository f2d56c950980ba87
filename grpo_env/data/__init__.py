"""Reads rows from files and the Hub exactly as they were written, and makes tasks of them."""
