"""The command line. Each command is a module with `configure(parser)` and `run(args)`, imported only when used.

Start at `main`, below. A command only reads flags and prints: data to stdout, and all else to stderr. It may import any
other package, and puts off importing torch until it needs a model.
"""

import argparse
import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import NoReturn

from grpo_env import __version__
from grpo_env.errors import InputError, RunError, Stopped, unknown
from grpo_env.terminal import notice

COMMANDS = {
    "train": "train a model with GRPO",
    "score": "score a file of completions",
    "audit": "try to cheat a rubric before a model does",
    "eval": "measure a model or an endpoint, and each task's pass rate",
    "analyze": "find reflection and self-correction in a run or in any traces",
    "report": "write an HTML report on runs",
    "new-plugin": "start a plugin package",
    "host": "serve an environment to OpenEnv clients",
    "serve": "start a vLLM server to sample from",
    "doctor": "show which device, sampler and sandbox would be used",
    "plugins": "list the verifiers, environments and other plugins",
}


class Parser(argparse.ArgumentParser):
    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: fine. 1: ran, but something failed. 2: bad usage or input."""
    try:
        with _ending_cleanly():
            status = parse(list(sys.argv[1:] if argv is None else argv))()
        sys.stdout.flush()
    except (InputError, RunError) as error:
        notice(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interrupt:
        notice(str(interrupt) or "interrupted")
        return getattr(interrupt, "exit_code", 130)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        notice(f"error: {error}")
        return 1
    return status


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind a command as Ctrl-C does, so that it leaves no process and no half-written file."""

    def stop(number: int, frame: object) -> None:
        raise Stopped(f"stopped by {signal.Signals(number).name}", number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if portal := sys.modules.get("grpo_env.portal"):  # importing it would slow a command that never used it
                portal.close()


def parse(argv: list[str]) -> Callable[[], int]:
    """The command with its arguments, ready to run."""
    if not argv or argv[0].startswith("-"):
        parser = _overview()
        parser.parse_args(argv)
        parser.print_help(sys.stderr)
        return lambda: 2
    if argv[0] not in COMMANDS:
        raise unknown("command", argv[0], COMMANDS)
    command = import_module(f"grpo_env.cli.{argv[0].replace('-', '_')}")
    parser = Parser(f"grpo-env {argv[0]}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    if "--" in argv and parser.get_default("passed_on") is not None:
        parser.set_defaults(passed_on=argv[argv.index("--") + 1 :])
        argv = argv[: argv.index("--")]
    args, extra = parser.parse_known_intermixed_args(argv[1:])
    if extra and extra[0].startswith("-"):
        raise unknown("setting", extra[0].partition("=")[0], parser.flags)
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return functools.partial(command.run, args)


def _overview() -> Parser:
    listing = "\n".join(f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items())
    parser = Parser(
        "grpo-env",
        usage="grpo-env COMMAND [--help] ...",
        description=f"Train language models with GRPO on verifiable rewards.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"grpo-env {__version__}")
    return parser
