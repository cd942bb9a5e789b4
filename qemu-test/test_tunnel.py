"""`kiln tunnel` and `kiln forward` in front of a real node. tests/cli/ has them with a mock."""

import hashlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import certs
from harness.base import DEADLINE_S, KIB, MIB, wait_for
from harness.sandbox import Sandbox
from harness.tunnel import Tunnel, client_env

WEB, DIGEST, ECHO, CLOSED, ENVD = 8000, 8001, 8002, 8003, 49983

# Switches protocols, and then sends back what it gets.
ECHO_SCRIPT = r"""
while read -r line && [ ${#line} -gt 1 ]; do :; done
printf 'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n'
exec cat
"""


def serve(box):
    box.output(
        f"mkdir /tmp/www; echo {box.id} >/tmp/www/index.html; httpd -h /tmp/www -p {WEB};"
        f"tcpsvd 127.0.0.1 {DIGEST} sha256sum >/dev/null 2>&1 &"
        f"tcpsvd -c 200 -b 200 127.0.0.1 {ECHO} sh /tmp/echo >/dev/null 2>&1 &"
        f"until [ $(netstat -ltn | grep -c ':800') = 3 ]; do sleep 0.05; done",
        files={"/tmp/echo": ECHO_SCRIPT},
    )


@pytest.fixture(scope="module")
def box(node):
    with Sandbox(node, timeout_ms=1_800_000) as box:
        serve(box)
        yield box


@pytest.fixture(scope="module")
def tunnel(node):
    with Tunnel(node) as tunnel:
        yield tunnel


def host(tunnel, box, port):
    return {"Host": f"{port}-{box.id}.{tunnel.env['E2B_DOMAIN']}"}


def test_key_opens_the_sandboxes_and_not_the_node(tunnel, box, client):
    assert tunnel.ask("GET", "/health").ok() == {"status": "ok"}
    run = {"template": "tiny", "argv": ["echo", "hi"]}
    assert tunnel.ask("POST", "/v1/run", tunnel.keyed, run).ok()["stdout"] == "hi\n"
    assert tunnel.ask("POST", "/v1/run", {}, run).status == 401
    for path in (box.path, f"/sandboxes/{box.id}"):
        assert box.id in tunnel.ask("GET", path, tunnel.keyed).ok().values()
        assert tunnel.ask("GET", path).status == 401
        assert tunnel.ask("GET", path, box.envd_headers()).status in (401, 404)

    assert client.request("GET", "/v1/node/config").status == 200
    assert tunnel.ask("GET", "/v1/node/config", tunnel.keyed).status == 403
    disguised = tunnel.keyed | box.envd_headers()
    assert tunnel.ask("GET", "/v1/node/config", disguised).status in (404, 501)


def test_a_port_needs_a_token_unless_previews_are_on(node, tunnel, box):
    page = f"{box.id}\n".encode()
    token = {"E2B-Traffic-Access-Token": box.info["traffic_token"]}
    assert tunnel.ask("GET", "/", host(tunnel, box, WEB) | token).body == page
    claim = {"Kiln-Caller": "preview"}
    assert tunnel.ask("GET", "/", host(tunnel, box, WEB) | claim).status == 403

    with Tunnel(node, "--domain", "localhost") as previews, Sandbox(node, private=True) as private:
        elsewhere = private.envd_headers(WEB) | {"X-Access-Token": ""}
        assert previews.ask("GET", "/", host(previews, box, WEB) | elsewhere).body == page

        closed = host(previews, private, CLOSED)
        token = {"E2B-Traffic-Access-Token": private.info["traffic_token"]}
        assert previews.ask("GET", "/", closed).status == 403
        assert "port is not open" in previews.ask("GET", "/", closed | token).message

        envd, path = host(previews, box, ENVD), "/files?path=/tmp/www/index.html"
        assert previews.ask("GET", path, envd).status == 401
        token = {"X-Access-Token": box.info["access_token"]}
        assert previews.ask("GET", path, envd | token).body == page


def test_service_shows_a_preview_over_tls_and_stops(node, lab, box):
    authority = certs.new_authority(lab.root, "/CN=web")
    server = certs.issue_server(lab.root, authority, "DNS:*.sb.example")
    tls = ("--tls-cert", server.cert, "--tls-key", server.key)
    with Tunnel(node, "--listen", "0.0.0.0:0", "--domain", "sb.example", *tls) as service:
        assert service.url == f"https://api.sb.example:{service.port}"
        curl = ["curl", "-fsS", "--cacert", authority.cert, "--connect-to", "::127.0.0.1:"]
        urls = [f"https://{host(service, box, WEB)['Host']}/?s=secret", f"{service.url}/health"]
        shown = subprocess.check_output([*curl, *urls], env=lab.env, timeout=DEADLINE_S, text=True)
        assert shown == f'{box.id}\n{{"status":"ok"}}\n'
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(DEADLINE_S) == 0
        assert f"preview GET {box.id}:{WEB} 200" in service.log()
        assert "secret" not in service.log()


