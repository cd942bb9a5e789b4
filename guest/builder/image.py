"""An image's configuration, and what a registry and an archive have in common."""

import io
import json
import re
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from .channel import MIB, Failure, Json

DOCUMENT_MAX = 8 * MIB
LAYERS_MAX = 128
PLATFORM = "linux/amd64"

T = TypeVar("T")


class Image(Protocol):
    config: Json

    def layer(self, index: int) -> AbstractContextManager[tuple[io.RawIOBase, int]]:
        """Its bytes, perhaps compressed, and their count."""

    def close(self) -> None: ...


def document(data: bytes, what: str) -> Any:
    if len(data) > DOCUMENT_MAX:
        raise Failure(f"{what} is longer than {DOCUMENT_MAX // MIB} MiB")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise Failure(f"{what} is not JSON") from None


def field(parent: object, key: str, kind: type[T]) -> T:
    """One that is absent or null is empty."""
    if not isinstance(parent, dict):
        raise Failure(f"the image is malformed: what should hold {key} is not an object")
    value = parent.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise Failure(f"the image is malformed: {key} is not of type {kind.__name__}")
    return value


def strings(parent: object, key: str) -> list[str]:
    values = field(parent, key, list)
    if not all(isinstance(value, str) for value in values):
        raise Failure(f"the image is malformed: {key} holds more than text")
    return values


def platform_of(described: object) -> str:
    system, machine = field(described, "os", str), field(described, "architecture", str)
    return f"{system or 'linux'}/{machine or 'amd64'}"


def layer_digests(config: Json) -> list[str]:
    """Of the layers when they are uncompressed, and so the same from any source."""
    return strings(field(config, "rootfs", dict), "diff_ids")


def check(config: Json, layer_count: int) -> Json:
    digests = layer_digests(config)
    if platform_of(config) != PLATFORM:
        raise Failure(f"the image is for {platform_of(config)}, and sandboxes are {PLATFORM}")
    if len(digests) != layer_count:
        raise Failure(f"the image has {layer_count} layers, but {len(digests)} digests for them")
    if layer_count > LAYERS_MAX:
        raise Failure(f"the image has {layer_count} layers, and the limit is {LAYERS_MAX}")
    if not all(re.fullmatch("sha256:[0-9a-f]{64}", digest) for digest in digests):
        raise Failure("the image has a layer whose digest is not a SHA-256")
    return config


def summary(config: Json) -> Json:
    settings = field(config, "config", dict)
    return {
        "layers": layer_digests(config),
        "user": field(settings, "User", str),
        "cwd": field(settings, "WorkingDir", str),
        "env": strings(settings, "Env"),
    }
