"""The system calls that Python lacks, and working within another root."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

MS_RDONLY, MS_NODEV, MS_BIND, MS_MOVE = 1, 4, 1 << 12, 1 << 13
MS_REC, MS_PRIVATE = 1 << 14, 1 << 18
MNT_DETACH = 2
CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWPID = 1 << 17, 1 << 27, 1 << 29
BLKPG, BLKPG_ADD_PARTITION = 0x1269, 1

_libc = ctypes.CDLL(None, use_errno=True)


class _Partition(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_int64),
        ("length", ctypes.c_int64),
        ("number", ctypes.c_int),
        ("names", ctypes.c_char * 128),
    )


class _PartitionRequest(ctypes.Structure):
    _fields_ = (
        ("operation", ctypes.c_int),
        ("flags", ctypes.c_int),
        ("length", ctypes.c_int),
        ("partition", ctypes.POINTER(_Partition)),
    )


def _check(result: int, what: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    words = [os.fsencode(word) for word in (source, target, kind)]
    _check(_libc.mount(*words, ctypes.c_ulong(flags), options.encode()), f"mount {source}")


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), MNT_DETACH), f"unmount {target}")


def add_partition(disk: int, number: int, start: int, length: int) -> None:
    partition = _Partition(start, length, number)
    size = ctypes.sizeof(partition)
    request = _PartitionRequest(BLKPG_ADD_PARTITION, 0, size, ctypes.pointer(partition))
    _check(_libc.ioctl(disk, ctypes.c_ulong(BLKPG), ctypes.byref(request)), "add a partition")


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "make a namespace")


def keep_mounts_private(flags: int = 0) -> None:
    unshare(CLONE_NEWNS | flags)
    mount("", "/", flags=MS_REC | MS_PRIVATE)


def fork_as_init() -> int:
    """The child is the first process of a new namespace: when it ends, so do all that it left."""
    with open("/proc/self/ns/pid", "rb") as own:
        unshare(CLONE_NEWPID)
        pid = os.fork()
        if pid:
            _check(_libc.setns(own.fileno(), CLONE_NEWPID), "leave a namespace")
        return pid


@contextmanager
def inside(root: str) -> Iterator[None]:
    """Makes root the root, so that the kernel keeps every path and link within it.

    Nothing can be imported meanwhile, since that would run the image's code. For the same reason,
    nothing in here may use pwd, grp or a resolver.
    """
    ways_back = [os.open(path, os.O_RDONLY | os.O_DIRECTORY) for path in ("/", ".")]
    finders = sys.meta_path[:]
    try:
        sys.meta_path.clear()
        os.chroot(root)
        os.chdir("/")
        yield
    finally:
        os.fchdir(ways_back[0])
        os.chroot(".")
        os.fchdir(ways_back[1])
        sys.meta_path[:] = finders
        for fd in ways_back:
            os.close(fd)
