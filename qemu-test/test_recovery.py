"""What hangs is ended, what restarts loses nothing, and a damaged bake is made again."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from harness import approvals, audit, keys
from harness.base import wait_for
from harness.disks import rot
from harness.kills import serves
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.small_templates import await_build, begin_build, build
from harness.tenant import Tenant
from harness.vmm import shell_with_vmm

pytestmark = pytest.mark.slow

# The pool is too small for base.
CONFIG = """\
default_template: tiny
pool: {memory: 520M, extra_warm: 0}
templates:
  tiny: {warm: 0}
  patient: {from: tiny, warm: 1}
  cold: {from: tiny, snapshot: false}
"""
HUNG = "its vmm hung, and did not answer for 20 s"
KILLED = "its vmm was killed by signal 9"


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    with Node(lab, CONFIG + whole_internet.config) as node:
        yield node


def box_with_vmm(node, client, busy=0, **fields):
    client.settle(busy)
    before = node.probe.pids("kiln-vmm")
    box = Sandbox(node, **fields)
    (vmm,) = node.probe.pids("kiln-vmm") - before
    return box, vmm


def recorded_end(client, sandbox):
    (record,) = audit.awaited(client, sandbox=sandbox, action="end")
    return record["detail"]


def kill_broker(node, meanwhile=":"):
    old = node.probe.pid("kiln-broker")
    node.probe.sh(f"kill -STOP {old}; {meanwhile}; kill -KILL {old}")
    wait_for(lambda: node.probe.pids("kiln-broker") - {old} and serves(node), "another broker")


def test_client_and_audit_log_learn_why_a_sandbox_died(node, client, other, probe):
    shell, vmm = shell_with_vmm(node, other, "tiny")
    probe.sh(f"kill -KILL {vmm}")
    (error,) = shell
    assert (error["code"], error["message"]) == ("sandbox_failed", f"the sandbox ended: {KILLED}")
    assert recorded_end(client, shell.start["sandbox_id"]) == KILLED
    assert "the sandbox ended: the guest" in client.post(argv=["reboot", "-f"]).message

    box, vmm = box_with_vmm(node, client)
    with box:
        kill_broker(node, f"kill -KILL {vmm}; while [ -e /proc/{vmm} ]; do sleep 0.1; done")
        assert recorded_end(client, box.id) == KILLED
        assert box.call("GET").message.endswith(f"it ended: {KILLED}")


def test_hung_vmms_fail_their_own_sandboxes_in_every_state(node, client, other, probe):
    def switches():
        return probe.sh(f"grep -h ctxt_switches /proc/{warm}/task/*/status")

    def run(template):
        with node.client() as own:
            return own.post(template=template, argv=["true"], timeout_ms=600_000)

    client.settle()
    (warm,) = probe.pids("kiln-vmm")
    asleep = switches()
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        bystander = stack.enter_context(Sandbox(node))
        busy, busy_vmm = box_with_vmm(node, client, busy=1)
        saved, saved_vmm = box_with_vmm(node, client, busy=2)
        stack.enter_context(busy)
        stack.enter_context(saved)
        shell, run_vmm = shell_with_vmm(node, other, "tiny", busy=3)
        known = probe.pids("kiln-vmm")
        booting = threads.submit(run, "cold")
        (warming,) = wait_for(lambda: probe.pids("kiln-vmm") - known, "a slot to warm")
        probe.sh(f"kill -STOP {warming} {busy_vmm} {saved_vmm} {run_vmm}")
        download = threads.submit(busy.call, "GET", "/files", path="/etc/passwd")
        pause = threads.submit(saved.call, "POST", "/pause", {})

        assert next(shell)["message"] == f"the sandbox ended: {HUNG}"
        assert download.result().message == f"the sandbox ended: {HUNG}"
        assert pause.result().error == (500, "storage_failed")
        for sandbox in (shell.start["sandbox_id"], busy.id, saved.id):
            assert recorded_end(client, sandbox) == HUNG
        assert HUNG in saved.call("GET").message
        assert booting.result().ok()["exit_code"] == 0
        assert f"a slot of cold was lost: {HUNG}" in node.console()
        assert bystander.output("echo unharmed") == "unharmed\n"
    assert switches() == asleep


def test_hung_warm_slot_and_egress_are_ended_but_not_a_vmm_that_waits(node, client, internet):
    host = internet.host()
    host.http()
    fetch = f"wget -qO- http://{host.name}/"
    client.settle()
    (warm,) = node.probe.pids("kiln-vmm")
    with (
        Sandbox(node, network={"allow": [f"{host.name}:80"]}) as caller,
        Sandbox(node) as saved,
        ThreadPoolExecutor() as threads,
    ):
        assert caller.output(fetch) == "ok\n"
        saved.output("head -c 20000000 /dev/urandom >/dev/shm/bulk")
        egress, depot = node.probe.pid("kiln-egress"), node.probe.pid("kiln-depot")
        begun = "set -- /state/depot/work/*/memory; [ -e $1 ]"
        stopping = threads.submit(node.probe.sh, f"until {begun}; do :; done; kill -STOP {depot}")
        pause = threads.submit(saved.call, "POST", "/pause", {})
        stopping.result()
        try:
            node.probe.sh(f"kill -STOP {warm} {egress}")
            failed = client.post(template="patient", argv=["true"], timeout_ms=600_000)
            assert failed.message == f"the sandbox ended: {HUNG}"
            wait_for(lambda: egress not in node.probe.pids("kiln-egress"), "the egress to end")
            assert caller.output(f"sleep 5; {fetch}") == "ok\n"
            assert not pause.done()
        finally:
            node.probe.sh(f"kill -CONT {depot}")
        assert pause.result().ok()["state"] == "paused"


def test_hung_broker_and_gateway_come_back_with_sandboxes_keys_and_approvals(node, probe, tmp_path):
    with closing(Tenant(node, tmp_path)) as tenant:
        with tenant.client() as client:
            key = keys.mint(client, policy={"commands": {"ask": ["echo **"]}})
            order = {"template": "tiny", "timeout_ms": 600_000}
            box = call(client, "POST", "/v1/sandboxes", order, keys.shown(key)).ok(201)
            asking = ("POST", f"/v1/sandboxes/{box['id']}/exec", {"argv": ["echo", "approved"]})
            with ThreadPoolExecutor() as threads, tenant.client("approver") as approver:
                threads.submit(call, client, *asking, keys.shown(key))
                held = approvals.wait_for(approver)
                hung = probe.pids("kiln-broker") | probe.pids("kiln-gateway")
                probe.sh(f"kill -STOP {' '.join(map(str, hung))}")
        wait_for(lambda: not hung & {p.pid for p in probe.processes()} and serves(node), "both")
        for name in ("broker", "gateway"):
            assert f"the {name} has not answered for 20 s" in node.console()
        with tenant.client("approver") as approver:
            assert [approval["id"] for approval in approvals.listed(approver)] == [held["id"]]
            approvals.approve(approver, held["id"])
        assert tenant.call(*asking, keys.shown(key)).ok()["stdout"] == "approved\n"


def test_key_that_cannot_be_read_for_a_while_keeps_its_sandbox(node, client, probe):
    key = keys.mint(client)
    box = call(client, "POST", "/v1/sandboxes", {"template": "tiny"}, keys.shown(key)).ok(201)
    path, file = f"/v1/sandboxes/{box['id']}", f"/state/secrets/{key['id']}.key"
    kill_broker(node, f"chmod 0 {file}")
    assert call(client, "GET", path, b"", keys.shown(key)).error == (401, "bad_key")
    assert call(client, "GET", path).ok()["state"] == "running"
    probe.sh(f"chmod 600 {file}")
    wait_for(lambda: call(client, "GET", path, b"", keys.shown(key)).status == 200, "the key")
    keys.revoke(client, key)
    wait_for(lambda: call(client, "GET", path).status == 404, "its sandbox to end with it")


def test_build_fails_with_the_broker_and_says_so(node, client):
    path = begin_build(client, "lost", "lost", start=["sleep", "1000"], ready=["false"])
    kill_broker(node)
    assert "restarted during the build" in await_build(client, path)["problem"]
    assert node.probe.sh("find /state/secrets -name '*.build'") == ""


def bakes_in(probe, directory):
    links = probe.links(f"/state/{directory}")
    return {target.removeprefix("../") for target in links.values() if "bakes" in target}


@pytest.mark.parametrize("damage", ["rm state", "truncate -s 8M memory", "truncate -s 1M disk"])
def test_bake_with_a_missing_or_cut_file_is_made_again(node, client, probe, damage):
    client.settle()
    (bake,) = bakes_in(probe, "keys")
    probe.sh(f"cd /state/{bake}; {damage}")
    assert client.output("echo mended") == "mended\n"
    assert bakes_in(probe, "keys") - {bake}
    wait_for(lambda: client.templates()["patient"]["state"] == "ready", "its other template")
    assert client.output("echo mended", template="patient") == "mended\n"


@pytest.mark.parametrize("path", ["/dev/shm/mark", "/mark"], ids=["memory", "disk"])
def test_read_error_that_a_busy_sandbox_meets_has_its_bake_made_again(node, client, probe, path):
    """The marker is in the middle of a file, so that no other page is read along with it."""
    name, salt = f"marked{len(path)}", secrets.token_hex(8)
    pad = "head -c 1000000 /dev/zero | tr '\\0' x"
    start = f"({pad}; echo $((6 * 7)){salt}; {pad}) >{path}; sync; echo 1 >/proc/sys/vm/drop_caches"
    before = bakes_in(probe, "cache")
    build(client, name, name, start=["sh", "-c", f"{start}; touch /up"], ready=["ls", "/up"])
    read = {"template": name, "argv": ["grep", "-c", f"4[2]{salt}", path]}
    assert client.run(**read)["stdout"] == "1\n"
    client.settle()
    (bake,) = bakes_in(probe, "cache") - before

    rot(node.dir / "state.img", f"42{salt}".encode())
    probe.sh("sync; echo 3 >/proc/sys/vm/drop_caches")
    failed = client.post(**read, timeout_ms=20_000)
    assert failed.json.get("stdout") != "1\n"
    wait_for(lambda: bakes_in(probe, "cache") - before - {bake}, "another bake")
    assert client.run(**read)["stdout"] == "1\n"
