"""Reads a Dockerfile: to find and replace its base images, and to do without Docker what needs none."""

import json
import posixpath
import re
import shlex
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from grpo_env.sandbox.workspaces.archives import members_of, packed
from grpo_env.sandbox.workspaces.blueprint import DEFAULT_FOLDER, BuildError, Step, exports

_CONTEXT = "/.context"
_HEREDOC = re.compile(r"""(?<!<)<<-?["']?([A-Za-z_]\w*)""")
_WITHOUT_EFFECT = ("CMD", "ENTRYPOINT", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL", "HEALTHCHECK", "SHELL")
_COPY = """\
set -e
copy() {
    local to=$1 from
    shift
    if [[ $to == */ || $# -gt 1 || -d $1 ]]; then mkdir -p "$to"; else mkdir -p "$(dirname "$to")"; fi
    for from; do if [[ -d $from ]]; then cp -a "$from/." "$to"; else cp -a "$from" "$to"; fi; done
}
"""


@dataclass(frozen=True)
class Instruction:
    keyword: str
    argument: str
    lines: range


class Dockerfile:
    def __init__(self, context: bytes) -> None:
        self._members = list(members_of(context))
        content = next((content for info, content in self._members if info.name == "Dockerfile"), b"")
        self._lines = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
        self._instructions = list(self._read())
        if not self._bases():
            raise BuildError("its Dockerfile has no FROM line")

    def base_images(self) -> list[str]:
        return list(dict.fromkeys(self._bases().values()))

    def context_with(self, images: Mapping[str, str]) -> bytes:
        """The context, with each base image replaced by the one that it is mapped to."""
        lines = list(self._lines)
        for instruction, image in self._bases().items():
            stage = re.search(r"(?i)\sAS\s+\S+", instruction.argument)
            replaced = f"FROM {images[image]}{stage[0] if stage else ''}"
            lines[instruction.lines.start : instruction.lines.stop] = [replaced, *[""] * (len(instruction.lines) - 1)]
        text = "\n".join(lines).encode()
        return packed((info, text if info.name == "Dockerfile" else content) for info, content in self._members)

    def as_step(self) -> tuple[Step, str, str]:
        """A step that builds it on the system's own programs, with its folder and the lines that set its variables."""
        script, folder, profile = _COPY, "", ""
        for at, instruction in enumerate(self._instructions):
            keyword, argument = instruction.keyword, instruction.argument
            if keyword in ("ENV", "ARG"):
                lines = exports(_assignments(keyword, argument))
                script += lines
                profile += lines if keyword == "ENV" else ""
            elif keyword == "WORKDIR" and "$" not in argument:
                folder = posixpath.normpath(posixpath.join(folder or "/", argument.strip("\"'")))
                script += f"mkdir -p {shlex.quote(folder)}; cd {shlex.quote(folder)}\n"
            elif keyword in ("COPY", "ADD") and not re.search(r"--from|<<|://|\.tar\b|\.tgz\b", argument):
                script += _copy(argument)
            elif keyword == "RUN" and not argument.startswith("--"):
                command = shlex.join(json.loads(argument)) if argument.startswith('["') else argument
                script += f"bash -c {shlex.quote(re.sub('^<<', 'bash -e <<', command))}\n"
            elif keyword == "FROM" and not any(each.keyword == "FROM" for each in self._instructions[:at]):
                continue
            elif keyword not in _WITHOUT_EFFECT and (keyword, argument) != ("USER", "root"):
                raise BuildError(f"line {instruction.lines.start + 1} of its Dockerfile ({keyword}) needs Docker")
        moved = [(info.replace(name=f"{_CONTEXT[1:]}/{info.name}"), content) for info, content in self._members]
        return Step(f"cd /\n{script}rm -rf {_CONTEXT}", packed(moved)), folder or DEFAULT_FOLDER, profile

    def _bases(self) -> dict[Instruction, str]:
        """The FROM lines that name an image, and not an earlier stage."""
        arguments: dict[str, str] = {}
        bases, stages = {}, {"scratch"}
        for instruction in self._instructions:
            if instruction.keyword == "ARG":
                arguments |= _assignments("ARG", instruction.argument)
            words = [word for word in instruction.argument.split() if not word.startswith("--")]
            if instruction.keyword == "FROM" and words:
                if words[0].lower() not in stages:
                    bases[instruction] = string.Template(words[0]).safe_substitute(arguments)
                stages.update(word.lower() for word in words[2:])
        return bases

    def _read(self) -> Iterator[Instruction]:
        numbered = enumerate(self._lines)
        for first, text in numbered:
            if not text.strip() or text.lstrip().startswith("#"):
                continue
            last = first
            while text.rstrip().endswith("\\"):
                last, more = next(numbered, (last, None))
                if more is None:
                    break
                if more.strip() and not more.lstrip().startswith("#"):
                    text = text.rstrip()[:-1] + more
            for end in _HEREDOC.findall(text):
                for last, more in numbered:  # noqa: B007 (`last` is read below)
                    text += f"\n{more}"
                    if more.strip() == end:
                        break
            keyword, *argument = text.split(None, 1)
            yield Instruction(keyword.upper(), "".join(argument).strip(), range(first, last + 1))


def _assignments(keyword: str, argument: str) -> dict[str, str]:
    words = _words(re.sub(r"\$(\w+)", r"${\1}", argument))
    if keyword == "ENV" and words and "=" not in words[0]:
        return {words[0]: " ".join(words[1:])}
    return dict(word.split("=", 1) for word in words if "=" in word)


def _copy(argument: str) -> str:
    flags = re.match(r"(--\S+\s+)*", argument)
    paths = argument[flags.end() :] if flags else argument
    *sources, to = json.loads(paths) if paths.startswith("[") else _words(paths)
    patterns = (re.sub(r"[^\w/*?.\[\]-]", r"\\\g<0>", f"{_CONTEXT}/{source}") for source in sources)
    mode = re.search(r"--chmod=(\d+)", argument)
    patterns_text = " ".join(patterns)
    return (f"chmod -R {mode[1]} {patterns_text}\n" if mode else "") + f'copy "{to}" {patterns_text}\n'


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BuildError(f"its Dockerfile cannot be read at {text[:60]!r}: {error}") from None
