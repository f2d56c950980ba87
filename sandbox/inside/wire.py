"""Messages and values as tagged JSON. Decoding builds only plain data, and can never run the sender's code."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import Any

LARGEST_MESSAGE = 1 << 27
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}
_TYPES = {
    kind.__name__: kind
    for kind in (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict, object, type(None))
}
_PLAIN = {type(None), bool, float, str}


def frame(message: Any) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    return len(body).to_bytes(4, "big") + body


def send(descriptor: int, message: Any) -> None:
    rest = memoryview(frame(message))
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> Any:
    size = int.from_bytes(_read(descriptor, 4), "big")
    if size > LARGEST_MESSAGE:
        raise ValueError("the message is too large")
    return json.loads(_read(descriptor, size))


def _read(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(descriptor, min(size, 1 << 20)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)


def encode(value: Any, other: Callable[[Any], Any]) -> Any:
    """A subclass of a plain type crosses as that type, without its methods. `other` encodes everything else."""
    kind = type(value)
    if kind in _PLAIN or (kind is int and -(2**53) < value < 2**53):
        return value
    for name, base in _SEQUENCES.items():
        if isinstance(value, base):
            return [name, [encode(item, other) for item in value]]
    for name, base in _MAPPINGS.items():
        if isinstance(value, base):
            return [name, [[encode(key, other), encode(item, other)] for key, item in value.items()]]
    if isinstance(value, int):
        return ["int", hex(value)]
    if isinstance(value, (float, str)):
        return value
    if isinstance(value, (bytes, bytearray)):
        return ["bytes" if isinstance(value, bytes) else "bytearray", value.hex()]
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if kind is range:
        return ["range", [value.start, value.stop, value.step]]
    if isinstance(value, type) and _TYPES.get(name := value.__name__) is value:
        return ["type", name]
    if (kind.__module__, kind.__name__) in (("fractions", "Fraction"), ("decimal", "Decimal")):
        return [kind.__name__, str(value)]
    if kind.__module__ == "datetime" and kind.__name__ in ("date", "time", "datetime"):
        return ["datetime", [kind.__name__, value.isoformat()]]
    if "numpy" in sys.modules and isinstance(value, (sys.modules["numpy"].generic, sys.modules["numpy"].ndarray)):
        return encode(value.tolist(), other)
    return ["handle", other(value)]


def decode(data: Any, handle: Callable[[int], Any]) -> Any:
    if isinstance(data, dict):
        raise ValueError("not a value")
    if not isinstance(data, list):
        return data
    tag, body = data
    if tag in _SEQUENCES:
        return _SEQUENCES[tag]([decode(item, handle) for item in body])
    if tag in _MAPPINGS:
        return _MAPPINGS[tag]({decode(key, handle): decode(item, handle) for key, item in body})
    return handle(int(body)) if tag == "handle" else _SCALARS[tag](body)


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "int": lambda body: int(body, 16),
    "bytes": bytes.fromhex,
    "bytearray": bytearray.fromhex,
    "complex": lambda body: complex(*map(float, body)),
    "range": lambda body: range(*body),
    "type": _TYPES.__getitem__,
    "Fraction": lambda body: __import__("fractions").Fraction(*map(int, body.split("/"))),
    "Decimal": lambda body: __import__("decimal").Decimal(str(body)),
    "datetime": lambda body: getattr(
        __import__("datetime"), {n: n for n in ("date", "time", "datetime")}[body[0]]
    ).fromisoformat(body[1]),
}
