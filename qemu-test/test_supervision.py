"""Core starts again whatever dies."""

from itertools import pairwise

import pytest

from harness.base import wait_for
from harness.kills import kill_and_await
from harness.sandbox import call
from harness.vmm import shell_with_vmm


@pytest.fixture(scope="module")
def node(plain_node):
    return plain_node


def await_service(client):
    wait_for(lambda: client.request("GET", "/v1/node").json.get("ready"), "the node to serve")
    client.settle()


def test_run_in_progress_survives_the_broker(client, other, probe):
    shell = client.shell()
    assert shell.ask("word=kept; echo before") == "before"
    kill_and_await(probe, "kiln-broker")
    assert shell.ask("echo $word") == "kept"
    assert shell.finish()["exit_code"] == 0
    await_service(other)
    assert other.sh("echo after")["start"] == "warm"
    assert probe.sh("cut -d, -f2 /state/audit/log | sort | uniq -d") == "", "a number was reused"


@pytest.mark.parametrize("name", ["kiln-depot", "kiln-broker"])
def test_new_depot_is_linked_after_either_end_dies(node, client, probe, name):
    call(client, "POST", "/v1/volumes", {"name": name}).ok(201)
    old, complaints = probe.pid("kiln-depot"), node.console().count("kiln: the depot")
    kill_and_await(probe, name)
    wait_for(lambda: probe.pids("kiln-depot") - {old}, "a new depot")
    wait_for(lambda: call(client, "DELETE", f"/v1/volumes/{name}").status == 204, "its link")
    assert node.console().count("kiln: the depot") - complaints == (name == "kiln-depot")
    await_service(client)


def test_gateway_comes_back_and_its_runs_end(node, client, probe):
    shell, vmm = shell_with_vmm(node, client, "ondemand")
    assert shell.ask("echo before") == "before"
    kill_and_await(probe, "kiln-gateway")
    with node.client() as again:
        await_service(again)
        assert vmm not in probe.pids("kiln-vmm")
        assert again.output("echo after") == "after\n"


@pytest.mark.parametrize("name", ["udhcpc", "kiln-net", "kiln-keeper", "kiln-console"])
def test_other_services_come_back_and_no_run_notices(node, client, probe, name):
    shell = client.shell()
    assert shell.ask("echo before") == "before"
    kill_and_await(probe, name)
    assert shell.ask("echo after") == "after"
    with node.client() as fresh:
        assert fresh.output("echo new") == "new\n"


def test_no_line_is_lost_while_another_process_writes_to_the_console(node, probe):
    """A terminal turns away a writer that will not wait, as long as another is in it."""
    said = "kiln: the DHCP client of eth0 was killed"
    before = node.console().count(said)
    holder = int(probe.sh("/probe/hold_console >/dev/null 2>&1 & echo $!"))
    wait_for(lambda: probe.sh(f"cat /proc/{holder}/wchan") == "wait_woken", "its write to block")
    kill_and_await(probe, "udhcpc")
    assert node.console().count(said) == before
    probe.sh(f"kill {holder}")
    wait_for(lambda: node.console().count(said) == before + 1, "the line")


def test_dead_vmm_fails_its_own_run_only(node, client, other, probe):
    doomed, vmm = shell_with_vmm(node, client, "ondemand")
    bystander = other.shell()
    assert doomed.ask("echo before") == "before"
    probe.sh(f"kill -KILL {vmm}")
    (error,) = doomed
    assert (error["type"], error["code"]) == ("error", "sandbox_failed")
    assert bystander.ask("echo unharmed") == "unharmed"


def test_dead_warm_slots_are_replaced_and_never_handed_out(client, probe):
    client.settle()
    dead = probe.pids("kiln-vmm")
    probe.sh(f"kill -KILL {' '.join(map(str, dead))}")
    wait_for(lambda: not dead & probe.pids("kiln-vmm"), "core to reap them")
    assert client.output("echo alive") == "alive\n"
    assert client.settle()["slots"]["warm"] == len(dead)


def test_pid_1_reaps_orphans(probe):
    orphan = int(probe.sh("sleep 1000 >/dev/null 2>&1 & echo $!"))
    assert probe.table(f"/proc/{orphan}/status")["PPid"] == "1"
    probe.sh(f"kill {orphan}")
    wait_for(lambda: str(orphan) not in probe.sh("ls /proc").split(), "core to reap it")


@pytest.mark.slow
def test_service_that_keeps_dying_is_started_ever_later(client, probe):
    """The node's clock gives the gaps. Load can only lengthen one, and they double."""
    script = """
        for round in 1 2 3 4 5 6 last; do
            until pid=$(pidof kiln-broker) && [ "$pid" != "${old-}" ]; do sleep 0.02; done
            cut -d' ' -f22 /proc/$pid/stat
            [ $round = last ] || kill -KILL $pid
            old=$pid
        done"""
    starts = [int(ticks) / 100 for ticks in probe.sh(script).split()[1:]]
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    assert gaps[-1] >= 1 and gaps[-1] > 2 * min(gaps), gaps
    await_service(client)
    assert client.output("echo after") == "after\n"
