"""Egress checks the names and requests in a connection, and puts secrets into them."""

import base64
import hashlib
import os
import subprocess
import threading

import pytest

from harness.base import DEADLINE_S, MIB
from harness.client import chunk
from harness.sandbox import Sandbox

VALUE = "tok-4f1c9a7e52"
SLOW_MS = 240_000


def granted(*rules, hosts=None):
    """The fields of a run or a sandbox of base, with $TOKEN if it has hosts."""
    secrets = [{"name": "TOKEN", "value": VALUE, "hosts": hosts}] if hosts else []
    return {"template": "base", "network": {"allow": list(rules)}, "secrets": secrets}


def reasons(result):
    return "\n".join(each["reason"] for each in result["denied"])


def seen(server):
    return [f"{request.method} {request.target}" for request in server.requests]


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def test_plain_requests_are_judged_by_name_method_and_path(client, internet):
    host = internet.host()
    server = host.http()
    requests = [
        ("GET /pub/a%2Fb%20c?q=%2e", host.name),
        ("GET /pub/1", "other.test"),
        ("DELETE /pub/2", host.name),
        ("GET /pub/%2e%2e/private", host.name),
        ("GET /pub/last", f"{host.name.upper()}.:80"),
    ]
    result = client.run(
        argv=["nc", host.name, "80"],
        stdin="".join(f"{line} HTTP/1.1\r\nHost: {name}\r\n\r\n" for line, name in requests),
        network={"allow": [f"GET {host.name}/pub"]},
    )
    statuses = [part[:3] for part in result["stdout"].split("HTTP/1.1 ")[1:]]
    assert statuses == ["200", "403", "403", "403", "200"], result
    assert seen(server) == [requests[0][0], requests[-1][0]]
    for reason in ("Host is not the name", "DELETE: ", "could find . or .."):
        assert reason in result["stdout"]
        assert reason in reasons(result)


def test_curl_gets_its_secret_filled_in_only_where_it_is_bound(client, internet):
    api, impostor = internet.host("api"), internet.host("impostor")
    server = api.https()
    untrusted = impostor.http(port=443, tls=impostor.tls("DNS:other.test"))
    plain = api.http()
    result = client.sh(
        f"""
        echo $TOKEN
        curl -s -w '%{{http_code}}\\n' -o /dev/null -o /dev/null -o /dev/null -o /dev/null \\
            -H "Authorization: Bearer $TOKEN" -H "X-Copy: $TOKEN" -d "$TOKEN" \\
            "https://{api.name}/v1/a?$TOKEN" https://{api.name}/other \\
            http://{api.name}/v1/a https://{impostor.name}/
        """,
        **granted(api.name, impostor.name, hosts=[f"{api.name}/v1", impostor.name]),
    )
    placeholder, *statuses = result["stdout"].split()
    assert statuses == ["200", "200", "403", "502"], result
    bound, other = server.requests
    assert bound.headers["Authorization"] == f"Bearer {VALUE}"
    assert (bound.target, bound.headers["X-Copy"]) == (f"/v1/a?{placeholder}", placeholder)
    assert bound.body.decode() == placeholder
    assert other.headers["Authorization"] == f"Bearer {placeholder}"
    assert plain.requests == untrusted.requests == []
    for reason in ("bound to other methods or paths", "only sent over HTTPS", "certificate"):
        assert reason in reasons(result)
    assert VALUE not in str(result)


@pytest.mark.slow
def test_tls_that_passes_through_must_name_its_server(client, internet):
    host = internet.host()
    server = host.https()
    result = client.sh(
        f"""
        for name in other.test 198.51.100.1 {host.name}; do
            curl -sk --connect-to ::{host.name}: https://$name/$name; echo $?
        done
        """,
        **granted(host.name),
    )
    assert result["stdout"].split() == ["35", "35", "ok", "0"], result
    assert seen(server) == [f"GET /{host.name}"]
    assert "server name is not the name" in reasons(result)
    assert "must give its server name" in reasons(result)


PYTHON_CLIENT = """
import base64, http.client, os, sys

connection = http.client.HTTPSConnection(sys.argv[1])
pair = base64.b64encode(f"me:{os.environ['TOKEN']}".encode()).decode()
for method, headers in [("GET", {}), ("DELETE", {}), ("GET", {"Host": "other.test"}), ("GET", {})]:
    connection.request(method, "/a%2Fb", headers={"Authorization": f"Basic {pair}"} | headers)
    reply = connection.getresponse()
    print(reply.status, reply.read().decode().strip())
"""


@pytest.mark.slow
def test_python_keeps_its_connection_across_refusals(client, internet):
    host = internet.host()
    server = host.https()
    result = client.run(
        argv=["python3", "-c", PYTHON_CLIENT, host.name],
        **granted(f"GET {host.name}", hosts=[host.name]),
    )
    assert result["stdout"].splitlines() == [
        "200 ok",
        "403 kiln: DELETE: the sandbox's allow list has the host, but not this method or path",
        "403 kiln: a request's Host is not the name that was connected to",
        "200 ok",
    ], result
    assert seen(server) == ["GET /a%2Fb"] * 2
    assert {request.headers["Authorization"] for request in server.requests} == {basic("me", VALUE)}
    assert server.connections == 1


