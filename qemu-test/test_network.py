"""A node with no network section, on QEMU's user network, with all that it sends captured."""

import subprocess
import time

import pytest

from harness.base import SBIN, wait_for
from harness.lan import addresses, apply
from harness.machine import QUICK, Machine

MAC = "52:54:00:12:34:56"
NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_TIME = (1 << bit for bit in (10, 12, 13, 25))
ADDRESS_SET_UP = (
    "(ip and udp src port 68 and udp dst port 67)",
    "(arp and arp[24:4] = 0x0a000202)",  # with the gateway
    "(icmp6 and (ip6[40] = 133 or ip6[40] = 135 or ip6[40] = 136))",  # routers and neighbours
    "(ip6 dst ff02::16 and ip6[6] = 0 and ip6[48] = 143)",  # the groups that those use
)
ANSWERS = "(tcp src port 8443)"


@pytest.fixture(scope="module")
def node(lab):
    with Machine(lab) as machine:
        # Unrestricted, it offers a route and a resolver, so a packet for any host would be seen.
        machine.network = [word.replace(",restrict=on", "") for word in machine.network]
        machine.options = ["-object", "filter-dump,id=dump,netdev=net,file=capture"]
        machine.fw_cfg["config"] = QUICK
        machine.give_identity()
        machine.up()
        machine.await_console("eth0 has the address 10.0.2.15; the node's port is 8443")
        machine.await_console("eth0 has the address fec0::")
        yield machine


def sent(node, expression):
    with (node.dir / "capture").open("rb") as capture:
        return subprocess.run(
            ["tcpdump", "-nr", "-", f"ether src {MAC} and ({expression})"],
            stdin=capture,
            env=SBIN,
            capture_output=True,
            text=True,
            check=True,
        ).stdout.splitlines()


def strays(node):
    return sent(node, f"not ({' or '.join([*ADDRESS_SET_UP, ANSWERS])})")


@pytest.mark.slow
def test_minimal_node_sends_only_what_its_addresses_need(node, client):
    assert client.output("echo hello") == "hello\n"
    time.sleep(5)  # An idle spell belongs in the capture too.
    assert "default via 10.0.2.2" in node.probe.sh("ip route")
    assert all(sent(node, kind) for kind in ADDRESS_SET_UP)
    assert strays(node) == []

    # The control: the same check sees a time server being asked.
    apply(client, "network: {time_servers: [10.0.2.2]}")
    assert "10.0.2.2.123: NTP" in wait_for(lambda: strays(node), "a question about the time")[0]


@pytest.mark.slow
def test_each_program_has_only_its_own_capabilities(node, client):
    apply(client, "network: {time_servers: [10.0.2.2]}")

    def running():
        lines = node.probe.sh(
            f"for pid in $(pgrep -P {node.probe.pid('kiln-net')}); do\n"
            "  echo $pid $(tr '\\0' ' ' </proc/$pid/cmdline)\n"
            "done"
        )
        found = {words[1]: words[0] for words in map(str.split, lines.splitlines()) if words[1:]}
        return found if set(found) == {"udhcpc", "ntpd"} else None

    pids = wait_for(running, "the two clients") | {"kiln-net": node.probe.pid("kiln-net")}
    for name, capabilities, filters in (
        ("kiln-net", NET_ADMIN | NET_RAW | NET_BIND_SERVICE | SYS_TIME, "1"),
        ("udhcpc", NET_RAW | NET_BIND_SERVICE, "2"),
        ("ntpd", SYS_TIME, "2"),
    ):
        status = node.probe.table(f"/proc/{pids[name]}/status")
        assert int(status["CapPrm"], 16) == capabilities, name
        assert (status["Seccomp_filters"], status["NoNewPrivs"]) == (filters, "1"), name
    own = node.probe.links(f"/proc/{pids['kiln-net']}/fd")
    log_and_core = {own["2"], own["3"]}
    for name in ("udhcpc", "ntpd"):
        assert log_and_core.isdisjoint(node.probe.links(f"/proc/{pids[name]}/fd").values())


def test_node_neither_forwards_nor_heeds_redirects(shared_node):
    settings = shared_node.probe.sh(
        "cd /proc/sys/net; cat ipv4/conf/all/accept_redirects "
        "ipv[46]/conf/eth0/forwarding ipv[46]/conf/eth0/accept_redirects"
    )
    assert settings.split() == ["0"] * 5


@pytest.mark.slow
def test_address_and_route_outlast_a_restart_of_the_service(node, client):
    before, requests = addresses(client), len(sent(node, ADDRESS_SET_UP[0]))
    assert ("eth0", "10.0.2.15/24") in before
    # This route would go if the address did, even for a moment.
    node.probe.sh("ip route add 192.0.2.0/24 via 10.0.2.2 src 10.0.2.15")
    seen = len(node.console())
    node.probe.sh(f"kill -9 {node.probe.pid('kiln-net')}")
    node.await_console("eth0 has the address 10.0.2.15", seen)
    wait_for(lambda: len(sent(node, ADDRESS_SET_UP[0])) >= requests + 2, "a new lease")
    assert addresses(client) == before
    routes = node.probe.sh("ip route")
    assert "192.0.2.0/24" in routes and routes.count("default") == 1
    assert "DHCP client" not in node.console()[seen:]
