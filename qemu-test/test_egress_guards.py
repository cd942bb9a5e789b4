"""What egress refuses, whatever the guest does; each beside the same thing being allowed."""

import select
import socket
import struct
import threading
from contextlib import suppress

import pytest

from harness import certs
from harness.base import DEADLINE_S, KIB, MIB, wait_for
from harness.internet import METADATA, PRIVATE, PUBLIC, PUBLIC6
from harness.rogue import cgroup_of
from harness.sandbox import Sandbox, call

LOOK_UP, PORT, GATEWAY_PORT, PROXY_PORT = 0, 7000, 8443, 1080
# The shared node's ceiling names the first and not the second.
NAMED, UNNAMED = PRIVATE + "5", PRIVATE + "200"
EVERYTHING = {"allow": ["preset:internet", "*.test", NAMED]}
CLOSED = "which is closed unless the node's egress.allow names"


@pytest.fixture
def root_shell(lab, client):
    """Starts root's shell in a sandbox that has ./bypass."""

    def start(network):
        return client.shell(network=network, user="root", files=lab.program("bypass"))

    return start


def ask(shell, *targets):
    """Egress's answers to (host, port) pairs, straight from the vsock."""
    shell.write("./bypass ask " + " ".join(f"{host} {port}" for host, port in targets) + "\n")
    return [shell.read_line().removesuffix(": ") for _ in targets]


def read_to_the_end(peer):
    while peer.recv(MIB):
        pass


def test_closed_ranges_stay_closed_to_root_without_the_redirect(root_shell, internet, probe):
    metadata, private = internet.host("metadata", METADATA), internet.host("private", UNNAMED)
    private6 = internet.host("private", "fd77::1")
    named, public = internet.host("named", NAMED), internet.host()
    shut = [host.http() for host in (metadata, private, private6)]
    reached = [host.http() for host in (named, public)]
    internet.resolver.addresses["mapped.test"] = [f"::ffff:{METADATA}"]
    internet.resolver.addresses["loopback.test"] = ["127.0.0.1"]

    shell = root_shell(EVERYTHING)
    fetch = f"wget -qO- http://{public.address}/ 2>/dev/null"
    assert shell.ask(fetch) == "ok"
    assert shell.ask("./bypass flush; echo $?") == "0"
    assert shell.ask(f"timeout 1 {fetch} || echo cut off") == "cut off"

    for what, targets in {
        "a link-local or metadata address": [
            (METADATA, 80),
            (f"::ffff:{METADATA}", 80),
            (metadata.name, 80),
            (metadata.name, LOOK_UP),
            ("mapped.test", 80),
        ],
        "a private address": [(UNNAMED, 80), (private.name, 80), (private6.address, 80)],
        "a loopback address": [("127.0.0.1", GATEWAY_PORT), ("loopback.test", GATEWAY_PORT)],
    }.items():
        for answer in ask(shell, *targets):
            assert answer.startswith("denied: ") and f"{what}, {CLOSED}" in answer

    hosts = [NAMED, named.name, f"::ffff:{public.address}", public.name]
    assert ask(shell, *[(host, 80) for host in hosts]) == ["connected"] * 4
    shell.finish()
    wait_for(lambda: [server.connections for server in reached] == [2, 3], "the allowed ones")
    assert [server.connections for server in shut] == [0, 0, 0]
    assert probe.sh(f"wget -qO- http://{METADATA}/ http://{UNNAMED}/") == "ok\nok\n"


def test_a_redirect_or_a_second_answer_does_not_lead_to_the_metadata(client, internet):
    metadata = internet.host("metadata", METADATA).http()
    bait, elsewhere = internet.host(), internet.host()
    elsewhere.http()
    internet.resolver.ttl_s = 0

    def mislead(request):
        if request.target == "/rebind":
            internet.resolver.addresses[bait.name] = [METADATA]
            request.reply(status=302, headers={"Location": f"http://{bait.name}/"})
        else:
            request.reply(status=302, headers={"Location": f"http:/{request.target}"})

    bait.http(mislead)
    script = f"for to in {elsewhere.name} {METADATA} rebind; do wget -qO- {bait.name}/$to; done"
    result = client.sh(script, network=EVERYTHING)
    assert result["stdout"] == "ok\n"
    assert [each["host"] for each in result["denied"]] == [METADATA, bait.name]
    assert all(CLOSED in each["reason"] for each in result["denied"])
    assert metadata.connections == 0


