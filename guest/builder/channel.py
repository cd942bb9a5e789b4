"""The conversation with kiln-build (supervisor/build/guest.h), on standard input and output."""

import io
import json
import os
from typing import Any

KIB, MIB = 1 << 10, 1 << 20
CHUNK = 256 * KIB

Json = dict[str, Any]


class Failure(Exception):
    """Ends the build. Its text is for the user."""


def tool(name: str) -> str:
    """The path of a program that `base` has not always had."""
    for directory in os.get_exec_path():
        if os.access(f"{directory}/{name}", os.X_OK):
            return f"{directory}/{name}"
    raise Failure(
        f"the node's template base has no {name}: its state disk was made by an older kiln. "
        "Use a new state disk, or import an archive with gzip layers"
    )


class Upload(io.RawIOBase):
    """The bytes that follow a request."""

    def __init__(self, source: io.BufferedReader, size: int) -> None:
        self.size = size
        self._source = source
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._source.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count


class Channel:
    def __init__(self, incoming: io.BufferedReader, outgoing: io.BufferedWriter) -> None:
        self._in, self._out = incoming, outgoing
        self._upload = Upload(incoming, 0)

    def request(self) -> Json | None:
        # A decompressor may have left what follows its own stream.
        while self._upload.read(CHUNK):
            pass
        line = self._in.readline()
        return json.loads(line) if line else None

    def upload(self, size: int) -> Upload:
        self._upload = Upload(self._in, size)
        return self._upload

    def send(self, message: Json, data: bytes = b"") -> None:
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        self._out.write(line + b"\n" + data)
        self._out.flush()

    def warn(self, text: str) -> None:
        self.send({"warning": text})

    def output(self, data: bytes) -> None:
        self.send({"output": len(data)}, data)

    def send_layer(self, path: str | None) -> None:
        self.send({"layer": os.path.getsize(path) if path else 0})
        if path:
            with open(path, "rb", buffering=0) as file:
                while data := file.read(CHUNK):
                    self._out.write(data)
            self._out.flush()
