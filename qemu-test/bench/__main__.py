"""Measures kiln beside its peers, prints the figures and writes them as JSON and a plot."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench import (
    base,
    counts,
    egress,
    footprint,
    interpreter,
    load,
    plot,
    policy,
    power_on,
    saves,
    starts,
    targets,
    volumes,
)
from bench.figures import Figures
from bench.node import BenchLab, BenchNode, node_cpus
from harness.base import Json
from harness.internet import Internet
from harness.node import BUILD

PARTS = (
    "starts steady sustained burst footprint counts base egress saves volumes density "
    "policy interpreter power-on"
).split()
ROUNDS_PER_SLOW_SAMPLE = 4
# For telling apart what differs by a few per cent.
FINE_SAMPLES_PER_ROUND = 5
CONFIG = """\
default_template: tiny
pool: {extra_warm: 0}
templates:
  tiny: {warm: 2}
  ondemand: {from: tiny, warm: 0}
"""
WITH_BASE = """\
  base: {warm: 1}
  base-ondemand: {from: base, warm: 0}
  base-cold: {from: base, snapshot: false}
"""
WITHOUT_BASE = "  base: {warm: 0, snapshot: false}\n"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {' '.join(PARTS)}")
    parser.add_argument("--rounds", type=count, default=20, metavar="N", help="default: 20")
    for start, default in base.SAMPLES.items():
        words = f"samples in base that start as {start} (default: {default})"
        parser.add_argument(f"--{start}", type=count, default=default, metavar="N", help=words)
    parser.add_argument("--output", type=Path, default=BUILD / "bench.json", metavar="FILE")
    options = parser.parse_args()
    options.parts = options.parts or PARTS
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    options.firecracker = Path(path) if (path := os.environ.get("FIRECRACKER")) else None
    if options.firecracker and not options.firecracker.is_file():
        parser.error(f"FIRECRACKER={options.firecracker} is no file")
    return options


def describe_machine(node: BenchNode, vmms: list[str]) -> Json:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    outer = subprocess.check_output(["qemu-system-x86_64", "--version"], text=True)
    programs = {"firecracker": "/mnt/probe/firecracker", "qemu": "/usr/bin/qemu-system-x86_64"}
    return {
        "accelerator": "tcg" if "emulation" in node.up_messages else "kvm",
        "outer": outer.splitlines()[0],
        "cpu": cpu[1] if cpu else "unknown",
        "node_cpus": node.cpus,
        "node_memory": node.memory,
        "peers": ", ".join(
            node.debian(f"{programs[vmm]} --version").splitlines()[0] for vmm in vmms[1:]
        ),
    }


def measure(options: argparse.Namespace) -> Json:
    figures, rounds, few = Figures(), options.rounds, -(-options.rounds // ROUNDS_PER_SLOW_SAMPLE)
    config = CONFIG + (
        WITH_BASE if {"base", "egress", "saves"} & set(options.parts) else WITHOUT_BASE
    )
    # A sandbox's memory is reserved in full, though little of it is touched.
    memory = "19G" if {"density", "interpreter"} & set(options.parts) else "6G"
    print("booting a node", file=sys.stderr)
    with (
        BenchLab(options.firecracker) as lab,
        Internet(lab.root) as internet,
        BenchNode(lab, config + internet.config, memory, node_cpus()) as node,
    ):
        vmms = lab.vmms
        machine = describe_machine(node, vmms)
        if {"starts", "steady", "sustained", "counts"} & set(options.parts):
            for vmm in vmms:
                node.drive(vmm, "bake")
                node.drive(vmm, "restore")
        parts: dict[str, Callable[[], None]] = {
            "starts": lambda: starts.measure_starts(figures, node, vmms, rounds),
            "steady": lambda: starts.measure_steady(figures, node, vmms, 2 * few),
            "sustained": lambda: load.measure_sustained(figures, node, vmms, few),
            "burst": lambda: load.measure_burst(figures, node, few),
            "footprint": lambda: footprint.measure_footprint(figures, node),
            "counts": lambda: counts.measure_counts(figures, node, vmms),
            "base": lambda: base.measure_base(
                figures, node, {start: getattr(options, start) for start in base.SAMPLES}
            ),
            "egress": lambda: egress.measure_egress(figures, node, internet, few),
            "saves": lambda: saves.measure_saves(figures, node, few),
            "volumes": lambda: volumes.measure_volumes(figures, node, rounds),
            "policy": lambda: policy.measure_policy(figures, node, FINE_SAMPLES_PER_ROUND * rounds),
            "density": lambda: load.measure_density(figures, node, rounds),
            "interpreter": lambda: interpreter.measure_interpreter(figures, node, 2 * few, few),
        }
        for name in filter(options.parts.__contains__, parts):
            print(f"measuring {name}", file=sys.stderr)
            parts[name]()
    if "power-on" in options.parts:
        print("measuring power-on", file=sys.stderr)
        power_on.measure_power_on(figures, node_cpus(), few)
    return {
        "machine": machine,
        "figures": figures.rows(),
        "targets": targets.judge(figures, vmms[1:]),
    }


def print_report(report: Json) -> None:
    print(
        "{outer}, with {accelerator}, on {cpu}.\n"
        "A node of {node_cpus} CPUs and {node_memory}. Peers: {peers}.".format(**report["machine"])
    )
    print("With fewer than 100 samples, p99 is the highest. A ratio is to the measure's first row.")
    print(f"\n{'measure':24}{'of':28}{'samples':>8}{'p50':>10}{'p99':>10}{'ratio':>8}")
    last = ""
    for row in report["figures"]:
        measure, last = "" if row["measure"] == last else row["measure"], row["measure"]
        ratio = "" if measure or row["ratio"] is None else row["ratio"]
        print(
            f"{measure:24}{row['subject']:28}{len(row['samples']):8}"
            f"{row['p50']:10.1f}{row['p99']:10.1f}{ratio:>8}"
        )
    print()
    for target in report["targets"]:
        verdict = "met" if target["met"] else "MISSED"
        print(f"{target['measure']:56}{target['value']:8}  {target['target']:8}{verdict}")


def main() -> None:
    options = read_options()
    report = measure(options)
    print_report(report)
    options.output.write_text(json.dumps(report, indent=2) + "\n")
    if svg := plot.draw(report):
        options.output.with_suffix(".svg").write_text(svg)


if __name__ == "__main__":
    main()
