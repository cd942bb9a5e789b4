"""The benchmark's node: the test image, on a kernel that can trace, with the peers on a disk."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from harness import probe
from harness.base import wait_for
from harness.node import BUILD, Lab, Node
from harness.sandbox import call

PEERS = "/run/peers"
WORK = "/state/bench"
MOUNT = f"""\
mkdir {PEERS} {WORK}
mount -t erofs -o ro /dev/vdb {PEERS}
mount -t tracefs tracefs /sys/kernel/tracing
mount --rbind / {PEERS}/mnt
for dir in dev proc sys; do mount --rbind /$dir {PEERS}/$dir; done
"""


def node_cpus() -> int:
    return min(len(os.sched_getaffinity(0)), 8)


class BenchLab(Lab):
    def __init__(self, firecracker: Path | None) -> None:
        super().__init__()
        self.vmms = ["kiln", *(["firecracker"] if firecracker else []), "qemu"]
        programs = {"drive": BUILD / "bench/drive"}
        programs |= {"firecracker": firecracker} if firecracker else {}
        (self.probe_image / "kernel").unlink()
        (self.probe_image / "kernel").symlink_to((BUILD / "deps/kernel-bench/kernel").resolve())
        with (self.probe_image / "initramfs").open("ab") as initramfs:
            for name, path in programs.items():
                mode = stat.S_IFREG | 0o700
                initramfs.write(probe.cpio_entry(f"probe/{name}", mode, path.read_bytes()))
            initramfs.write(probe.cpio_entry("TRAILER!!!", 0))


class BenchNode(Node):
    def up(self, qemu_options: Sequence[str] = ()) -> None:
        disk = (BUILD / "deps/peers/root.erofs").resolve()
        drive = f"if=none,id=peers,format=raw,readonly=on,file={disk}"
        super().up(["-drive", drive, "-device", "virtio-blk-pci,drive=peers", *qemu_options])
        self.probe.sh(MOUNT)

    def debian(self, command: str) -> str:
        """Runs a command among Debian's programs, such as perf. The node's root is /mnt there."""
        return self.probe.sh(
            f"chroot {PEERS} /bin/sh -c 'cd /mnt{WORK} && exec \"$@\"' - {command}"
        )

    def drive(self, vmm: str, action: str) -> list[tuple[str, float]]:
        """What qemu-test/drive measured."""
        lines = self.debian(f"/mnt/probe/drive {vmm} {action}").splitlines()
        words = (line.split() for line in lines if line.startswith("= "))
        return [(name, float(value)) for _, name, value in words]

    def set_warm(self, template: str, was: int, count: int) -> None:
        """The template's line in the configuration must end in "warm: WAS}"."""
        with self.client() as client:
            lines = client.request("GET", "/v1/node/config").ok()["config"].splitlines(True)
            text = "".join(
                line.replace(f"warm: {was}}}", f"warm: {count}}}")
                if line.strip().startswith(f"{template}:")
                else line
                for line in lines
            )
            trial = {"id": call(client, "PUT", "/v1/node/config", {"config": text}).ok()["id"]}
            wait_for(
                lambda: call(client, "POST", "/v1/node/config/confirm", trial).status == 200,
                "the change to be in force",
            )
            client.settle()
