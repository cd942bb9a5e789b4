"""The life of long-lived sandboxes, in both APIs."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote, urlencode

import pytest

from harness.base import wait_for
from harness.certs import issue
from harness.kills import kill_and_await
from harness.sandbox import Sandbox, call

ANONYMOUS = {"Kiln-Caller": "anonymous"}


@pytest.fixture
def mark():
    """Metadata that tells a test's sandboxes from any others."""
    return {"mark": secrets.token_hex(8)}


@pytest.fixture
def box(node, mark):
    metadata = mark | {"odd & name=": "50% + é\n"}
    with Sandbox(node, metadata=metadata, env={"WORD": "two words"}, timeout_ms=3_600_000) as box:
        yield box


def listed(client, **query):
    return [item["id"] for item in call(client, "GET", "/v1/sandboxes", **query).ok()["sandboxes"]]


def records(probe, sandbox_id):
    lines = probe.sh(f"grep -F {sandbox_id} /state/audit/log").splitlines()
    return [r for r in map(json.loads, lines) if not r["action"].endswith(".result")]


def test_sandbox_is_described_and_has_its_variables(client, box):
    info = box.call("GET").ok()
    assert info == box.info
    assert box.id.startswith(client.status()["name"])
    assert (info["template"], info["state"], info["private"]) == ("tiny", "running", False)
    assert info["memory_bytes"] == client.templates()["tiny"]["memory_bytes"]
    life = datetime.fromisoformat(info["ends_at"]) - datetime.fromisoformat(info["started_at"])
    assert life.total_seconds() == 3600
    names = "$WORD $E2B_SANDBOX $E2B_TEMPLATE_ID $E2B_SANDBOX_ID $KILN_SANDBOX_ID"
    assert box.output(f'echo "{names}"') == f"two words true tiny {box.id} {box.id}\n"


def test_lists_are_filtered_and_paged(node, client, box, mark):
    ours = f"mark={mark['mark']}"
    with Sandbox(node, metadata=mark) as newer:
        assert listed(client, metadata=ours) == [newer.id, box.id]
        assert listed(client, metadata=ours, template="ondemand") == []
        first = call(client, "GET", "/v1/sandboxes", metadata=ours, limit=1).ok()
        assert first["sandboxes"] == [{k: v for k, v in newer.info.items() if "token" not in k}]
        oldest = call(client, "GET", "/v2/sandboxes", metadata=ours, limit=1, order="asc")
        assert [item["sandboxID"] for item in oldest.ok()] == [box.id]
        token = oldest.headers["X-Next-Token"]
        rest = call(client, "GET", "/v2/sandboxes", metadata=ours, order="asc", nextToken=token)
        assert [item["sandboxID"] for item in rest.ok()] == [newer.id]
        assert "X-Next-Token" not in rest.headers
    last = call(client, "GET", "/v1/sandboxes", metadata=ours, after=first["next"]).ok()
    assert ([item["id"] for item in last["sandboxes"]], last["next"]) == ([box.id], None)

    odd = urlencode({quote(k): quote(v) for k, v in box.info["metadata"].items()})
    for path in ("/sandboxes", "/v2/sandboxes"):
        (item,) = call(client, "GET", path, metadata=odd).ok()
        assert item["metadata"] == box.info["metadata"]
    assert call(client, "GET", "/v2/sandboxes", state="paused").ok() == []


def test_another_tenant_cannot_tell_it_from_none(node, box, tmp_path):
    missing = box.id[:-4] + "uuuu"
    with node.client(identity=issue(tmp_path, node.authority, "/O=x/OU=operator/CN=a")) as rival:
        assert listed(rival) == []
        for method, path, body in [
            ("GET", "/v1/sandboxes/{}", {}),
            ("GET", "/v1/sandboxes/{}/logs", {}),
            ("POST", "/sandboxes/{}/timeout", {"timeout": 0}),
            ("DELETE", "/sandboxes/{}", {}),
        ]:
            theirs, none = (call(rival, method, path.format(i), body) for i in (box.id, missing))
            assert theirs.status == none.status == 404
            assert theirs.body.replace(box.id.encode(), missing.encode()) == none.body
        assert call(rival, "GET", "/health", b"", box.envd_headers()).status == 502
    with node.client(identity=issue(tmp_path, node.authority, "/O=dev/OU=client/CN=b")) as mate:
        assert call(mate, "GET", box.path).ok()["id"] == box.id


