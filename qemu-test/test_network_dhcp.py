"""A node that takes its addresses from dnsmasq, which gives them as the clouds do."""

import re
import time

import pytest

from harness.base import ip, wait_for
from harness.lan import Lan, LanClient, addresses, apply, mac
from harness.machine import QUICK, Machine

pytestmark = pytest.mark.slow

ADDRESS = "10.128.0.5"
AHEAD_S = 3600


@pytest.fixture(scope="module")
def lan(lab):
    with Machine(lab) as machine, Lan(machine, cards=2) as lan:
        ip(
            "address add 10.128.0.1/24 dev lan0",
            "address add 10.128.0.66/24 dev lan0",
            "address add 2001:db8:5::1/64 dev lan0 nodad",
        )
        # The second card is plugged in later.
        machine.network = [*lan.card(0), *lan.cable(1), "-device", "pcie-root-port,id=spare"]
        machine.fw_cfg["config"] = QUICK
        machine.give_identity()
        yield lan


@pytest.fixture(scope="module")
def unnamed_time_server(lan):
    return lan.time_server("10.128.0.66", -AHEAD_S)


@pytest.fixture(scope="module")
def dnsmasq(lan, unnamed_time_server):
    # Its shortest lease is two minutes.
    return lan.dnsmasq(
        "--dhcp-range=10.128.0.10,10.128.0.20,2m",
        f"--dhcp-host={mac(0)},{ADDRESS}",
        f"--dhcp-host={mac(1)},10.128.0.6",
        "--dhcp-option=option:netmask,255.255.255.255",
        "--dhcp-option=option:mtu,1460",
        "--dhcp-option=option:router,10.128.0.99",
        "--dhcp-option=121,10.128.0.1/32,0.0.0.0,0.0.0.0/0,10.128.0.1",
        "--dhcp-option-force=option:ntp-server,10.128.0.66",
        "--dhcp-range=2001:db8:5::1000,2001:db8:5::1fff,slaac,64,2m",
        "--enable-ra",
        "--local=/test/",
        "--host-record=time.test,10.128.0.1",
    )


@pytest.fixture(scope="module")
def node(lan, dnsmasq):
    lan.machine.up()
    lan.machine.await_console(f"eth0 has the address {ADDRESS};")
    return lan.machine


@pytest.fixture
def client(node):
    with LanClient(node, ADDRESS) as client:
        yield client


def ipv6_addresses(node):
    leased = node.await_console(r"eth0 has the address (2001:db8:5::1...);")[1]
    return leased, node.await_console(r"eth0 has the address (2001:db8:5:0:5054:\S+);")[1]


def test_lease_of_one_address_brings_its_routes_and_mtu(node, client):
    assert ("eth0", f"{ADDRESS}/32") in addresses(client)
    routes = node.probe.sh("ip route")
    assert "default via 10.128.0.1 dev eth0" in routes and "10.128.0.99" not in routes
    assert node.probe.sh("cat /sys/class/net/eth0/mtu") == "1460\n"
    assert client.output("echo hello") == "hello\n"


def test_ipv6_comes_by_advertisement_and_by_dhcp(node):
    for address in ipv6_addresses(node):
        with LanClient(node, address) as client:
            assert client.output("echo hello") == "hello\n"
    assert "default via fe80::" in node.probe.sh("ip -6 route")


def test_clock_follows_only_a_configured_server(lan, node, client, dnsmasq, unnamed_time_server):
    askers = lan.time_server("10.128.0.1", AHEAD_S)
    assert abs(node.probe.time() - time.time()) < AHEAD_S / 2
    assert "query[" not in dnsmasq.log()

    apply(client, "network: {time_servers: [time.test]}")
    node.await_console("the clock follows the time servers")
    assert abs(node.probe.time() - time.time() - AHEAD_S) < AHEAD_S / 100
    assert set(re.findall(r"query\[\w+\] (\S+)", dnsmasq.log())) == {"time.test"}
    assert set(askers) == {ADDRESS} and unnamed_time_server == []
    assert "starting it again" not in node.console()


def test_leases_are_renewed_and_the_addresses_stay(node, client, dnsmasq):
    held = (ADDRESS, ipv6_addresses(node)[0])
    least, renewed, seen = dict.fromkeys(held, 120), set(), len(dnsmasq.log())

    def both_renewed():
        listing = node.probe.sh("ip address show eth0; sleep 2")
        for address in held:
            left = int(re.findall(rf"{address}/.*\n *valid_lft (\d+)", listing)[0])
            least[address] = min(least[address], left)
            if left > least[address]:
                renewed.add(address)
        return renewed == set(held)

    wait_for(both_renewed, "both addresses to be given more time")
    for address in held:
        assert node.console().count(f"has the address {address};") == 1
    asked = set(re.findall("DHCP(DISCOVER|REQUEST|SOLICIT|RENEW)", dnsmasq.log()[seen:]))
    assert asked == {"REQUEST", "RENEW"}
    assert "starting it again" not in node.console()


def test_late_card_gets_an_address_and_the_default_route_only_as_a_spare(lan, node):
    card = {"id": "card1", "netdev": "cable1", "mac": mac(1), "romfile": ""}
    node.qmp("device_add", driver="virtio-net-pci", bus="spare", **card)
    node.probe.sh("echo 1 >/sys/bus/pci/rescan")
    node.await_console("eth1 has the address 10.128.0.6;")
    assert "dev eth0" in node.probe.sh("ip route get 192.0.2.9")
    lan.set_link(0, False)
    wait_for(lambda: "dev eth1" in node.probe.sh("ip route get 192.0.2.9"), "the spare's route")
    with LanClient(node, "10.128.0.6") as client:
        assert "no link" not in str(client.status()["warnings"])
    lan.set_link(1, False)
    node.await_console("kiln: eth0 has no link; check the cable and the switch. eth1 has no link")
    lan.set_link(0, True)
    with LanClient(node, ADDRESS) as client:
        assert client.output("echo back") == "back\n"
