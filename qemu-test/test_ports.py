"""Servers inside a sandbox, reached through the gateway. BusyBox plays them all."""

import base64
import hashlib
import random
import socket
import time

import pytest

from harness.base import KIB, MIB, wait_for
from harness.client import chunk
from harness.sandbox import Sandbox, call
from harness.tunnel import forwarded

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
ADDRESSES = {8001: "127.0.0.1", 8002: "[::1]", 8003: "127.0.0.2", 8004: "0.0.0.0"}
WEB, SCRIPTED, DIGEST, CLOSED, INTERPRETER = 8001, 9000, 9001, 9999, 49999
SWEEP_S = 5  # the vmm narrows a stream that has rested from one sweep to the next

# One connection's server. It answers as the path says, and never gives a length.
SCRIPT = rf"""
read -r method path version
while read -r line && [ ${{#line}} -gt 1 ]; do
    head="$head$line
"
    case $line in Sec-WebSocket-Key:*) key=$(echo "${{line#* }}" | tr -d '\r') ;; esac
done
if [ "$path" = /socket ]; then
    accept=$(printf %s "$key" {WEBSOCKET_GUID} | sha1sum | cut -c -40 | xxd -r -p | base64)
    printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n'
    printf 'Sec-WebSocket-Accept: %s\r\n\r\n' "$accept"
    exec cat
fi
printf 'HTTP/1.0 200 OK\r\n\r\n'
case $path in
/head) printf %s "$head" ;;
/events) while read -r size && read -r text; do echo "data: $text"; done ;;
/endless) echo $$ >/tmp/endless; exec cat /dev/zero ;;
esac
"""


def start_scripted(box):
    box.output(
        f"tcpsvd -c 300 -b 300 127.0.0.1 {SCRIPTED} sh /tmp/serve >/dev/null 2>&1 &"
        f"until netstat -ltn | grep -q :{SCRIPTED}; do sleep 0.05; done",
        files={"/tmp/serve": SCRIPT},
    )


@pytest.fixture(scope="module")
def box(node):
    with Sandbox(node, timeout_ms=1_800_000) as box:
        box.output(
            f"mkdir /www; echo hello >/www/index.html; httpd -h /www -p {INTERPRETER};"
            + "".join(f"httpd -h /www -p {host}:{port};" for port, host in ADDRESSES.items())
            + f"tcpsvd 127.0.0.1 {DIGEST} sha256sum >/dev/null 2>&1 &"
            f"until netstat -ltn | grep -q :{DIGEST}; do sleep 0.05; done"
        )
        start_scripted(box)
        yield box


def routed(box, port):
    return {"E2b-Sandbox-Id": box.id, "E2b-Sandbox-Port": str(port)}


