"""Takes the downloads out of a Harbor `test.sh`, to be made once, while nothing of the agent's is there."""

import re

_START = r"(?:^|(?<=&&)|(?<=\|\|)|(?<=;)|(?<=\bthen )|(?<=\bif ))[ \t]*"
_SETTINGS = r"(?:sudo +)?(?:\w+=\S* +)*"
_REST = r"""(?:"[^"\n]*"|'[^'\n]*'|\d?>&\d|&>|[^\n;&|"'#)])*"""  # of one command
_UV_INSTALLER = re.compile(rf"{_START}(?:curl|wget) {_REST}astral\.sh/uv/(?P<version>[\d.]*){_REST}\|{_REST}", re.M)
_INSTALLER = re.compile(
    rf"{_START}{_SETTINGS}(?:apt(?:-get)?(?: +-\S+)* +(?:update|install)|(?:apk +add|yum +install|dnf +install)"
    rf"|(?:(?:python[\d.]* +-m +|uv +)?pip[\d.]*) +install|uv +(?:venv|init|add|python +install)"
    rf"|npm +(?:install|i) +(?:-g|--global))\b{_REST}",
    re.M,
)
_OF_THE_WORK = re.compile(r"pip[\d.]* +install.* (?:-e|--editable|\.|/app/?)(?:[ \[]|$)")
_UVX = re.compile(rf"{_START}{_SETTINGS}(?P<call>(?:uvx|uv +tool +run|uv +run)\b{_REST}? pytest)(?= |$)", re.M)
_CONTEXT = re.compile(rf"{_START}(?:(?:source|\.) +\S*(?:activate|/env)[\"']?|export +\w+={_REST}|cd +{_REST})", re.M)
_PYTHON_VERSION = re.compile(r"(\buvx?\b[^\n]*?) (?:-p|--python)[ =]3[\d.]*(?= |$)", re.M)

# uv's own installer is not in any package registry, so it comes last.
_GET_UV = """\
mkdir -p ~/.local/bin
if ! command -v uv; then
    python3 -m pip install --target ~/.local/uv uv{version} && ln -sf ~/.local/uv/bin/uv* ~/.local/bin || {own}
fi
echo 'export PATH="$HOME/.local/bin:$PATH"' >~/.local/bin/env; . ~/.local/bin/env"""
_PREPARING = "set -eo pipefail\nexport UV_COMPILE_BYTECODE=1 UV_NO_CONFIG=1"
OFFLINE = {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1"}


def split(script: str, keeps_python_version: bool) -> tuple[str, str]:
    """A script that makes the downloads, which is empty if there are none, and `script` without them.

    Where another image stands in for the task's, uv is left to use that image's Python.
    """
    joined = re.sub(r"\\\n\s*", " ", script)
    if not keeps_python_version:
        joined = _PYTHON_VERSION.sub(r"\1", joined)
    installers = [found for found in _INSTALLER.finditer(joined) if not _OF_THE_WORK.search(found[0])]
    steps = {found.start(): found[0].replace("sudo ", "", 1) for found in installers}
    for found in _UV_INSTALLER.finditer(joined):
        installers.append(found)
        steps[found.start()] = _GET_UV.format(version=found["version"] and f"=={found['version']}", own=found[0])
    steps |= {found.start(): f"{found['call']} --version" for found in _UVX.finditer(joined)}
    if not steps:
        return "", script
    steps |= {found.start(): f"{found[0]} || true" for found in _CONTEXT.finditer(joined) if found.start() < max(steps)}
    for found in sorted(installers, key=re.Match.start, reverse=True):
        joined = f"{joined[: found.start()]} true {joined[found.end() :]}"
    return "\n".join([_PREPARING, *(steps[at].strip() for at in sorted(steps))]), joined
