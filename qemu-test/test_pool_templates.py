"""Users' templates in the pool, and their bakes on the state disk."""

import json
import re
from contextlib import ExitStack

import pytest

from harness import config
from harness.base import GIB, MIB, wait_for
from harness.certs import issue
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.small_templates import await_build, begin_build, build
from harness.space import free_bytes

pytestmark = pytest.mark.slow

# It holds six sandboxes.
CONFIG = (
    "default_template: tiny\npool: {memory: 500M, extra_warm: 0}\ntemplates: {tiny: {warm: 1}}\n"
)
WORD = "echo $WORD"


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, CONFIG, memory="1G") as node:
        yield node


def bakes(node):
    """Each key of the cache, and the bake that it links to."""
    links = re.findall(r" (\w{64}) -> (\S+)", node.probe.sh("ls -l /state/cache || true"))
    return dict(links)


def warm_slots(client):
    return client.status().get("from_user_templates", {}).get("warm", 0)


def remove(client, *names):
    for name in names:
        call(client, "DELETE", f"/v1/templates/{name}").ok(204)


def test_replaced_and_removed_under_its_sandboxes(node, client):
    build(client, "app", "old", tags=["default", "first"])
    with ExitStack() as stack:
        old = stack.enter_context(Sandbox(node, template="app:first"))
        build(client, "app", "new")
        new = stack.enter_context(Sandbox(node, template="app"))
        assert (old.output(WORD), new.output(WORD)) == ("old\n", "new\n")
        listed = call(client, "GET", "/v1/sandboxes", template="app").ok()["sandboxes"]
        assert [box["template"] for box in listed] == ["app", "app"]
        status = client.settle(busy=2)
        assert status["from_user_templates"]["busy"] == 2 and '"app' not in json.dumps(status)
        assert len(bakes(node)) == 2

        new.pause()
        remove(client, "app")
        wait_for(lambda: not bakes(node), "its bakes to go")
        assert client.post(argv=["true"], template="app").error == (404, "template_not_found")
        fork = stack.enter_context(old.fork()[0])
        new.resume()
        assert [box.output(WORD) for box in (old, fork, new)] == ["old\n", "old\n", "new\n"]
    assert "from_user_templates" not in client.settle()


def test_start_that_hangs_or_fails_troubles_only_its_own_build(node, client, tmp_path):
    hanging = begin_build(client, "hangs", "a", start="sleep 9999", ready="false")
    wait_for(lambda: client.status().get("from_user_templates", {}).get("warming"), "its bake")
    with node.client(identity=issue(tmp_path, node.authority, "/O=x/OU=client/CN=a")) as rival:
        build(rival, "own", "rival")
        assert rival.output(WORD, template="own") == "rival\n"
        assert client.post(argv=["true"], template="own").error == (404, "template_not_found")
        remove(rival, "own")
    assert client.output("echo here") == "here\n"
    assert call(client, "GET", hanging).ok()["state"] == "running"
    call(client, "DELETE", hanging).ok()

    start = "echo for$((6 * 7))eyes >&2; exit 3"
    failed = await_build(client, begin_build(client, "fails", "b", start=start, ready="false"))
    assert "for42eyes" in failed["problem"]
    status = client.settle()
    assert status["ready"] and "for42eyes" not in json.dumps(status) + node.console()
    wait_for(lambda: not node.probe.sh("ls /state/scratch"), "what the two bakes wrote to go")
    assert not node.probe.pids("kiln-build")