def read_head(client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = client.socket.recv(1)
        assert byte, head
        head += byte
    return head.decode()


def open_websocket(client, box):
    key = base64.b64encode(random.randbytes(16)).decode()
    accept = base64.b64encode(hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()).decode()
    offer = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": key}
    client.send("GET", "/socket", routed(box, SCRIPTED) | offer)
    head = read_head(client)
    assert head.startswith("HTTP/1.1 101 "), head
    assert f"Sec-WebSocket-Accept: {accept}\r\n" in head


def echoed(client, data):
    client.socket.sendall(data)
    with client.socket.makefile("rb") as stream:
        return stream.read(len(data))


@pytest.mark.parametrize("port", ADDRESSES, ids=list(ADDRESSES.values()))
def test_a_server_is_reached_on_any_loopback_address(box, client, port):
    assert call(client, "GET", f"{box.path}/ports/{port}/index.html").body == b"hello\n"
    assert call(client, "GET", "/", b"", routed(box, port)).body == b"hello\n"
    assert call(client, "GET", "/health", b"", routed(box, port)).status == 404


def test_a_port_with_no_server_is_not_open(box, client):
    answer = call(client, "GET", f"{box.path}/ports/{CLOSED}/")
    assert answer.error == (502, "port_closed")
    answer = call(client, "GET", "/", b"", routed(box, CLOSED))
    assert answer.error == (502, 502)
    assert "port is not open" in answer.message


def test_the_server_sees_its_own_headers_and_none_of_ours(box, client):
    ours = box.envd_headers(SCRIPTED) | {
        "E2B-Traffic-Access-Token": box.info["traffic_token"],
        "X-API-Key": "e2b_0",
        "Kiln-Caller": "anonymous",
    }
    seen = call(client, "GET", "/head", b"", ours | {"Authorization": "Bearer its-own"}).body
    assert seen.decode().splitlines() == [
        "Host: 127.0.0.1",
        "X-API-Key: e2b_0",
        "Authorization: Bearer its-own",
        "Content-Length: 0",
        "Connection: close",
    ]


def test_events_come_one_by_one_while_the_request_goes_on(box, client):
    client.send("POST", "/events", routed(box, SCRIPTED) | {"Transfer-Encoding": "chunked"})
    response = client.begin_response()
    for word in b"one", b"two":
        client.socket.sendall(chunk(word))
        assert response.readline() == b"data: " + word + b"\r\n"


def test_a_websocket_carries_any_bytes(box, client):
    open_websocket(client, box)
    for size in 1, 48 * KIB:
        data = random.randbytes(size)
        assert echoed(client, data) == data


def test_a_forwarded_port_passes_a_half_close_on(node, box):
    data = random.randbytes(MIB)
    with forwarded(node, box, DIGEST) as connection, connection.makefile("rb") as stream:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert stream.read().split() == [hashlib.sha256(data).hexdigest().encode(), b"-"]


def test_a_stalled_reader_stalls_only_itself_and_frees_its_server_by_going(box, client, other):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
    client.send("GET", "/endless", routed(box, SCRIPTED))
    assert client.begin_response().read(1) == b"\0"
    writer = "/proc/$(cat /tmp/endless)"

    def stalled():
        look = f"grep ctxt {writer}/status"
        return box.sh(f'a=$({look}); sleep 0.3; [ "$a" = "$({look})" ]')["exit_code"] == 0

    wait_for(stalled, "the server to be held back")
    assert call(other, "GET", "/", b"", routed(box, WEB)).body == b"hello\n"
    box.output(f"test -d {writer}")
    client.close()
    wait_for(lambda: box.sh(f"test -d {writer}")["exit_code"], "the server to lose its client")


def visit(client, box, port, caller, headers=None):
    sent = routed(box, port) | {"Kiln-Caller": caller} | (headers or {})
    return call(client, "GET", "/", b"", sent).status


def test_a_public_port_is_open_to_previews_alone(box, client):
    token = {"E2B-Traffic-Access-Token": box.info["traffic_token"]}
    assert visit(client, box, WEB, "preview") == 200
    assert visit(client, box, WEB, "preview", {"E2B-Traffic-Access-Token": "wrong"}) == 403
    assert visit(client, box, WEB, "anonymous") == 403
    assert visit(client, box, WEB, "anonymous", token) == 200
    assert visit(client, box, INTERPRETER, "preview") == 403
    assert visit(client, box, INTERPRETER, "preview", token) == 200


def test_a_private_sandbox_needs_its_own_token_and_its_streams_end_with_it(
    node, box, client, other
):
    with Sandbox(node, private=True) as private:
        start_scripted(private)
        for header, field in (
            ("E2B-Traffic-Access-Token", "traffic_token"),
            ("X-Access-Token", "access_token"),
        ):
            assert visit(client, private, SCRIPTED, "preview", {header: private.info[field]}) == 200
            assert visit(client, private, SCRIPTED, "preview", {header: box.info[field]}) > 400
        assert visit(client, private, SCRIPTED, "preview") == 403
        apps_own = {"X-Access-Token": "a.jwt"}
        assert visit(client, private, SCRIPTED, "preview", apps_own) == 403
        assert visit(client, box, WEB, "preview", apps_own) == visit(client, box, WEB, "preview")
        open_websocket(other, private)
        assert echoed(other, b"alive") == b"alive"
    assert other.socket.recv(1) == b""
    answer = call(client, "GET", "/", b"", routed(private, SCRIPTED))
    assert (answer.status, answer.json["sandboxId"]) == (502, private.id)


@pytest.mark.slow
def test_a_large_download_arrives_whole(box, client):
    digest = box.output("head -c 33554432 /dev/urandom >/www/large; sha256sum </www/large")
    body = call(client, "GET", "/large", b"", routed(box, WEB)).body
    assert (len(body), hashlib.sha256(body).hexdigest()) == (32 * MIB, digest.split()[0])


@pytest.mark.slow
def test_a_stream_goes_on_after_a_rest_has_narrowed_it(box, client):
    open_websocket(client, box)
    for rest_s in 0, 3 * SWEEP_S:
        time.sleep(rest_s)
        for _ in range(10):
            data = random.randbytes(48 * KIB)
            assert echoed(client, data) == data


@pytest.mark.slow
def test_visitors_cannot_take_all_of_a_sandboxs_streams(node, client):
    """They wait in the queue of a server that accepts none, which costs the guest no processes."""
    with Sandbox(node) as box:
        start_scripted(box)
        box.output("killall -STOP tcpsvd")
        path = f"{box.path}/forward/{SCRIPTED}"
        offer = {"Connection": "Upgrade", "Upgrade": "tcp"}
        visitors = [node.client() for _ in range(192)]
        try:
            for visitor in visitors:
                visitor.send("GET", path, offer)
                assert read_head(visitor).startswith("HTTP/1.1 101 ")
            assert call(client, "GET", path, b"", offer).error == (429, "sandbox_busy")
            assert box.output("echo the owner") == "the owner\n"
        finally:
            for visitor in visitors:
                visitor.close()
        wait_for(lambda: call(client, "GET", path, b"", offer).status == 101, "a free stream")
