"""The room on a node's state disk."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.base import MIB, wait_for
from harness.node import Node


def free_bytes(node: Node) -> int:
    return int(node.probe.sh("sync; stat -f -c %a /state")) * 4096


@contextmanager
def filled(node: Node, leaving: int) -> Iterator[None]:
    """A file takes up all but so many bytes of the state disk."""
    try:
        node.probe.sh(f"fallocate -l {free_bytes(node) - leaving} /state/filler")
        assert abs(free_bytes(node) - leaving) < 8 * MIB
        yield
    finally:
        node.probe.sh("rm -f /state/filler; sync")
        with node.client() as client:
            wait_for(lambda: client.post(argv=["true"]).status == 200, "the node to see the room")
