import json
from pathlib import Path

import pytest

from tests.released import surface

RELEASED = json.loads((Path(__file__).parent / "format-1" / "interface.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(released, current):
    """Why some call that fitted the released parameters would now fail or mean something else."""
    now = {name: (at, kind, default) for at, (name, kind, default) in enumerate(current)}
    for at, (name, kind, default) in enumerate(released):
        if name not in now:
            yield f"{name} is gone"
        elif kind in POSITIONAL and now[name][:2] != (at, kind):
            yield f"{name} has moved"
        elif default is not None and now[name][2] != default:
            yield f"the default of {name} has changed"
    for name in now.keys() - {name for name, *_ in released}:
        if now[name][2] is None and not now[name][1].startswith("VAR"):
            yield f"{name} is new and required"


@pytest.mark.parametrize("part", ["functions", "plugins"])
def test_every_name_takes_the_parameters_that_it_took(part):
    current = surface.PARTS[part]()
    assert not RELEASED[part].keys() - current.keys()
    found = {name: list(breaks(old, current[name])) for name, old in RELEASED[part].items() if old is not None}
    assert not {name: why for name, why in found.items() if why}


@pytest.mark.parametrize("part", ["flags", "settings"])
def test_every_flag_and_default_is_as_it_was(part):
    current = surface.PARTS[part]()
    assert {name: current.get(name, "gone") for name in RELEASED[part]} == RELEASED[part]


def test_each_kind_of_break_is_seen():
    first, second = ["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"]
    changed = [
        [first],
        [second, first],
        [first, ["b", POSITIONAL[1], "2"]],
        [first, second, ["c", "KEYWORD_ONLY", None]],
    ]
    assert all(list(breaks([first, second], current)) for current in changed)
    assert not list(breaks([first, second], [first, second, ["c", "KEYWORD_ONLY", "0"]]))
