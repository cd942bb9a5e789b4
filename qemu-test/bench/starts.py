"""How soon a sandbox of tiny answers: through kiln's API, and under each VMM alone."""

from bench.figures import Figures
from bench.node import BenchNode
from harness.base import Json
from harness.client import Client
from harness.sandbox import Sandbox, call

TRUE: Json = {"argv": ["true"]}
HOUR_MS = 3_600_000
BOOT_EVERY = 2


def run_true(client: Client, template: str, start: str) -> None:
    result = client.run(template=template, **TRUE)
    assert (result["start"], result["exit_code"]) == (start, 0), result


def create_and_run(client: Client) -> str:
    """Returns the sandbox's path."""
    made = call(client, "POST", "/v1/sandboxes", {"template": "tiny"}).ok(201)
    path = f"/v1/sandboxes/{made['id']}"
    assert call(client, "POST", f"{path}/exec", TRUE).ok()["exit_code"] == 0
    return path


def note(figures: Figures, node: BenchNode, vmm: str, action: str) -> None:
    for measure, value in node.drive(vmm, action):
        figures.add(measure, vmm, value)


def in_turn(vmms: list[str], done: int) -> list[str]:
    """What ran last leaves the emulator's caches better or worse, so each goes first as often."""
    first = done % len(vmms)
    return vmms[first:] + vmms[:first]


def measure_starts(figures: Figures, node: BenchNode, vmms: list[str], rounds: int) -> None:
    """Each round takes one sample of everything, so that a slow spell touches all alike."""
    with node.client() as client, Sandbox(node, timeout_ms=HOUR_MS) as running:
        running.exec(**TRUE)
        for done in range(rounds):
            client.settle(busy=1)
            with figures.timed("request_to_result_ms", "warm slot"):
                run_true(client, "tiny", "warm")
            client.settle(busy=1)
            with figures.timed("request_to_result_ms", "running sandbox"):
                assert running.exec(**TRUE)["exit_code"] == 0
            with figures.timed("request_to_result_ms", "create, then exec"):
                path = create_and_run(client)
            call(client, "DELETE", path).ok(204)
            client.settle(busy=1)
            with figures.timed("request_to_result_ms", "empty pool"):
                run_true(client, "ondemand", "restore")
            client.settle(busy=1)
            for vmm in in_turn(vmms, done):
                note(figures, node, vmm, "restore")
            for vmm in in_turn(vmms, done // BOOT_EVERY) if done % BOOT_EVERY == 0 else ():
                note(figures, node, vmm, "boot")


def measure_steady(figures: Figures, node: BenchNode, vmms: list[str], rounds: int) -> None:
    for done in range(rounds):
        for vmm in in_turn(vmms, done):
            note(figures, node, vmm, "steady")
