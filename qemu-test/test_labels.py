"""Policies, approvals and labels on a sandbox's real connections."""

import queue
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import approvals, audit, tree
from harness.base import DEADLINE_S, wait_for
from harness.kills import kill_and_await
from harness.node import TINY_ONLY, Node
from harness.sandbox import call
from harness.stored import export, import_archive

PORT = 7
BOTH = ["private", "untrusted"]


@pytest.fixture
def auditor(tenant):
    with tenant.client("auditor") as client:
        yield client


class Listener:
    """Queues the lines of its connections, and None at the end of each."""

    def __init__(self, internet):
        host = internet.host()
        self.name = host.name
        self.lines = queue.Queue()
        self.server = host.tcp(PORT, self._serve)

    def _serve(self, peer):
        try:
            with peer.makefile() as reader:
                for line in reader:
                    self.lines.put(line.strip())
        finally:
            self.lines.put(None)

    def next(self):
        return self.lines.get(timeout=DEADLINE_S)


class Line:
    """A connection from a sandbox."""

    def __init__(self, box, listener):
        self.box = box
        self.pid = box.exec(argv=["nc", listener.name, str(PORT)], background=True)["pid"]

    def say(self, text):
        self.box.call("POST", f"/processes/{self.pid}/input", {"stdin": f"{text}\n"}).ok(204)


def allowing(*hosts):
    return {"allow": [host.name for host in hosts]}


def upload(box, path, label=None):
    reply = box.call("PUT", "/files", b"text", {"Kiln-Label": label} if label else {}, path=path)
    assert reply.status in (200, 201), reply.body


def labels(box):
    return box.call("GET").ok()["labels"]


def test_both_labels_hold_open_and_new_connections(internet, tenant, approver, auditor):
    old, new = Listener(internet), Listener(internet)
    policy = {"labels": {"untrusted": {"uploads": ["~/inbox"]}}}
    with tenant.sandbox(network=allowing(old, new), policy=policy) as box:
        upload(box, "notes", "private")
        line = Line(box, old)
        line.say("before")
        assert (old.next(), labels(box)) == ("before", ["private"])

        upload(box, "inbox/mail")
        line.say("leaked")
        frozen = approvals.wait_for(approver, sandbox=box.id)
        assert (frozen["deed"]["host"], frozen["context"]) == (old.name, {"labels": BOTH})
        approvals.deny(approver, frozen["id"])
        assert old.next() is None

        Line(box, new).say("approved")
        asked = approvals.wait_for(approver, host=new.name)
        assert new.server.connections == 0
        assert new.name not in internet.resolver.asked
        approvals.approve(approver, asked["id"])
        assert new.next() == "approved"

    seen = audit.records(auditor, sandbox=box.id, action="connection")
    assert [(r["host"], r["outcome"], r.get("approval")) for r in seen] == [
        (old.name, "allowed", None),
        (old.name, "refused", frozen["id"]),
        (new.name, "allowed", asked["id"]),
    ]
    gains = audit.records(auditor, sandbox=box.id, action="label")
    assert [r["gained"] for r in gains] == [["private"], ["untrusted"]]


def test_narrower_policy_closes_a_connection_and_leaves_another(internet, tenant, auditor):
    kept, cut = Listener(internet), Listener(internet)
    with tenant.sandbox(network=allowing(kept, cut)) as box:
        lines = {each: Line(box, each) for each in (kept, cut)}
        for each, line in lines.items():
            line.say("before")
            assert each.next() == "before"
        box.call("PUT", "/policy", {"network": allowing(kept)}).ok()
        assert cut.next() is None
        lines[kept].say("after")
        assert kept.next() == "after"
        (refusal,) = audit.awaited(auditor, sandbox=box.id, action="egress")
        assert refusal["host"] == cut.name and "network" in refusal["rule"]


