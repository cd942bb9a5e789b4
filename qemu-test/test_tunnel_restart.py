"""`kiln tunnel` while its node comes and goes."""

import pytest

from harness.kills import kill_and_await
from harness.node import Node
from harness.tunnel import Tunnel


@pytest.mark.slow
def test_tunnel_outlives_the_gateway_and_the_node(lab):
    run = {"template": "tiny", "argv": ["true"]}
    with Node(lab) as node, Tunnel(node) as tunnel:
        tunnel.ask("POST", "/v1/run", tunnel.keyed, run).ok()
        kill_and_await(node.probe, "kiln-gateway")
        tunnel.ask("POST", "/v1/run", tunnel.keyed, run).ok()

        node.down()
        assert tunnel.ask("GET", "/health").status == 503
        refusal = tunnel.ask("GET", "/health", {"E2b-Sandbox-Id": "any"})
        assert refusal.error == (503, 503)
        assert "check KILN_URL" in refusal.message
