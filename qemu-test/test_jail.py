"""How each process is confined, as the node's kernel sees it. Core is the control."""

import os
import re
from collections import Counter

import pytest

from harness.base import MIB, wait_for
from harness.holdings import lasting_processes
from harness.sandbox import Sandbox
from harness.vmm import shell_with_vmm

NAMESPACES = ("mnt", "pid", "net", "ipc", "uts", "cgroup")
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
CAP_NET_BIND_SERVICE, CAP_NET_ADMIN, CAP_NET_RAW, CAP_SYS_TIME = 1 << 10, 1 << 12, 1 << 13, 1 << 25
SECCOMP_FILTER = "2"


@pytest.fixture(scope="module")
def vmms(node):
    """The process ids of the warm slots' vmms, and last that of a busy one with two vCPUs."""
    with node.client() as client:
        shell, busy = shell_with_vmm(node, client, "duo")
        assert shell.ask("echo running") == "running"
        yield [*node.probe.pids("kiln-vmm") - {busy}, busy]


def capabilities(status):
    return {int(status[name], 16) for name in CAPABILITY_SETS}


def only_id(status):
    (number,) = {*status["Uid"].split(), *status["Gid"].split()}
    assert status["Groups"] == ""
    return int(number)


def cgroup(probe, pid):
    return probe.sh(f"cut -d: -f3 /proc/{pid}/cgroup").strip()


def assert_confined(probe, pid):
    for thread in probe.sh(f"ls /proc/{pid}/task").split():
        status = probe.table(f"/proc/{pid}/task/{thread}/status")
        assert capabilities(status) == {0}, status["Name"]
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", SECCOMP_FILTER), status["Name"]


def test_core_is_pid_1_and_shows_what_unconfined_looks_like(probe):
    status = probe.table("/proc/1/status")
    assert (status["Name"], only_id(status), status["Seccomp"]) == ("kiln-core", 0, "0")
    assert int(status["CapEff"], 16) != 0
    assert "/dev/kvm" in probe.links("/proc/1/fd").values()
    assert "state" in probe.sh("ls -A /proc/1/root/").split()


def test_nothing_else_runs_on_the_node(probe, vmms):
    programs = ["core", "console", "keeper", "net", "broker", "gateway", "depot"]
    assert set(lasting_processes(probe)) == {"udhcpc", *(f"kiln-{name}" for name in programs)}
    assert probe.pids("kiln-vmm") == set(vmms)


def test_each_vmm_has_its_own_user_and_cgroup(probe, vmms):
    slots = [only_id(probe.table(f"/proc/{pid}/status")) - 10000 for pid in vmms]
    assert len(set(slots)) == len(vmms) and min(slots) >= 0
    assert [cgroup(probe, pid) for pid in vmms] == [f"/pool/slot-{slot}/vmm" for slot in slots]


def test_vmms_memory_is_limited_to_what_its_slot_reserves(probe, vmms):
    limit = probe.sh(f"cat /sys/fs/cgroup{cgroup(probe, vmms[-1])}/memory.max")
    assert int(limit) == 64 * MIB + 16 * MIB + 64 * MIB // 128 + 2 * MIB


def test_each_vmm_has_its_own_namespaces(probe, vmms):
    links = [probe.links(f"/proc/{pid}/ns") for pid in [1, *vmms]]
    for name in NAMESPACES:
        assert len({each[name] for each in links}) == len(links), name


def test_vmms_root_is_empty_and_read_only(probe, vmms):
    assert probe.sh(f"ls -A /proc/{vmms[-1]}/root/") == ""
    (mount,) = probe.sh(f"cat /proc/{vmms[-1]}/mounts").splitlines()
    assert "ro" in mount.split()[3].split(",")
    assert "Read-only" in probe.sh(f"! touch /proc/{vmms[-1]}/root/file")


