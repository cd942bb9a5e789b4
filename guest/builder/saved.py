"""An image in an archive: an OCI layout, or what `docker save` writes."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import image, tree
from .channel import Failure, Json
from .image import field, strings
from .tar import Archive, shown
from .unpack import absolute

NESTING_MAX = 4
MANIFESTS_MAX = 1024
NAME_KEYS = ("org.opencontainers.image.ref.name", "io.containerd.image.name")


class _Choice(NamedTuple):
    names: list[str]
    config: Json
    layers: list[str]


def _full_name(name: str) -> str:
    name = re.sub(r"^(docker\.io/(library/)?|localhost/)", "", name)
    return name if ":" in name.rpartition("/")[2] else name + ":latest"


def _is_named(choice: _Choice, reference: str) -> bool:
    # A layout often has only the tag.
    tag = reference.rpartition(":")[2]
    return any(name == tag or _full_name(name) == _full_name(reference) for name in choice.names)


def _blob(descriptor: object) -> str:
    return "/blobs/" + field(descriptor, "digest", str).replace(":", "/")


class SavedImage:
    def __init__(self, archive: Archive, reference: str, directory: str) -> None:
        """The directory is empty, and this image's own. No name from the archive is used in it."""
        self._directory = directory
        self._files: dict[str, str] = {}
        self._manifests_left = MANIFESTS_MAX
        self._store(archive)
        if "/manifest.json" in self._files:
            choices = self._docker_choices()
        elif "/index.json" in self._files:
            choices = self._oci_choices()
        else:
            raise Failure(
                "it has no index.json or manifest.json, so it is not an OCI layout or from "
                "`docker save` (`docker export` writes another format)"
            )
        choice = self._choose(choices, reference)
        self._layers = [self._find(name) for name in choice.layers]
        self.config = image.check(choice.config, len(choice.layers))

    def _store(self, archive: Archive) -> None:
        links = {}
        for number, entry in enumerate(archive.entries()):
            name = absolute(entry.name)
            if entry.isreg():
                self._files[name] = f"{self._directory}/{number}"
                with open(self._files[name], "xb") as file:
                    archive.save(entry, file.fileno())
            elif entry.issym():
                links[name] = absolute(os.path.join(os.path.dirname(name), entry.linkname))
            elif entry.islnk():
                links[name] = absolute(entry.linkname)
        self._files |= {name: self._files[to] for name, to in links.items() if to in self._files}

    def _find(self, name: str) -> str:
        if absolute(name) not in self._files:
            raise Failure(f"it lacks the file {shown(name)}")
        return self._files[absolute(name)]

    def _read(self, name: str) -> Any:
        self._manifests_left -= 1
        if self._manifests_left < 0:
            raise Failure(f"it has more than {MANIFESTS_MAX} manifests and configurations")
        return image.document(tree.read(self._find(name)), shown(name))

    def _docker_choices(self) -> list[_Choice]:
        return [
            _Choice(
                strings(each, "RepoTags"),
                self._read(field(each, "Config", str)),
                strings(each, "Layers"),
            )
            for each in field({"manifest.json": self._read("manifest.json")}, "manifest.json", list)
        ]

    def _below(self, descriptor: object, names: list[str], depth: int) -> list[_Choice]:
        """Of an index that has an image for our platform, only that one."""
        if depth > NESTING_MAX:
            raise Failure(f"its indexes are nested more than {NESTING_MAX} deep")
        # Often only one platform has been saved.
        if depth and _blob(descriptor) not in self._files:
            return []
        manifest = self._read(_blob(descriptor))
        if field(manifest, "config", dict):
            layers = [_blob(layer) for layer in field(manifest, "layers", list)]
            return [_Choice(names, self._read(_blob(manifest["config"])), layers)]
        found = [
            choice
            for each in field(manifest, "manifests", list)
            for choice in self._below(each, names, depth + 1)
        ]
        return [each for each in found if _runs_here(each)][:1] or found

    def _oci_choices(self) -> list[_Choice]:
        choices = []
        for descriptor in field(self._read("index.json"), "manifests", list):
            notes = field(descriptor, "annotations", dict)
            names = [field(notes, key, str) for key in NAME_KEYS if key in notes]
            choices += self._below(descriptor, names, 0)
        return choices

    @staticmethod
    def _choose(choices: list[_Choice], reference: str) -> _Choice:
        names = ", ".join(sorted({shown(name) for each in choices for name in each.names})[:20])
        if reference:
            choices = [each for each in choices if _is_named(each, reference)]
            if not choices:
                raise Failure(f"it has no image {shown(reference)}, but {names or 'no names'}")
        if not choices:
            raise Failure("it holds no image")
        usable = [each for each in choices if _runs_here(each)] or choices[:1]
        if any(each.config != usable[0].config for each in usable):
            raise Failure(f"it holds several images, so name one: {names or 'none has a name'}")
        return usable[0]

    @contextmanager
    def layer(self, index: int) -> Iterator[tuple[io.RawIOBase, int]]:
        with io.FileIO(self._layers[index]) as file:
            yield file, os.path.getsize(self._layers[index])

    def close(self) -> None:
        tree.remove(self._directory)


def _runs_here(choice: _Choice) -> bool:
    return image.platform_of(choice.config) == image.PLATFORM
