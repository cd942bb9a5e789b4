"""Nodes behind Debian's HAProxy, which runs with what `kiln fleet config` writes."""

import copy
import csv
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from harness import certs
from harness.base import DEADLINE_S, SBIN, free_port, wait_for
from harness.certs import Identity
from harness.node import TINY_ONLY, Lab, Node

FLEET_NAME = "fleet.test"


def node_hosts(name: str) -> str:
    """What the certificate of a fleet's node bears, in openssl's words."""
    return f"DNS:{name}.{FLEET_NAME}, DNS:{FLEET_NAME}, IP:127.0.0.1"


class Haproxy:
    """In front of whatever listens at those ports of loopback. It writes the fleet file too."""

    def __init__(self, lab: Lab, authority: Identity, ports: Mapping[str, int]):
        self.lab = lab
        self.authority = authority
        self.dir = Path(tempfile.mkdtemp(prefix="haproxy-", dir=lab.root))
        self.file = self.dir / "fleet.yaml"
        self.process: subprocess.Popen[bytes] | None = None
        self.port = free_port()
        monitor = certs.issue(self.dir, authority, "/O=dev/OU=monitor/CN=haproxy")
        (self.dir / "monitor.pem").write_text(monitor.cert.read_text() + monitor.key.read_text())
        self.write_file(ports)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def write_file(
        self, ports: Mapping[str, int], retired: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """HAProxy goes by it from its next start()."""
        self.file.write_text(
            f"name: {FLEET_NAME}\nhaproxy: 127.0.0.1:{self.port}\nnodes:\n"
            + "".join(f"  {name}: 127.0.0.1:{port}\n" for name, port in ports.items())
            + "retired:\n"
            + "".join(f"  {name}: [{', '.join(to)}]\n" for name, to in (retired or {}).items())
        )

    def start(self) -> None:
        self.stop()
        files = ("--ca", self.authority.cert, "--monitor", self.dir / "monitor.pem")
        written = self.lab.cli("fleet", "config", "--fleet", self.file, *files, check=True)
        (self.dir / "haproxy.cfg").write_text(written.stdout)
        (self.dir / "tests.cfg").write_text(f"global\n    stats socket {self.dir}/stats\n")
        with (self.dir / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["haproxy", "-db", "-f", self.dir / "haproxy.cfg", "-f", self.dir / "tests.cfg"],
                env=SBIN,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self._statistics, "HAProxy to start")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait(DEADLINE_S)
            self.process = None

    def log(self) -> str:
        return (self.dir / "log").read_text()

    def _statistics(self) -> list[dict[str, str]]:
        assert self.process
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as stats:
            if stats.connect_ex(str(self.dir / "stats")) != 0:
                return []
            stats.sendall(b"show stat\n")
            with stats.makefile() as lines:
                return list(csv.DictReader(lines))

    def passing(self, backend: str = "with-room") -> set[str]:
        """The nodes whose last check passed, and with a "?" those that have had none."""
        return {
            row["svname"] + "?" * row["check_status"].endswith("INI")
            for row in self._statistics()
            if row["# pxname"] == backend and row["svname"] != "BACKEND" and row["status"] != "DOWN"
        }

    def await_room(self, *names: str) -> None:
        """Until it has seen room on just those nodes."""
        wait_for(lambda: self.passing() == set(names), f"HAProxy to see room on just {names}")

    def env(self, identity: Identity) -> dict[str, str]:
        """The whole environment of a `kiln` command that talks to the fleet."""
        return self.lab.env | {
            "KILN_FLEET": str(self.file),
            "KILN_CA": str(self.authority.cert),
            "KILN_CERT": str(identity.cert),
            "KILN_KEY": str(identity.key),
        }


class Fleet:
    """Dev nodes of one CA, which boot side by side. Each can also be asked directly."""

    def __init__(self, lab: Lab, config: str = TINY_ONLY, names: Sequence[str] = ("ann", "bob")):
        self.lab = lab
        self.authority = certs.new_authority(lab.root, "/CN=fleet CA")
        self.identity = certs.issue(lab.root, self.authority)
        self.nodes = {name: self._prepare(name, config) for name in names}
        self.ports = {name: node.port for name, node in self.nodes.items()}
        self.haproxy = Haproxy(lab, self.authority, self.ports)
        self.env = self.haproxy.env(self.identity)
        self._running = ExitStack()

    def _prepare(self, name: str, config: str) -> Node:
        own_lab = copy.copy(self.lab)
        own_lab.current = None
        node = Node(own_lab, f"name: {name}\n{config}", memory="1500M", cpus=1)
        server = certs.issue_server(self.lab.root, self.authority, node_hosts(name))
        node.dir.mkdir(parents=True)
        (node.dir / ".kiln-dev").touch()
        for stem, pair in (("ca", self.authority), ("node", server), ("client", self.identity)):
            shutil.copy(pair.cert, node.dir / f"{stem}.pem")
            shutil.copy(pair.key, node.dir / f"{stem}.key")
        return node

    def __enter__(self) -> Self:
        self.lab.stop_current()
        with ExitStack() as running:
            for node in self.nodes.values():
                running.push(node)
            with ThreadPoolExecutor(len(self.nodes)) as booting:
                list(booting.map(Node.up, self.nodes.values()))
            running.enter_context(self.haproxy)
            self.haproxy.await_room(*self.nodes)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def cli(self, *words: str | Path, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Runs `kiln` on the fleet, as an operator."""
        return self.lab.cli(*words, env=self.env | options.pop("env", {}), **options)
