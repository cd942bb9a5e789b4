"""A pool with room for two sandboxes."""

import select

import pytest

from harness import config
from harness.base import wait_for
from harness.machine import with_ca

pytestmark = pytest.mark.last

QUEUE_TIMEOUT_MS = 8000
CONFIG = f"""\
default_template: tiny
pool: {{memory: 170M, extra_warm: 0, queue_timeout: {QUEUE_TIMEOUT_MS}ms}}
templates:
  rival: {{from: tiny}}
"""


@pytest.fixture(scope="module")
def node(plain_node):
    with plain_node.client() as client:
        config.apply(client, with_ca(plain_node.authority.cert, CONFIG))
        wait_for(
            lambda: all(client.templates()[name]["state"] == "ready" for name in ("tiny", "rival")),
            "its templates",
        )
    return plain_node


@pytest.fixture
def holders(client, connect):
    """Two runs that fill the pool."""
    client.settle()
    return [connect().shell() for _ in range(2)]


def wait_until_queued(client, count):
    wait_for(lambda: client.status()["queued"] == count, f"{count} in the queue")


def test_default_warm_counts_shrink_to_fit(client):
    assert client.templates()["tiny"]["warm_target"] == 2


def test_template_that_cannot_fit_fails_alone_and_says_why(client):
    base = client.templates()["base"]
    assert base["state"] == "failed" and "pool.memory" in base["error"]
    reply = client.post(argv=["true"], template="base")
    assert reply.status != 200 and "pool.memory" in reply.message
    assert client.output("echo fits") == "fits\n"


def test_full_pool_queues_and_serves_in_order(client, connect, holders):
    first, second = connect(), connect()
    first.submit(argv=["echo", "first"])
    wait_until_queued(client, 1)
    second.submit({"Accept": "application/x-ndjson"}, argv=["sleep", "1000"], template="rival")
    wait_until_queued(client, 2)
    assert select.select([first.socket, second.socket], [], [], 0)[0] == []

    # The second would never give its slot back.
    holders[0].finish()
    assert first.receive().ok()["stdout"] == "first\n"
    assert second.begin_response().status == 200


@pytest.mark.slow
def test_full_pool_answers_429_after_the_queues_time(client, holders):
    began_ms = client.status()["uptime_ms"]
    reply = client.post(argv=["true"])
    assert reply.error == (429, "pool_full")
    assert int(reply.headers["Retry-After"]) >= 1
    status = client.status()
    assert status["uptime_ms"] - began_ms >= QUEUE_TIMEOUT_MS - 1
    assert status["pool"]["reserved_bytes"] <= status["pool"]["memory_bytes"]

    assert holders[0].ask("echo unharmed") == "unharmed"
    holders[0].finish()
    assert client.output("echo room") == "room\n"


def test_client_that_hangs_up_leaves_the_queue(client, other, holders, probe):
    other.submit(argv=["echo", "abandoned"])
    wait_until_queued(client, 1)
    other.close()
    wait_until_queued(client, 0)
    for holder in holders:
        holder.finish()
    client.settle()
    assert "abandoned" not in probe.sh("cat /state/audit/log")


def test_warm_slot_gives_way_to_a_request_for_another_template(client, other):
    other.settle()
    shell = client.shell(template="rival")
    assert shell.start["start"] == "restore"
    assert other.templates()["tiny"]["slots"]["warm"] == 1
    shell.finish()
    assert other.settle()["slots"]["warm"] == 2
