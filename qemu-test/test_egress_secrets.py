"""Stored secrets: both APIs and the command, and what a sandbox then sends."""

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass

import e2b
import pytest
from e2b import Secret

from harness.base import wait_for
from harness.certs import issue
from harness.internet import Server
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.sdk import LIFE_S, fetch, pointed_at
from harness.tunnel import client_env


def fresh_value():
    return f"value-{uuid.uuid4().hex}"


def new_tenant(node, role="client"):
    """Returns its name, which no other test has, and a certificate."""
    name = f"t{uuid.uuid4().hex[:8]}"
    return name, issue(node.home, node.authority, f"/O={name}/OU={role}/CN=test")


def store(client, name, **fields):
    return call(client, "PUT", f"/v1/secrets/{name}", fields).ok()


@dataclass
class Api:
    """A server that secrets are for."""

    name: str
    server: Server

    def sandbox(self, node, identity=None, **fields):
        grant = {"template": "base", "network": {"allow": [f"{self.name}:443"]}}
        return Sandbox(node, identity, timeout_ms=LIFE_S * 1000, **grant | fields)

    def curl(self, *tokens, path="/"):
        """Where the node passes TLS through, the guest meets a CA that it does not know."""
        each = [f'-k -H "Authorization: Bearer {t}" https://{self.name}{path}' for t in tokens]
        return "curl -sS " + " --next ".join(each)

    def sent(self, box, *tokens):
        """What the server finds where the guest has put each token."""
        before = len(self.server.requests)
        box.output(self.curl(*tokens))
        seen = self.server.requests[before:]
        return [request.headers["Authorization"].removeprefix("Bearer ") for request in seen]


@pytest.fixture
def api(internet):
    host = internet.host("api")
    return Api(host.name, host.https())


def test_command_stores_rotates_lists_and_removes(lab, node, probe):
    tenant, identity = new_tenant(node)
    value = fresh_value()

    def kiln(*words, who=identity, status=0, **options):
        done = lab.cli("secret", *words, env=client_env(node, who), **options)
        assert done.returncode == status, done.stderr
        assert value not in done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "needs hosts" in kiln("set", "Own", input=value, status=1)
    kiln("set", "Own", "--host", "GET A.test/v1", "--header", "X-Key", "--ttl", "2d", input=value)
    assert "version 2" in kiln("set", "OWN", input=f"\ufeff{value}\r\n")
    kiln("set", "lent", "--host", "b.test", "--tenant", tenant, who=node.identity, input=value)

    lent, own = json.loads(kiln("ls", "--json"))
    assert (own["name"], own["hosts"], own["header"]) == ("Own", ["GET a.test/v1"], "X-Key")
    assert own["expires_at"] > own["updated_at"] > own["created_at"]
    assert (lent["managed"], lent["header"], lent["expires_at"]) == (True, "Authorization", None)
    assert "X-Key for GET a.test/v1" in kiln("ls")
    assert "only an operator" in kiln("rm", "lent", "own", status=1)
    assert probe.sh(f"cd /state/secrets; stat -c '%a %u %n' . {tenant}@*").splitlines() == [
        "700 101 .",
        f"600 101 {tenant}@lent.secret",
    ]
    kiln("rm", "lent", "--tenant", tenant, who=node.identity)
    assert json.loads(kiln("ls", "--json")) == []

    log = probe.sh(f"grep -F {tenant} /state/audit/log")
    assert value not in log
    records = [json.loads(line) for line in log.splitlines()]
    assert [(r["action"], r["secret"], r["outcome"]) for r in records] == [
        ("secret.set", "Own", "refused"),
        ("secret.set", "Own", "allowed"),
        ("secret.set", "Own", "allowed"),
        ("secret.set", "lent", "allowed"),
        ("secret.delete", "lent", "refused"),
        ("secret.delete", "Own", "allowed"),
        ("secret.delete", "lent", "allowed"),
    ]


