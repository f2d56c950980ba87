"""What runs inside a worker: load the verifier, then answer each unit of work as soon as it is done."""

import fcntl
import os
import pickle
import resource
import sys
from multiprocessing.connection import Connection

from grpo_env.calls import Call
from grpo_env.errors import describe

LEAK_ALLOWANCE = 1 << 30


def serve(channel: Connection, lifeline: int) -> None:
    _die_with_host(lifeline)
    files, pickled, timeout = channel.recv()
    try:
        for file in files:
            file.load()
        call = Call(*pickle.loads(pickled))
    except (Exception, SystemExit) as error:
        channel.send(describe(error))
        return
    channel.send(None)
    settled = 0
    while True:
        try:
            units = channel.recv()
        except EOFError:
            return
        for unit in units:
            verdicts = call(unit, timeout)
            settled = settled or _memory()  # after the first call, which may load a model
            channel.send((verdicts, _memory() - settled > LEAK_ALLOWANCE))


def _die_with_host(lifeline: int) -> None:
    """Have the kernel signal this process group when the host's end closes, even if Python is stuck in C code."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _memory() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/statm", "rb", buffering=0) as statm:  # noqa: PTH123 (ru_maxrss starts at the host's)
        return int(statm.read().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