def test_e2b_sandbox_from_create_to_kill(client, probe):
    body = {"templateID": "tiny", "secure": True, "allow_internet_access": True, "autoPause": False}
    key = {"Idempotency-Key": secrets.token_hex(8)}
    made = call(client, "POST", "/sandboxes", body | {"timeout": 600}, key).ok(201)
    path = f"/sandboxes/{made['sandboxID']}"
    health = ANONYMOUS | {"E2b-Sandbox-Id": made["sandboxID"]}
    try:
        assert call(client, "POST", "/sandboxes", {"timeout": 600} | body, key).ok(201) == made
        assert call(client, "POST", "/sandboxes", body, key).error == (409, 409)
        before = call(client, "GET", path).ok()
        assert before["allowInternetAccess"] is False
        assert call(client, "POST", f"/v2{path}/connect", {"timeout": 1}).ok() == made
        assert call(client, "GET", path).ok()["endAt"] == before["endAt"]
        call(client, "POST", f"{path}/timeout", {"timeout": 300}).ok(204)
        assert call(client, "GET", path).ok()["endAt"] < before["endAt"]
        assert call(client, "POST", f"{path}/resume").error == (409, 409)
        assert call(client, "GET", "/health", b"", health).status == 204
        assert call(client, "GET", "/health", b"", health | {"X-Access-Token": "x"}).status == 401
        assert call(client, "DELETE", path, b"", ANONYMOUS).status == 401
    finally:
        call(client, "DELETE", path).ok(204)
    assert call(client, "DELETE", path).error == (404, 404)
    assert call(client, "GET", "/health", b"", health).error == (502, 502)
    assert call(client, "GET", "/health").status == 204
    allowed = [r["action"] for r in records(probe, made["sandboxID"]) if r["outcome"] == "allowed"]
    assert allowed == ["create", "create", "connect", "timeout", "kill"]
    assert made["envdAccessToken"] not in probe.sh("tail -n 50 /state/audit/log")


def test_sandbox_expires_under_a_command(node, other, probe):
    with Sandbox(node) as doomed:
        stream = {"Accept": "application/x-ndjson"}
        body = json.dumps({"argv": ["sleep", "1000"], "timeout_ms": 0}).encode()
        other.send("POST", f"{doomed.path}/exec", {"Content-Length": str(len(body))} | stream, body)
        lines = other.begin_response()
        assert json.loads(lines.readline())["type"] == "start"
        doomed.call("POST", "/timeout", {"timeout_ms": 100}).ok()
        assert json.loads(lines.read())["type"] == "error"
        assert doomed.call("GET").error == (404, "sandbox_not_found")
        assert records(probe, doomed.id)[-1]["action"] == "expire"


@pytest.mark.last
@pytest.mark.parametrize("name", ["kiln-broker", "kiln-gateway"])
def test_sandboxes_and_their_deadlines_outlive_a_service(node, probe, name):
    with Sandbox(node, metadata={"a": "b"}) as kept, Sandbox(node) as brief:
        kept.output("echo kept >/tmp/word")
        brief.call("POST", "/timeout", {"timeout_ms": 1500}).ok()
        kill_and_await(probe, name)
        kept.reconnect()
        wait_for(lambda: call(kept.client, "GET", "/health").status == 204, "the node to serve")
        assert kept.call("GET").ok() == kept.info
        assert kept.output("cat /tmp/word") == "kept\n"
        wait_for(lambda: records(probe, brief.id)[-1]["action"] == "expire", "the expiry")


@pytest.mark.slow
def test_dead_vmm_ends_its_sandbox_only(node, client, probe):
    with Sandbox(node, template="ondemand") as bystander:
        wait_for(lambda: client.status()["slots"]["warming"] == 0, "the pool to be refilled")
        before = probe.pids("kiln-vmm")
        with Sandbox(node, template="ondemand") as doomed:
            (vmm,) = probe.pids("kiln-vmm") - before
            probe.sh(f"kill -KILL {vmm}")
            wait_for(lambda: records(probe, doomed.id)[-1]["action"] == "end", "its record")
            assert "vmm" in records(probe, doomed.id)[-1]["detail"]
            assert doomed.id not in listed(client)
        assert bystander.output("echo unharmed") == "unharmed\n"


def descriptors(probe):
    names = ("kiln-core", "kiln-broker", "kiln-gateway")
    return {name: len(probe.links(f"/proc/{probe.pid(name)}/fd")) for name in names}


@pytest.mark.slow
def test_burst_of_creates_is_queued_and_leaves_nothing_behind(node, client, probe):
    """Each is killed at once, so that a pool of any size serves them all in the end."""
    status = client.settle()
    before = descriptors(probe)
    count = 3 * client.templates()["tiny"]["warm_target"] + 6

    def use_one(_):
        with Sandbox(node) as one:
            return one.output("echo $KILN_SANDBOX_ID").strip() == one.id and one.id

    with ThreadPoolExecutor(count) as threads:
        ids = set(threads.map(use_one, range(count)))
    assert len(ids) == count and all(ids)
    assert client.settle()["pool"] == status["pool"]
    wait_for(lambda: descriptors(probe) == before, f"the descriptors to be {before} again")


@pytest.mark.slow
def test_create_whose_client_leaves_makes_no_sandbox(node, client, probe):
    """The vmms are stopped, so that the create is left waiting for its agent."""
    client.settle()
    vmms = " ".join(map(str, probe.pids("kiln-vmm")))
    body = json.dumps({"template": "tiny"}).encode()
    probe.sh(f"kill -STOP {vmms}")
    try:
        with node.client() as leaver:
            leaver.send("POST", "/v1/sandboxes", {"Content-Length": str(len(body))}, body)
            wait_for(lambda: client.status()["slots"]["busy"] == 1, "a slot to be taken")
        wait_for(lambda: client.status()["slots"]["busy"] == 0, "the slot to be given up")
    finally:
        probe.sh(f"kill -CONT {vmms} || true")
    client.settle()
    assert listed(client) == []
