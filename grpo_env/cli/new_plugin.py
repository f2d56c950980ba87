"""Make a plugin package with a working verifier, an entry point and tests."""

import argparse
import importlib.util
import keyword
import os
import re
import string
from pathlib import Path

from grpo_env.errors import InputError
from grpo_env.registry.host import PluginHost
from grpo_env.runs.atomic import atomically

_SCAFFOLD = Path(__file__).parent.parent / "scaffold"
_TAKEN_IN_SCAFFOLD = ("verdict", "assert_score", "assert_passes_audit", "sorted", "bool", "str", "list")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="The package's name, such as my-reward. A folder of that name is made."
    )


def run(args: argparse.Namespace) -> int:
    folder = Path(args.name)
    module = folder.name.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z](?:[a-z0-9_]*[a-z0-9])?", module) or keyword.iskeyword(module):
        raise InputError(f"{folder.name!r} cannot name a package. Use words such as my-reward, and no Python keyword.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Choose another name.")
    taken = (*PluginHost().names("verifier"), *_TAKEN_IN_SCAFFOLD)
    if module in taken or getattr(importlib.util.find_spec(module), "origin", None):
        raise InputError(f"a verifier or a Python module is already named {module!r}. Choose another name.")
    if not os.access(folder.absolute().parent, os.W_OK):
        raise InputError(f"{folder.absolute().parent} is not a writable folder. Make the package somewhere else.")
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "module.py": f"{module}/__init__.py",
        "test.py": f"test_{module}.py",
    }
    with atomically(folder) as partial:
        (partial / module).mkdir(parents=True)
        for template, name in files.items():
            text = string.Template((_SCAFFOLD / f"{template}.in").read_text("utf-8")).substitute(
                name=folder.name, module=module
            )
            (partial / name).write_text(text, "utf-8")
    print(
        f"Made {folder}/ with the verifier {module!r} in {module}/__init__.py. Next:\n  pip install -e ./{folder}\n  "
        f"python -m pytest {folder}"
    )
    return 0
