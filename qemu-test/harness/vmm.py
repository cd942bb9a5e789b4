"""Finding and measuring the vmm of one run."""

from typing import Any

from harness.base import MIB
from harness.client import Client, Stream
from harness.node import Node

STREAMED_BYTES = 16 * MIB


def shell_with_vmm(
    node: Node, client: Client, template: str, busy: int = 0, **fields: Any
) -> tuple[Stream, int]:
    """A shell beside so many others, and its vmm's id. The template must keep no slot warm."""
    client.settle(busy)
    before = node.probe.pids("kiln-vmm")
    shell = client.shell(template=template, **fields)
    (pid,) = node.probe.pids("kiln-vmm") - before
    return shell, pid


def own_bytes_when_warm(node: Node, client: Client) -> int:
    """The most private memory, outside guest RAM, that a warm slot's vmm has."""
    client.settle()
    return max(node.probe.private_bytes(pid)[0] for pid in node.probe.pids("kiln-vmm"))


def own_bytes_after_streaming(node: Node, client: Client, template: str) -> int:
    """The same for a vmm that has carried STREAMED_BYTES each of input, disk and output."""
    shell, pid = shell_with_vmm(node, client, template)
    piece = "x" * (MIB // 2 - 1) + "\n"
    pieces = STREAMED_BYTES // len(piece)
    assert shell.ask(f"echo go; head -c {STREAMED_BYTES} >big; sync; cat big") == "go"
    for _ in range(pieces):
        shell.write(piece)
    for _ in range(pieces):
        assert shell.read_line() + "\n" == piece
    own, _ = node.probe.private_bytes(pid)
    assert shell.finish()["exit_code"] == 0
    return own
