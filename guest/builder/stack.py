"""The layers so far, as an overlay, and the next as an erofs image (lib/storage/root_layers.h)."""

import glob
import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import linux, tree
from .channel import KIB, MIB, Failure
from .image import LAYERS_MAX

MAGIC = b"kiln-root-layer1"
FOOTER_BYTES, UNIT_BYTES = 4 * KIB, 2 * MIB
BUS = "/sys/bus/platform"
BAY_WAIT_S = 60


def find_layers(disk: int) -> list[tuple[int, int]]:
    """The start and length of each, the lowest first."""
    layers: list[tuple[int, int]] = []
    end = os.lseek(disk, 0, os.SEEK_END)
    while end:
        footer = os.pread(disk, len(MAGIC) + 8, max(end - FOOTER_BYTES, 0))
        length = int.from_bytes(footer[-8:], "little") if footer.startswith(MAGIC) else end
        if not 0 < length <= end or length % UNIT_BYTES or len(layers) == LAYERS_MAX:
            raise Failure("the root that it starts from is damaged")
        end -= length
        layers.insert(0, (end, length))
    return layers


def find_bay(device: int) -> str:
    """The driver passed it over at boot. Nothing tells when the vmm has filled it."""
    deadline = time.monotonic() + BAY_WAIT_S
    while time.monotonic() < deadline:
        with suppress(OSError), open(f"{BUS}/drivers/virtio-mmio/bind", "wb", 0) as bind:
            bind.write(b"virtio-mmio.%d" % device)
        for path in glob.glob(f"{BUS}/devices/virtio-mmio.{device}/virtio*/block/*"):
            return "/dev/" + os.path.basename(path)
        time.sleep(0.05)
    raise Failure(f"the root that it starts from did not arrive in {BAY_WAIT_S} s")


class Stack:
    """It works in the current directory: short names let all layers fit in a mount's options."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._layers: list[str] = []
        self._floor = self.new_directory()
        self.top = self.new_directory()

    def new_directory(self) -> str:
        name = str(next(self._numbers))
        os.mkdir(name, 0o755)
        return name

    def room_bytes(self) -> int:
        disk = os.statvfs(".")
        return disk.f_bavail * disk.f_frsize

    def start_from(self, device: str) -> None:
        with open(device, "rb", 0) as disk:
            for number, (start, length) in enumerate(find_layers(disk.fileno()), 1):
                linux.add_partition(disk.fileno(), number, start, length)
                self._layers.append(self.new_directory())
                name = f"{device}p{number}" if device[-1].isdigit() else f"{device}{number}"
                linux.mount(name, self._layers[-1], "erofs", linux.MS_RDONLY)

    @contextmanager
    def mounted(self, upper: str, *between: str) -> Iterator[str]:
        """Changes go to upper. The kernel writes whiteouts, and copies up what is linked to."""
        root, work = self.new_directory(), self.new_directory()
        lower = ":".join([*between, *reversed(self._layers), self._floor])
        options = "redirect_dir=on,metacopy=off,index=off,volatile"
        places = f"lowerdir={lower},upperdir={upper},workdir={work}"
        linux.mount("overlay", root, "overlay", linux.MS_NODEV, f"{places},{options}")
        try:
            yield os.path.abspath(root)
        finally:
            linux.unmount(root)

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.mounted(self.top) as root, linux.inside(root):
            yield

    @contextmanager
    def sealed(self) -> Iterator[str | None]:
        """Gives the top layer's image, unless nothing has changed, and starts another."""
        if self._layers and not os.listdir(self.top):
            yield None
            return
        if len(self._layers) == LAYERS_MAX:
            raise Failure(f"a template has at most {LAYERS_MAX} layers; join some steps")
        # DAX rules out compression and inline data. A .pyc file names its source's time.
        made = subprocess.run(
            ["mkfs.erofs", "--quiet", "-Enoinline_data", "--preserve-mtime", "layer", self.top],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if made.returncode:
            reason = made.stderr.decode(errors="replace").strip()[-300:]
            raise Failure(f"mkfs.erofs could not make the layer: {reason}")
        yield "layer"
        tree.remove("layer")
        self._layers.append(self.top)
        self.top = self.new_directory()
