"""A machine that a test puts together itself, as an operator would, without `kiln dev up`."""

import json
import re
import signal
import socket
import subprocess
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from harness import certs, counters, probe
from harness.base import DEADLINE_S, GIB, Json, free_port, wait_for
from harness.client import Client, tls_context
from harness.node import Lab

OVMF = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
OVMF_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
# One warm slot of tiny, and no room to bake base.
QUICK = "default_template: tiny\npool: {memory: 400M}\ntemplates: {tiny: {warm: 1}}\n"


@dataclass
class Disk:
    path: Path
    bus: Literal["virtio", "nvme", "ahci"] = "virtio"
    serial: str = ""
    format: str = "raw"

    def options(self, index: int) -> list[str]:
        device = {
            "virtio": "virtio-blk-pci",
            "nvme": "nvme",
            "ahci": f"ide-hd,bus=ide.{index}",
        }[self.bus]
        serial = self.serial or f"disk{index}"
        # QEMU writes what the guest wrote at once, so killing it is a power cut without the syncs.
        drive = f"if=none,id=disk{index},format={self.format},cache=unsafe,file={self.path}"
        return ["-drive", drive, "-device", f"{device},drive=disk{index},serial={serial}"]


def new_disk(lab: Lab, image: Path | None = None, size: int = 8 * GIB, **how: Any) -> Disk:
    """A sparse disk: blank, or with an image written to its start."""
    path = Path(tempfile.mkdtemp(prefix="disk-", dir=lab.root)) / "disk.img"
    if image:
        subprocess.run(["cp", "--sparse=always", image, path], check=True)
    with path.open("ab") as file:
        file.truncate(size)
    return Disk(path, **how)


def with_ca(ca: Path, config: str = QUICK) -> str:
    return config + "ca: |\n" + textwrap.indent(ca.read_text(), "  ")


@cache
def _tsc_khz(program: Path) -> int:
    return int(subprocess.check_output([program]))


