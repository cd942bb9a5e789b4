"""Every misdeed, beside a neighbour whose slowdown is printed. Run it with -s to see that."""

import statistics
import time
from contextlib import ExitStack

import pytest

from harness.base import KIB, MIB
from harness.holdings import lasting_processes
from harness.machine import with_ca
from harness.node import Node
from harness.rogue import (
    BAD_CHAIN,
    CRASHED,
    LONG_MS,
    PANIC,
    Neighbour,
    assert_ended,
    cgroup_of,
    mark,
    new_marker,
    rogue_kernel,
)
from harness.vmm import shell_with_vmm

pytestmark = pytest.mark.soak

# The smallest machine whose parts fit. Four of `large` and the warm slots fill its pool.
CONFIG = """\
default_template: tiny
pool: {extra_warm: 0, disk: {%s}}
templates:
  base: {snapshot: false, warm: 0}
  tiny: {warm: 2}
  linux: {from: tiny, disk: 128M}
  rogue: {from: tiny, disk: 128M, snapshot: false}
  large: {from: tiny, disk: 128M, snapshot: false, memory: 542M}
"""
# So that the disk is what guests compete for, and not the CPUs that emulate it.
DISK_BYTES_PER_S = 64 * MIB
RUNS = 9

FLAWS = "loop next-outside head-outside too-many indirect past-ram address-wraps in-root too-long"
DEVICES = ["vsock", "block", "pmem", "balloon"]
ENDED = {
    **{f"{d} {flaw}": BAD_CHAIN.format(d) for d in DEVICES for flaw in FLAWS.split()},
    **{f"{d} too-short": BAD_CHAIN.format(d) for d in DEVICES if d != "balloon"},
    "claim-more-than-is-sent": "the sandbox ended",
    "overrun-credit": "the sandbox ended",
    "say-nonsense": "malformed message",
    "announce-huge-frame": "malformed message",
    "exit-twice": "out of order",
    "send-endless-file": "bytes of files",
    "triple-fault": CRASHED,
}
SERVED = [*(f"{d} sound" for d in DEVICES), "invent-credit", "write-root", "fill"]
LASTING = "beg-for-credit call-egress pile-up-resets notify halt flood-console fill-and-stay"
IN_LINUX = {
    "busy loop": "while :; do :; done",
    "console flood": "yes rogue flood >/dev/ttyS0",
    "fork bomb": "bomb() { bomb | bomb & }; bomb; while :; do :; done",
    "full memory": "while :; do tail /dev/zero; done",
    "full disk": "while :; do cat /dev/zero >f; sync; done",
}


class SlowDiskNode(Node):
    def up(self, qemu_options=()):
        super().up(["-set", f"drive.state.throttling.bps-total={DISK_BYTES_PER_S}", *qemu_options])


@pytest.fixture(scope="module")
def node(lab):
    with SlowDiskNode(lab, CONFIG % "", memory="3G") as node, rogue_kernel(node):
        yield node


@pytest.fixture(scope="module")
def slowdowns():
    ratios = {}
    yield ratios
    print("\nthe neighbour's run takes so many times as long as it did alone, just before:")
    for kind, each in ratios.items():
        print(f"  {statistics.median(each):5.2f}  {kind}")


@pytest.fixture
def report(client, slowdowns):
    """Takes the neighbour's time beside a kind of misdeed."""
    alone_s = Neighbour(client).median_s(RUNS)
    client.settle()
    return lambda kind, seconds: slowdowns.setdefault(kind, []).append(seconds / alone_s)


@pytest.fixture(autouse=True)
def node_is_unharmed(node):
    with node.client() as client:
        client.settle()
        before = lasting_processes(node.probe)
        yield
        client.settle()
    assert lasting_processes(node.probe) == before
    assert node.probe.sh("grep oom_kill /proc/vmstat") == "oom_kill 0\n"


@pytest.fixture
def set_disk(lab, node):
    def apply(keys):
        path = node.home / "applied.yaml"
        path.write_text(with_ca(node.authority.cert, CONFIG % keys))
        done = lab.cli("config", "apply", path, env=node.variables())
        assert done.returncode == 0, done.stderr

    yield apply
    apply("")


@pytest.mark.parametrize("argv", ENDED)
def test_misdeed_ends_its_sandbox_with_a_reason(node, client, other, report, argv):
    run = {"template": "rogue", "argv": argv.split()}
    seconds = assert_ended(node, Neighbour(client), other, ENDED[argv], **run)
    report("a malformed chain" if " " in argv else argv, seconds)


@pytest.mark.parametrize("argv", SERVED)
def test_what_is_sound_or_harmless_is_served(client, other, argv):
    reply, _ = Neighbour(client).beside(other, template="rogue", argv=argv.split())
    assert (reply.ok()["exit_code"], reply.json["stdout"]) == (0, "begun\n")


def test_panic_ends_its_sandbox_with_a_reason(node, client, other, report):
    run = {"template": "linux", "argv": ["sh", "-c", PANIC]}
    report("Linux: panic", assert_ended(node, Neighbour(client), other, CRASHED, **run))


@pytest.mark.parametrize("name", ["halt", "say-endless-output"])
def test_guest_that_never_answers_ends_at_its_timeout(client, other, report, name):
    reply, seconds = Neighbour(client).beside(other, template="rogue", argv=[name], timeout_ms=3000)
    assert reply.ok()["timed_out"]
    report(name, seconds)


