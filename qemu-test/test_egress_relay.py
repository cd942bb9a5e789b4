"""What a program in a guest sees of the network, and how its refusals reach the user."""

import hashlib
import random
import socket
import struct
import textwrap
import threading
from unittest.mock import ANY

import e2b
import pytest

from harness.base import DEADLINE_S, MIB, wait_for
from harness.internet import PUBLIC, PUBLIC6, RESOLVER
from harness.resolver import MX, TXT, encode_name
from harness.sandbox import Sandbox
from harness.sdk import LIFE_S, pointed_at

PORT = 7000
ALLOWED4, ALLOWED6 = PUBLIC + "132", PUBLIC6 + "132"
NOT_ALLOWED = "the host is not in the sandbox's allow list"
FLOOD_BYTES = 256 * MIB

PRELUDE = """\
import errno, socket, struct
def failure(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode.get(error.errno) or error.strerror
def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET
def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))
"""


@pytest.fixture(scope="module")
def box(node):
    allow = [f"*.test:{PORT}", f"{ALLOWED4}:{PORT}", f"[{ALLOWED6}]:{PORT}"]
    with Sandbox(node, template="base", network={"allow": allow}, timeout_ms=3_600_000) as box:
        yield box


def python(box, code, *args):
    """The words that it prints, and what was denied."""
    argv = ["python3", "-Sc", f"args = {list(args)}\n{PRELUDE}{textwrap.dedent(code)}"]
    result = box.exec(argv=argv, user="root", timeout_ms=int(DEADLINE_S * 1000))
    assert (result["exit_code"], result["stderr"]) == (0, ""), result
    return result["stdout"].split(), result["denied"]


def warnings(box):
    return [e["text"] for e in box.call("GET", "/logs").ok()["entries"] if e["kind"] == "warning"]


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(MIB), b""))


def greet(peer):
    peer.sendall(b"hello")


def denial(host, count=1, **port):
    return {"host": host, "reason": ANY, "count": count} | port


def test_each_side_can_speak_first_and_close_its_half(box, internet):
    data, heard = random.randbytes(MIB), []

    def speak_first(peer):
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        heard.append(read_all(peer))

    first, last = internet.host(), internet.host()
    first.tcp(PORT, speak_first)
    last.tcp(PORT, lambda peer: peer.sendall(hashlib.sha256(read_all(peer)).hexdigest().encode()))
    code = f"""
        with socket.create_connection((args[0], {PORT})) as peer:
            data = read_all(peer)
            peer.sendall(data)
        with socket.create_connection((args[1], {PORT})) as peer:
            peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)
            print(read_all(peer).decode())
    """
    assert python(box, code, first.name, last.name) == ([hashlib.sha256(data).hexdigest()], [])
    assert wait_for(lambda: heard, "the server to hear it all") == [data]


def test_a_servers_reset_follows_its_bytes(box, internet):
    """The other way cannot be seen here: QEMU's user network turns a reset into a close."""

    def reset(peer):
        greet(peer)
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    rude, polite = internet.host(), internet.host()
    rude.tcp(PORT, reset)
    polite.tcp(PORT, lambda peer: (greet(peer), peer.recv(1)))
    code = f"""
        for name in args:
            with socket.create_connection((name, {PORT})) as peer:
                word = peer.recv(5).decode()
                peer.send(b"!")
                print(word, failure(peer.recv, 1))
    """
    assert python(box, code, rude.name, polite.name)[0] == ["hello", "ECONNRESET", "hello", "None"]