@pytest.mark.slow
def test_large_and_chunked_uploads_arrive_whole(client, internet):
    host = internet.host()
    server = host.https(lambda request: request.reply(hashlib.md5(request.body).hexdigest() + "\n"))
    result = client.sh(
        f"""
        head -c 16M /dev/urandom >/tmp/data; md5sum </tmp/data | cut -c1-32
        curl -sS -H "Authorization: $TOKEN" -T /tmp/data https://{host.name}/up/sized
        curl -sS -H "Authorization: $TOKEN" -T - https://{host.name}/up/chunked </tmp/data
        curl -sS -H Expect: -T /tmp/data https://{host.name}/refused
        """,
        timeout_ms=SLOW_MS,
        **granted(f"PUT {host.name}/up", hosts=[host.name]),
    )
    digest, sized_digest, chunked_digest, refusal = result["stdout"].splitlines()
    assert digest == sized_digest == chunked_digest
    assert refusal.startswith("kiln: PUT: ")
    sized, chunked = server.requests
    assert sized.headers["Content-Length"] == str(16 * MIB)
    assert sized.headers["Expect"] == "100-continue"
    assert chunked.headers["Transfer-Encoding"] == "chunked"
    assert sized.headers["Authorization"] == chunked.headers["Authorization"] == VALUE


LOCK_STEP = r"""
import os, socket, ssl, sys

host = sys.argv[1]
tls = ssl.create_default_context().wrap_socket(
    socket.create_connection((host, 443)), server_hostname=host
)
reader = tls.makefile("rb")

def begin(line, more):
    auth = "Authorization: " + os.environ["TOKEN"]
    tls.sendall(f"{line} HTTP/1.1\r\nHost: {host}\r\n{auth}\r\n{more}\r\n\r\n".encode())
    print(reader.readline().split()[1].decode())
    while reader.readline().strip():
        pass

begin("POST /live/events", "Transfer-Encoding: chunked")
for piece in (b"a", b"b", b"c", b""):
    tls.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
    print(reader.read(int(reader.readline(), 16) + 2).strip().decode())

begin("GET /live/socket", "Connection: Upgrade\r\nUpgrade: websocket")
for letter in (b"x", b"y"):
    tls.sendall(b"\x81\x81\0\0\0\0" + letter)
    print(reader.read(3).hex())
print("open", flush=True)
try:
    reader.read(1)
finally:
    print("cut", flush=True)
"""


@pytest.mark.slow
def test_streams_and_websockets_go_in_lock_step_until_they_are_cut(node, internet):
    """Neither party sends before it has the other's last piece, so any holding back would hang."""
    closed = threading.Event()

    def app(request):
        send = request.connection.sendall
        if request.method == "POST":
            send(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
            send(b"Transfer-Encoding: chunked\r\n\r\n")
            for piece in request.pieces():
                send(chunk(b"data: %s\n\n" % piece))
            send(chunk(b""))
            return
        send(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n")
        send(b"Upgrade: websocket\r\n\r\n")
        try:
            while frame := request.reader.read(7):
                send(b"\x81\x01" + frame[6:])
        finally:
            closed.set()

    host = internet.host()
    server = host.https(app)
    with Sandbox(node, **granted(f"{host.name}/live", hosts=[host.name])) as box:
        start = f'python3 -c "$CODE" {host.name} >/tmp/out 2>/tmp/err &'
        box.output(start, env={"CODE": LOCK_STEP})
        until = "until grep -qs {} /tmp/out || [ -s /tmp/err ]; do sleep .2; done; cat /tmp/out"
        assert box.output(until.format("open")).splitlines() == [
            *("200", "data: a", "data: b", "data: c", ""),
            *("101", "810178", "810179", "open"),
        ]
        assert [request.headers["Authorization"] for request in server.requests] == [VALUE] * 2
        assert not closed.is_set()
        box.call("PUT", "/network", {"allow": [f"{host.name}/other"]}).ok()
        assert closed.wait(DEADLINE_S)
        assert box.output(until.format("cut")).endswith("cut\n")


def git(*args, **options):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"} | options.pop("env", {})
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
    command = ["git", *identity, *args]
    return subprocess.run(command, env=env, check=True, capture_output=True, **options).stdout


def git_server(root):
    def app(request):
        if request.headers["Authorization"] != basic("me", VALUE):
            request.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
            return
        path, _, query = request.target.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        head, _, body = git("http-backend", env=env, input=request.body).partition(b"\r\n\r\n")
        request.reply(body, headers=dict(line.split(": ") for line in head.decode().split("\r\n")))

    return app


@pytest.mark.slow
def test_git_clones_and_pushes_with_a_token_that_it_never_has(client, internet, tmp_path):
    work, bare = tmp_path / "work", tmp_path / "project.git"
    git("init", "-b", "main", work)
    (work / "README").write_text("hello\n")
    git("add", ".", cwd=work)
    git("commit", "-m", "first", cwd=work)
    git("clone", "--bare", work, bare)
    host = internet.host("git")
    server = host.https(git_server(tmp_path))
    result = client.sh(
        f"""
        set -e; cd /tmp
        git clone -q https://me:$TOKEN@{host.name}/project.git; cd project; cat README
        git config core.compression 0
        head -c 32M /dev/urandom >large; git add large
        git -c user.name=test -c user.email=test@example.test commit -qm large
        git push -q; git rev-parse HEAD
        """,
        timeout_ms=SLOW_MS,
        **granted(f"{host.name}:443", hosts=[f"https://{host.name}/project.git"]),
    )
    assert (result["exit_code"], result["denied"]) == (0, []), result
    assert result["stdout"] == "hello\n" + git("rev-parse", "main", cwd=bare).decode()
    assert int(git("cat-file", "-s", "main:large", cwd=bare)) == 32 * MIB
    assert server.requests[-1].headers["Transfer-Encoding"] == "chunked"
