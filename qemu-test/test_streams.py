"""The vmm's streams, one for each operation of a long-lived sandbox, against a real guest."""

from contextlib import ExitStack

import pytest

from harness.base import wait_for
from harness.sandbox import Sandbox

STREAMS_MAX = 256
OWN_SOCKETS = 2  # to core, and the door


def sockets_of_vmms(probe):
    return {
        pid: sum(link.startswith("socket:") for link in probe.links(f"/proc/{pid}/fd").values())
        for pid in probe.pids("kiln-vmm")
    }


@pytest.mark.slow
def test_operation_past_the_limit_is_refused_until_the_others_have_ended(node, client, probe):
    client.settle()
    with Sandbox(node) as box:
        after = box.call("GET", "/logs").ok()["next"]
        with ExitStack() as stack:
            waiters = [stack.enter_context(node.client()) for _ in range(STREAMS_MAX)]
            for waiter in waiters:
                waiter.send("GET", f"{box.path}/logs?after={after}&wait_ms=50000", {})
            full = OWN_SOCKETS + STREAMS_MAX
            (vmm,) = wait_for(
                lambda: [pid for pid, count in sockets_of_vmms(probe).items() if count == full],
                "every stream to open",
            )
            refusal = box.call("GET", "/metrics")
            assert refusal.error[1] == "sandbox_busy"
            assert str(STREAMS_MAX) in refusal.message
        wait_for(lambda: sockets_of_vmms(probe)[vmm] == OWN_SOCKETS, "the streams to close")
        box.call("GET", "/metrics").ok()