def test_connect_says_what_egress_said(box, internet):
    named, deaf = internet.host(), internet.host()
    hosts = [named, internet.host(address=ALLOWED4), internet.host(address=ALLOWED6)]
    others = [named.tcp(PORT + 1, greet), internet.host(address=PUBLIC6 + "133").tcp(PORT, greet)]
    for host in hosts:
        host.tcp(PORT, greet)
    allowed = [(named.name, PORT), (ALLOWED4, PORT), (ALLOWED6, PORT)]
    refused = [(named.name, PORT + 1), (named.address, PORT), (PUBLIC6 + "133", PORT)]
    code = """
        # From one source port, which the redirect has to tell apart.
        peers = [socket.socket(family_of(host)) for host, _ in args[0]]
        for peer, target in zip(peers, args[0]):
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            peer.bind(("", 7777))
            peer.connect(target)
        print(*(peer.recv(5).decode() for peer in peers))
        print(*(failure(socket.create_connection, target) for target in args[1]))
    """
    said, denied = python(box, code, allowed, [*refused, (deaf.name, PORT)])
    assert said == ["hello"] * 3 + ["ECONNREFUSED"] * 4
    assert [(each["host"], each["port"]) for each in denied] == refused
    assert [server.connections for server in others] == [0, 0]
    log = warnings(box)
    assert f"denied [{PUBLIC6}133]:{PORT}: {NOT_ALLOWED}" in log
    assert any(text.startswith(f"could not reach {deaf.name}:{PORT}: ") for text in log)


def test_udp_and_icmp_fail_at_once_except_within_the_guest(box, internet):
    far = [internet.host(address=address).address for address in (ALLOWED4, ALLOWED6)]
    code = f"""
        for address in args:
            protocol, echo = (58, 128) if ":" in address else (1, 8)
            udp = socket.socket(family_of(address), socket.SOCK_DGRAM)
            icmp = socket.socket(family_of(address), socket.SOCK_RAW, protocol)
            print(failure(udp.sendto, b"x", (address, {PORT})))
            print(failure(icmp.sendto, bytes([echo]) + bytes(7), (address, 0)))
    """
    said, _ = python(box, code, *far, "192.0.0.2", "fd6b:696c:6e00::2", "127.0.0.1")
    assert said == ["EPERM"] * 4 + ["None"] * 6


def test_the_guests_own_servers_keep_their_ports_and_traffic(box, internet):
    host = internet.host()
    code = """
        def tracked():
            return int(open("/proc/sys/net/netfilter/nf_conntrack_count").read())
        tcp = socket.create_server(("", 53), family=socket.AF_INET6, dualstack_ipv6=True)
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.bind(("", 53))
        before = tracked()
        for address in ("127.0.0.1", "::1", "192.0.0.2", "fd6b:696c:6e00::2"):
            socket.create_connection((address, 53)).send(b"tcp")
            print(tcp.accept()[0].recv(3).decode())
        udp.sendto(b"udp", ("192.0.0.2", 53))
        print(udp.recv(3).decode(), tracked() <= before, socket.gethostbyname(args[0])[:7])
    """
    assert python(box, code, host.name) == (["tcp"] * 4 + ["udp", "True", "198.18."], [])
    answer = box.call("GET", "/ports/4/")
    assert (answer.status, "not open" in answer.message) == (502, True)


def test_names_have_stand_ins_and_local_ones_make_no_noise(box, internet):
    one, two = internet.host(), internet.host()
    code = f"""
        def addresses(name):
            return [info[4][0] for info in socket.getaddrinfo(name, 80, type=socket.SOCK_STREAM)]
        [one], [two] = addresses(args[0]), addresses(args[1])
        print(one != two, addresses(args[0].upper() + ".") == [one], socket.gethostbyaddr(two)[0])
        print(*sorted(addresses("app.localhost")), socket.getnameinfo(("{ALLOWED4}", 80), 0)[0])
        print(*(failure(addresses, name).replace(" ", "_") for name in args[2:]))
    """
    said, denied = python(box, code, one.name, two.name, "missing.test", "closed.example")
    unknown = "Name_or_service_not_known"
    assert said == ["True", "True", two.name, "127.0.0.1", "::1", ALLOWED4, unknown, unknown]
    assert denied == [denial("closed.example")]
    assert set(internet.resolver.asked) == {one.name, two.name, "missing.test"}


