"""Boots a node, measures it, prints the figures and writes them as JSON."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from bench import egress, latency
from harness.base import KIB, MIB, Json
from harness.internet import Internet
from harness.node import BUILD, Lab, Node
from harness.vmm import STREAMED_BYTES, own_bytes_after_streaming, own_bytes_when_warm

SAMPLES = {"warm": 100, "restore": 10, "boot": 10}
WARM_SPEED_UP_MIN = 50
VMM_OWN_BYTES_BELOW = MIB


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of samples above 0")
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    for start, default in SAMPLES.items():
        parser.add_argument(
            f"--{start}",
            type=count,
            default=default,
            metavar="N",
            help=f"samples of each command that start as {start} (default: {default})",
        )
    parser.add_argument("--output", type=Path, default=BUILD / "bench.json", metavar="FILE")
    return parser.parse_args()


def describe_machine(node: Node) -> Json:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "accelerator": "tcg" if "emulation" in node.up_messages else "kvm",
        "cpu": cpu[1] if cpu else "unknown",
        "node_cpus": node.cpus,
        "node_memory": node.memory,
    }


def make_report(machine: Json, every: list[latency.Series], vmm_bytes: dict[str, int]) -> Json:
    boot_ms = {s.command: s.percentile(50) for s in every if s.start == "boot"}
    rows: list[Json] = [
        {
            "command": series.command,
            "start": series.start,
            "p50_ms": round(series.percentile(50), 2),
            "p99_ms": round(series.percentile(99), 2),
            "times_quicker_than_boot": round(boot_ms[series.command] / series.percentile(50), 1),
            "samples_ms": [round(ms, 2) for ms in series.samples_ms],
        }
        for series in every
    ]
    warm = next(s for s in every if (s.command, s.start) == ("true", "warm"))
    speed_up = boot_ms["true"] / warm.percentile(50)
    targets = [
        {
            "measure": "cold boot p50 / warm slot p50, for true",
            "value": round(speed_up, 1),
            "target": f">= {WARM_SPEED_UP_MIN}",
            "met": speed_up >= WARM_SPEED_UP_MIN,
        }
    ] + [
        {
            "measure": f"the VMM's own private memory in KiB, {when}",
            "value": size // KIB,
            "target": f"< {VMM_OWN_BYTES_BELOW // KIB}",
            "met": size < VMM_OWN_BYTES_BELOW,
        }
        for when, size in vmm_bytes.items()
    ]
    return {"machine": machine, "latency": rows, "targets": targets}


def print_report(report: Json) -> None:
    print(
        "Accelerator {accelerator}, on {cpu}; a node of {node_cpus} CPUs and {node_memory}.".format(
            **report["machine"]
        )
    )
    print("Request to result in the template base, on an open mTLS connection to an idle node.")
    print("With fewer than 100 samples, p99 is the slowest.\n")
    print(f"{'command':12}{'start':9}{'samples':>7}{'p50 ms':>10}{'p99 ms':>10}{'boot / this':>13}")
    for row in report["latency"]:
        print(
            f"{row['command']:12}{row['start']:9}{len(row['samples_ms']):7}{row['p50_ms']:10.1f}"
            f"{row['p99_ms']:10.1f}{row['times_quicker_than_boot']:13.1f}"
        )
    egress.print_report(report["egress"])
    print()
    for target in report["targets"]:
        verdict = "met" if target["met"] else "MISSED"
        print(f"{target['measure']}: {target['value']} (target {target['target']}: {verdict})")


def main() -> None:
    options = read_options()
    print("booting a node", file=sys.stderr)
    cpus = min(len(os.sched_getaffinity(0)), 4)
    with (
        Lab() as lab,
        Internet(lab.root) as internet,
        Node(lab, latency.CONFIG + internet.config, "4G", cpus) as node,
        node.client() as client,
    ):
        every = latency.measure(client, {start: getattr(options, start) for start in SAMPLES})
        vmm_bytes = {
            "in a warm slot": own_bytes_when_warm(node, client),
            f"after streaming {STREAMED_BYTES // MIB} MiB each way": own_bytes_after_streaming(
                node, client, latency.TEMPLATES["restore"]
            ),
        }
        report = make_report(describe_machine(node), every, vmm_bytes)
        report["egress"] = egress.measure(node, internet)
    print_report(report)
    options.output.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
