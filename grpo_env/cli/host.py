"""Serve an environment by OpenEnv's protocol, to that package's client or to `--environment openenv`.

If $GRPO_ENV_HOST_TOKEN is set, clients must send it. On any address but loopback, it must be set.
"""

import argparse
import contextlib
import ipaddress
import math
import os
import socket

from grpo_env.bridges.openenv import require_openenv
from grpo_env.cli.flags import add_flags, given
from grpo_env.environments.build import build
from grpo_env.environments.environment import rubrics_of
from grpo_env.environments.preflight import check_tasks, screen_tasks
from grpo_env.environments.settings import EnvironmentSettings
from grpo_env.errors import InputError
from grpo_env.terminal import notice
from grpo_env.training.recipe import Recipe

TOKEN_VARIABLE = "GRPO_ENV_HOST_TOKEN"
_LIMITS = {
    "--max-sessions": (int, 64, "The most clients at once."),
    "--max-message-mb": (float, 4, "A client that sends a larger message is disconnected."),
    "--max-turns": (int, 100, "An episode that has not ended after this many replies is cut off."),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "grpo-env host ENVIRONMENT [--host HOST] [--port N] [--SETTING VALUE ...]"
    parser.add_argument("name", nargs="?", metavar="ENVIRONMENT", help="Its name, or a recipe's .toml file.")
    parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one. (default: 8000)")
    for flag, (kind, default, meaning) in _LIMITS.items():
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add_flags(parser, "environment", EnvironmentSettings)


def run(args: argparse.Namespace) -> int:
    for flag in _LIMITS:
        if not 0 < getattr(args, flag[2:].replace("-", "_")) < math.inf:
            raise InputError(f"{flag} must be above 0.")
    require_openenv()
    token, overrides = os.environ.get(TOKEN_VARIABLE, "").strip(), given(args, EnvironmentSettings.model_fields)
    recipe = args.name if (args.name or "").endswith(".toml") else None
    if args.name and not recipe:
        overrides["environment"] = [args.name, *overrides.get("environment", ())]
    with _bound(args.host, args.port, token) as listener, build(Recipe.load(recipe, overrides).environment) as env:
        if any(rubric.scores_groups for rubric in rubrics_of(env)):
            raise InputError("a session has one episode, so a verifier that ranks a group cannot be hosted.")
        check_tasks(env, will_train=bool(env.tasks))
        screen_tasks(env, will_train=bool(env.tasks), checks_gold=True, verbose=True)
        from grpo_env.bridges.openenv.host import Limits, serve

        listener.listen()
        host, port = listener.getsockname()[:2]
        notice(f"{env.name}: {len(env.tasks):,} training tasks, {len(env.held_out):,} held out")
        print(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            serve(env, listener, token, Limits(args.max_sessions, args.max_message_mb, args.max_turns))
    return 0


def _bound(host: str, port: int, token: str) -> socket.socket:
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"other machines can reach {host}, so it needs a token. Set {TOKEN_VARIABLE}.")
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address[0], port, *address[2:]))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from None
    return listener
