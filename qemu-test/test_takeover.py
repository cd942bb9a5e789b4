"""What a vmm or an egress could do if its guest took it over."""

import re
from errno import EACCES, EBADF, EINVAL, ENOENT, EPERM, ESRCH
from signal import SIGSYS

import pytest

from harness.base import wait_for
from harness.internet import PRIVATE, RESOLVER
from harness.vmm import shell_with_vmm

KILLED = -SIGSYS
# In the jail alone, and under the filter too. Outside the jail, each succeeds.
OUTCOMES = {
    "open_by_path": [ENOENT, KILLED],
    "open_root_directory": [EACCES, KILLED],
    "make_socket": [0, KILLED],
    "connect_to_node": [EACCES, KILLED],
    "bind_port": [EACCES, KILLED],
    "signal_any": [ESRCH, KILLED],
    "signal_thread": [ESRCH, ESRCH],
    "trace": [EPERM, KILLED],
    "reopen_to_read": [EACCES, KILLED],
    "reopen_to_write": [EACCES, KILLED],
    "overwrite": [EBADF, EBADF],
    "map_to_write": [EACCES, EACCES],
    "unprotect": [EACCES, EACCES],
    "remove_pages": [EACCES, EACCES],
    "punch": [EBADF, EBADF],
    "resize": [EINVAL, KILLED],
    "change_mode": [EPERM, KILLED],
}
ON_ITS_OWN_DISK = {"resize": [0, KILLED]} | {
    name: [0, 0] for name in ("overwrite", "map_to_write", "unprotect", "remove_pages", "punch")
}
FIRST_EGRESS, LAST_EGRESS, NOBODY = 20000, 24095, 65534
NODE_PORT = 8443


def outcomes(report):
    rows = map(str.split, report.splitlines())
    return {(name, target): [*map(int, numbers)] for name, target, *numbers in rows}


def test_program_in_a_vmms_jail_opens_signals_traces_and_changes_nothing(node, client, probe):
    control = outcomes(
        probe.sh(
            "export CONTROL=/state/scratch/control; echo text >$CONTROL; /probe/jailed; rm $CONTROL"
        )
    )
    assert {name for name, _ in control} == set(OUTCOMES)
    assert control == {attempt: [0] for attempt in control}

    client.settle()
    probe.sh("mv /sbin/kiln-vmm /probe; install -m 755 /probe/jailed /sbin/kiln-vmm")
    try:
        shell, pid = shell_with_vmm(node, client, "ondemand")
    finally:
        probe.sh("mv /probe/kiln-vmm /sbin")
    assert outcomes(probe.sh(f"cat /proc/{pid}/fd/100")) == {
        (name, target): (OUTCOMES | (ON_ITS_OWN_DISK if target == "disk" else {}))[name]
        for name, target in control
    }
    assert shell.ask("echo running") == "running"
    shell.finish()


def test_vmm_cannot_alter_a_save_that_was_accepted(client, probe, tenant):
    """All that it can write is written to, through its own descriptors."""
    client.settle()
    others = probe.pids("kiln-vmm")
    with tenant.sandbox(template="ondemand") as box:
        (pid,) = probe.pids("kiln-vmm") - others
        box.output("echo kept >note")
        checkpoint = box.checkpoint()["id"]
        save = f"/state/depot/items/{checkpoint}"
        (disk,) = re.findall(r"^l.w.* (\d+) -> /", probe.sh(f"ls -ln /proc/{pid}/fd/"), re.M)
        assert not re.search(r" .w.s .* /state/", probe.sh(f"cat /proc/{pid}/maps"))
        own = f"/proc/{pid}/fd/{disk}"
        assert probe.sh(f"stat -Lc %i {own}") not in probe.sh(f"stat -c %i {save}/*").splitlines(
            keepends=True
        )

        starts = f"for disk in {own} {save}/disk; do head -c 8 $disk | od -An -c; done"
        before = probe.sh(starts).splitlines()
        probe.sh(f"printf tampered | dd of={own} conv=notrunc,fsync 2>/dev/null")
        after = probe.sh(starts).splitlines()
        assert before[0] == before[1] == after[1] != after[0]
        box.rollback(checkpoint)
        assert box.output("cat note") == "kept\n"


def reach(probe, user, address, port):
    return int(probe.sh(f"/probe/reach {user} {address} {port}"))


def test_kernel_keeps_an_egress_from_what_the_configuration_does_not_open(internet, probe):
    public, named, private = (
        internet.host(address=address) for address in ("", PRIVATE + "7", PRIVATE + "200")
    )
    for host in public, named, private:
        host.tcp(80, lambda _: None)
    (own,) = re.findall(r"inet (\S+)/", probe.sh("ip -4 address show scope global"))
    closed = [(private.address, 80), *((each, NODE_PORT) for each in (own, "127.0.0.1", "::1"))]
    for target in closed:
        users = (FIRST_EGRESS, LAST_EGRESS, LAST_EGRESS + 1)
        assert [reach(probe, user, *target) for user in users] == [EACCES, EACCES, 0], target
    assert [reach(probe, FIRST_EGRESS, host.address, 80) for host in (public, named)] == [0, 0]
    assert reach(probe, NOBODY, f"::ffff:{public.address}", 80) != 0


@pytest.mark.last
def test_new_kiln_net_sets_the_same_rules(probe):
    def rules():
        return sorted(probe.sh("ip -4 rule; ip -6 rule").splitlines())

    before, old = rules(), probe.pid("kiln-net")
    assert any(RESOLVER in rule for rule in before)
    probe.sh("ip address add 198.51.100.135/32 dev lo")
    wait_for(lambda: any("198.51.100.135" in rule for rule in rules()), "a rule for the address")
    probe.sh(f"kill -STOP {old}; ip address del 198.51.100.135/32 dev lo; kill -KILL {old}")
    wait_for(lambda: probe.pids("kiln-net") - {old} and rules() == before, "the rules as before")
