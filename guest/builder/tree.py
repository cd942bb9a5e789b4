"""Small things that are done to a file tree, by paths within the current root."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from .channel import MIB

NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
TEXT_MAX = 16 * MIB


def is_directory(path: str) -> bool:
    """A link to one is not."""
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def remove(path: str) -> None:
    """Whatever is there, if anything, without following a link."""
    if is_directory(path):
        for name in os.listdir(path):
            remove(f"{path}/{name}")
        os.rmdir(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)


def make_directories(path: str, uid: int = 0, gid: int = 0) -> str:
    """Returns the path without links. The owner is for those that are new."""
    path = os.path.realpath(path)
    missing, above = [], path
    while not os.path.lexists(above):
        missing.append(above)
        above = os.path.dirname(above)
    if not os.path.isdir(above):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), above)
    for each in reversed(missing):
        os.mkdir(each, 0o755)
        os.chown(each, uid, gid)
    return path


def set_attributes(
    path: str, uid: int, gid: int, mode: int | None, extended: Iterable[tuple[str, bytes]]
) -> None:
    """A link has no mode. The order matters: a new owner clears setuid and capabilities."""
    os.chown(path, uid, gid, follow_symlinks=False)
    if mode is not None:
        os.chmod(path, mode & 0o7777)
    for name, value in extended:
        try:
            if not name.startswith(("trusted.overlay.", "security.selinux")):
                os.setxattr(path, name, value, follow_symlinks=False)
        except OSError as error:
            # Another system's, such as com.apple.*, or one that a link cannot have.
            foreign = error.errno == errno.ENOTSUP and not name.startswith("security.")
            if not foreign and not (error.errno == errno.EPERM and name.startswith("user.")):
                raise


def read(path: str) -> bytes:
    """Empty unless it leads to a regular file."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(TEXT_MAX)


def replace(path: str, contents: bytes, mode: int = 0o644) -> None:
    """Takes the place of whatever is there."""
    make_directories(os.path.dirname(path))
    remove(path)
    with open(os.open(path, NEW_FILE, mode), "wb") as file:
        file.write(contents)


def append(path: str, lines: bytes) -> None:
    before = read(path)
    make_directories(os.path.dirname(path))
    with open(path, "ab") as file:
        file.write(lines if not before or before.endswith(b"\n") else b"\n" + lines)
