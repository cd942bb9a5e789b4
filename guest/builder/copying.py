"""COPY, by the rules of Docker's reference. The sources are in one root, and go to another."""

import errno
import glob
import os
import stat
from typing import NamedTuple

from . import tree
from .channel import Failure
from .tar import shown


class Source(NamedTuple):
    name: str  # what a file is called when it goes into a directory
    path: str  # relative, with no link in it


def find_sources(patterns: list[str]) -> list[Source]:
    """Within the current root. A pattern may match nothing, but a plain name must exist."""
    found = []
    for pattern in patterns:
        path = os.path.normpath("/" + pattern.lstrip("/"))
        if os.path.lexists(path) or glob.escape(path) == path:
            matches = [path]
        else:
            pattern = path.replace("[^", "[!")
            matches = sorted(glob.glob(pattern, recursive=True, include_hidden=True))
            # "**" also gives what is below a match, which is copied with that.
            directories = {os.path.normpath(match) for match in matches if "**" in pattern}
            matches = [m for m in matches if not _is_below(os.path.normpath(m), directories)]
        for match in matches:
            if not os.path.exists(match):
                raise Failure(f"{shown(match[1:])} is not among the files that were sent")
            found.append(Source(os.path.basename(match), "." + os.path.realpath(match)))
    return found


def _is_below(path: str, directories: set[str]) -> bool:
    while path != "/":
        path = os.path.dirname(path)
        if path in directories:
            return True
    return False


class Copier:
    def __init__(self, context: int, uid: int, gid: int, mode: int | None) -> None:
        """context is the directory that the sources' paths start from."""
        self._context = context
        self._uid, self._gid, self._mode = uid, gid, mode
        self._first_names: dict[int, str] = {}

    def copy(self, sources: list[Source], destination: str) -> None:
        """The destination is absolute, within the current root."""
        into = destination.endswith(("/", "/.")) or os.path.isdir(destination)
        for source in sources:
            if stat.S_ISDIR(os.stat(source.path, dir_fd=self._context).st_mode):
                self._contents(source.path, self._directory(destination))
            elif into or os.path.isdir(destination):
                self._entry(source.path, os.path.join(self._directory(destination), source.name))
            elif len(sources) > 1:
                raise Failure("with several sources, the destination must end with a /")
            else:
                target = os.path.realpath(destination)
                self._directory(os.path.dirname(target))
                self._entry(source.path, target)

    def _directory(self, path: str) -> str:
        return tree.make_directories(path, self._uid, self._gid)

    def _open(self, path: str) -> int:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=self._context)

    def _contents(self, source: str, target: str) -> None:
        fd = self._open(source)
        names = sorted(os.listdir(fd))
        os.close(fd)
        for name in names:
            self._entry(f"{source}/{name}", os.path.join(target, name))

    def _entry(self, source: str, target: str) -> None:
        info = os.lstat(source, dir_fd=self._context)
        mode: int | None = info.st_mode if self._mode is None else self._mode
        extended = []
        if stat.S_ISDIR(info.st_mode):
            # A link to a directory, such as /bin, stays one.
            if os.path.islink(target) and os.path.isdir(target):
                return self._contents(source, os.path.realpath(target))
            if not tree.is_directory(target):
                tree.remove(target)
                os.mkdir(target)
            self._contents(source, target)
        elif tree.is_directory(target):
            raise IsADirectoryError(errno.EISDIR, "a file cannot replace a directory", target)
        else:
            tree.remove(target)
            if stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(source, dir_fd=self._context), target)
                mode = None
            elif not stat.S_ISREG(info.st_mode):
                os.mknod(target, info.st_mode, info.st_rdev)
            elif self._first_names.setdefault(info.st_ino, target) != target and info.st_nlink > 1:
                return os.link(self._first_names[info.st_ino], target)
            else:
                extended = self._file(source, target)
        tree.set_attributes(target, self._uid, self._gid, mode, extended)
        os.utime(target, ns=(info.st_mtime_ns, info.st_mtime_ns), follow_symlinks=False)

    def _file(self, source: str, target: str) -> list[tuple[str, bytes]]:
        """Returns its extended attributes."""
        with open(self._open(source), "rb", buffering=0) as old, open(target, "xb") as new:
            while os.sendfile(new.fileno(), old.fileno(), None, 1 << 30):
                pass
            return [(name, os.getxattr(old.fileno(), name)) for name in os.listxattr(old.fileno())]
