"""usage: python3 -m builder DISK ROOM_BYTES, or python3 -m builder DIRECTORY

It works on the sandbox's own disk, since the root is an overlay and so cannot hold a layer.
"""

import errno
import os
import sys

from . import linux
from .channel import MIB, Channel, Failure
from .requests import Builder
from .tar import shown


def enter_disk(device: str, room_bytes: int) -> None:
    linux.mount(device, "/mnt", "ext4")
    os.mkdir("/mnt/build", 0o755)
    os.chdir("/mnt/build")
    disk = os.statvfs(".")
    # Blocks that are reserved and never written cost the node nothing, and cannot be filled.
    excess = disk.f_bavail * disk.f_frsize - room_bytes
    if excess > MIB:
        with open("ballast", "xb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, excess - MIB)


def describe(error: OSError) -> str:
    if error.errno == errno.ENOSPC:
        return "it needs more room than the node's disk has for this build"
    name = error.filename2 or error.filename
    return f"{shown(os.fsdecode(name))}: {error.strerror}" if name else str(error)


def main() -> int:
    channel = Channel(open(0, "rb", closefd=False), open(1, "wb", closefd=False))
    os.umask(0o022)
    try:
        linux.keep_mounts_private()
        if len(sys.argv) > 2:
            enter_disk(sys.argv[1], int(sys.argv[2]))
        else:
            os.chdir(sys.argv[1])
        builder = Builder(channel)
        while request := channel.request():
            builder.serve(request)
    except Failure as failure:
        channel.send({"problem": str(failure)})
    except OSError as error:
        channel.send({"problem": describe(error)})
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
