"""The operator's routes: who may use them, and what is recorded. The node is left as it was."""

import hashlib
import json

import pytest

from harness import audit
from harness.base import MIB, wait_for
from harness.certs import issue

# Only the keeper knows which fields there are, so its refusal shows that a request got there.
HARMLESS = b'{"colour": "red"}'
READS = {
    "config": ("config.get", {"config", "id", "source", "on_trial"}),
    "certificate": ("certificate.get", {"certificate", "request", "fingerprint"}),
    "revocations": ("revocations.get", {"revocations"}),
    "logs": ("logs", {"lines", "next"}),
    "support": ("support", {"files"}),
}
CHANGES = [
    ("PUT", "config", "config.apply"),
    ("POST", "config/confirm", "config.confirm"),
    ("PUT", "certificate", "certificate.set"),
    ("POST", "revocations", "revoke"),
    ("POST", "reboot", "reboot"),
    ("POST", "poweroff", "poweroff"),
    ("POST", "selftest", "selftest"),
]
LOG = "/state/audit/log"


@pytest.fixture(scope="module")
def tenant(node, tmp_path_factory):
    identity = issue(tmp_path_factory.mktemp("tenant"), node.authority, "/O=dev/OU=client/CN=a")
    with node.client(identity=identity) as client:
        yield client


def last_records(probe, count):
    return [json.loads(line) for line in probe.sh(f"tail -n {count} {LOG}").splitlines()]


def assert_refused_and_then_allowed(probe, refusal, action):
    assert refusal.error == (403, "forbidden")
    assert "operator" in refusal.message
    assert [(r["action"], r["role"], r["outcome"]) for r in last_records(probe, 2)] == [
        (action, "client", "refused"),
        (action, "operator", "allowed"),
    ]


@pytest.mark.parametrize("name", READS)
def test_only_an_operator_reads(tenant, client, probe, name):
    action, fields = READS[name]
    refusal = tenant.request("GET", f"/v1/node/{name}")
    assert fields <= client.request("GET", f"/v1/node/{name}").ok().keys()
    assert_refused_and_then_allowed(probe, refusal, action)


@pytest.mark.parametrize(("method", "name", "action"), CHANGES)
def test_only_an_operators_change_reaches_the_keeper(tenant, client, probe, method, name, action):
    refusal = tenant.request(method, f"/v1/node/{name}", HARMLESS)
    reply = client.request(method, f"/v1/node/{name}", HARMLESS)
    assert reply.error == (400, "invalid_request")
    assert "colour" in reply.message
    assert_refused_and_then_allowed(probe, refusal, action)


def test_record_of_a_configuration_gives_its_id(client, probe):
    text = client.request("GET", "/v1/node/config").ok()["config"]
    body = json.dumps({"config": text, "dry_run": True}).encode()
    assert client.request("PUT", "/v1/node/config", body).status == 200
    assert json.loads(last_records(probe, 1)[0]["detail"]) == {
        "config": "sha256:" + hashlib.sha256(text.encode()).hexdigest(),
        "dry_run": True,
    }


def test_query_reaches_the_report(client):
    everything = client.request("GET", "/v1/node/logs").ok()
    later = client.request("GET", f"/v1/node/logs?after={everything['next']}").ok()
    assert any("ready after" in line for line in everything["lines"])
    assert not any("ready after" in line for line in later["lines"])


def test_limit_of_an_operators_request(client):
    body = HARMLESS.ljust(2 * MIB)
    assert "colour" in client.request("POST", "/v1/node/revocations", body).message
    client.send("POST", "/v1/node/revocations", {"Content-Length": str(2 * MIB + 1)})
    reply = client.receive()
    assert reply.error == (413, "too_large")
    assert str(2 * MIB) in reply.message


@pytest.mark.last
def test_operator_is_served_by_a_broker_that_cannot_open_its_log(node, client, probe):
    def warned():
        reply = client.request("GET", "/v1/node")
        return any("audit log" in warning for warning in reply.json.get("warnings", []))

    assert not warned()
    before = last_records(probe, 1)[0]
    probe.sh(f"mv {LOG} {LOG}.aside; mkdir {LOG}; kill -9 {probe.pid('kiln-broker')}")
    try:
        wait_for(warned, "the new broker's warning")
        assert client.post(argv=["true"]).error == (503, "audit_unavailable")
        selftest = client.request("POST", "/v1/node/selftest", HARMLESS)
        assert selftest.error == (503, "audit_unavailable")
        assert "colour" in client.request("POST", "/v1/node/revocations", HARMLESS).message
        wait_for(lambda: "revoke by the operator" in node.console(), "the console's line")
    finally:
        probe.sh(f"rmdir {LOG}; mv {LOG}.aside {LOG}")
    assert client.output("echo again") == "again\n"
    (run,) = audit.records(client, before["seq"], action="run")
    assert run["seq"] == before["seq"] + 1
    assert not warned()
