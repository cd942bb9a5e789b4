"""Who may connect, and HTTP on those connections."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.base import clock_offset, wait_for
from harness.certs import DAY_S, issue, new_authority
from harness.client import Client, chunk, tls_context


def ask(node, context):
    with Client(node.port, context) as client:
        return client.request("GET", "/v1/node")


def context_of(node, identity):
    return tls_context(node.authority.cert, identity)


def assert_refused(node, context):
    """In TLS 1.3 a client learns of it at its first read, by an alert that says why."""
    with pytest.raises(ssl.SSLError, match="ALERT"):
        ask(node, context)


@pytest.mark.parametrize("role", ["operator", "client"])
def test_certificate_of_the_nodes_authority_is_accepted(node, tmp_path, role):
    identity = issue(tmp_path, node.authority, f"/O=dev/OU={role}/CN=test")
    with node.client(identity=identity) as client:
        assert client.socket.version() == "TLSv1.3"
        assert client.output("echo in") == "in\n"


def test_no_certificate_is_refused(node):
    assert_refused(node, context_of(node, None))


@pytest.mark.parametrize(
    "validity", [{"until_s": -60}, {"from_s": DAY_S / 2}], ids=["expired", "not yet valid"]
)
def test_certificate_out_of_its_time_is_refused(node, tmp_path, validity):
    assert_refused(node, context_of(node, issue(tmp_path, node.authority, **validity)))


@pytest.mark.parametrize("name", ["another CA", "kiln dev CA"])
def test_certificate_of_another_authority_is_refused_whatever_its_name(node, tmp_path, name):
    assert_refused(node, context_of(node, issue(tmp_path, new_authority(tmp_path, f"/CN={name}"))))


def test_console_says_when_a_client_distrusts_the_node(node, tmp_path):
    context = tls_context(new_authority(tmp_path, "/CN=another CA").cert, node.identity)
    line = "refused a connection: the peer refused our certificate: it is not signed by the CA"
    before = node.console().count(line)
    with pytest.raises(ssl.SSLCertVerificationError):
        ask(node, context)
    wait_for(lambda: node.console().count(line) > before, "the console's line")


def test_revocation_ends_a_running_sandbox_and_spares_the_others(node, client, other, tmp_path):
    lost = issue(tmp_path, node.authority, "/O=dev/OU=client/CN=lost")
    spared = other.shell()
    with node.client(identity=lost) as holder:
        shell = holder.shell()
        assert shell.ask("echo alive") == "alive"
        body = json.dumps({"certificate": lost.cert.read_text()}).encode()
        assert client.request("POST", "/v1/node/revocations", body).ok()["added"]
        assert [(event["type"], event["code"]) for event in shell] == [
            ("error", "certificate_revoked")
        ]
        wait_for(lambda: client.status()["slots"]["busy"] == 1, "the sandbox to end")
    with pytest.raises(ssl.SSLError, match="ALERT_CERTIFICATE_REVOKED"):
        ask(node, context_of(node, lost))
    assert spared.ask("echo alive") == "alive"
    assert spared.finish()["exit_code"] == 0


def test_tls_1_2_is_refused(node):
    context = context_of(node, node.identity)
    assert ask(node, context).status == 200
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert_refused(node, context)


@pytest.mark.slow
def test_certificate_that_expires_on_an_open_connection(node, probe, tmp_path):
    node_ahead_s, _ = clock_offset(probe.time)
    identity = issue(tmp_path, node.authority, until_s=node_ahead_s + 5)
    with node.client(identity=identity) as client:
        assert client.status()["ready"]
        wait_for(lambda: client.request("GET", "/v1/node").status != 200, "the expiry")
        assert client.post(argv=["true"]).error == (401, "certificate_expired")


@pytest.mark.parametrize("subject", ["/O=dev/OU=visitor/CN=a", "/O=dev/CN=a", "/OU=client/CN=a"])
def test_certificate_needs_a_tenant_and_a_known_role(node, tmp_path, subject):
    with node.client(identity=issue(tmp_path, node.authority, subject)) as client:
        assert client.post(argv=["true"]).error == (403, "forbidden")


@pytest.mark.slow
def test_many_clients_at_once_each_get_their_own_answers(node):
    def converse(number):
        assert clients[number].status()["ready"]
        if number % 10 == 0:
            assert clients[number].output(f"echo {number}") == f"{number}\n"
        assert f"/{number}" in clients[number].request("GET", f"/{number}").message

    with ExitStack() as stack, ThreadPoolExecutor(60) as threads:
        clients = [stack.enter_context(node.client()) for _ in range(60)]
        list(threads.map(converse, range(60)))


def test_client_that_stalls_holds_up_nobody(client, other):
    client.socket.sendall(b"GET /v1/no")
    assert other.output("echo served") == "served\n"
    client.socket.sendall(b"de HTTP/1.1\r\nHost: x\r\n\r\n")
    assert client.receive().status == 200


def test_chunked_body_after_100_continue(client):
    client.send("POST", "/v1/run", {"Expect": "100-continue", "Transfer-Encoding": "chunked"})
    assert client.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    body = json.dumps({"template": "tiny", "argv": ["echo", "whole"]}).encode()
    client.socket.sendall(chunk(body[:7]) + chunk(body[7:]) + chunk(b""))
    assert client.receive().ok()["stdout"] == "whole\n"
