"""Whose stored things are, how much they may take, how long they last, and how they go."""

import json
from contextlib import ExitStack, closing

import pytest

from harness.base import MIB, wait_for
from harness.kills import kill_and_await
from harness.node import TINY_ONLY, Node
from harness.sandbox import Sandbox, call
from harness.stored import FRUGAL, FRUGAL_BYTES, checkpoints, erase, usage
from harness.tenant import KINDS, Tenant

VOLUME = {"name": "data", "size_bytes": 128 * MIB}
FILL = "head -c 4500000 /dev/urandom >/dev/shm/noise; md5sum /dev/shm/noise"
PORT = 7000


def mounted(mode):
    return [{"name": "data", "path": "/data", "mode": mode}]


def items(probe):
    return set(probe.sh("ls /state/depot/items").split())


def kill_service(node, name):
    """Returns once its successor serves."""

    def serves():
        with node.client() as client:
            return call(client, "GET", "/v1/storage").status == 200

    kill_and_await(node.probe, name)
    wait_for(serves, "the node to know what it has stored")


def test_paused_sandbox_has_no_slot_and_only_its_tenant_finds_it(node, client, probe, tenant):
    before, idle = items(probe), client.settle()["pool"]["reserved_bytes"]
    with tenant.sandbox() as box:
        assert client.settle(busy=1)["pool"]["reserved_bytes"] > idle
        box.pause()
        assert client.settle()["pool"]["reserved_bytes"] == idle
        saved = box.checkpoint(name="mine")

        # This one is an operator.
        for method, route in [("GET", ""), ("POST", "/resume"), ("POST", "/fork"), ("DELETE", "")]:
            assert call(client, method, box.path + route).error == (404, "sandbox_not_found")
        assert call(client, "GET", f"{box.path}/export").error == (404, "sandbox_not_found")
        for name in ("mine", saved["id"]):
            for method, route in [("GET", ""), ("GET", "/export"), ("DELETE", "")]:
                refusal = call(client, method, f"/v1/checkpoints/{name}{route}")
                assert refusal.error == (404, "checkpoint_not_found")
            assert client.post(template=name, argv=["true"]).error == (404, "template_not_found")
        assert checkpoints(client, name="mine") == []
        assert box.id.encode() not in call(client, "GET", "/v1/sandboxes").body
        assert box.id.encode() in tenant.call("GET", "/v1/sandboxes").body

        own = tenant.usage()
        assert own == usage(client)[tenant.name] and own["quota_bytes"] is None
        assert own["checkpoints"] == {"count": 1, "stored_bytes": saved["stored_bytes"]}
        assert own["charged_bytes"] == own["paused"]["stored_bytes"] + saved["stored_bytes"]
        assert len(items(probe) - before) == 2


def test_writable_volume_rules_out_checkpoints_and_erasure_leaves_nothing(client, probe, tenant):
    before = items(probe)
    tenant.call("POST", "/v1/volumes", VOLUME).ok(201)
    tenant.call("PUT", "/v1/secrets/KEY", {"value": "v", "hosts": ["a.test"]}).ok()
    with (
        tenant.sandbox(volumes=mounted("read-only")) as reader,
        tenant.sandbox(volumes=mounted("writable")) as writer,
    ):
        for route, done in [("/checkpoints", "checkpointed"), ("/fork", "forked")]:
            refusal = writer.call("POST", route)
            assert refusal.error == (409, "conflict")
            assert f"cannot be {done}, as it has the writable volume data" in refusal.message
        reader.pause()
        reader.checkpoint()

        assert tenant.call("DELETE", "/v1/tenants/dev").error == (403, "forbidden")
        had = erase(client, tenant.name)
        assert [had[kind]["count"] for kind in KINDS] == [1, 1, 1]
        assert [box.call("GET").status for box in (reader, writer)] == [404, 404]
    assert tenant.counts() == [0, 0, 0] and items(probe) == before
    assert tenant.call("GET", "/v1/secrets").ok()["secrets"] == []
    client.settle()


def test_what_passes_the_quota_is_refused_and_fits_once_there_is_room(node, tmp_path):
    with closing(Tenant(node, tmp_path, FRUGAL)) as tenant, tenant.sandbox() as box:
        tenant.call("POST", "/v1/volumes", VOLUME).ok(201)
        noise = box.output(FILL)
        for refusal in (
            tenant.call("POST", "/v1/volumes", VOLUME | {"name": "more"}),
            box.call("POST", "/pause"),
            box.call("POST", "/checkpoints"),
        ):
            assert refusal.error == (507, "over_quota")
            assert f"quota of {FRUGAL_BYTES // MIB} MiB, of which 128 are in use" in refusal.message
        assert tenant.usage()["quota_bytes"] == FRUGAL_BYTES and tenant.counts() == [0, 0, 1]

        tenant.call("DELETE", "/v1/volumes/data").ok(204)
        box.pause()
        box.resume()
        assert box.output("md5sum /dev/shm/noise") == noise


