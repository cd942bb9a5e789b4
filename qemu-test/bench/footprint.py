"""What a warm slot of tiny takes: memory, and CPU while it waits."""

import time

from bench.figures import Figures
from bench.node import BenchNode
from harness.base import KIB, MIB
from harness.vmm import STREAMED_BYTES, own_bytes_after_streaming, own_bytes_when_warm

MORE_SLOTS = 40
IDLE_S = 5
# A freed page waits on its CPU's list, which MemFree leaves out.
FREE_PAGES = "awk '/pages free/ { n += $3 } /count:/ { n += $2 } END { print n }' /proc/zoneinfo"
SWITCHES = (
    "for pid in $(pidof kiln-vmm); do cat /proc/$pid/task/*/status; done | "
    "awk '/ctxt_switches/ { n += $2 } END { print n }'"
)


def measure_footprint(figures: Figures, node: BenchNode) -> None:
    with node.client() as client:
        figures.add("vmm_private_kib", "warm slot", own_bytes_when_warm(node, client) / KIB)
        streamed = own_bytes_after_streaming(node, client, "ondemand")
        figures.add(
            "vmm_private_kib", f"after {STREAMED_BYTES // MIB} MiB each way", streamed / KIB
        )
        client.settle()
    time.sleep(IDLE_S)
    free_pages = int(node.probe.sh(FREE_PAGES))
    node.set_warm("ondemand", 0, MORE_SLOTS)
    switches = int(node.probe.sh(SWITCHES))
    time.sleep(IDLE_S)
    wakes = int(node.probe.sh(SWITCHES)) - switches
    figures.add(f"wakes_in_{IDLE_S}_s", f"{MORE_SLOTS} warm slots", wakes)
    used_pages = free_pages - int(node.probe.sh(FREE_PAGES))
    figures.add("host_memory_mib", "one more warm slot", used_pages * 4 * KIB / MIB / MORE_SLOTS)
    node.set_warm("ondemand", MORE_SLOTS, 0)
