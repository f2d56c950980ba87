"""From a reply to its reward.

A verifier gives a `Verdict`, and a `Rubric` combines several into a `Reward`. Whose fault it is decides the status:
what the reply caused is scored, and anything else is an error that is never trained on. Start at `rubric.py`, then
`verifier.py`; `dispatch.py` applies that rule to failures, and `executors/` runs the calls. `adapters.py` takes a
rubric to TRL or verl. This package may import the registry and `data`, and knows nothing of environments.
"""
