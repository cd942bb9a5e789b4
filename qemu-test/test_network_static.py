"""Static addresses, bonds and VLANs, put on a live node. eth0 stays on DHCP, for the operator."""

import pytest

from harness.base import ip, wait_for
from harness.lan import SLOW_PROTOCOLS, Lan, LanClient, addresses, apply, mac, propose
from harness.machine import QUICK, Machine

pytestmark = pytest.mark.slow

OPERATOR = ("eth0", "10.0.2.15/24")
BASE = "network:\n  ethernets:\n    eth0: {dhcp4: true, ipv6: false}\n"
RENTED = f"""{BASE}\
    uplink:
      mac: {mac(0).upper()}
      addresses: [203.0.113.10/32, 203.0.113.11/32, 2001:db8:1::2/64, 2001:db8:1::3/64]
      gateway4: 192.0.2.1
      gateway6: fe80::1
      mtu: 1400
"""
BONDED = f"""{BASE}\
  bonds:
    bond0: {{mode: MODE, members: [{mac(0)}, eth2]}}
  vlans:
    private:
      id: 100
      link: bond0
      addresses: [10.1.0.2/24]
      routes: [{{to: 10.2.0.0/16, via: 10.1.0.1}}]
"""


@pytest.fixture(scope="module")
def lan(lab):
    with Machine(lab) as machine, Lan(machine, cards=2, vlans=(0, 100)) as lan:
        # The node is asked from addresses that it can answer only through a gateway.
        ip(
            "address add 192.0.2.1/32 dev lan0",
            "address add 198.51.100.7/32 dev lan0",
            "route add 203.0.113.0/24 dev lan0 src 198.51.100.7",
            "address add fe80::1/64 dev lan0 nodad",
            "address add 2001:db8:ff::7/128 dev lan0 nodad",
            "route add 2001:db8:1::/64 dev lan0",
            "address add 10.1.0.1/24 dev lan100",
        )
        machine.network += [*lan.card(0), *lan.card(1)]
        machine.fw_cfg["config"] = QUICK + RENTED
        machine.give_identity()
        machine.up()
        machine.await_console("eth0 has the address")
        yield lan


@pytest.fixture(scope="module")
def node(lan):
    return lan.machine


def await_addresses(client, *expected):
    wait_for(lambda: addresses(client) == {OPERATOR, *expected}, f"the addresses {expected}")


def await_rented(client):
    ipv4 = [("uplink", f"203.0.113.{host}/32") for host in (10, 11)]
    await_addresses(client, *ipv4, *(("uplink", f"2001:db8:1::{host}/64") for host in (2, 3)))


def await_warning(client, text):
    wait_for(lambda: any(text in each for each in client.status()["warnings"]), text)


def runs_at(node, address):
    with LanClient(node, address) as client:
        assert client.output("echo here") == "here\n"


def kernels_state(node):
    """Without the lifetimes, which count down."""
    return node.probe.sh("ip address | grep -v _lft; ip route; ip -6 route")


def test_static_addresses_are_reached_through_gateways_outside_their_subnets(node, client):
    apply(client, RENTED)
    await_rented(client)
    for address in ("203.0.113.10", "203.0.113.11", "2001:db8:1::2", "2001:db8:1::3"):
        runs_at(node, address)
    assert node.probe.sh("cat /sys/class/net/eth1/mtu /sys/class/net/eth2/operstate").split() == [
        "1400",
        "down",
    ]
    assert "inet6" not in node.probe.sh("ip address show eth0")

    apply(client, RENTED.replace("fe80::1", "2001:db8:ff::7"))
    wait_for(lambda: "default via 2001:db8:ff::7" in node.probe.sh("ip -6 route"), "the gateway")
    assert "fe80::1" not in node.probe.sh("ip -6 route")
    runs_at(node, "2001:db8:1::2")


@pytest.mark.parametrize("mode", ["active-backup", "802.3ad"])
def test_vlan_on_a_bond_survives_the_loss_of_either_cable(lan, node, client, mode):
    start = len(lan.sent)
    apply(client, BONDED.replace("MODE", mode))
    wait_for(lambda: mode in node.probe.sh("cat /sys/class/net/*/bonding/mode || :"), "the bond")
    await_addresses(client, ("private", "10.1.0.2/24"))
    assert node.probe.sh("cat /sys/class/net/bond0/address").strip() == mac(0)
    assert "10.2.0.0/16 via 10.1.0.1 dev private" in node.probe.sh("ip route")
    with LanClient(node, "10.1.0.2") as through:
        for card in (0, 1):
            lan.set_link(card, False)
            await_warning(client, f"{[mac(0), 'eth2'][card]} has no link")
            seen = len(lan.sent)
            assert through.output("echo still") == "still\n"
            assert {frame.card for frame in lan.sent[seen:] if frame.vlan == 100} == {1 - card}
            lan.set_link(card, True)
    spoke_lacp = {frame.card for frame in lan.sent[start:] if frame.data[12:14] == SLOW_PROTOCOLS}
    assert spoke_lacp == ({0, 1} if mode == "802.3ad" else set())


def test_change_leaves_exactly_the_new_state_and_other_interfaces_alone(node, client):
    apply(client, RENTED)
    await_rented(client)
    wait_for(lambda: "tentative" not in kernels_state(node), "the addresses to settle")
    before, dhcp = kernels_state(node), node.probe.pid("udhcpc")

    apply(client, BONDED.replace("MODE", "active-backup"))
    await_addresses(client, ("private", "10.1.0.2/24"))
    state = kernels_state(node)
    assert not any(old in state for old in ("203.0.113", "2001:db8", "default", "mtu 1400"))

    apply(client, RENTED)
    wait_for(lambda: sorted(kernels_state(node).split("\n")) == sorted(before.split("\n")), before)
    assert node.probe.pid("udhcpc") == dhcp


def test_unchanged_network_is_not_touched(lan, node, client):
    apply(client, RENTED)
    await_rented(client)
    # Each of these routes goes if its address or its link does, even for a moment.
    marks = (
        "ip route %s 10.9.0.0/16 dev eth1 src 203.0.113.11",
        "ip -6 route %s fd09::/64 dev eth1",
    )
    node.probe.sh("\n".join(mark % "add" for mark in marks))
    seen = len(node.console())
    apply(client, f"# a comment\n{RENTED}")
    node.probe.sh(f"kill -9 {node.probe.pid('kiln-net')}")
    node.await_console("uplink has the address 2001:db8:1::2", seen)
    node.probe.sh("\n".join(mark % "del" for mark in marks))


def test_missing_card_and_silent_dhcp_are_explained(client):
    apply(client, f"{BASE}    eth1: {{dhcp4: true}}\n    lost: {{mac: {mac(9)}, dhcp4: true}}\n")
    await_warning(client, f"no card has the MAC address {mac(9)}. The machine has eth0 (")
    await_warning(client, "no DHCP server answers on eth1")
    apply(client, BASE)
    wait_for(lambda: "eth1" not in str(client.status()["warnings"]), "the warnings to go")


def test_change_that_cuts_the_operator_off_is_reverted(node, client):
    apply(client, RENTED)
    await_rented(client)
    seen = len(node.console())
    propose(client, "network: {ethernets: {eth2: {addresses: [10.7.0.2/24]}}}", revert_after_s=10)
    node.await_console("eth2 has the address 10.7.0.2", seen)
    node.await_console("eth0 has the address 10.0.2.15", seen)
    with node.client() as again:
        await_rented(again)
    assert "10.7.0" not in kernels_state(node)
    runs_at(node, "203.0.113.10")
