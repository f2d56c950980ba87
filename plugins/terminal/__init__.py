"""Terminal and repository tasks: an agent works in a shell, and its work is graded in a fresh copy of the workspace.

Start at `environment.py`, and then `grading.py`. `harbor.py`, `repository.py` and `inline.py` each read one format into
a `TerminalTask`. `crossing.py` decides what of the agent's work reaches the grader, and `inside/` watches the tests.
"""