def test_an_address_is_closed_while_the_node_has_it(root_shell, internet, probe):
    host = internet.host("own", PUBLIC + "133")
    host.tcp(GATEWAY_PORT, read_to_the_end)
    targets = [(host.address, GATEWAY_PORT), (host.name, GATEWAY_PORT)]
    shell = root_shell(EVERYTHING)
    assert ask(shell, *targets) == ["connected"] * 2
    probe.sh(f"ip address add {host.address}/32 dev lo")
    try:
        answers = ask(shell, *targets)
    finally:
        probe.sh(f"ip address del {host.address}/32 dev lo")
    assert all(f"the node's own address, {CLOSED}" in answer for answer in answers)
    shell.finish()


def test_garbage_and_forbidden_names_get_root_nowhere(root_shell, internet, probe):
    allowed, other = internet.host(), internet.host()
    allowed.http()
    unreached = other.http()
    shell = root_shell({"allow": [f"{allowed.name}:80"]})
    forbidden = [
        (other.name, LOOK_UP),
        (other.name, 80),
        (other.address, 80),
        (allowed.address, 80),
        (allowed.name, 81),
        (f"data.{allowed.name}", LOOK_UP),
    ]
    assert all(answer.startswith("denied: ") for answer in ask(shell, *forbidden))
    running = probe.pids("kiln-egress")
    assert shell.ask("./bypass garbage 20") == "20"
    assert shell.ask("./bypass flood 50") == "50"
    assert (internet.resolver.asked, unreached.connections) == ([], 0)
    assert ask(shell, (allowed.name, LOOK_UP), (allowed.name, 80)) == ["found", "connected"]
    assert set(internet.resolver.asked) == {allowed.name}
    assert probe.pids("kiln-egress") <= running
    shell.finish()


def test_each_limit_refuses_by_its_name(root_shell, internet):
    host = internet.host()
    host.tcp(PORT, read_to_the_end)
    shell = root_shell(EVERYTHING | {"limits": {"connections": 2, "bytes_out": 40}})
    *within, over = ask(shell, *[(host.address, PORT)] * 3)
    assert within == ["connected"] * 2
    assert over.startswith("denied: the sandbox may have 2 connections at once")
    within, over = ask(shell, *[(f"{letter * 30}.test", LOOK_UP) for letter in "ab"])
    assert within == "no name"
    assert over.startswith("denied: ") and "network.limits.bytes_out" in over
    assert set(internet.resolver.asked) == {"a" * 30 + ".test"}
    shell.finish()


@pytest.mark.slow
def test_opens_past_the_rate_are_refused(client, internet):
    host = internet.host()
    host.http()
    script = f"for i in $(seq 30); do wget -qO- {host.address} & done; wait"
    assert client.sh(script, network=EVERYTHING)["stdout"] == "ok\n" * 30
    result = client.sh(script, network=EVERYTHING | {"limits": {"opens_per_second": 1}})
    (denied,) = result["denied"]
    assert "network.limits.opens_per_second" in denied["reason"]
    assert result["stdout"] == "ok\n" * (30 - denied["count"]) != ""


@pytest.mark.slow
def test_a_download_keeps_to_the_rate(client, internet):
    host = internet.host()
    host.http(lambda request: request.reply(bytes(4 * MIB)))
    script = f"wget -qO- {host.address} | wc -c"
    assert client.output(script, network=EVERYTHING) == f"{4 * MIB}\n"
    limited = EVERYTHING | {"limits": {"bytes_per_second": 20 * KIB}}
    script = f"timeout 3 wget -qO got {host.address}; wc -c <got"
    assert 20 * KIB <= int(client.sh(script, network=limited)["stdout"]) < MIB


@pytest.mark.slow
def test_bytes_out_outlast_the_egress_that_counted_them(node, internet, probe):
    host, received = internet.host(), []

    def count(peer):
        while data := peer.recv(MIB):
            received.append(len(data))

    host.tcp(PORT, count)
    send = f"head -c 60000 /dev/zero | nc {host.address} {PORT}"
    others = probe.pids("kiln-egress")
    with Sandbox(node, network=EVERYTHING | {"limits": {"bytes_out": 100_000}}) as box:
        assert box.sh(send)["denied"] == []
        wait_for(lambda: sum(received) == 60_000, "the first upload")
        (pid,) = probe.pids("kiln-egress") - others
        probe.sh(f"kill -KILL {pid}")
        (denied,) = box.sh(send)["denied"]
    assert "network.limits.bytes_out" in denied["reason"]
    assert sum(received) <= 100_000


