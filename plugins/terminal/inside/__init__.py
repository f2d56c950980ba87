"""What the grader's Python loads: it reports each test, and catches work that tampers with the test runner.

These files are copied to /.grader, which is put on PYTHONPATH. They run in a task's own Python, from 3.5 on.
"""
