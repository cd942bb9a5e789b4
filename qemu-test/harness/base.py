"""What all of the harness shares: units, waiting, and the check that no traffic can leave."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# Only a fault should ever reach these, even on a busy machine.
DEADLINE_S = 120.0
BOOT_DEADLINE_S = 300.0

SBIN = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}

Json = dict[str, Any]
T = TypeVar("T")


def wait_for(check: Callable[[], T | None], what: str, deadline_s: float = DEADLINE_S) -> T:
    """Returns the first true value that check gives."""
    end = time.monotonic() + deadline_s
    while not (value := check()):
        if time.monotonic() > end:
            raise TimeoutError(f"waited {deadline_s:g} s for {what}")
        time.sleep(0.05)
    return value


def clock_offset(read: Callable[[], float]) -> tuple[float, float]:
    """How far another clock is ahead of ours, and by how much that figure may be wrong."""
    samples = []
    for _ in range(5):
        before, theirs, after = time.time(), read(), time.time()
        samples.append(((after - before) / 2, theirs - (before + after) / 2))
    error, offset = min(samples)
    return offset, error


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def ip(*commands: str) -> None:
    for command in commands:
        subprocess.run(["ip", *command.split()], env=SBIN, check=True)


def require_isolation() -> None:
    listing = subprocess.check_output(["ip", "-json", "link"], env=SBIN)
    up = [link["ifname"] for link in json.loads(listing) if "UP" in link["flags"]]
    if up != ["lo"]:
        raise RuntimeError(
            f"the network interfaces that are up are {up}, not lo alone; "
            "run this through qemu-test/isolated, as the Makefile does"
        )