def test_other_records_are_relayed_by_any_server_over_udp_and_tcp(box, internet):
    name = internet.host().name
    exchanger = struct.pack("!H", 10) + encode_name("mail.test")
    internet.resolver.records[name, MX] = [exchanger]
    internet.resolver.records[name, TXT] = [b"\xff" + bytes([n]) * 255 for n in range(4)]
    head = struct.pack("!6H", 0x1234, 0x0100, 1, 0, 0, 0) + encode_name(name.upper())
    mx, txt = (head + struct.pack("!HH", kind, 1) for kind in (MX, TXT))
    code = """
        for server in args[:2]:
            udp = socket.socket(family_of(server), socket.SOCK_DGRAM)
            udp.connect((server, 53))
            for query in args[2:]:
                udp.send(query)
                print(udp.recv(4096).hex())
            with socket.create_connection((server, 53)) as tcp:
                tcp.sendall(struct.pack("!H", len(args[3])) + args[3])
                tcp.shutdown(socket.SHUT_WR)
                print(read_all(tcp)[2:].hex())
    """
    said, _ = python(box, code, RESOLVER, ALLOWED6, mx, txt)
    assert said[:3] == said[3:]
    short, cut, whole = map(bytes.fromhex, said[:3])
    assert short[:2] == mx[:2] and short[12:].startswith(mx[12:]) and short.endswith(exchanger)
    assert (cut[2] & 2, len(cut)) == (2, len(txt))
    assert (whole[2] & 2, whole[7], whole[-255:]) == (0, 4, b"\3" * 255)


def test_a_run_lists_what_was_denied(client, internet):
    host = internet.host()
    host.tcp(PORT, greet)
    script = f"nc {host.name} {PORT}; nc {host.name} {PORT}; exec nc {host.address} {PORT}"
    result = client.sh(script)
    assert result["denied"] == [denial(host.name, 2), denial(host.address, port=PORT)]
    assert all("--allow" in each["reason"] for each in result["denied"])
    result = client.sh(script, network={"allow": [host.name, host.address]})
    assert (result["stdout"], result["denied"]) == ("hello" * 3, [])


def test_a_stream_tells_of_a_refusal_when_it_happens(client):
    stream = client.duplex(argv=["sh", "-c", "nslookup closed.example >/dev/null; cat"])
    assert next(stream) == {"type": "denied", "host": "closed.example", "reason": ANY}
    assert stream.finish()["denied"] == [denial("closed.example")]


def test_the_cli_prints_refusals(lab, node, box, internet):
    host = internet.host()
    host.tcp(PORT, greet)
    connect = ["nc", host.address, str(PORT)]

    def kiln(*words):
        done = lab.cli(*words, env=node.variables())
        return done.returncode, done.stdout, done.stderr

    refused = (1, "", f"kiln: denied {host.address}:{PORT}: {NOT_ALLOWED}\n")
    assert kiln("run", "-t", "tiny", "--allow", host.name, *connect) == refused
    assert kiln("run", "-t", "tiny", "--allow", host.address, *connect) == (0, "hello", "")
    status, _, said = kiln("run", "-t", "tiny", "--allow", host.address, *connect[:2], "7")
    assert status == 1 and said.startswith(f"kiln: could not reach {host.address}:7: "), said
    script = f"exec 2>/dev/null; : </dev/tcp/{host.address}/{PORT}"
    assert kiln("exec", box.id, "bash", "-c", script) == refused


def test_a_failed_e2b_command_says_what_was_denied(node, box):
    with pointed_at(node):
        sandbox = e2b.Sandbox.connect(box.id, timeout=LIFE_S)
        assert sandbox.commands.run("getent hosts closed.example; true").stderr == ""
        with pytest.raises(e2b.CommandExitException) as failed:
            sandbox.commands.run("getent hosts closed.example")
    assert failed.value.stderr == f"kiln: denied closed.example: {NOT_ALLOWED}\n"


@pytest.mark.slow
def test_a_run_that_times_out_keeps_its_refusals(client):
    result = client.sh("nslookup closed.example; sleep 1000", timeout_ms=10_000)
    assert (result["timed_out"], result["denied"]) == (True, [denial("closed.example")])


