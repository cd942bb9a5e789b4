"""Long-lived sandboxes while the node's configuration changes under them."""

import json

import pytest

from harness.base import wait_for
from harness.node import TINY_ONLY, Node
from harness.sandbox import Sandbox
from harness.tunnel import Tunnel

# The new template fits the pool, but not beside two sandboxes of tiny.
CHANGED = "name: MixedCase\n" + TINY_ONLY + "  big: {from: tiny, memory: 400M}\n"


@pytest.mark.slow
def test_new_name_and_a_bake_with_no_room_leave_the_node_serving(lab):
    change = json.dumps({"config": CHANGED, "revert_after_s": 3600}).encode()
    with Node(lab) as node, node.client() as client:
        with Sandbox(node) as first, Sandbox(node):
            client.request("PUT", "/v1/node/config", change).ok()
            wait_for(lambda: "baking big" in node.console(), "the bake to be wanted")
            for _ in range(client.templates()["tiny"]["warm_target"] + 1):
                assert client.output("echo served") == "served\n"
            with Sandbox(node) as named, Tunnel(node, "--domain", "localhost") as tunnel:
                assert named.id.startswith("MixedCase")
                named.output(
                    "mkdir /tmp/www; echo page >/tmp/www/index.html; httpd -h /tmp/www -p 8000"
                )
                reply = tunnel.ask("GET", "/", {"Host": f"8000-{named.id}.localhost"})
                assert reply.body == b"page\n"
            assert client.templates()["big"]["state"] == "baking"
            assert first.output("echo unharmed") == "unharmed\n"
        wait_for(lambda: client.templates()["big"]["state"] == "ready", "the bake, now it has room")