def test_python_sdk_manages_them(node, client):
    value = fresh_value()
    with pointed_at(node) as tunnel:
        plain = Secret.create("SDK-a", value, {"k": "é"})
        random = Secret.create("sdk-b", value, randomized_placeholder=True)
        assert (plain.name, plain.version, plain.metadata) == ("sdk-a", 1, {"k": "é"})
        assert Secret.fill(plain) == Secret.fill("sdk-a")
        assert Secret.fill(random).startswith("${e2b.secrets.v2.")
        assert Secret.get_info(plain.secret_id) == Secret.get_info("sdk-a") == plain
        assert Secret.get_info("sdk-b", include_placeholder=False).placeholder is None

        assert Secret.update("sdk-a", value).metadata == {"k": "é"}
        third = Secret.update(plain.secret_id, value, {})
        assert (third.version, third.metadata, third.placeholder) == (3, {}, None)
        pages, listed = Secret.list(limit=1), []
        while pages.has_next:
            (one,) = pages.next_items()
            listed.append(one)
        assert [s.name for s in listed if s.name.startswith("sdk-")] == ["sdk-a", "sdk-b"]
        assert random in listed

        for name, bad, words in [
            ("sdk-A", value, "already"),
            ("sec_a", value, "sec_"),
            ("sdk-c", value + "\n", "line break"),
        ]:
            with pytest.raises(e2b.SecretException, match=words):
                Secret.create(name, bad)
        assert fetch(tunnel.env["E2B_API_URL"] + "/secrets")[0] == 401
        assert "bound to no hosts" in client.post(argv=["true"], secrets=["sdk-a"]).message

        assert Secret.destroy(random.secret_id) and Secret.destroy("sdk-a")
        assert not Secret.destroy("sdk-a") and not Secret.exists("no such")
        with pytest.raises(e2b.SecretNotFoundException):
            Secret.update("sdk-a", value)
        assert value not in tunnel.log()


@pytest.mark.slow
def test_running_sandbox_follows_rotation_expiry_and_deletion(node, api):
    _, identity = new_tenant(node)
    with node.client(identity=identity) as client:
        store(client, "KEY", value="first", hosts=[api.name])
        store(client, "BRIEF", value="brief", hosts=[api.name])
        store(client, "GONE", value="gone", hosts=[api.name])
        with api.sandbox(node, identity, secrets=["KEY", "BRIEF", "GONE"]) as box:
            assert api.sent(box, "$KEY", "$BRIEF", "$GONE") == ["first", "brief", "gone"]

            store(client, "BRIEF", value="brief", ttl_ms=300)
            store(client, "KEY", value="second")
            call(client, "DELETE", "/v1/secrets/GONE").ok(204)
            assert api.sent(box, "$KEY") == ["second"]
            (refusal,) = box.sh(api.curl("$GONE"))["denied"]
            assert "no secret GONE" in refusal["reason"] and len(api.server.requests) == 4

            (refusal,) = wait_for(lambda: box.sh(api.curl("$BRIEF"))["denied"], "the expiry")
            assert "expired" in refusal["reason"]


@pytest.mark.slow
def test_placeholder_is_useless_elsewhere(node, api):
    _, identity = new_tenant(node)
    _, stranger = new_tenant(node)
    with node.client(identity=identity) as client, node.client(identity=stranger) as theirs:
        store(client, "KEY", value="ours", hosts=[api.name])
        assert "no secret KEY" in theirs.post(argv=["true"], secrets=["KEY"]).message
        store(theirs, "KEY", value="theirs", hosts=[api.name])
        with api.sandbox(node, identity, secrets=["KEY"]) as box:
            stolen = box.output("echo $KEY").strip()
            for who, own in [(identity, "ours"), (stranger, "theirs")]:
                with api.sandbox(node, who, secrets=["KEY"]) as thief:
                    assert api.sent(thief, stolen, "$KEY") == [stolen, own]
            assert api.sent(box, stolen) == ["ours"]
            store(client, "KEY", value="ours", hosts=["elsewhere.test"])
            assert api.sent(box, stolen) == [stolen]


@pytest.mark.slow
def test_sdks_rules_keep_to_a_binding(node, client, api):
    def create(header, value):
        rules = {api.name: [{"transform": {"headers": {header: value}}}]}
        return e2b.Sandbox.create(timeout=LIFE_S, network={"allow_out": [api.name], "rules": rules})

    def last(header):
        return api.server.requests[-1].headers[header]

    with pointed_at(node):
        free = Secret.create("free", "first", randomized_placeholder=True)
        value = f"key {Secret.fill(free)}"
        asking = f"{api.curl('guest')} -H 'X-Key: {value}'"
        with create("X-Key", value) as box:
            box.commands.run(api.curl("guest"))
            assert last("X-Key") is None
            box.commands.run(asking)
            assert last("X-Key") == "key first"
            Secret.update("free", "second")
            box.commands.run(asking)
            assert last("X-Key") == "key second"
            Secret.destroy("free")
            assert "no secret has" in box.commands.run(asking).stdout

        store(client, "bound", value="bound", hosts=[f"GET {api.name}/v1"])
        with pytest.raises(e2b.SandboxException, match="header Authorization"):
            create("X-Key", Secret.fill("bound"))
        with create("Authorization", Secret.fill("bound")) as box:
            for path, seen in [("/v1/a", "bound"), ("/echo", "Bearer guest")]:
                box.commands.run(api.curl("guest", path=path))
                assert last("Authorization") == seen
        assert Secret.destroy("bound")


