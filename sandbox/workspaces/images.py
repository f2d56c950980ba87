"""Finds, pulls or builds the Docker image that a blueprint starts from."""

import os
import shutil
import subprocess
import sys
from typing import Any

from grpo_env.sandbox.docker_backend import DEFAULT_IMAGE, Engine, PullError
from grpo_env.sandbox.workspaces.blueprint import DEFAULT_FOLDER, Blueprint, BuildError, Image, digest_of
from grpo_env.sandbox.workspaces.building import Builds
from grpo_env.sandbox.workspaces.dockerfile import Dockerfile

REPOSITORY, LABEL = "grpo-env-workspace", "grpo-env.workspace"


class BaseImages:
    def __init__(self, engine: Engine, stand_in: str | None) -> None:
        self._engine, self._stand_in, self._builds = engine, stand_in, Builds()

    def of(self, blueprint: Blueprint) -> Image:
        key = digest_of(blueprint.image or "", blueprint.context or "")
        return self._builds.once(key, lambda: self._find(blueprint))

    def network(self) -> str:
        """The engine's own network for containers, or where it runs without one, the host's."""
        with self._engine.doing("list its networks"):
            return "bridge" if any(each["Name"] == "bridge" for each in self._engine.api.networks()) else "host"

    def _find(self, blueprint: Blueprint) -> Image:
        if blueprint.context and not (blueprint.image and self._engine.image_named(blueprint.image)):
            return self._built(Dockerfile(blueprint.context), blueprint.build_seconds)
        return self._named(blueprint.image or self._stand_in or os.environ.get("GRPO_ENV_IMAGE") or DEFAULT_IMAGE)

    def _named(self, name: str) -> Image:
        def found() -> Image:
            if described := self._engine.image_named(name):
                return _image(name, described)
            if self._stand_in and name != self._stand_in:
                return self._named(self._stand_in)
            try:
                self._engine.pull(name)
            except PullError as error:
                raise BuildError(f"the image {name} is missing and cannot be pulled ({error})") from None
            return _image(name, self._engine.image_named(name))

        return self._builds.once(name, found)

    def _built(self, dockerfile: Dockerfile, seconds: float) -> Image:
        bases = {name: self._named(name) for name in dockerfile.base_images()}
        context = dockerfile.context_with({name: image.name for name, image in bases.items()})
        tag = f"{REPOSITORY}:{digest_of(context, *(image.id for image in bases.values()))}"
        if not self._engine.image_named(tag):
            self._build(context, tag, seconds)
        return _image(tag, self._engine.image_named(tag))

    def _build(self, context: bytes, tag: str, seconds: float) -> None:
        """Docker's own command is used, since its Python client knows only the old builder."""
        if not shutil.which("docker"):
            raise BuildError("building its Dockerfile needs the `docker` command")
        print(f"building the image {tag}", file=sys.stderr)
        command = ["docker", "build", "--force-rm", "--tag", tag, "--label", LABEL]
        command += ["--network", "host"] if self.network() == "host" else []
        try:
            built = subprocess.run(
                [*command, "-"], input=context, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise BuildError(f"its Dockerfile was not built within {seconds:g} s") from None
        if built.returncode:
            self._engine.image_named(tag)  # which raises if it is the engine that has failed
            said = " ".join(built.stdout[-500:].decode(errors="replace").split())
            raise BuildError(f"its Dockerfile cannot be built: {said[-300:]}")


def _image(name: str, described: Any) -> Image:
    settings = described["Config"] or {}
    if volumes := settings.get("Volumes"):
        raise BuildError(f"the image {name} has a VOLUME ({', '.join(volumes)}), and a workspace has no mounts")
    return Image(described["Id"], settings.get("WorkingDir") or DEFAULT_FOLDER, settings.get("User") or "", name=name)