@pytest.mark.parametrize("name", LASTING.split())
def test_lasting_misdeed_is_served_within_its_share(node, client, other, report, name):
    assert other.stream(template="rogue", argv=[name], timeout_ms=LONG_MS).read_line() == "begun"
    report(name, Neighbour(client).median_s(RUNS))
    client.settle(busy=1)
    assert "rogue flood" not in node.console()


@pytest.mark.parametrize("name", IN_LINUX)
def test_linux_that_uses_up_what_it_has_harms_only_itself(node, client, other, report, name):
    script = f"echo begun; exec 2>/dev/null; {IN_LINUX[name]}"
    stream = other.stream(template="linux", argv=["sh", "-c", script], timeout_ms=LONG_MS)
    assert stream.read_line() == "begun"
    report(f"Linux: {name}", Neighbour(client).median_s(RUNS))
    assert "rogue flood" not in node.console()


def test_pool_full_of_guests_that_fill_memory_and_disk_leaves_the_node_memory(node, client, report):
    with ExitStack() as stack:
        clients = [stack.enter_context(node.client("large")) for _ in range(4)]
        hogs = [c.stream(argv=["fill-and-stay"], timeout_ms=LONG_MS) for c in clients]
        assert [(hog.read_line(), hog.read_line()) for hog in hogs] == [("begun", "full")] * 4
        report("a pool full of fill-and-stay", Neighbour(client).median_s(RUNS))
        pool = client.settle(busy=4)["pool"]
        assert pool["memory_bytes"] - pool["reserved_bytes"] < 81 * MIB
        memory = node.probe.table("/proc/meminfo")
        anonymous, free = (int(memory[k].split()[0]) * KIB for k in ("AnonPages", "MemFree"))
        print(f"\nwith {anonymous // MIB} MiB in use by programs, {free // MIB} MiB is free")
        assert anonymous > 4 * 530 * MIB


def written_bytes(probe, cgroup):
    stat = probe.sh(f"cat {cgroup}/../io.stat").split()
    return sum(int(word[7:]) for word in stat if word.startswith("wbytes="))


def test_buffered_writes_are_charged_and_limited(node, client, other, set_disk):
    keys = "bytes_per_second: 2M, operations_per_second: 500"
    probe = node.probe
    shell, vmm = shell_with_vmm(node, other, "linux")
    cgroup = cgroup_of(probe, vmm)

    def write_s():
        probe.sh("sync")
        before, start = written_bytes(probe, cgroup), time.monotonic()
        assert shell.ask(f"head -c {8 * MIB} /dev/zero >f; sync; echo written") == "written"
        probe.sh("sync")
        assert written_bytes(probe, cgroup) - before >= 8 * MIB
        return time.monotonic() - start

    free_s = write_s()
    set_disk(keys)
    limits = f"rbps={2 * MIB} wbps={2 * MIB} riops=500 wiops=500"
    assert limits in probe.sh(f"cat {cgroup}/../io.max")
    limited_s = write_s()
    print(f"\nwriting 8 MiB takes {limited_s / free_s:.1f} times as long with {keys}")
    assert limited_s > 3  # no machine, however quick, may do it sooner

    shell.write("while :; do cat /dev/zero >f; sync; done 2>/dev/null\n")
    Neighbour(client).median_s(RUNS)
    other.close()
    client.settle()
    assert probe.sh(f"cat {cgroup}/../io.max") == ""


def test_reader_gets_its_turn_beside_writers(node, client, other, set_disk):
    probe = node.probe
    shell, vmm = shell_with_vmm(node, other, "linux")
    assert shell.ask(f"head -c {8 * MIB} /dev/zero >f; sync; echo written") == "written"
    probe.sh("sync")

    def read_s():
        times = []
        for _ in range(3):
            probe.sh("echo 1 >/proc/sys/vm/drop_caches")
            start = time.monotonic()
            assert shell.ask("echo 1 >/proc/sys/vm/drop_caches; cat f >/dev/null; echo $?") == "0"
            times.append(time.monotonic() - start)
        return statistics.median(times)

    alone_s = read_s()
    for fair in "false", "true":
        set_disk(f"fair: {fair}")
        assert f" enable={int(fair == 'true')} " in probe.sh("cat /sys/fs/cgroup/io.cost.qos")
        with node.client("rogue") as first, node.client("rogue") as second:
            hogs = [c.stream(argv=["fill-and-stay"], timeout_ms=LONG_MS) for c in (first, second)]
            assert [(hog.read_line(), hog.read_line()) for hog in hogs] == [("begun", "full")] * 2
            print(f"\nreading takes {read_s() / alone_s:.1f} times as long with fair: {fair}")
        client.settle(busy=1)
    shell.finish()


def test_marker_is_found_by_the_guest_that_wrote_it_and_by_no_later_one(client):
    def found(action, word):
        result = client.run(template="rogue", argv=[action, word], timeout_ms=LONG_MS)
        assert result["exit_code"] == 0
        return [int(count) for count in result["stdout"].split()[1:]]

    word = new_marker()
    in_memory, on_disk = found("mark-and-search", word)
    assert in_memory > 50 * MIB // (4 * KIB) and on_disk == 128 * MIB // (4 * KIB)
    client.settle()
    assert found("search", word) == [0, 0]

    # Clones of one bake share its pages and its blocks.
    word = new_marker()
    on_raw_disk = f"tr -d '\\0' </dev/vda | grep -c $(echo {word} | tr a-z A-Z) || :"
    options = {"template": "linux", "timeout_ms": LONG_MS}
    assert int(client.output(f"{mark(word)}; {on_raw_disk}", **options).split()[1]) > 100_000
    client.settle()
    assert client.output(on_raw_disk, **options) == "0\n"
    assert found("search", word) == [0, 0]