def test_command_reaches_the_node_and_a_refused_certificate_is_explained(node, lab):
    script = 'curl -sS -H "X-API-Key: $E2B_API_KEY" "$E2B_API_URL/v2/sandboxes?metadata=no%3Dne"'
    words = ("tunnel", "--", "sh", "-c", script + "; exit 9")
    done = lab.cli(*words, env=client_env(node))
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (9, [], "")

    stranger = certs.issue(lab.root, certs.new_authority(lab.root, "/CN=other"))
    refusal = json.loads(lab.cli(*words, env=client_env(node, stranger)).stdout)
    assert refusal["code"] == 503
    assert "not signed by the CA" in refusal["message"]
    assert f"replace {stranger.cert}" in refusal["message"]


def test_ctrl_c_reaches_the_command_once(node, lab):
    script = """
import signal
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("up", flush=True)
while (number := signal.sigwait(wanted)) == signal.SIGINT:
    print("interrupted", flush=True)
"""
    keyboard, terminal = os.openpty()
    with (
        open(keyboard, "wb", buffering=0) as keys,
        open(terminal, "rb") as stdin,
        subprocess.Popen(
            ["setsid", "--ctty", lab.kiln, "tunnel", "--", sys.executable, "-c", script],
            env=client_env(node),
            stdin=stdin,
            stdout=subprocess.PIPE,
        ) as process,
    ):
        assert process.stdout
        assert process.stdout.readline() == b"up\n"
        # Held, or the system would merge a second signal with the first.
        process.send_signal(signal.SIGSTOP)
        keys.write(b"\x03")
        assert process.stdout.readline() == b"interrupted\n"
        process.send_signal(signal.SIGUSR1)
        process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == b""
    assert process.returncode == 0


@contextmanager
def upgraded(tunnel, box):
    with socket.create_connection(("127.0.0.1", tunnel.port), DEADLINE_S) as stream:
        headers = box.envd_headers(ECHO) | {"Connection": "Upgrade", "Upgrade": "echo"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        stream.sendall(f"GET / HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode())
        with stream.makefile("rb") as reader:
            assert reader.readline().startswith(b"HTTP/1.1 101 ")
            while reader.readline().strip():
                pass
            yield stream, reader


def test_upgraded_connection_carries_bytes_and_a_half_close(tunnel, box):
    with upgraded(tunnel, box) as (stream, reader):
        stream.sendall(b"GET /v1/node HTTP/1.1\r\n\r\n")
        stream.shutdown(socket.SHUT_WR)
        assert reader.read() == b"GET /v1/node HTTP/1.1\r\n\r\n"


def test_hanging_up_ends_the_run(tunnel, client):
    def busy():
        return client.templates()["ondemand"]["slots"]["busy"]

    run = {"template": "ondemand", "argv": ["sleep", "1000"], "timeout_ms": 600_000}
    wait_for(lambda: not busy(), "earlier runs to end")
    with tunnel.connect() as connection:
        connection.request("POST", "/v1/run", json.dumps(run), tunnel.keyed)
        wait_for(busy, "the run to start")
    wait_for(lambda: not busy(), "the run to end")


def test_forward_carries_half_closes_and_names_what_is_wrong(node, lab):
    data = random.Random(1).randbytes(256 * KIB)
    with (
        Sandbox(node) as box,
        subprocess.Popen(
            [lab.kiln, "forward", box.id, f"0:{DIGEST}", f"0:{CLOSED}"],
            env=client_env(node),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as forward,
    ):
        assert forward.stdout
        assert forward.stderr

        def exchange(port, sent=b""):
            with socket.create_connection(("127.0.0.1", port), DEADLINE_S) as stream:
                if sent:
                    stream.sendall(sent)
                    stream.shutdown(socket.SHUT_WR)
                return b"".join(iter(lambda: stream.recv(KIB), b""))

        try:
            lines = [forward.stdout.readline() for _ in range(2)]
            digest, closed = (int(line.split()[0].split(":")[1]) for line in lines)
            serve(box)
            assert exchange(digest, data).split()[0].decode() == hashlib.sha256(data).hexdigest()
            with pytest.raises(ConnectionResetError):
                exchange(closed)
            assert "port is not open" in forward.stderr.readline()
            box.call("DELETE").ok(204)
            with pytest.raises(ConnectionResetError):
                exchange(digest)
            assert forward.wait(DEADLINE_S) == 1
            assert "was not found" in forward.stderr.read()
        finally:
            forward.kill()


def peak_bytes(tunnel):
    status = Path(f"/proc/{tunnel.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * KIB


@pytest.mark.slow
def test_a_large_body_leaves_memory_flat(node, box):
    data = random.Random(2).randbytes(32 * MIB)
    with Tunnel(node) as tunnel, upgraded(tunnel, box) as (stream, reader):
        before = peak_bytes(tunnel)
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(stream.sendall, data)
            assert reader.read(len(data)) == data
            sending.result()
        assert peak_bytes(tunnel) - before < 2 * MIB