def test_next_vmm_inherits_the_last_ones_empty_namespaces(node, client, probe, vmms):
    def namespaces(pid):
        return probe.links(f"/proc/{pid}/ns")

    shell, first = shell_with_vmm(node, client, "ondemand", busy=1)
    left = namespaces(first)
    shell.finish()
    client.settle(busy=1)
    assert {left["mnt"], left["net"]} <= set(probe.links("/proc/1/fd").values())
    shell, second = shell_with_vmm(node, client, "ondemand", busy=1)
    assert [namespaces(second)[name] for name in ("mnt", "net")] == [left["mnt"], left["net"]]
    assert probe.sh(f"ls -A /proc/{second}/root/; ls -A /proc/{second}/cwd/../") == ""
    (mount,) = probe.sh(f"cat /proc/{second}/mounts").splitlines()
    assert "ro" in mount.split()[3].split(",")
    assert re.findall(r"(\w+):", probe.sh(f"cat /proc/{second}/net/dev")) == ["lo"]
    links = [namespaces(pid) for pid in [1, second, *vmms]]
    assert all(len({each[name] for each in links}) == len(links) for name in NAMESPACES)
    shell.finish()


def test_every_thread_of_a_vmm_is_confined(probe, vmms):
    assert len(probe.sh(f"ls /proc/{vmms[-1]}/task").split()) >= 3
    for pid in (vmms[0], vmms[-1]):
        assert_confined(probe, pid)


def test_vmm_holds_only_the_descriptors_that_it_needs(probe, vmms):
    """Three files are for a save. Its own disk is the only file that it can write."""
    for pid, cpus in (vmms[0], 1), (vmms[-1], 2):
        links = probe.links(f"/proc/{pid}/fd")
        kinds = Counter(
            re.sub(rf":\[?\d+\]?$|^anon_inode:|^/state/.*[ /]|^/proc/{pid}/", "", target)
            for target in links.values()
        )
        for fd, target in links.items():
            if target.startswith("/"):
                flags = int(probe.table(f"/proc/{pid}/fdinfo/{fd}")["flags"], 8)
                assert bool(flags & os.O_ACCMODE) == target.endswith("(deleted)"), target
        del kinds["[eventfd]"]
        assert kinds == {
            "socket": 4,
            "(deleted)": 1,
            "pagemap": 1,
            "memory": 1,
            "root.erofs": 1,
            "kvm-vm": 1,
            "kvm-vcpu": cpus,
            "[eventpoll]": 1,
        }


def test_no_guest_runs_on_an_emulated_first_cpu(node, probe, vmms):
    """QEMU's other CPUs corrupt its state, which crashed about one guest in three hundred."""
    first = 1 if "emulation" in node.up_messages else 0
    allowed = {probe.table(f"/proc/{vmm}/status")["Cpus_allowed_list"] for vmm in vmms}
    assert allowed == {f"{first}-{first + node.cpus - 1}"}


def test_warm_slots_are_paused(probe, vmms):
    """A guest that runs, however idly, is woken by its timers. So the busy one is the control."""

    def switches(pid):
        return probe.sh(f"grep -h ctxt_switches /proc/{pid}/task/*/status")

    before = [switches(pid) for pid in vmms]
    wait_for(lambda: switches(vmms[-1]) != before[-1], "the busy guest to wake")
    probe.sh("sleep 2")
    assert [switches(pid) for pid in vmms[:-1]] == before[:-1]


def test_each_egress_is_confined_apart_from_all_else(node, probe):
    with node.client() as first, node.client() as second:
        for client in first, second:
            shell = client.shell()
            shell.write("nslookup refused.test >/dev/null 2>&1\n")
            assert next(shell)["type"] == "denied"
        pids = probe.pids("kiln-egress")
        slots = {pid: only_id(probe.table(f"/proc/{pid}/status")) - 20000 for pid in pids}
        assert len(set(slots.values())) == 2 and min(slots.values()) >= 0
        for pid, slot in slots.items():
            assert_confined(probe, pid)
            assert cgroup(probe, pid) == f"/pool/slot-{slot}/egress"
        links = [probe.links(f"/proc/{pid}/ns") for pid in [1, *pids]]
        for name in NAMESPACES:
            assert len({each[name] for each in links}) == (1 if name == "net" else 3), name

        pid, slot = slots.popitem()
        assert probe.sh(f"ls -A /proc/{pid}/root/") == ""
        assert not re.search("kvm|/state", " ".join(probe.links(f"/proc/{pid}/fd").values()))
        limits = f"cd /sys/fs/cgroup/pool/slot-{slot}/egress; cat memory.max pids.max"
        assert list(map(int, probe.sh(limits).split())) == [48 * MIB, 4]
    wait_for(lambda: not probe.pids("kiln-egress"), "them to end with their sandboxes")