@pytest.mark.slow
def test_value_is_nowhere_but_the_broker_its_egress_and_its_file(node, probe, api):
    def holders(text, processes):
        return {p.name for p in processes if int(probe.sh(f"/probe/search {text} {p.pid}"))}

    def slot_of(process):
        return int(probe.table(f"/proc/{process.pid}/status")["Uid"].split()[0]) % 10000

    def files_with(text, pattern):
        return int(probe.sh(f"/probe/search {text} $(find {pattern} -type f)"))

    value = fresh_value()
    with node.client() as client:
        client.settle()
        store(client, "HIDDEN", value=value, hosts=[api.name])
        with api.sandbox(node, secrets=["HIDDEN"]) as box:
            placeholder = box.output("echo $HIDDEN").strip()
            assert api.sent(box, "$HIDDEN") == [value]
            (egress,) = probe.processes("kiln-egress")
            vmm = [p for p in probe.processes("kiln-vmm") if slot_of(p) == slot_of(egress)]
            names = {"kiln-core", "kiln-broker", "kiln-gateway", "kiln-console"}
            services = [egress, *(p for p in probe.processes() if p.name in names)]
            assert holders(placeholder, vmm) == {"kiln-vmm"}
            assert holders(value, services + vmm) == {"kiln-broker", "kiln-egress"}

            assert files_with(value, "/state/secrets") and files_with("HIDDEN", "/state/audit")
            assert not files_with(value, "/state/audit /state/log /state/bakes /run")
            bundle = call(client, "GET", "/v1/node/support").ok()
            assert value not in json.dumps([bundle, box.call("GET", "/logs").ok(), node.console()])

            call(client, "DELETE", "/v1/secrets/HIDDEN").ok(204)
            assert api.sent(box, "$HIDDEN") == []
            assert holders(value, services) == set()


@pytest.mark.slow
def test_they_outlast_the_broker_and_a_power_cut(lab, internet, api):
    def names(client):
        listed = call(client, "GET", "/v1/secrets").ok()["secrets"]
        return {secret["name"]: secret["damaged"] for secret in listed}

    with Node(lab, "name: kept\n" + internet.config, memory="4G") as node:
        with node.client() as client:
            for name in ("KEY", "torn", "gone"):
                store(client, name, value="first", hosts=[api.name])
            with api.sandbox(node, secrets=["KEY"]) as box:
                assert api.sent(box, "$KEY") == ["first"]
                old = node.probe.pid("kiln-broker")
                node.probe.sh(f"truncate -s 100 /state/secrets/*@torn.secret; kill -KILL {old}")
                wait_for(lambda: node.probe.pids("kiln-broker") - {old}, "a new broker")
                wait_for(lambda: box.call("GET").status == 200, "it to serve")
                assert names(client) == {"gone": False, "KEY": False, "torn": True}
                wait_for(lambda: "@torn.secret: its checksum" in node.console(), "the report")
                assert "damaged" in client.post(argv=["true"], secrets=["torn"]).message
                assert api.sent(box, "$KEY") == ["first"]
                store(client, "KEY", value="second")
                assert api.sent(box, "$KEY") == ["second"]
            store(client, "torn", value="mended", hosts=[api.name])
            call(client, "DELETE", "/v1/secrets/gone").ok(204)
            store(client, "KEY", value="third")
            node.cut_power()
        node.up()
        with node.client() as client, api.sandbox(node, secrets=["KEY", "torn"]) as box:
            assert names(client) == {"KEY": False, "torn": False}
            assert api.sent(box, "$KEY", "$torn") == ["third", "mended"]


@pytest.mark.slow
def test_node_without_a_state_disk_says_that_it_keeps_none(lab):
    def answer():
        with suppress(OSError), node.client() as client:
            reply = call(client, "PUT", "/v1/secrets/a", {"value": "v", "hosts": ["a.test"]})
            return "state disk" in reply.message and reply.error
        return None

    node = Node(lab, config="state: {disks: [ABSENT]}\n")
    with node.launch(hold=True):
        wait_for(lambda: "kiln" in node.console(), "the boot")
        assert wait_for(answer, "the broker") == (503, "not_ready")
    node.down()
