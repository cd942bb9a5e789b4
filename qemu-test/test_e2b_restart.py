"""A command outlasts the node's own services."""

import e2b
import pytest
from e2b import Sandbox

from harness.base import wait_for
from harness.sdk import LIFE_S, pointed_at

SERVICES = ("kiln-gateway", "kiln-broker")


def serving(node):
    try:
        with node.client() as client:
            return client.request("GET", "/v1/node").json.get("ready")
    except OSError:
        return False


@pytest.mark.last
@pytest.mark.slow
def test_command_is_still_running_after_the_gateway_and_the_broker_were_killed(node, probe):
    script = 'read -r first; echo got; read -r second; echo "$first $second"'
    with pointed_at(node), Sandbox.create(timeout=LIFE_S, metadata={"a": "b"}) as sandbox:
        before = sandbox.get_info()
        handle = sandbox.commands.run(script, background=True, stdin=True, timeout=0)
        handle.send_stdin("before\n")
        assert next(iter(handle))[0] == "got\n"

        old = {name: probe.pid(name) for name in SERVICES}
        probe.sh(f"kill -KILL {' '.join(map(str, old.values()))}")
        with pytest.raises(Exception) as cut:
            handle.wait()
        assert not isinstance(cut.value, e2b.CommandExitException | e2b.SandboxNotRunningException)
        wait_for(lambda: serving(node), "the node to serve again")
        assert all(probe.pid(name) != pid for name, pid in old.items())

        assert sandbox.get_info() == before
        again = Sandbox.connect(sandbox.sandbox_id)
        assert [each.pid for each in again.commands.list()] == [handle.pid]
        resumed = again.commands.connect(handle.pid)
        # The first object's token is still good.
        sandbox.commands.send_stdin(handle.pid, "after\n")
        assert resumed.wait().stdout == "before after\n"
