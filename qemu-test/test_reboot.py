"""Powering off, and what the state disk keeps."""

import json

import pytest

from harness import audit
from harness.base import DEADLINE_S, wait_for
from harness.chores import MARKS, assert_marked, write
from harness.node import TINY_ONLY
from harness.power_cuts import survive
from harness.sandbox import Sandbox

BAKING = "kiln: baking tiny"
EGRESS_CA = "/state/secrets/egress-ca"
FREEZE = "/sys/fs/cgroup/pool/cgroup.freeze"


@pytest.fixture(scope="module")
def node(plain_node):
    """This file is the first to use it."""
    assert BAKING in plain_node.console()
    return plain_node


def run(node, word):
    with node.client() as client:
        assert client.output(f"echo {word}") == f"{word}\n"


def egress_ca(node):
    """That of a guest which has no other, or nothing."""
    with node.client() as client:
        return client.sh("cat /etc/ssl/certs/ca-certificates.crt")["stdout"]


def test_power_button_stops_a_busy_node_cleanly_and_the_next_boot_keeps_all(node):
    def bakes():
        return node.probe.sh("stat -c '%n %i %Y' /state/bakes/*/*")

    before = bakes()
    trusted = egress_ca(node)
    assert "BEGIN CERTIFICATE" in trusted
    certificate = node.authority.cert.read_bytes()
    paused = Sandbox(node)
    with paused.client:
        paused.output(write(1, *MARKS))
        paused.pause()
    with node.client() as client:
        shell = client.shell()
        assert shell.ask("echo busy") == "busy"
        assert "killing" not in node.down()
    assert "the state disk is unmounted" in node.console()
    assert "reboot: Power down" in node.console()

    node.up()
    assert BAKING not in node.console()
    assert bakes() == before
    assert node.authority.cert.read_bytes() == certificate
    assert "tree-log replay" not in node.probe.sh("dmesg")
    run(node, "again")
    with node.client() as client:
        *_, old, _ = audit.records(client, action="run")
        assert old["sandbox"] == shell.start["sandbox_id"]
        assert client.request("GET", "/v1/audit/verify").ok()["intact"]
    assert egress_ca(node) == trusted
    assert node.probe.sh(f"stat -c '%u %a' {EGRESS_CA}") == "101 600\n"
    with Sandbox.existing(node, paused.id) as box:
        box.resume()
        assert_marked(box, 1)


def test_what_was_answered_outlasts_a_power_cut_and_the_rest_is_whole_or_absent(node):
    survive(node, 1)
    assert BAKING not in node.console()


@pytest.mark.slow
def test_damaged_egress_ca_is_reported_and_replaced_only_when_removed(node):
    first = egress_ca(node)
    node.probe.sh(f"echo damaged >{EGRESS_CA}")
    node.down()
    node.up()
    with node.client() as client:
        assert "the egress CA is damaged" in json.dumps(client.status())
    assert (egress_ca(node), node.probe.sh(f"cat {EGRESS_CA}")) == ("", "damaged\n")
    node.probe.sh(f"rm {EGRESS_CA}")
    node.down()
    node.up()
    assert BAKING in node.console()
    assert egress_ca(node) not in ("", first)


@pytest.mark.slow
def test_bake_that_cannot_be_restored_is_made_again(node):
    node.probe.sh("for state in /state/bakes/*/state; do echo damaged >$state; done")
    node.down()
    node.up()
    assert BAKING in node.console()
    run(node, "mended")
    assert node.probe.sh("ls /state/bakes | wc -l") == "1\n"


@pytest.mark.slow
def test_port_answers_while_a_new_size_is_baked(node):
    node.config = TINY_ONLY.replace("warm: 2", "warm: 2, memory: 96M")
    with node.launch() as starting:
        # With the pool frozen from the start, the bake cannot finish while we look.
        wait_for(lambda: "kiln: " in node.console(), "core to start")
        node.probe.sh(f"until [ -e {FREEZE} ]; do :; done; echo 1 >{FREEZE}")
        wait_for(lambda: BAKING in node.console(), "the bake to begin")
        with node.client() as client:
            wait_for(lambda: client.request("GET", "/v1/node").status == 200, "the broker")
            assert client.status()["ready"] is False
            assert client.templates()["tiny"]["state"] == "baking"
            assert starting.poll() is None
            node.probe.sh(f"echo 0 >{FREEZE}")
            starting.communicate(timeout=DEADLINE_S)
            assert (starting.returncode, client.status()["ready"]) == (0, True)
