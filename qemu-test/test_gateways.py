"""A node with two gateways, and warm counts that follow demand."""

from contextlib import ExitStack, suppress
from http.client import IncompleteRead

import pytest

from harness.base import wait_for
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.site import Site

pytestmark = pytest.mark.slow

CONFIG = """\
default_template: tiny
gateways: 2
pool: {memory: 500M, extra_warm: 2}
templates:
  tiny: {warm: 1}
  wide: {from: tiny, memory: 300M}
"""
CLIENTS = 16


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, CONFIG) as node:
        wait_for(lambda: len(node.probe.pids("kiln-gateway")) == 2, "both gateways")
        yield node


def connections(probe):
    """How many each gateway has, by its process id."""
    rows = map(str.split, probe.sh("cat /proc/net/tcp6").splitlines())
    established = {f"socket:[{row[9]}]" for row in rows if row[3] == "01"}
    return {
        pid: len(established & set(probe.links(f"/proc/{pid}/fd").values()))
        for pid in probe.pids("kiln-gateway")
    }


def connect_to(pid, connect, probe):
    def attempt():
        before = connections(probe)[pid]
        client = connect()
        client.status()
        return client if connections(probe)[pid] > before else None

    return wait_for(attempt, f"a connection to {pid}")


def test_warm_count_follows_a_burst_and_gives_way(client, connect):
    client.settle()
    assert client.sh("true")["start"] == "warm"
    assert "warm_extra" not in client.templates()["tiny"]

    burst = [connect() for _ in range(5)]
    for each in burst:
        each.status()
    for each in burst:
        each.submit(argv=["true"])
    assert [each.receive().ok()["exit_code"] for each in burst] == [0] * 5
    wait_for(lambda: client.templates()["tiny"]["slots"]["warm"] == 3, "the extra slots")
    assert client.templates()["tiny"]["warm_target"] == 1
    assert client.output("echo fits", template="wide") == "fits\n"
    wait_for(lambda: "warm_extra" not in client.templates()["tiny"], "them to be given back", 120)
    assert client.settle()["slots"]["warm"] == 1


def test_connections_spread(connect, probe):
    for _ in range(CLIENTS):
        connect().status()
    counts = connections(probe)
    print(counts)
    assert sum(counts.values()) >= CLIENTS and min(counts.values()) >= CLIENTS // 4


def test_sandbox_and_its_idempotency_key_are_the_nodes(connect, probe):
    first, second = (connect_to(pid, connect, probe) for pid in probe.pids("kiln-gateway"))
    made, again = (
        call(each, "POST", "/v1/sandboxes", {}, {"Idempotency-Key": "once"}).ok(201)["id"]
        for each in (first, second)
    )
    assert made == again
    call(second, "DELETE", f"/v1/sandboxes/{made}").ok(204)
    assert call(first, "GET", f"/v1/sandboxes/{made}").status == 404


def test_one_gateways_death_ends_only_its_own_runs(node, connect, probe):
    doomed, spared = probe.pids("kiln-gateway")
    sandbox = Sandbox(node)
    lost, kept = (connect_to(pid, connect, probe).shell() for pid in (doomed, spared))
    assert (lost.ask("echo a"), kept.ask("word=b; echo $word")) == ("a", "b")
    probe.sh(f"kill -KILL {doomed}")
    assert kept.ask("echo $word") == "b"
    (successor,) = wait_for(lambda: probe.pids("kiln-gateway") - {doomed, spared}, "a new one")
    client = connect_to(successor, connect, probe)
    client.settle(busy=2)
    assert client.output("echo new") == "new\n"
    assert kept.finish()["exit_code"] == 0
    sandbox.reconnect()
    with sandbox:
        assert sandbox.output("echo lasting") == "lasting\n"


def test_both_are_linked_to_the_next_broker(connect, probe):
    clients = [connect_to(pid, connect, probe) for pid in probe.pids("kiln-gateway")]
    old = probe.pid("kiln-broker")
    probe.sh(f"kill -KILL {old}")
    wait_for(lambda: probe.pids("kiln-broker") - {old}, "a new broker")
    for client in clients:
        wait_for(lambda c=client: c.request("GET", "/v1/node").status == 200, "its link")
        assert client.output("echo again") == "again\n"


def test_every_gateway_heeds_a_revocation_and_a_new_certificate(lab):
    """The second is added to a live node, and so starts after the first revocation."""
    with Site(lab) as site, ExitStack() as stack:

        def to_each(identity):
            def connect():
                return stack.enter_context(site.client(identity=identity))

            return [connect_to(pid, connect, site.probe) for pid in gateways]

        def shown():
            return {each.socket.getpeercert(binary_form=True) for each in to_each(bob)}

        def refused_by_each(identity):
            for pid in gateways:
                (other,) = gateways - {pid}
                site.probe.sh(f"kill -STOP {other}")
                assert site.admits(bob) and not site.admits(identity)
                site.probe.sh(f"kill -CONT {other}")

        site.kiln("pki", "init")
        site.boot_from(site.config("site"))
        site.enroll()
        bob, eve, early = map(site.issue, ["bob", "eve", "early"])
        site.kiln("pki", "revoke", "early")
        assert site.apply(site.config("site", "gateways: 2\n")).returncode == 0
        wait_for(lambda: len(site.probe.pids("kiln-gateway")) == 2, "the second gateway")
        gateways = site.probe.pids("kiln-gateway")
        shells = [each.shell() for each in to_each(eve)]
        assert [each.ask("echo before") for each in shells] == ["before"] * 2
        refused_by_each(early)

        site.kiln("pki", "revoke", "eve")
        for shell in shells:
            with suppress(ConnectionError, IncompleteRead):
                assert all(event["type"] == "error" for event in shell)
        refused_by_each(eve)
        stack.enter_context(site.client()).settle()

        (old,) = shown()
        site.kiln("pki", "renew", "--node")
        (new,) = shown()
        assert new != old and site.probe.pids("kiln-gateway") == gateways