def test_warm_slots_outlast_a_new_configuration_the_broker_and_a_reboot(node, client):
    wait_for(lambda: not bakes(node), "an empty cache")
    build(client, "hot", "hot", warm=2)
    refused = call(client, "PATCH", "/v1/templates/hot", {"warm": 6})
    assert refused.status == 409 and "lower it to 5" in refused.message
    wait_for(lambda: warm_slots(client) == 2, "its warm slots")
    baked = bakes(node)

    config.apply(client, config.in_force(client).replace("500M", "499M"))
    wait_for(lambda: warm_slots(client) == 2, "its warm slots")
    with Sandbox(node, template="hot") as box:
        wait_for(lambda: warm_slots(client) == 2, "another in place of the one that was taken")
        before = client.settle(busy=1)
        node.probe.sh(f"kill -KILL {node.probe.pid('kiln-broker')}")
        wait_for(lambda: client.request("GET", "/v1/node").status == 200, "the next broker")
        wait_for(lambda: warm_slots(client) == 2, "its warm slots")
        assert client.settle(busy=1)["pool"] == before["pool"]
        assert len(node.probe.pids("kiln-vmm")) == 4
        assert box.output(WORD) == "hot\n"

    # As if from an older agent.
    stale = f"/state/cache/{'0' * 64}"
    node.probe.sh(f"ln -s {min(baked.values())} {stale}; ln -s ../depot {stale}.owner")
    node.down()
    node.up()
    with node.client() as again:
        wait_for(lambda: warm_slots(again) == 2, "its warm slots")
        result = again.sh(WORD, template="hot")
        assert (result["stdout"], result["start"]) == ("hot\n", "warm")
        wait_for(lambda: "0" * 64 not in node.probe.sh("ls /state/cache"), "the stale key to go")
        assert bakes(node) == baked
        remove(again, "hot")
        wait_for(lambda: warm_slots(again) == 0, "its slots to end")


def test_a_save_pays_for_the_base_that_it_keeps_of_a_users_bake(node, client):
    def charge_beyond_its_own(template):
        before = call(client, "GET", "/v1/storage").ok()["tenants"][0]["charged_bytes"]
        with Sandbox(node, template=template) as box:
            saved = box.checkpoint()
        after = call(client, "GET", "/v1/storage").ok()["tenants"][0]["charged_bytes"]
        call(client, "DELETE", f"/v1/checkpoints/{saved['id']}").ok(204)
        return after - before - saved["stored_bytes"]

    build(client, "based", "based")
    assert charge_beyond_its_own("tiny") == 0
    assert charge_beyond_its_own("based") > MIB
    remove(client, "based")


def test_tight_disk_drops_unused_bakes_which_are_made_again(node, client):
    wait_for(lambda: not bakes(node), "an empty cache")
    build(client, "used", "used")
    used = bakes(node)
    build(client, "idle", "idle")
    with Sandbox(node, template="used") as box:
        assert len(bakes(node)) == 2
        node.probe.sh(f"fallocate -l {free_bytes(node) - 400 * MIB} /state/filler")
        wait_for(lambda: len(bakes(node)) < 2, "the unused bake to go")
        assert bakes(node) == used
        assert client.output(WORD, template="idle") == "idle\n"
        assert box.output(WORD) == "used\n"
    wait_for(lambda: not bakes(node), "both to go, now that neither is in use")
    wait_for(lambda: len(node.probe.sh("ls /state/bakes").split()) == 1, "only tiny's to be left")
    node.probe.sh("rm /state/filler")


def test_unused_bakes_give_way_to_an_upload_that_would_not_fit(node, client):
    """An upload's room is found by its stated length, so its bytes need not be sent."""
    build(client, "spare", "spare")
    (bake,) = bakes(node).values()
    # Real bakes of so many bytes would take minutes. After a reboot, this one is not in use.
    node.probe.sh(f"fallocate -l {2 * GIB} /state/cache/{bake}/disk")
    node.up()
    node.probe.sh(f"fallocate -l {free_bytes(node) - 10 * GIB} /state/filler; sync")
    with node.client() as large, node.client() as other:
        call(other, "PUT", "/v1/uploads/small", b"x").ok(204)
        assert len(bakes(node)) == 1
        large.send("PUT", "/v1/uploads/large", {"Content-Length": str(10 * GIB)}, b"x")
        wait_for(lambda: node.probe.sh("ls /state/depot/work"), "the upload to begin")
        assert not bakes(node)
        assert other.output(WORD, template="spare") == "spare\n"
    node.probe.sh("rm /state/filler")
