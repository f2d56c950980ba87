"""OpenEnv's protocol, in both directions, through the `openenv` package.

`host.py` serves one of our environments, behind `gate.py`. `environment.py` plays someone else's server: `dialect.py`
works out its actions and observations, and `sessions.py` shares out its sessions. Importing the package takes
seconds, so only `host.py`, `gate.py` and `sessions.py` do, and those are imported only when they are used.
"""

import importlib.util

from grpo_env.errors import InputError

OUR_ACTION = "GrpoEnvAction"  # the title of our host's schema, by which our client knows it


def require_openenv() -> None:
    if not importlib.util.find_spec("openenv"):
        raise InputError('OpenEnv is not installed. Run pip install ".[openenv]" in the grpo-env checkout.')