def test_sandbox_pauses_at_its_timeout_and_goes_after_its_retention(probe, tenant):
    with tenant.sandbox(on_timeout="pause", timeout_ms=1, retention_ms=500) as box:
        wait_for(lambda: box.call("GET").status == 404, "the sandbox to go")
        wait_for(lambda: tenant.usage()["charged_bytes"] == 0, "its save to go")
    records = map(json.loads, probe.sh(f"grep {box.id} /state/audit/log").splitlines())
    actions = [record["action"] for record in records if record["outcome"] == "allowed"]
    assert actions == ["create", "expire.pause", "expire"]


@pytest.mark.last
@pytest.mark.parametrize(
    "service", ["kiln-broker", pytest.param("kiln-depot", marks=pytest.mark.slow)]
)
def test_paused_sandbox_outlasts_a_service_and_resumes_on_use(node, tenant, service):
    with tenant.sandbox(auto_resume=True, metadata={"a": "b"}) as box:
        box.output("echo kept >/dev/shm/word")
        box.pause()
        before = box.call("GET").ok()
        kill_service(node, service)
        assert box.call("GET").ok() == before
        assert box.output("cat /dev/shm/word") == "kept\n"
        assert box.state() == "running" and tenant.counts() == [0, 0, 0]


@pytest.mark.slow
@pytest.mark.last
@pytest.mark.parametrize("service", ["kiln-broker", "kiln-depot", "kiln-gateway"])
@pytest.mark.parametrize("route", ["pause", "resume"])
def test_service_that_dies_in_the_middle_loses_nothing(node, probe, tenant, service, route):
    with tenant.sandbox(timeout_ms=3_600_000) as box:
        noise = box.output(FILL)
        if route == "resume":
            box.pause()
        # A stopped depot holds the request where it is.
        depot = probe.pid("kiln-depot")
        probe.sh(f"kill -STOP {depot}")
        box.client.send("POST", f"{box.path}/{route}", {"Content-Length": "0"})
        recorded = f"""grep {box.id} /state/audit/log | grep '"action":"{route}"' || true"""
        wait_for(lambda: probe.sh(recorded), "the request to be recorded")
        probe.sh(f"kill -CONT {depot}; kill -KILL {' '.join(map(str, probe.pids(service)))}")

        def resumed():
            try:
                box.reconnect()
                return box.call("POST", "/resume").status == 200
            except OSError:
                return False

        wait_for(resumed, "the sandbox to run")
        assert box.output("md5sum /dev/shm/noise") == noise
        assert tenant.counts() == [0, 0, 0]


@pytest.mark.slow
def test_no_save_renews_the_allowance_of_bytes_out(internet, tenant):
    host = internet.host()
    host.tcp(PORT, lambda peer: all(iter(lambda: peer.recv(MIB), b"")))
    network = {"allow": [f"{host.address}:{PORT}"], "limits": {"bytes_out": 100_000}}
    send = f"head -c 60000 /dev/zero | nc {host.address} {PORT}"
    with ExitStack() as stack:
        box = stack.enter_context(tenant.sandbox(network=network))
        box.checkpoint(name="fresh")
        assert box.sh(send)["denied"] == []
        box.pause()
        box.resume()
        box.rollback("fresh")
        for spent in (stack.enter_context(*box.fork()), box):
            (denied,) = spent.sh(send)["denied"]
            assert "network.limits.bytes_out" in denied["reason"]
        new = stack.enter_context(tenant.sandbox(template="fresh", network=network))
        assert new.sh(send)["denied"] == []


@pytest.mark.slow
def test_rules_that_change_bind_what_is_stored_already(lab, internet, tmp_path):
    host = internet.host()
    host.http()
    fetch = f"wget -qO- {host.name}"

    def apply(more):
        (tmp_path / "node.yaml").write_text(TINY_ONLY + more)
        for words in (["set-ca", "--dir", node.dir], ["apply"]):
            done = lab.cli("config", *words, tmp_path / "node.yaml", env=node.variables())
            assert done.returncode == 0, done.stderr

    with Node(lab, TINY_ONLY + internet.config) as node, node.client() as client:
        with Sandbox(node, network={"allow": [host.name]}) as box, Sandbox(node) as old:
            assert box.output(fetch) == "ok\n"
            box.pause()
            old.pause()
            old.checkpoint(name="kept")

            apply("storage: {quota: 0}\n")
            box.resume()
            assert box.sh(fetch)["denied"] != []
            assert box.call("POST", "/pause").error == (507, "over_quota")
            assert old.state() == "paused"

            apply("storage: {retention: 1s}\n")
            wait_for(lambda: old.call("GET").status == 404, "the paused sandbox to go")
            assert box.state() == "running" and len(checkpoints(client)) == 1
            assert usage(client)["dev"]["quota_bytes"] is None
