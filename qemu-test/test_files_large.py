"""A gibibyte goes up and comes down, and nobody on the way holds it."""

import hashlib
import random
import re
import time

import pytest

from harness.base import KIB, MIB
from harness.node import Node
from harness.sandbox import Sandbox

CONFIG = """\
default_template: tiny
pool: {memory: 500M}
templates:
  tiny: {warm: 0, disk: 2G}
"""
BLOCKS = 1024
GROWTH_MAX = 8 * MIB


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, CONFIG) as node:
        yield node


def peaks(box, probe):
    """The vmm's peak has its guest's memory in it, so its own part is sampled instead."""
    gateway = probe.table(f"/proc/{probe.pid('kiln-gateway')}/status")["VmHWM"]
    agent = box.call("GET", "/files", path="/proc/1/status").body.decode()
    return {
        "gateway": int(gateway.split()[0]) * KIB,
        "agent": int(re.findall(r"VmHWM:\s+(\d+)", agent)[0]) * KIB,
    }


@pytest.mark.slow
def test_gibibyte_leaves_memory_flat(node, probe):
    block = random.Random(1).randbytes(MIB)
    sent, received = hashlib.sha256(), hashlib.sha256()
    with Sandbox(node, timeout_ms=3_600_000) as box:
        vmm, target = probe.pid("kiln-vmm"), f"{box.path}/files?path=/big"
        before, vmm_bytes = peaks(box, probe), []

        def sample(number):
            if number % 128 == 0:
                vmm_bytes.append(probe.private_bytes(vmm)[0])

        start = time.monotonic()
        box.client.send("PUT", target, {"Content-Length": str(BLOCKS * MIB)})
        for number in range(BLOCKS):
            sample(number)
            data = b"%8d" % number + block[8:]
            sent.update(data)
            box.client.socket.sendall(data)
        assert box.client.receive().ok()["size"] == BLOCKS * MIB
        middle = time.monotonic()
        box.client.send("GET", target, {})
        response = box.client.begin_response()
        for number in range(BLOCKS):
            sample(number)
            received.update(response.read(MIB))
        end = time.monotonic()
        after = peaks(box, probe)

    print(f"up {BLOCKS / (middle - start):.1f} MiB/s, down {BLOCKS / (end - middle):.1f} MiB/s")
    print(f"peaks from {before} to {after}; the vmm from {vmm_bytes[0]} to {max(vmm_bytes)}")
    assert received.digest() == sent.digest()
    assert max(vmm_bytes) - vmm_bytes[0] < GROWTH_MAX
    assert all(after[name] - before[name] < GROWTH_MAX for name in before), (before, after)
