"""Changing the pool and the machine of a live node, and the watchdog."""

import pytest

from harness import config
from harness.base import MIB, wait_for
from harness.machine import Machine, with_ca

pytestmark = pytest.mark.last

FIRST = """\
name: first
default_template: tiny
pool: {memory: 500M, extra_warm: 0}
templates:
  tiny: {warm: 1}
  gone: {from: tiny}
"""


def put(machine, text, **fields):
    with machine.client() as client:
        return config.put(client, with_ca(machine.authority.cert, text), **fields)


def apply(machine, text):
    trial = put(machine, text).ok()["id"]
    with machine.client() as client:
        config.confirm(client, trial).ok()


@pytest.fixture(scope="module")
def node(plain_node):
    apply(plain_node, FIRST)
    return plain_node


def test_pool_changes_under_a_running_sandbox(node, client, other):
    shell = client.shell(template="gone")
    assert shell.ask("word=kept; echo before") == "before"
    apply(
        node,
        "name: second\ndefault_template: new\npool: {memory: 400M, extra_warm: 0}\n"
        "templates:\n  tiny: {warm: 2}\n  new: {from: tiny, memory: 96M}\n",
    )
    assert other.post(template="gone", argv=["true"]).error == (404, "template_not_found")
    assert other.sh("true")["sandbox_id"].startswith("second")
    memory = other.output("awk '/MemTotal/ { print $2 }' /proc/meminfo", template=None)
    assert 64 * 1024 < int(memory) < 96 * 1024
    assert shell.ask("echo $word") == "kept"
    assert shell.finish()["exit_code"] == 0

    status = other.settle()
    assert status["pool"] == {"memory_bytes": 400 * MIB, "reserved_bytes": 163 * MIB}
    assert [t["name"] for t in status["templates"]] == ["base", "tiny", "new"]


def test_pool_that_does_not_fit_is_refused_and_changes_nothing(node, client):
    before = client.settle()["pool"]
    reply = put(node, "default_template: tiny\npool: {memory: 64G}\n")
    assert reply.status == 400 and "line 2: pool.memory" in reply.message
    assert client.status()["pool"] == before
    tried = put(node, "default_template: tiny\npool: {memory: 300M}\n", dry_run=True).ok()
    assert config.confirm(client, tried["id"]).status == 409


@pytest.mark.slow
class TestOnAMachineWithThreadsAndAWatchdog:
    @pytest.fixture(scope="class")
    @classmethod
    def node(cls, lab):
        with Machine(lab) as machine:
            machine.smp = "4,cores=2,threads=2"
            # QEMU gives its own model's threads no common core.
            machine.options = ["-cpu", "max,vendor=AuthenticAMD,topoext=on", "-device", "i6300esb"]
            machine.give_identity()
            machine.fw_cfg["config"] = with_ca(machine.authority.cert, FIRST)
            machine.up()
            yield machine

    def test_smt_is_off_unless_the_configuration_turns_it_on(self, node, client):
        def threads():
            machine = client.status()["machine"]
            return machine["smt"], node.probe.sh("cat /sys/devices/system/cpu/online").strip()

        assert threads() == ("off", "0,2")
        wide = FIRST + "  wide: {from: tiny, cpus: 2}\n"
        assert "more than the machine's 1" in put(node, wide, dry_run=True).message
        assert put(node, wide + "smt: on\n", dry_run=True).status == 200
        apply(node, FIRST + "smt: on\n")
        assert threads() == ("on", "0-3")
        assert client.output("echo both") == "both\n"
        apply(node, FIRST)
        assert threads() == ("off", "0,2")

    def test_watchdog_is_named(self, client):
        assert client.status()["machine"]["watchdog"] == "i6300ESB timer"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (FIRST + "state: {disks: [TYPO]}\n", "no disk is called TYPO"),
        (FIRST.replace("500M", "64G"), "pool.memory"),
    ],
    ids=["disk", "pool"],
)
def test_node_that_cannot_start_answers_and_is_mended_from_afar(lab, text, problem):
    with Machine(lab) as machine:
        machine.give_identity()
        machine.fw_cfg["config"] = text
        machine.start()
        machine.await_console(f"cannot start: .*{problem}")
        with machine.client() as client:
            status = wait_for(lambda: client.request("GET", "/v1/node").json.get("problem"), "it")
            assert problem in status
            assert client.post(argv=["true"]).error == (503, "not_ready")
        apply(machine, FIRST)
        machine.await_console("kiln: ready after")
        with machine.client() as client:
            assert client.output("echo mended") == "mended\n"
            assert "problem" not in client.status()


@pytest.mark.slow
def test_watchdog_resets_a_node_whose_core_has_stopped_and_no_other(lab):
    with Machine(lab) as machine:
        machine.options = ["-device", "i6300esb", "-no-reboot"]
        machine.fw_cfg["config"] = FIRST
        machine.up()
        for _ in range(3):
            machine.probe.sh("sleep 45")
        assert machine.running()
        machine.probe.sh(
            "cd /sys/fs/cgroup; mkdir ice; echo 1 >ice/cgroup.procs; echo 1 >ice/cgroup.freeze"
        )
        wait_for(lambda: not machine.running(), "the reset", deadline_s=300)