class Machine:
    """Change its attributes, then start it. Only one machine or dev node runs at a time."""

    def __init__(self, lab: Lab, disks: Sequence[Disk] | None = None) -> None:
        self.lab = lab
        self.dir = Path(tempfile.mkdtemp(prefix="machine-", dir=lab.root))
        self.disks = [new_disk(lab, lab.root / "image/state.img")] if disks is None else [*disks]
        # "direct" boots the kernel and initramfs below; the others, the first disk.
        self.boot: Literal["direct", "bios", "uefi"] = "direct"
        self.kernel = lab.probe_image / "kernel"
        self.ovmf = (OVMF, OVMF_VARIABLES)
        self.initrds = [lab.probe_image / "initramfs"]
        self.kernel_words = ""
        self.memory = "1G"
        self.smp = "1"
        self.fw_cfg: dict[str, str] = {}
        self.options: list[str] = []
        self.port = free_port()
        self.network = self.user_network()
        self.authority = certs.new_authority(self.dir, "/CN=test CA")
        self.identity = certs.issue(self.dir, self.authority)
        self._qemu: subprocess.Popen[bytes] | None = None
        self._probe: probe.Probe | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut_power()
        for disk in self.disks:
            disk.path.unlink(missing_ok=True)

    def user_network(self, card: str = "virtio-net-pci", more: str = "") -> list[str]:
        netdev = f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:8443{more}"
        return ["-netdev", netdev, "-device", f"{card},netdev=net,romfile="]

    def give_identity(self, hosts: str = "IP:127.0.0.1") -> None:
        """Hands the node a CA, a certificate and a key by fw_cfg, so that it needs no enrolment."""
        node = certs.issue_server(self.dir, self.authority, hosts)
        files = {"ca.pem": self.authority.cert, "node.pem": node.cert, "node.key": node.key}
        self.fw_cfg |= {name: path.read_text() for name, path in files.items()}

    def words(self) -> str:
        """For the kernel's command line."""
        tsc_khz = _tsc_khz(self.lab.root / "test/tsc")
        words = f"clearcpuid=cx16 no_timer_check tsc=reliable tsc_early_khz={tsc_khz}"
        return f"{words} {self.kernel_words}".strip()

    def _boot_options(self) -> list[str]:
        words = self.words()
        if self.boot == "direct":
            archives = (path.read_bytes() for path in self.initrds)
            initrd = self.dir / "initrd"
            initrd.write_bytes(b"".join(each + bytes(-len(each) % 4) for each in archives))
            append = f"console=ttyS0 quiet {words}"
            return ["-kernel", str(self.kernel), "-initrd", str(initrd), "-append", append]
        options = ["-smbios", f"type=11,value=kiln.cmdline={words.replace(',', ',,')}"]
        if self.boot == "uefi":
            variables = self.dir / "variables.fd"
            if not variables.exists():
                variables.write_bytes(self.ovmf[1].read_bytes())
            options += ["-drive", f"if=pflash,format=raw,readonly=on,file={self.ovmf[0]}"]
            options += ["-drive", f"if=pflash,format=raw,file={variables}"]
        return options

    def start(self) -> None:
        """Switches it on, with an empty console, and does not wait."""
        self.lab.stop_current()
        self.lab.current = self
        (self.dir / "console.log").write_bytes(b"")
        options = [
            *("-nodefaults", "-M", "q35", "-accel", "tcg", "-cpu", "max", "-display", "none"),
            *("-m", self.memory, "-smp", self.smp, "-device", "virtio-rng-pci"),
            *("-serial", "file:console.log", *probe.QEMU_OPTIONS),
            *("-qmp", "unix:qmp.sock,server=on,wait=off"),
            *self._boot_options(),
            *self.network,
        ]
        for index, disk in enumerate(self.disks):
            options += disk.options(index)
        for name, text in self.fw_cfg.items():
            (self.dir / f"fw-{name}").write_text(text)
            options += ["-fw_cfg", f"name=opt/kiln/{name},file=fw-{name}"]
        with (self.dir / "qemu.log").open("wb") as log:
            self._qemu = subprocess.Popen(
                ["qemu-system-x86_64", *options, *self.options],
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def up(self) -> None:
        self.start()
        self.await_ready()

    def running(self) -> bool:
        return self._qemu is not None and self._qemu.poll() is None

    def console(self) -> str:
        return (self.dir / "console.log").read_text(errors="replace")

    def await_console(self, pattern: str, after: int = 0) -> re.Match[str]:
        """Waits for the pattern, beyond so many characters of the console."""

        def found() -> re.Match[str] | None:
            running = self.running()
            match = re.search(pattern, self.console()[after:])
            assert match or running, f"QEMU has ended: {(self.dir / 'qemu.log').read_text()}"
            assert "forbidden system call" not in self.console()
            return match

        return wait_for(found, f"the console to say {pattern!r}")

    def await_ready(self, after: int = 0) -> None:
        line = self.await_console("kiln: (ready after|cannot start: .*\n)", after)
        assert line[1] == "ready after", line[0]

    def await_off(self) -> None:
        assert self._qemu
        self._qemu.wait(DEADLINE_S)

    def qmp(self, command: str, **arguments: Any) -> Json:
        with socket.socket(socket.AF_UNIX) as monitor, monitor.makefile("rw") as stream:
            monitor.settimeout(DEADLINE_S)
            monitor.connect(str(self.dir / "qmp.sock"))
            for order in (
                {"execute": "qmp_capabilities"},
                {"execute": command, "arguments": arguments},
            ):
                print(json.dumps(order), file=stream, flush=True)
                answer: Json = next(
                    each for each in map(json.loads, stream) if {"return", "error"} & set(each)
                )
                assert "return" in answer, answer
            return answer

    def power_button(self) -> None:
        self.qmp("system_powerdown")
        self.await_off()

    def cut_power(self) -> None:
        if self._probe:
            self._probe.close()
            self._probe = None
        has_probe = self.boot == "direct" and self.lab.probe_image / "initramfs" in self.initrds
        if counters.COUNTING and has_probe:
            counters.gather(self.dir)
        if self._qemu:
            self._qemu.send_signal(signal.SIGKILL)
            self._qemu.wait()

    def down(self) -> str:
        self.cut_power()
        return ""

    def client(
        self, template: str | None = "tiny", identity: certs.Identity | None = None
    ) -> Client:
        context = tls_context(self.authority.cert, identity or self.identity)
        return Client(self.port, context, template)

    def variables(self) -> dict[str, str]:
        """What `kiln` needs to reach it, for Lab.cli()."""
        return {
            "KILN_URL": f"https://127.0.0.1:{self.port}",
            "KILN_CA": str(self.authority.cert),
            "KILN_CERT": str(self.identity.cert),
            "KILN_KEY": str(self.identity.key),
        }

    @property
    def probe(self) -> probe.Probe:
        """Only the test image's initramfs has one."""
        self._probe = self._probe or probe.Probe(self.dir)
        return self._probe
