"""Making disks for a Machine, and reading what a node has written to them."""

import errno
import hashlib
import json
import mmap
import os
import struct
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.base import GIB, KIB, MIB, SBIN, Json
from harness.machine import QUICK, Disk, Machine, new_disk
from harness.node import Lab
from harness.probe import cpio_entry

SECTOR = 512
SUPERBLOCK_OFFSET = 64 * KIB
_LOG_DISCARD = 4


def tool(*argv: str | Path, text: str = "") -> str:
    env = os.environ | SBIN
    done = subprocess.run(argv, input=text, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def machine_with(lab: Lab, attached: list[Disk], config: str | None = QUICK) -> Machine:
    machine = Machine(lab, attached)
    machine.give_identity()
    if config is not None:
        machine.fw_cfg["config"] = config
    return machine


def serve(machine: Machine) -> Json:
    """Boots through to a run, and returns the status."""
    machine.up()
    with machine.client() as client:
        assert client.output("echo served") == "served\n"
        return client.status()


def complaint(machine: Machine) -> str:
    """Boots a node that cannot start, and returns its reason."""
    machine.start()
    line = machine.await_console("kiln: (ready after|cannot start: .*\n)")[0]
    assert "cannot start" in line
    return line


def node_disk(lab: Lab, size: int = 8 * GIB, **how: Any) -> Disk:
    return new_disk(lab, lab.root / "image/state.img", size, **how)


def copy_of(lab: Lab, disk: Disk) -> Disk:
    return new_disk(lab, disk.path, disk.path.stat().st_size, bus=disk.bus, serial=disk.serial)


def data_disk(lab: Lab, **how: Any) -> Disk:
    """Somebody's ext4, large enough that only its contents can be a reason to refuse it."""
    disk = new_disk(lab, size=4 * GIB, **how)
    tool("mkfs.ext4", "-q", "-O", "^has_journal", "-L", "photos", disk.path)
    return disk


def bare_disk(lab: Lab) -> Disk:
    """The state's file system with no partition table, as older dev nodes have it."""
    image = lab.root / "image/state.img"
    start = partition(image)["start"] * SECTOR
    disk = new_disk(lab)
    copy = ("bs=1M", f"skip={start // MIB}", f"count={partition(image)['size'] * SECTOR // MIB}")
    tool("dd", f"if={image}", f"of={disk.path}", *copy, "conv=sparse,notrunc")
    return disk


def vfat_drive(lab: Lab, files: dict[str, str], partitioned: bool = False) -> Disk:
    disk = new_disk(lab, size=8 * MIB)
    offset = MIB if partitioned else 0
    if partitioned:
        tool("sfdisk", disk.path, text="label: dos\nstart=1MiB, type=e\n")
    tool("mkfs.vfat", "-n", "CIDATA", f"--offset={offset // SECTOR}", disk.path)
    for name, text in files.items():
        tool("mcopy", "-i", f"{disk.path}@@{offset}", "-", f"::/{name}", text=text)
    return disk


def iso_drive(lab: Lab, files: dict[str, str]) -> Disk:
    directory = Path(tempfile.mkdtemp(prefix="iso-", dir=lab.root))
    for name, text in files.items():
        (directory / name).write_text(text)
    path = directory.with_suffix(".iso")
    tool("xorriso", "-as", "mkisofs", "-V", "cidata", "-J", "-r", "-o", path, directory)
    return Disk(path)


def initrd(lab: Lab, files: dict[str, Path]) -> Path:
    """An archive for the kernel to unpack after the real one."""
    directory = Path(tempfile.mkdtemp(prefix="initrd-", dir=lab.root))
    entries = {str(Path(name).parent): (0o040755, b"") for name in files if "/" in name}
    entries |= {name: (0o100644, path.read_bytes()) for name, path in files.items()}
    with (directory / "initrd").open("wb") as archive:
        for name, (mode, data) in (entries | {"TRAILER!!!": (0, b"")}).items():
            archive.write(cpio_entry(name, mode, data))
    return directory / "initrd"


def table(path: Path) -> Json:
    found: Json = json.loads(tool("sfdisk", "--json", path))["partitiontable"]
    return found


def partition(path: Path, name: str = "kiln-state") -> Json:
    (found,) = (each for each in table(path)["partitions"] if each.get("name") == name)
    return dict(found)


def fsid(path: Path) -> str | None:
    """Of the btrfs in the state partition, if there is one."""
    with path.open("rb") as file:
        file.seek(partition(path)["start"] * SECTOR + SUPERBLOCK_OFFSET)
        block = file.read(SECTOR)
    return str(uuid.UUID(bytes=block[32:48])).upper() if block[64:72] == b"_BHRfS_M" else None


def check_state(path: Path) -> None:
    """Has `btrfs check` look at a copy of the state partition."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as copy:
        source = f"driver=raw,offset={partition(path)['start'] * SECTOR},file.filename={path}"
        tool("qemu-img", "convert", "--image-opts", source, copy.name)
        tool("btrfs", "check", "--check-data-csum", copy.name)


def ids(path: Path) -> set[str | None]:
    gpt = table(path)
    return {gpt["id"], fsid(path), *(each["uuid"] for each in gpt["partitions"])}


def fingerprint(path: Path) -> str:
    """Covers every byte, and where the file has holes, without reading those."""
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError:
                return digest.hexdigest()
            end = file.seek(start, os.SEEK_HOLE)
            for at in range(start - start % MIB, end, MIB):
                piece = os.pread(file.fileno(), MIB, at)
                if piece.count(0) < len(piece):
                    digest.update(b"%d:" % at + piece)
            end += -end % MIB


def rot(path: Path, marker: bytes) -> None:
    """Changes the marker wherever the disk has it, behind the back of its file system."""
    changed = end = 0
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        while True:
            try:
                at = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            end = os.lseek(file.fileno(), at, os.SEEK_HOLE)
            while (at := data.find(marker, at, end)) >= 0:
                data[at] ^= 1
                changed += 1
    assert changed


@dataclass
class LoggedDisk(Disk):
    """QEMU records each write, in order, in the format of Linux's dm-log-writes."""

    @property
    def log(self) -> Path:
        return self.path.with_suffix(".log")

    def options(self, index: int) -> list[str]:
        self.log.write_bytes(b"")
        drive = (
            f"if=none,id=disk{index},driver=blklogwrites,cache=unsafe,"
            f"file.driver=file,file.filename={self.path},log.driver=file,log.filename={self.log}"
        )
        return ["-drive", drive, *super().options(index)[2:]]

    def writes(self) -> Iterator[tuple[int, bytes]]:
        with self.log.open("rb") as log:
            log.seek(SECTOR)
            while len(entry := log.read(SECTOR)) == SECTOR:
                sector, count, flags = struct.unpack_from("<QQQ", entry)
                if count and not flags & _LOG_DISCARD:
                    yield sector * SECTOR, log.read(count * SECTOR)


def replay(disk: Disk, writes: list[tuple[int, bytes]]) -> None:
    with disk.path.open("r+b") as file:
        for offset, data in writes:
            file.seek(offset)
            file.write(data)
