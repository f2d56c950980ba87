"""Calls to a vLLM server, with retries."""

import time
from typing import Any

import requests

from grpo_env.errors import InputError, RunError

PAUSES = (1, 3)  # seconds before each retry
CONNECT_SECONDS = 10
HOW_TO_START = "Start it with `grpo-env serve MODEL`"


def check_reachable(url: str) -> None:
    try:
        requests.get(f"{Client(url, 0).url}/health", timeout=CONNECT_SECONDS).raise_for_status()
    except requests.RequestException as error:
        raise InputError(
            f"no vLLM server answers at {url} ({type(error).__name__}). {HOW_TO_START}, and wait until it is up."
        ) from None


class Client:
    def __init__(self, url: str, timeout: float) -> None:
        self.url, self.timeout = url.rstrip("/").removesuffix("/v1"), timeout

    def on_workers(self, method: str, *args: str) -> list[Any]:
        return list(self.call("POST", "/collective_rpc", json={"method": method, "args": args})["results"])

    def call(self, method: str, path: str, **body: Any) -> dict[str, Any]:
        for pause in (*PAUSES, None):
            try:
                reply = requests.request(method, self.url + path, **body, timeout=(CONNECT_SECONDS, self.timeout))
            except requests.RequestException as error:
                problem = f"does not answer ({type(error).__name__})"
            else:
                if reply.ok:
                    return dict(reply.json()) if reply.content else {}
                problem = f"refused {path} with {reply.status_code}: {reply.text[:300]}"
                if reply.status_code not in (429, 502, 503, 504):
                    break
            time.sleep(pause or 0)
        raise RunError(f"the vLLM server at {self.url} {problem}.")
