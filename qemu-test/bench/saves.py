"""Pausing, resuming and forking a sandbox of base, by how much of its memory it has changed."""

from bench.figures import Figures
from bench.starts import HOUR_MS
from harness.base import MIB
from harness.node import Node
from harness.process import background
from harness.sandbox import Sandbox, call
from harness.stored import usage

IDLE = "idle"
CHANGED_MIB = (1, 16, 160)


def change_memory(node: Node, box: Sandbox, mib: int) -> None:
    background(box, f"./fill {mib} 'touch filled; sleep 1d'", files=node.lab.program("fill"))
    box.output("until [ -e filled ]; do sleep 0.1; done", timeout_ms=HOUR_MS)


def measure_one(figures: Figures, node: Node, mib: int) -> None:
    subject = f"{mib} MiB changed" if mib else IDLE
    with Sandbox(node, template="base", timeout_ms=HOUR_MS) as box:
        if mib:
            change_memory(node, box, mib)
        box.client.settle(busy=1)
        with figures.timed("pause_ms", subject):
            box.pause()
        stored = sum(each["paused"]["stored_bytes"] for each in usage(box.client).values())
        figures.add("stored_mib", subject, stored / MIB)
        box.client.settle()
        with figures.timed("resume_to_result_ms", subject):
            box.resume()
            box.output("true")
        box.client.settle(busy=1)
        with figures.timed("fork_to_result_ms", subject):
            (result,) = box.call("POST", "/fork", {}).ok(201)["results"]
            path = f"/v1/sandboxes/{result['sandbox']['id']}"
            ran = call(box.client, "POST", f"{path}/exec", {"argv": ["sh", "-ec", "true"]}).ok()
        assert ran["exit_code"] == 0
        call(box.client, "DELETE", path).ok(204)


def measure_saves(figures: Figures, node: Node, rounds: int) -> None:
    for _ in range(rounds):
        for mib in 0, *CHANGED_MIB:
            measure_one(figures, node, mib)
