"""Saves in a small pool, the storage section on a live node, and the node's end."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import config
from harness.base import MIB, wait_for
from harness.node import Node
from harness.sandbox import Sandbox, call

pytestmark = pytest.mark.slow

# A sandbox of wide fits beside none of tiny.
SMALL = "default_template: tiny\npool: {memory: 170M, extra_warm: 0}\n"
CONFIG = SMALL + "templates:\n  wide: {from: tiny, memory: 96M}\n"


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, CONFIG, memory="1G") as node:
        yield node


def apply(client, change):
    config.apply(client, change(config.in_force(client)))


def test_save_waits_its_turn_and_evicts_warm_slots(node, client, other):
    with Sandbox(node, template="wide") as box, ThreadPoolExecutor() as threads:
        box.output("echo kept >/tmp/word")
        box.pause()
        assert client.settle()["slots"]["warm"] == 2
        with node.client() as holder:
            shell = holder.shell()
            resumed = threads.submit(box.resume)
            wait_for(lambda: client.status()["queued"] == 1, "it to wait")
            shell.finish()
            resumed.result()
        other.submit(argv=["true"])
        wait_for(lambda: client.status()["queued"] == 1, "a run to wait for its memory")
        assert client.status()["slots"]["warm"] == 0
        assert box.output("cat /tmp/word") == "kept\n"
        box.pause()
        assert other.receive().ok()["exit_code"] == 0


def test_save_outlasts_its_template_and_is_refused_by_a_pool_too_small(node, client):
    line = "  wide: {from: tiny, memory: 96M}\n"
    with Sandbox(node, template="wide") as box:
        box.pause()
        apply(client, lambda text: text.replace(line, "  # wide\n").replace("170M", "100M"))
        refusal = box.call("POST", "/resume", {})
        assert refusal.status == 409 and "pool of 100 MiB" in refusal.message
        apply(client, lambda text: text.replace("100M", "170M"))
        box.resume()
        assert box.output("echo back") == "back\n"


def test_quota_changes_on_a_live_node(client):
    def make():
        return call(client, "POST", "/v1/volumes", {"name": "big", "size_bytes": 256 * MIB})

    apply(client, lambda text: text + "\nstorage: {quota: 255M}\n")
    assert "quota" in make().message
    apply(client, lambda text: text.replace("255M", "unlimited"))
    make().ok(201)


def test_broker_hears_of_a_low_disk_unasked(node, client, probe):
    size = client.settle()["state"]["free_bytes"] - 200 * MIB
    probe.sh(f"fallocate -l {size} /state/filler")
    try:
        wait_for(lambda: "the state disk is nearly full" in node.console(), "core to notice")
        assert client.post(argv=["true"]).status == 507
        assert any("nearly full" in warning for warning in client.status()["warnings"])
    finally:
        probe.sh("rm /state/filler; sync")
    wait_for(lambda: "the state disk has room again" in node.console(), "core to notice")
    assert client.output("echo served") == "served\n"


def test_volume_is_written_out_before_a_power_off(node):
    volumes = [{"name": "notes", "path": "/notes"}]
    with node.client() as client:
        call(client, "POST", "/v1/volumes", {"name": "notes", "size_bytes": 128 * MIB}).ok(201)
    box = Sandbox(node, volumes=volumes)
    with box.client:
        box.output("echo unsynced >/notes/word")
    node.down()
    assert "did not finish" not in node.console()
    node.up()
    with node.client() as client:
        assert client.output("cat /notes/word", volumes=volumes) == "unsynced\n"