@pytest.mark.slow
def test_stalled_connections_and_a_flood_leave_egress_alive_and_idle(root_shell, internet, probe):
    host, over = internet.host(), threading.Event()
    internet.until_cleared.callback(over.set)

    def pour(peer):
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
        with suppress(OSError):
            peer.sendall(bytes(2 * MIB))
        over.wait(DEADLINE_S)

    host.tcp(PORT, pour)
    others = probe.pids("kiln-egress")
    shell = root_shell({"allow": [host.name]})
    assert shell.ask("./bypass flood 600") == "600"
    (pid,) = probe.pids("kiln-egress") - others
    assert shell.ask(f"./bypass stall {host.name} {PORT} 260") == "256"

    def rests():
        stat = f"/proc/{pid}/stat"
        first, second = probe.sh(f"cat {stat}; sleep 2; cat {stat}").splitlines()
        return first == second

    wait_for(rests, "egress to come to rest")
    cgroup = cgroup_of(probe, pid)
    peak, limit = map(int, probe.sh(f"cat {cgroup}/memory.peak {cgroup}/memory.max").split())
    print(f"egress's cgroup peaked at {peak / MIB:.1f} MiB")
    assert 8 * MIB < peak < limit
    shell.finish()


class Socks:
    """A proxy that wants the user "me" with the password "pwd"."""

    def __init__(self):
        self.asked = []

    def __call__(self, client):
        def take(count):
            data = b""
            while len(data) < count and (more := client.recv(count - len(data))):
                data += more
            return data

        if take(3) != b"\5\1\2":
            return
        client.sendall(b"\5\2")
        known = take(8) == b"\1\2me\3pwd"
        client.sendall(b"\1\0" if known else b"\1\1")
        if not known:
            return
        family, size = (socket.AF_INET, 4) if take(4)[3] == 1 else (socket.AF_INET6, 16)
        self.asked.append((socket.inet_ntop(family, take(size)), *struct.unpack("!H", take(2))))
        with socket.create_connection(self.asked[-1]) as server:
            client.sendall(b"\5\0\0\1" + bytes(6))
            while ready := select.select([client, server], [], [], DEADLINE_S)[0]:
                if not (data := ready[0].recv(MIB)):
                    break
                (server if ready[0] is client else client).sendall(data)


@pytest.mark.slow
@pytest.mark.parametrize("tls", [False, True])
def test_a_proxy_gets_checked_addresses_and_is_never_gone_around(node, internet, tls):
    proxy, host, socks = internet.host("proxy"), internet.host("far", PUBLIC6 + "134"), Socks()
    proxy.tcp(PROXY_PORT, socks, proxy.tls() if tls else None)
    server = host.http(lambda request: request.reply(bytes(MIB)))
    metadata = internet.host("metadata", METADATA)
    unreached = metadata.http()
    good = {"address": f"{proxy.name}:{PROXY_PORT}", "username": "me", "password": "pwd"}
    good["tls"] = {"enabled": tls}
    stranger = certs.new_authority(internet.directory, "/CN=Stranger").cert.read_text()
    bad = {"tls": {"enabled": True, "caCert": stranger}} if tls else {"password": "bad"}

    with Sandbox(node) as box:

        def fetch(name, settings):
            network = {"allowOut": ["*.test"], "egressProxy": settings}
            call(box.client, "PUT", f"/sandboxes/{box.id}/network", network).ok(204)
            return int(box.sh(f"wget -qO- {name} | wc -c")["stdout"])

        def log():
            return "\n".join(box.messages())

        assert fetch(host.name, good) == MIB, log()
        assert fetch(metadata.name, good) == 0
        assert fetch(host.name, good | bad) == 0
        assert ("connect to the proxy: TLS" if tls else "refused the user") in log()
    assert socks.asked == [(host.address, 80)]
    assert (server.connections, unreached.connections) == (1, 0)
