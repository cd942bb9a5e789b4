"""Counts, which emulation does not distort as it does times. They come from the kernel's trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.figures import Figures
from bench.node import BenchNode
from bench.starts import HOUR_MS, TRUE, run_true
from harness.base import KIB
from harness.sandbox import Sandbox, call

TRACING = "cd /sys/kernel/tracing\n"
SENDMSG = 46
PREPARE = """\
echo 0 >tracing_on; echo 16384 >buffer_size_kb; echo 1 >options/record-tgid
echo 'comm ~ "kiln*" || comm ~ "fc_*" || comm == "firecracker" || comm ~ "qemu*" || \
comm == "init" && common_pid == 1' >events/raw_syscalls/sys_enter/filter
"""
EVENTS = "kvm:kvm_exit kvm:kvm_page_fault raw_syscalls:sys_enter"
# Prints each process, measure and count.
TALLY = f"""\
echo 0 >tracing_on
awk '!/^#/ {{ split($0, part, /[()]/); pid = part[2] + 0 }}
/ kvm_exit: / {{ n[pid " vm_exits"]++ }}
/ kvm_page_fault: / {{ n[pid " second_level_faults"]++ }}
/ sys_enter: / {{ n[pid " system_calls"]++ }}
/ sys_enter: NR {SENDMSG} / {{ n[pid " messages"]++ }}
END {{ for (key in n) print key, n[key] }}' trace
"""
MEASURES = ("vm_exits", "second_level_faults", "system_calls", "messages")


@contextmanager
def counted(figures: Figures, node: BenchNode, subject: str, newest: int = 0) -> Iterator[None]:
    """If newest is given, what later processes do counts as the refill."""
    node.probe.sh(TRACING + "echo >trace; echo 1 >tracing_on")
    yield
    totals = {
        each: dict.fromkeys(MEASURES, 0) for each in [subject, *(["refill"] if newest else [])]
    }
    for pid, measure, count in map(str.split, node.probe.sh(TRACING + TALLY).splitlines()):
        totals["refill" if 0 < newest < int(pid) else subject][measure] += int(count)
    for each, counts in totals.items():
        for measure, total in counts.items():
            figures.add(measure, each, total)


def measure_counts(figures: Figures, node: BenchNode, vmms: list[str]) -> None:
    """The status that tells when the refill is over is asked for after the trace has stopped."""
    node.probe.sh(TRACING + PREPARE + f"echo {EVENTS} >set_event")
    with node.client() as client:
        client.settle()
        before = node.probe.pids("kiln-vmm")
        newest = max(process.pid for process in node.probe.processes())
        with counted(figures, node, "warm run", newest):
            run_true(client, "tiny", "warm")
            node.probe.sh("sleep 3")
        client.settle()
        (refilled,) = node.probe.pids("kiln-vmm") - before
        figures.add("pages_dirtied", "refill", node.probe.private_bytes(refilled)[1] / (4 * KIB))

        newest = max(process.pid for process in node.probe.processes())
        with counted(figures, node, "create", newest):
            made = call(client, "POST", "/v1/sandboxes", {"template": "tiny"}).ok(201)
            node.probe.sh("sleep 3")
        call(client, "DELETE", f"/v1/sandboxes/{made['id']}").ok(204)
        client.settle()

        dirty = {pid: node.probe.private_bytes(pid)[1] for pid in node.probe.pids("kiln-vmm")}
        with Sandbox(node, timeout_ms=HOUR_MS) as running:
            running.exec(**TRUE)
            more = max(node.probe.private_bytes(pid)[1] - was for pid, was in dirty.items())
            figures.add("pages_dirtied", "create, then exec", more / (4 * KIB))
            client.settle(busy=1)
            with counted(figures, node, "running sandbox"):
                running.exec(**TRUE)
        client.settle()
    for vmm in vmms:
        with counted(figures, node, f"restore by {vmm}"):
            node.drive(vmm, "restore")
    node.probe.sh(TRACING + "echo >set_event; echo 1 >buffer_size_kb")
