"""Syslog and the webhook, under their seccomp filter, on a made-up log. Nothing boots."""

import json
import ssl
import subprocess
from contextlib import contextmanager

import pytest

from harness import certs
from harness.base import wait_for
from harness.heralds import Collector, Webhook
from harness.node import BUILD

TIME = "2031-05-04T13:05:07.250Z"


def sized(data):
    return len(data).to_bytes(4, "little") + data


class Stage:
    def __init__(self, directory, internet):
        self.directory, self.internet, self.seq = directory, internet, 0
        self.host = internet.host()
        self.log = directory / "audit/log"
        self.log.parent.mkdir()

    def add(self, **fields):
        self.seq += 1
        record = {"v": 1, "seq": self.seq, "time": TIME} | fields | {"hash": "0" * 64}
        line = json.dumps(record, separators=(",", ":"))
        with self.log.open("a") as log:
            print(line, file=log)
        return line.encode()

    def hold(self, approval, expires="2999-01-01T00:00:00.000Z"):
        self.add(outcome="held", approval=approval, expires=expires)

    def said(self):
        return (self.directory / "said").read_text()

    def await_bookmark(self):
        stored = self.seq.to_bytes(8, "little")
        wait_for(lambda: (self.directory / "mark").read_bytes()[4:12] == stored, "the bookmark")

    def tls(self):
        return self.host.tls(f"IP:{self.host.address}")

    @contextmanager
    def running(self, name, key=b"", ca=None):
        """The made-up internet's CA is the public one."""
        address = sized(self.host.address.encode())
        server = b"\1" + address + (6514).to_bytes(2, "little") + address
        rest = sized(ca.cert.read_bytes() if ca else b"") + sized(b"/a?b") + sized(key)
        (self.directory / "order").write_bytes(sized(b"n1") + server + rest)
        public = ssl.PEM_cert_to_DER_cert(self.internet.authority.cert.read_text())
        (self.directory / "roots").write_bytes(public)
        (self.directory / "mark").touch()
        (self.directory / "said").write_text("")
        script = 'exec "$0" "$1" 2>>said 4<order 5<roots 6<>mark'
        command = ["sh", "-c", script, BUILD / "bin/kiln-sts", name]
        with subprocess.Popen(command, cwd=self.directory) as process:
            try:
                yield
            finally:
                status = process.poll()
                process.kill()
                assert status is None, self.said()


@pytest.fixture
def stage(tmp_path, internet):
    return Stage(tmp_path, internet)


def test_syslog_goes_on_through_a_rotation_an_outage_and_a_restart(stage):
    collector = Collector()
    server = stage.host.tcp(6514, collector.serve, stage.tls())
    lines = [stage.add(outcome="allowed", command="x" * 100_000), stage.add(outcome="refused")]
    with stage.running("syslog"):
        wait_for(lambda: len(collector.messages) == 2, "both records")
        head = f"1 {TIME} n1 kiln - audit - ".encode()
        assert collector.messages == [b"<110>" + head + lines[0], b"<109>" + head + lines[1]]
        server.close()
        stage.add()
        stage.log.rename(stage.log.with_suffix(".1"))
        stage.add()
        wait_for(lambda: "trying again" in stage.said(), "a complaint")
        stage.host.tcp(6514, collector.serve, stage.tls())
        stage.await_bookmark()
        assert set(collector.numbers()) == {1, 2, 3, 4}
    collector.messages.clear()
    stage.add()
    with stage.running("syslog"):
        assert wait_for(collector.numbers, "the new record") == [5]


def test_a_named_ca_is_the_only_one_that_counts(stage):
    collector = Collector()
    stage.host.tcp(6514, collector.serve, stage.tls())
    stage.add()
    with stage.running("syslog", ca=certs.new_authority(stage.directory, "/CN=Another CA")):
        wait_for(lambda: "certificate" in stage.said(), "a complaint")
    assert collector.messages == []
    with stage.running("syslog", ca=stage.internet.authority):
        assert wait_for(collector.numbers, "the record") == [1]


def test_the_webhook_gets_each_approval_that_is_still_open_signed(stage):
    hook = Webhook(statuses=[404, 503])
    server = stage.host.http(hook.app, 6514, stage.tls())
    stage.hold("expired", "2001-01-01T00:00:00.000Z")
    stage.add(outcome="allowed", approval="no", expires="3", context={"outcome": "held"})
    stage.hold("unwanted")
    stage.hold("retried")
    with stage.running("webhook", hook.key):
        assert wait_for(hook.announced, "an announcement") == ["retried"]
        assert "HTTP 404; the approval unwanted is not announced" in stage.said()
    assert [request.headers["Webhook-Id"] for request in server.requests] == [
        "unwanted",
        "retried",
        "retried",
    ]
    assert server.requests[0].target == "/a?b"
    assert hook.events[0] == hook.events[0] | {"type": "approval.held", "node": "n1"}
