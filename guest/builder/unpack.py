"""Applies a tar archive to the current root, as the OCI image specification's layer.md says."""

import os
import stat
import tarfile

from . import tree
from .channel import Failure
from .tar import Archive, shown

WHITEOUT, OPAQUE, RESERVED = ".wh.", ".wh..wh..opq", ".wh..wh."
XATTR = "SCHILY.xattr."
DEPTH_MAX = 256
SPECIAL = {
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
}


def absolute(name: str) -> str:
    """An entry's name as a plain path from the root."""
    parts: list[str] = []
    for part in name.split("/"):
        if part == "..":
            if not parts:
                raise Failure(f"the path {shown(name)} leads out of the root")
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    if len(parts) > DEPTH_MAX:
        raise Failure(f"the path {shown(name)} is more than {DEPTH_MAX} deep")
    return "/" + "/".join(parts)


class _Unpacker:
    def __init__(self, archive: Archive, whiteouts: bool) -> None:
        self._archive = archive
        self._whiteouts = whiteouts
        # Without links. A whiteout hides only what lower layers have, wherever it stands.
        self._made = {"/"}
        self._parent = ("/", "/")
        self.times: list[tuple[str, float]] = []

    def _enter(self, directory: str) -> str:
        if directory != self._parent[0]:
            above = real = tree.make_directories(directory)
            while above not in self._made:
                self._made.add(above)
                above = os.path.dirname(above)
            self._parent = (directory, real)
        return self._parent[1]

    def _hide(self, path: str) -> None:
        if path not in self._made:
            tree.remove(path)
        elif tree.is_directory(path):
            for name in os.listdir(path):
                self._hide(os.path.join(path, name))

    def _white_out(self, directory: str, name: str) -> None:
        hidden = name.removeprefix(WHITEOUT)
        if hidden in ("", ".", ".."):
            raise Failure(f"the whiteout {shown(os.path.join(directory, name))} names no file")
        if name == OPAQUE:
            self._hide(self._enter(directory))
        elif not name.startswith(RESERVED):
            self._hide(os.path.join(os.path.realpath(directory), hidden))
        self._parent = ("/", "/")

    def _make(self, entry: tarfile.TarInfo, path: str) -> None:
        if entry.isdir():
            os.mkdir(path)
        elif entry.issym():
            os.symlink(entry.linkname, path)
        elif entry.islnk():
            os.link(absolute(entry.linkname), path, follow_symlinks=False)
        elif entry.type in SPECIAL:
            os.mknod(path, SPECIAL[entry.type], os.makedev(entry.devmajor, entry.devminor))
        elif entry.isreg():
            fd = os.open(path, tree.NEW_FILE, 0o600)
            try:
                self._archive.save(entry, fd)
            finally:
                os.close(fd)
        else:
            raise Failure(f"{shown(entry.name)} is of an unknown type, {entry.type!r}")

    def take(self, entry: tarfile.TarInfo) -> None:
        directory, name = os.path.split(absolute(entry.name))
        if not name and not entry.isdir():
            raise Failure(f"the entry {shown(entry.name)} would replace the root")
        if self._whiteouts and name.startswith(WHITEOUT):
            return self._white_out(directory, name)
        path = os.path.join(self._enter(directory), name)
        # An overlay's own form of a whiteout.
        if entry.ischr() and (entry.devmajor, entry.devminor) == (0, 0):
            return tree.remove(path)
        try:
            self._make(entry, path)
        except FileExistsError:
            itself = entry.islnk() and absolute(entry.linkname) == absolute(entry.name)
            if not itself and not (entry.isdir() and tree.is_directory(path)):
                tree.remove(path)
                self._make(entry, path)
                self._parent = ("/", "/")
        self._made.add(path)
        if not entry.islnk():
            self._describe(entry, path)

    def _describe(self, entry: tarfile.TarInfo, path: str) -> None:
        extended = [
            (key.removeprefix(XATTR), value.encode(errors="surrogateescape"))
            for key, value in entry.pax_headers.items()
            if key.startswith(XATTR)
        ]
        mode = None if entry.issym() else entry.mode
        tree.set_attributes(path, entry.uid, entry.gid, mode, extended)
        if entry.isdir():
            self.times.append((path, entry.mtime))
        else:
            os.utime(path, (entry.mtime, entry.mtime), follow_symlinks=False)


def unpack(archive: Archive, whiteouts: bool) -> None:
    """Call it within linux.inside(), which is what keeps links from leading out."""
    unpacker = _Unpacker(archive, whiteouts)
    for entry in archive.entries():
        unpacker.take(entry)
    for path, time in unpacker.times:
        if tree.is_directory(path):
            os.utime(path, (time, time))
