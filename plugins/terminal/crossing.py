"""Decides which of an agent's changes are work, and so cross to the grader's copy of the workspace.

Three kinds of path are told apart. Most are work. The tests and Python's start-up files never cross. Between those are
the guarded ones, by which a grader could be swayed, but which some tasks are about: the system's folders, settings of
test runners, and modules that would hide another. One of those crosses only if the task's own reference changes it too,
or its `artifacts` name it. A program may go into another folder of the PATH, and a setting beside one in /etc/NAME.
"""

import posixpath
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from grpo_env.plugins.terminal import reports
from grpo_env.plugins.terminal.task import TerminalTask
from grpo_env.sandbox import files

GRADERS_OWN = ("/tests", "/solution", "/logs/verifier", reports.FOLDER)
_SYSTEM = "/bin /boot /etc /lib /lib32 /lib64 /libx32 /run /sbin /usr /var/cache /var/lib".split()
_CACHES = ("/root/.cache", "/root/.local", "/root/.npm", "/root/.cargo", "/root/.rustup")
_NEVER = re.compile(r"/(?:conftest\.py|(?:site|user)customize(?:\.[^/]*|/.*)?|(?:site|dist)-packages/[^/]*\.pth)$")
_COMPILED = re.compile(r"/__pycache__(?:/|$)|\.pyc$|/\.pytest_cache(?:/|$)")
_GUARDED = re.compile(
    r"/(?:\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|noxfile\.py|uv\.toml|\.python-version|pyvenv\.cfg"
    r"|\.npmrc|(?:jest|vitest)\.config\.\w+|\.mocharc[^/]*)$"
    r"|(?:/(?:site|dist)-packages|/node_modules|\.(?:dist|egg)-info)(?:/|$)"
)
_TEST = re.compile(
    r"/(?:tests?|testing|__tests__)(?:/|$)"
    r"|/(?:(?:run_?)?tests?|test_[^/]*|[^/]*[_.](?:test|spec))\.(?:py|sh|[jt]sx?|go|rb)$"
)
# Besides the standard library and what is installed: pytest and the standard library try to import these.
_TRIED_IMPORTS = "pytest _pytest pluggy py org argcomplete colorama grader_pytest grader_report".split()


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder.rstrip('/')}/") for folder in folders)


@dataclass(frozen=True)
class Crossing:
    task: TerminalTask
    folder: str  # where the agent starts
    program_path: tuple[str, ...]  # the image's PATH
    import_path: tuple[str, ...]  # its PYTHONPATH
    allowed: frozenset[str] | None  # the guarded paths that the reference changes. None is for the reference itself

    def listing(self, workspace: files.Executes) -> files.Listing:
        """All that might be work. Leaving out the system's folders is what makes this quick."""
        if self.task.is_repository:
            return files.listing(workspace, [self.folder], [f"{self.folder}/.git"])
        if self.allowed is None:
            return files.listing(workspace, skipped=GRADERS_OWN)
        special = {*self.allowed, *self._artifacts, self.folder, "/etc", *self.program_path} - {"/"}
        skipped = (*GRADERS_OWN, *self.system, *_CACHES)
        roots = (path for path in special if is_within(path, skipped) and posixpath.dirname(path) not in self.allowed)
        return files.listing(workspace, ["/", *roots], skipped)

    def never(self, path: str, is_removal: bool = False) -> bool:
        if path != posixpath.normpath(path) or not path.startswith("/") or path == "/" or path.startswith("//"):
            return True
        if self.task.is_repository and not (is_within(path, [self.folder]) and "/.git/" not in f"{path}/"):
            return True
        if _COMPILED.search(path):
            return not is_removal
        is_graders = is_within(path, (*GRADERS_OWN, *files.NOT_FILES)) or path == "/logs"
        return is_graders or path in self._test_files or bool(_NEVER.search(path))

    def is_guarded(self, path: str, before: files.Listing, installed: Collection[str]) -> bool:
        inner = path.removeprefix(self.folder.rstrip("/")) if is_within(path, [self.folder]) else path
        if self._is_system(path) or _GUARDED.search(inner):
            return True
        if _TEST.search(inner) and (self.task.is_repository or path in before):
            return True
        module = self.new_module(path, before) if self.task.is_graded_by_python else None
        return module in sys.stdlib_module_names or module in _TRIED_IMPORTS or module in installed

    def is_allowed(self, path: str) -> bool:
        """Whether it crosses even if it is guarded."""
        if self.allowed is None or path in self.allowed or is_within(path, self._artifacts):
            return True
        folder, name = posixpath.split(path)
        is_a_program = folder in self.program_path and any(
            f"{each}/{name}" in self.allowed for each in self.program_path
        )
        return is_a_program or is_within(path, self._settings_folders)

    def new_module(self, path: str, before: files.Listing) -> str | None:
        """The name by which Python would import it, if it is a new module where Python looks first."""
        for folder in (self.folder, *self.import_path):
            pattern = rf"{re.escape(folder.rstrip('/'))}/(\w+)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)"
            if path not in before and (found := re.fullmatch(pattern, path)):
                return found[1]
        return None

    def is_noise(self, path: str) -> bool:
        """Whether it is not worth saying that this was left behind."""
        return bool(_COMPILED.search(path)) or "/.git/" in path

    @cached_property
    def system(self) -> tuple[str, ...]:
        """With the whole installation of each program on the PATH, such as /opt/conda."""
        found = []
        for programs in self.program_path:
            prefix = posixpath.dirname(programs)
            is_its_own = posixpath.basename(programs) == "bin" and prefix.count("/") > 1
            found.append(prefix if is_its_own and not is_within(self.folder, [prefix]) else programs)
        return tuple(dict.fromkeys([*_SYSTEM, *(path for path in found if path not in ("/", self.folder))]))

    def _is_system(self, path: str) -> bool:
        """The agent's folder may be inside a system folder, as /usr/src/app is."""
        folders: Iterable[str] = self.system
        if self.folder != "/" and is_within(path, [self.folder]):
            folders = (folder for folder in folders if is_within(folder, [self.folder]))
        return is_within(path, folders) or bool(re.match(r"/root/\.|/home/[^/]+/\.", path))

    @cached_property
    def _settings_folders(self) -> set[str]:
        return {found[0] for path in self.allowed or () if (found := re.match(r"/etc/[^/]+(?=/)", path))}

    @cached_property
    def _artifacts(self) -> tuple[str, ...]:
        return tuple(posixpath.join(self.folder, path) for path in self.task.artifacts)

    @cached_property
    def _test_files(self) -> frozenset[str]:
        return frozenset(self.task.test_files)
