"""The code that runs inside a sandbox. It is sent there as text, and needs only Python 3.8's standard library.

A worker is two keepers, which fork a fresh process for each program and clean up after it:

    host ── test keeper ────── solution keeper       (the second never sees a job, so its forks inherit no test)
               │ forks             │ forks
             judge ── data ──── solution
"""