@pytest.mark.slow
def test_a_side_that_does_not_read_holds_the_other_back(box, internet):
    sent, stalled = [0], threading.Event()

    def flood_then_count(peer):
        peer.settimeout(3)
        with pytest.raises(TimeoutError):
            while sent[0] < FLOOD_BYTES:
                sent[0] += peer.send(bytes(MIB))
        peer.settimeout(DEADLINE_S)
        stalled.wait(DEADLINE_S)
        count = len(read_all(peer))
        peer.sendall(b"%20d" % count)

    def release(peer):
        wait_for(lambda: sent[0], "the flood")
        stalled.set()
        greet(peer)

    host, switch = internet.host(), internet.host()
    host.tcp(PORT, flood_then_count)
    switch.tcp(PORT, release)
    code = f"""
        peer = socket.create_connection((args[0], {PORT}), 6)
        sent = 0
        try:
            while sent < {FLOOD_BYTES}:
                sent += peer.send(bytes(1 << 20))
        except TimeoutError:
            pass
        socket.create_connection((args[1], {PORT})).recv(1)
        peer.settimeout(None)
        peer.shutdown(socket.SHUT_WR)
        data = read_all(peer)
        print(sent, int(data[-20:]), len(data) - 20)
    """
    up_sent, up_heard, down_heard = map(int, python(box, code, host.name, switch.name)[0])
    assert 0 < up_sent == up_heard < FLOOD_BYTES / 4
    assert 0 < sent[0] == down_heard < FLOOD_BYTES / 4


BURST = f"""
    import collections
    address = socket.gethostbyname(args[0])
    peers = [socket.socket() for _ in range(args[1])]
    for peer in peers:
        peer.setblocking(False)
        peer.connect_ex((address, {PORT}))
        if args[2]:
            peer.close()
    ends = collections.Counter()
    for peer in [] if args[2] else peers:
        peer.setblocking(True)
        ends[failure(peer.recv, 1)] += 1
    print(ends[None], ends["ECONNREFUSED"])
"""


@pytest.mark.slow
def test_each_of_a_burst_of_connections_is_made_or_refused_with_a_reason(box, internet):
    host = internet.host()
    server = host.tcp(PORT, lambda peer: (greet(peer), read_all(peer)))
    said, denied = python(box, BURST, host.name, 500, False)
    made, refused = map(int, said)
    assert 150 <= made == server.connections <= 256
    assert refused == 500 - made == sum(each["count"] for each in denied)


@pytest.mark.slow
def test_connections_that_their_client_gave_up_on_are_ended(box, internet):
    ended = []

    def await_end(peer):
        try:
            read_all(peer)
        finally:
            ended.append(peer)

    host = internet.host()
    server = host.tcp(PORT, await_end)
    python(box, BURST, host.name, 20, True)
    wait_for(lambda: len(ended) == server.connections == 20, "the connections to end", 60)


@pytest.mark.slow
def test_a_small_guest_has_many_connections_at_once(client, internet):
    host, count = internet.host(), 40
    together = threading.Barrier(count, timeout=DEADLINE_S)
    host.tcp(PORT, lambda peer: (together.wait(), peer.sendall(bytes(MIB))))
    script = f"for i in $(seq {count}); do nc {host.name} {PORT} </dev/null & done | wc -c"
    said = client.output(script, network={"allow": [host.name]}, timeout_ms=110_000)
    assert int(said) == count * MIB


@pytest.mark.slow
def test_a_flood_of_refusals_is_bounded_in_the_result_and_the_log(node):
    with Sandbox(node) as box:
        result = box.sh("for i in $(seq 80); do nslookup -type=a n$i.example; done >/dev/null")
        assert result["denied"] == [denial(f"n{i}.example") for i in range(1, 65)]
        assert result["denied_omitted"] == 16
        log = warnings(box)
        assert len(log) == 65 and "left out of the log" in log[-1]
        assert box.sh("true")["denied"] == []


@pytest.mark.slow
def test_node_fails_at_once_with_either_resolver(box, internet):
    code = """
        const dns = require("dns").promises;
        const attempt = (promise) => promise.then(() => "found", (error) => error.code);
        const both = (name) => [attempt(dns.lookup(name)), attempt(dns.resolve4(name))];
        Promise.all(process.argv.slice(1).flatMap(both)).then((all) => console.log(...all));
    """
    result = box.exec(argv=["node", "-e", code, internet.host().name, "closed.example"])
    assert result["stdout"].split() == ["found", "found", "ENOTFOUND", "ENOTFOUND"]


@pytest.mark.slow
def test_each_clone_has_its_own_hardware_address(client):
    assert len({client.output("cat /sys/class/net/eth0/address") for _ in range(2)}) == 2
