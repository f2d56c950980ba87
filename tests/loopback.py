"""Keeps the processes that a test starts on this machine's own address."""

import socket
import sys

from tests.needs import ROOT

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
ANY_RENDEZVOUS = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
VARIABLES = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "PYTHONPATH": str(ROOT)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