@pytest.mark.slow
def test_request_with_a_secret_is_approved_and_recorded(internet, tenant, approver, auditor):
    host = internet.host()
    server = host.https()
    tenant.call("PUT", "/v1/secrets/TOKEN", {"value": "hush-hush", "hosts": [host.name]}).ok()
    policy = {
        "network": {"allow": [f"GET {host.name}"], "ask": [f"POST {host.name}/mail"]},
        "labels": {"private": {"secrets": ["TOKEN"]}},
    }
    fields = {"network": allowing(host), "secrets": ["TOKEN"], "policy": policy}
    curl = f'curl -sS -H "Authorization: Bearer $TOKEN" https://{host.name}'
    with tenant.sandbox(template="base", **fields) as box, ThreadPoolExecutor() as pool:
        assert box.info["labels"] == ["private"]
        assert box.output(f"{curl}/inbox?q=1").strip() == "ok"
        assert "refused by policy" in box.sh(f"{curl}/mail -X PUT")["stdout"]
        posting = pool.submit(box.output, f"{curl}/mail?to=me -d hello")
        asked = approvals.wait_for(approver, method="POST", path="/mail?to=me")
        assert len(server.requests) == 1
        approvals.approve(approver, asked["id"])
        assert posting.result().strip() == "ok"
    assert [r.headers["Authorization"] for r in server.requests] == ["Bearer hush-hush"] * 2
    uses = audit.records(auditor, sandbox=box.id, action="secret.use")
    assert [(r["method"], r["path"], r["secrets"], r.get("approval")) for r in uses] == [
        ("GET", "/inbox", ["TOKEN"], None),
        ("POST", "/mail", ["TOKEN"], asked["id"]),
    ]


@pytest.mark.slow
def test_labels_follow_volumes_archives_and_forks(lab, node, tenant, tmp_path):
    def volume(name):
        return tenant.call("GET", f"/v1/volumes/{name}").ok()["labels"]

    def kiln(*words):
        return lab.cli(*words, env=node.variables() | tenant_variables)

    tenant_variables = {
        "KILN_CERT": str(tenant.identity.cert),
        "KILN_KEY": str(tenant.identity.key),
    }
    for name in ("source", "sink"):
        tenant.call("POST", "/v1/volumes", {"name": name, "size_bytes": 128 << 20}).ok(201)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("a")
    pushed = kiln("volume", "push", "--all", "--label", "private", "source", tmp_path / "data")
    assert pushed.returncode == 0, pushed.stderr
    assert (volume("source"), volume("sink")) == (["private"], [])

    source = {"name": "source", "path": "/source", "mode": "read-only"}
    with tenant.sandbox(volumes=[source, {"name": "sink", "path": "/sink"}]) as box:
        assert (labels(box), volume("sink")) == (["private"], ["private"])
        assert box.call("PUT", "/files", b"", {"Kiln-Label": "secret"}, path="a").status == 400
        box.reconnect()
        copied = kiln("cp", "--label", "untrusted", tmp_path / "data/a", f"{box.id}:")
        assert copied.returncode == 0, copied.stderr
        assert (volume("source"), volume("sink")) == (["private"], BOTH)

    with tenant.client() as client:
        archive = export(client, "volumes", "sink")
        assert import_archive(client, archive, name="copy").ok(201)["labels"] == BOTH
        tree.push(client, "copy", tree.file("b", b"b")).ok()
        assert call(client, "GET", "/v1/volumes/copy").ok()["labels"] == BOTH
    with tenant.sandbox(volumes=[source | {"name": "copy"}]) as box:
        (fork,) = box.fork()
        with fork:
            assert labels(fork) == BOTH


@pytest.mark.slow
class TestOwnNode:
    @pytest.fixture(scope="class")
    @classmethod
    def node(cls, lab, whole_internet):
        with Node(lab, TINY_ONLY + whole_internet.config) as node:
            yield node

    def test_waiting_and_frozen_connections_outlast_the_broker(self, internet, probe, tenant):
        old, new = Listener(internet), Listener(internet)
        with tenant.sandbox(network=allowing(old, new)) as box:
            line = Line(box, old)
            line.say("before")
            assert old.next() == "before"
            upload(box, "a", "private, untrusted")
            line.say("held")
            Line(box, new).say("new")
            with tenant.client("approver") as approver:
                approvals.wait_for(approver, host=new.name)
            kill_and_await(probe, "kiln-broker")
            with tenant.client("approver") as approver:
                wait_for(
                    lambda: call(approver, "GET", approvals.ROUTE).status == 200, "its answers"
                )
                for listener, text in ((old, "held"), (new, "new")):
                    asked = approvals.wait_for(approver, host=listener.name)
                    assert listener.lines.empty()
                    approvals.approve(approver, asked["id"])
                    assert listener.next() == text
