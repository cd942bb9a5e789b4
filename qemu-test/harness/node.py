"""Dev nodes in a temporary directory, apart from the user's own node and KILN_* variables."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, Self

from harness import counters, probe
from harness.base import BOOT_DEADLINE_S, DEADLINE_S, Json, free_port, require_isolation
from harness.certs import Identity
from harness.client import Client, packed, tls_context

BUILD = Path(__file__).resolve().parents[2] / "build"

# It boots quickly, because base does not fit the pool and so is not baked.
TINY_ONLY = """\
default_template: tiny
pool: {memory: 500M, extra_warm: 0}
templates:
  tiny: {warm: 2}
  ondemand: {from: tiny}
"""


class Running(Protocol):
    def console(self) -> str: ...

    def down(self) -> str: ...


class Lab:
    """A private copy of the build, which a rebuild cannot disturb, and the nodes made from it."""

    def __init__(self) -> None:
        require_isolation()
        # So that the nodes are stopped as they are after Ctrl-C. QEMU would outlive us. A shell's
        # background job starts with SIGINT ignored, which the commands under test would inherit.
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, signal.default_int_handler)
        self._directory = tempfile.TemporaryDirectory(prefix="kiln-test-")
        self.root = Path(self._directory.name).resolve()
        self.kiln = self.root / "bin/kiln"
        self.probe_image = self.root / "probe-image"
        self.current: Running | None = None
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.root), "LANG": "C.UTF-8"}

        self.kiln.parent.mkdir()
        shutil.copy(
            (counters.COVER if counters.counts("bin/kiln") else BUILD) / "bin/kiln", self.kiln
        )
        subprocess.run(["cp", "-rL", BUILD / "image", BUILD / "test", self.root], check=True)
        self.probe_image.mkdir()
        for name in ("kernel", "state.img", "state.id"):
            (self.probe_image / name).symlink_to(self.root / "image" / name)
        # The kernel looks for another archive only at a multiple of four bytes.
        real = (self.root / "image/initramfs").read_bytes()
        added = probe.initramfs_addition(self.root / "test/busybox")
        if counters.COUNTING:
            added += counters.initramfs_addition()
        (self.probe_image / "initramfs").write_bytes(real + bytes(-len(real) % 4) + added)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._directory:
            self.stop_current()

    def stop_current(self) -> None:
        if self.current:
            self.current.down()

    def cli(
        self, *words: str | Path, env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Runs `kiln`. The options are those of subprocess.run()."""
        defaults: Json = {"text": True, "timeout": DEADLINE_S, "cwd": self.root}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(
            [self.kiln, *words],
            env=self.env | (env or {}),
            capture_output=True,
            **defaults | options,
        )

    @contextmanager
    def started(
        self,
        *words: str | Path,
        env: dict[str, str] | None = None,
        before: Sequence[str] = (),
        **options: Any,
    ) -> Iterator[subprocess.Popen[Any]]:
        """Starts `kiln`, under the command `before` if there is one, and kills it at the end."""
        command = [*before, str(self.kiln), *words]
        with subprocess.Popen(command, env=self.env | (env or {}), **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def program(self, name: str) -> Json:
        """One of qemu-test/programs/, as a run's `files`."""
        return {name: packed((self.root / "test" / name).read_bytes()) | {"mode": 0o755}}


class Node:
    """Runs the test image, with the probe. Only one runs at a time: starting one stops the last."""

    def __init__(
        self,
        lab: Lab,
        config: str = TINY_ONLY,
        memory: str = "2G",
        cpus: int = 2,
        allow: Sequence[str] = (),
    ):
        self.lab = lab
        self.image = lab.probe_image
        self.config = config
        self.memory = memory
        self.cpus = cpus
        self.allow = allow
        self.home = Path(tempfile.mkdtemp(prefix="node-", dir=lab.root))
        # The default directory of a user whose home is self.home.
        self.dir = self.home / ".local/state/kiln/dev"
        self.identity = Identity(self.dir / "client.pem", self.dir / "client.key")
        self.authority = Identity(self.dir / "ca.pem", self.dir / "ca.key")
        self.up_messages = ""
        self._probe: probe.Probe | None = None
        self.port = free_port()

    def __enter__(self) -> Self:
        self.up()
        return self

    def __exit__(self, *_: object) -> None:
        self.down()
        (self.dir / "state.img").unlink()

    def take_turn(self) -> None:
        self.lab.stop_current()
        self.lab.current = self

    @contextmanager
    def launch(
        self, qemu_options: Sequence[str] = (), hold: bool = False
    ) -> Iterator[subprocess.Popen[str]]:
        """Starts `kiln dev up`. If held, that waits for SIGCONT once it has started QEMU."""
        self.take_turn()
        wrapper = self.home / "qemu"
        wrapper.write_text(
            "#!/bin/sh\n"
            + ('kill -STOP "$PPID"\n' if hold else "")
            + f'exec qemu-system-x86_64 "$@" {shlex.join([*probe.QEMU_OPTIONS, *qemu_options])}\n'
        )
        wrapper.chmod(0o700)
        config = self.home / "config.yaml"
        config.write_text(self.config)
        size = f"--port {self.port} --memory {self.memory} --cpus {self.cpus}"
        options = [*size.split(), *(f"--allow={rule}" for rule in self.allow)]
        (self.dir / "console.log").unlink(missing_ok=True)
        with subprocess.Popen(
            [self.lab.kiln, "dev", "up", "--dir", self.dir, "--config", config, *options],
            env=self.lab.env | {"KILN_IMAGE": str(self.image), "KILN_QEMU": str(wrapper)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def up(self, qemu_options: Sequence[str] = ()) -> None:
        with self.launch(qemu_options) as process:
            self.up_messages = process.communicate(timeout=BOOT_DEADLINE_S)[0]
        assert process.returncode == 0, self.up_messages + self.console()

    def down(self) -> str:
        """Returns what `kiln dev down` said."""
        if self._probe:
            self._probe.close()
            self._probe = None
        if counters.COUNTING and self.image == self.lab.probe_image:
            counters.gather(self.dir)
        done = self.lab.cli("dev", "down", "--dir", self.dir)
        assert done.returncode == 0, done.stderr
        return str(done.stderr + done.stdout)

    def cut_power(self) -> None:
        qemu = os.pidfd_open(int((self.dir / "qemu.pid").read_text()))
        try:
            signal.pidfd_send_signal(qemu, signal.SIGKILL)
            select.select([qemu], [], [], DEADLINE_S)
        finally:
            os.close(qemu)

    def console(self) -> str:
        log = self.dir / "console.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def variables(self) -> dict[str, str]:
        """What `kiln dev env` exports."""
        exports = self.lab.cli("dev", "env", "--dir", self.dir, check=True).stdout
        return dict(word.split("=", 1) for word in shlex.split(exports) if word != "export")

    def client(self, template: str | None = "tiny", identity: Identity | None = None) -> Client:
        context = tls_context(self.authority.cert, identity or self.identity)
        return Client(self.port, context, template)

    @property
    def probe(self) -> probe.Probe:
        self._probe = self._probe or probe.Probe(self.dir)
        return self._probe
