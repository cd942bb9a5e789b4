"""guest/builder/ on this machine, with no VM, spoken to as kiln-build does."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from harness.base import SBIN, Json
from harness.node import BUILD
from harness.oci import Image, oci_archive


class Problem(Exception):
    """What ended the build."""


def is_real_root() -> bool:
    """In a user namespace, root can make no overlay with trusted attributes, and mount no erofs."""
    return os.geteuid() == 0 and "4294967295" in Path("/proc/self/uid_map").read_text()


class LocalBuilder:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.layers: list[Path] = []
        self.output = ""
        self.warnings: list[str] = []
        (directory / "work").mkdir()
        self._process = subprocess.Popen(
            [sys.executable, "-BES", "-Xutf8", "-m", "builder", directory / "work"],
            cwd=BUILD.parent / "guest",
            env=SBIN | {"HOME": str(directory)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def ask(self, do: str, upload: bytes = b"", **fields: Any) -> Json:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        line = json.dumps({"do": do, "bytes": len(upload)} | fields)
        with suppress(BrokenPipeError):
            rest = memoryview(line.encode() + b"\n" + upload)
            while rest:
                rest = rest[os.write(requests.fileno(), rest) :]
        self.output = ""
        while True:
            said: Json = json.loads(answers.readline())
            if "output" in said:
                self.output += answers.read(said["output"]).decode()
            elif "warning" in said:
                self.warnings.append(said["warning"])
            elif "problem" in said:
                raise Problem(said["problem"])
            else:
                break
        if said.get("layer"):
            self.layers.append(self.directory / f"layer{len(self.layers)}")
            self.layers[-1].write_bytes(answers.read(said["layer"]))
        return dict(said.get("answer", said))

    def unpack_all(self, summary: Json) -> Json:
        for index in range(len(summary["layers"])):
            self.ask("unpack", index=index)
        return summary

    def load(self, *layers: bytes, **more: Any) -> Json:
        archive = oci_archive({"latest": Image(layers, **more)})
        return self.unpack_all(self.ask("load", archive, reference=""))

    def pull(self, name: str, **fields: Any) -> Json:
        defaults = {"username": "", "password": "", "ca": "", "plain_http": False}
        return self.unpack_all(self.ask("pull", b"", name=name, **defaults | fields))

    def run(self, script: str, **fields: Any) -> str:
        defaults = {"argv": ["/bin/sh", "-ec", script], "user": "root", "cwd": "/", "env": {}}
        self.ask("run", b"", **defaults | fields)
        return self.output

    def copy(self, context: bytes, sources: list[str], destination: str, **fields: Any) -> None:
        defaults = {"owner": "0", "mode": None, "cwd": "/", "user": "root"}
        self.ask("copy", context, sources=sources, destination=destination, **defaults | fields)

    @contextmanager
    def mounted(self, top_only: bool = False) -> Iterator[Path]:
        """The images that it has sent, laid over one another as the agent does it."""
        layers = self.layers[-1:] if top_only else self.layers
        script = "mkdir -p root floor"
        for layer in layers:
            script += f"; mkdir -p {layer.name}.d; mount -t erofs -o ro {layer.name} {layer.name}.d"
        lower = ":".join([f"{layer.name}.d" for layer in reversed(layers)] + ["floor"])
        script += f"; mount -t overlay -o lowerdir={lower},redirect_dir=on overlay root"
        with subprocess.Popen(
            ["unshare", "--mount", "sh", "-ec", script + "; echo; read -r _ || true"],
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder:
            assert holder.stdout and holder.stdout.readline()
            yield Path(f"/proc/{holder.pid}/cwd/root")