@pytest.mark.parametrize(
    ("name", "user"),
    [("kiln-broker", 101), ("kiln-gateway", 102), ("kiln-console", 106), ("kiln-keeper", 107)],
)
def test_services_are_confined(probe, name, user):
    pid = probe.pid(name)
    assert only_id(probe.table(f"/proc/{pid}/status")) == user
    assert cgroup(probe, pid).startswith("/node/")
    assert_confined(probe, pid)
    assert not {"state", "dev", "proc", "sbin"} & set(probe.sh(f"ls /proc/{pid}/root/").split())
    assert not [link for link in probe.links(f"/proc/{pid}/fd").values() if "kvm" in link]


def test_depot_is_confined_to_the_state_disk(probe):
    pid = probe.pid("kiln-depot")
    assert (only_id(probe.table(f"/proc/{pid}/status")), cgroup(probe, pid)) == (104, "/pool/depot")
    assert_confined(probe, pid)
    assert probe.sh(f"ls /proc/{pid}/root/") == probe.sh("ls /state/")


def test_resumed_vmm_is_jailed_and_counted_like_any_other(node, client, probe, vmms):
    before = client.settle(busy=1)
    with Sandbox(node, template="ondemand") as box:
        box.pause()
        assert client.settle(busy=1)["pool"] == before["pool"]
        others = probe.pids("kiln-vmm")
        box.resume()
        status = client.settle(busy=2)
        (pid,) = probe.pids("kiln-vmm") - others
        assert (status["from_saves"]["busy"], status["templates"]) == (1, before["templates"])
        reserved = status["pool"]["reserved_bytes"] - before["pool"]["reserved_bytes"]
        limit = probe.sh(f"cat /sys/fs/cgroup{cgroup(probe, pid)}/memory.max")
        assert reserved == int(limit) == 81 * MIB + MIB // 2
        assert_confined(probe, pid)
        assert probe.sh(f"ls -A /proc/{pid}/root/") == ""
        assert f"/proc/{pid}" not in probe.links(f"/proc/{pid}/fd").values()
    assert "from_saves" not in client.settle(busy=1)
    assert box.id not in node.console()


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("kiln-net", CAP_NET_BIND_SERVICE | CAP_NET_ADMIN | CAP_NET_RAW | CAP_SYS_TIME),
        ("udhcpc", CAP_NET_BIND_SERVICE | CAP_NET_RAW),
    ],
)
def test_network_programs_hold_only_the_capabilities_of_their_job(probe, name, allowed):
    status = probe.table(f"/proc/{probe.pid(name)}/status")
    assert (only_id(status), status["NoNewPrivs"]) == (103, "1")
    assert status["Seccomp"] == SECCOMP_FILTER
    assert int(status["CapPrm"], 16) == allowed


def test_node_listens_on_one_port(probe):
    rows = map(str.split, probe.sh("cat /proc/net/tcp /proc/net/tcp6").splitlines())
    assert {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"} == {8443}


def test_kernel_has_mitigations_and_neither_modules_nor_nesting(probe):
    assert "mitigations=off" not in probe.sh("cat /proc/cmdline")
    assert probe.sh("cat /sys/devices/system/cpu/vulnerabilities/spectre_v1").startswith("Mitig")
    assert probe.sh("cat /sys/module/kvm_amd/parameters/nested") == "0\n"
    assert probe.sh("cat /sys/module/kvm_intel/parameters/nested") == "N\n"
    assert "modules" not in probe.sh("ls /proc").split()


def test_guest_is_offered_no_virtualisation(client, probe):
    script = "grep -m 1 ^flags /proc/cpuinfo"
    assert {"svm", "vmx"} & set(probe.sh(script).split())
    assert not {"svm", "vmx"} & set(client.output(script).split())
