"""Stored templates cost a node nothing.

KILN_TEST_TEMPLATES says how many there are. A lower KILN_TEST_BAKES saves time: only so many of
them differ, and the others share those bakes.
"""

import copy
import os
import re
import time
from collections import defaultdict
from statistics import median

import pytest

from harness.node import Node
from harness.sandbox import Sandbox
from harness.small_templates import await_build, begin_build

COUNT = int(os.environ.get("KILN_TEST_TEMPLATES", "500"))
BAKES = int(os.environ.get("KILN_TEST_BAKES", COUNT))
BUILDS_AT_ONCE = 4
BOOTS = 3
CREATES = 20
# Emulation is noisy. A cost for each template would show as far more.
SLOWER_MAX = 1.3


def store(node, count):
    with node.client() as client:
        for first in range(0, count, BUILDS_AT_ONCE):
            numbers = range(first, min(first + BUILDS_AT_ONCE, count))
            for path in [begin_build(client, f"t{n}", f"w{n % BAKES}") for n in numbers]:
                status = await_build(client, path)
                assert status["state"] == "ready", status


def boot_s(node):
    node.up()
    return float(re.findall(r"ready after ([\d.]+) s", node.console())[-1])


def create_s(node, template, everyone):
    """No node is still refilling its pool, as they share the machine."""
    for client in everyone:
        client.settle()
    began = time.monotonic()
    with Sandbox(node, template=template):
        return time.monotonic() - began


def measure(one, many, samples):
    """The two take turns at each sample, so that the machine's other work slows both alike."""
    for node in (one, many):
        samples[node]["boot"].append(boot_s(node))
    with one.client() as first, many.client() as second:
        clients = (first, second)
        assert [client.output("echo $WORD", template="t0") for client in clients] == ["w0\n"] * 2
        for node in (one, many, many, one) * (CREATES // 2):
            samples[node]["create, warm"].append(create_s(node, "tiny", clients))
            samples[node]["create, a user's"].append(create_s(node, "t0", clients))
        assert not any("from_user_templates" in client.settle() for client in clients)


@pytest.mark.soak
def test_many_small_templates_leave_create_time_and_boot_unchanged(lab):
    # A lab runs one node at a time.
    lab.stop_current()
    one, many = Node(lab), Node(copy.copy(lab))
    samples = {one: defaultdict(list), many: defaultdict(list)}
    with one:
        store(one, 1)
        with many:
            began = time.monotonic()
            store(many, COUNT)
            print(f"{COUNT} builds with {BAKES} bakes took {time.monotonic() - began:.0f} s")
            for _ in range(BOOTS):
                measure(one, many, samples)
            assert len(many.probe.sh("ls /state/cache/*/memory").split()) == BAKES
            with many.client() as client:
                last = client.output("echo $WORD", template=f"t{COUNT - 1}")
                assert last == f"w{(COUNT - 1) % BAKES}\n"
    ratios = {}
    for name, few in samples[one].items():
        # Other work only ever adds, and there are too few boots for a median to leave it out.
        typical = min if name == "boot" else median
        ratios[name] = typical(samples[many][name]) / typical(few)
        print(f"{name}: {typical(few):.3f} s with 1 template, x {ratios[name]:.2f} with {COUNT}")
    assert max(ratios.values()) < SLOWER_MAX
