"""A gibibyte goes up and comes down, and nobody on the way holds it."""

import hashlib
import json
import random
import re
import time
from pathlib import Path

import pytest

from harness.base import KIB, MIB
from harness.node import Node
from harness.sandbox import Sandbox
from harness.tunnel import Tunnel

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


def peaks(box, probe, tunnel):
    """The vmm's peak has its guest's memory in it, so its own part is sampled instead."""
    gateway = probe.table(f"/proc/{probe.pid('kiln-gateway')}/status")["VmHWM"]
    agent = box.call("GET", "/files", path="/proc/1/status").body.decode()
    outside = Path(f"/proc/{tunnel.process.pid}/status").read_text()
    return {
        "tunnel": int(re.findall(r"VmHWM:\s+(\d+)", outside)[0]) * KIB,
        "gateway": int(gateway.split()[0]) * KIB,
        "agent": int(re.findall(r"VmHWM:\s+(\d+)", agent)[0]) * KIB,
    }


@pytest.mark.slow
def test_gibibyte_leaves_memory_flat(node, probe):
    block = random.Random(1).randbytes(MIB)
    sent, received = hashlib.sha256(), hashlib.sha256()
    # The tunnel's cipher is many times quicker under emulation than the one that Python prefers.
    with (
        Sandbox(node, timeout_ms=3_600_000) as box,
        Tunnel(node) as tunnel,
        tunnel.connect() as connection,
    ):
        vmm, target = probe.pid("kiln-vmm"), f"{box.path}/files?path=/big"
        before, vmm_bytes = peaks(box, probe, tunnel), []

        def sample(number):
            if number % 128 == 0:
                vmm_bytes.append(probe.private_bytes(vmm)[0])

        def blocks():
            for number in range(BLOCKS):
                sample(number)
                data = b"%8d" % number + block[8:]
                sent.update(data)
                yield data

        start = time.monotonic()
        connection.request("PUT", target, blocks(), tunnel.keyed)
        assert json.load(connection.getresponse())["size"] == BLOCKS * MIB
        middle = time.monotonic()
        connection.request("GET", target, headers=tunnel.keyed)
        response = connection.getresponse()
        for number in range(BLOCKS):
            sample(number)
            received.update(response.read(MIB))
        end = time.monotonic()
        box.reconnect()
        after = peaks(box, probe, tunnel)

    print(f"up {BLOCKS / (middle - start):.1f} MiB/s, down {BLOCKS / (end - middle):.1f} MiB/s")
    print(f"peaks from {before} to {after}; the vmm from {vmm_bytes[0]} to {max(vmm_bytes)}")
    assert received.digest() == sent.digest()
    assert max(vmm_bytes) - vmm_bytes[0] < GROWTH_MAX
    assert all(after[name] - before[name] < GROWTH_MAX for name in before), (before, after)
