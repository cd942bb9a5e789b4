"""From QEMU's start to a node's first result, beside the same kernel's boot to an empty init."""

import shutil
import stat
import time
from pathlib import Path

from bench.figures import Figures
from bench.starts import TRUE
from harness import probe
from harness.base import BOOT_DEADLINE_S
from harness.node import Lab, Node

POLL_S = 0.02
BARE_WORDS = "the bare kernel has booted"


def make_bare_image(lab: Lab) -> Path:
    image = Path(shutil.copytree(lab.root / "image", lab.root / "bare-image"))
    busybox = (lab.root / "test/busybox").read_bytes()
    init = f"#!/busybox sh\necho {BARE_WORDS}\n/busybox poweroff -f\n".encode()
    (image / "initramfs").write_bytes(
        probe.cpio_entry("busybox", stat.S_IFREG | 0o700, busybox)
        + probe.cpio_entry("init", stat.S_IFREG | 0o700, init)
        + probe.cpio_entry("TRAILER!!!", 0)
    )
    return image


def answers(node: Node) -> bool:
    if "kiln: ready" not in node.console():
        return False
    with node.client() as client:
        return bool(client.run(**TRUE)["exit_code"] == 0)


def time_boot(figures: Figures, node: Node, bare: bool) -> None:
    with node.launch() as launcher:
        deadline = time.monotonic() + BOOT_DEADLINE_S
        # QEMU makes it as it starts.
        while not (node.dir / "console.log").exists() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        with figures.timed("power_on_ms", "bare kernel" if bare else "first result"):
            while not (BARE_WORDS in node.console() if bare else answers(node)):
                assert time.monotonic() < deadline, node.console()
                time.sleep(POLL_S)
        launcher.communicate()
    node.down()


def measure_power_on(figures: Figures, cpus: int, rounds: int) -> None:
    """The image is the real one, with both of its templates, baked in a boot before."""
    with Lab() as lab:
        node, bare = Node(lab, "", "4G", cpus), Node(lab, "", "4G", cpus)
        node.image, bare.image = lab.root / "image", make_bare_image(lab)
        node.up()
        node.down()
        for _ in range(rounds):
            time_boot(figures, bare, bare=True)
            time_boot(figures, node, bare=False)
