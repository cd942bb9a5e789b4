"""Many sandboxes: one after another, all at once, and idle side by side."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench.figures import Figures, percentile
from bench.node import BenchNode
from bench.starts import HOUR_MS, TRUE, note
from harness.client import Client
from harness.sandbox import call

SUSTAINED_PER_CPU = 10
CLIENTS_PER_CPU = 2
BURST = 16
FEW, MANY = 20, 200
# A new guest is not idle yet: its kernel has work put off, the last of it a write-back after 30 s.
IDLE_AFTER_S = 40


def connect(stack: ExitStack, node: BenchNode, count: int) -> list[Client]:
    clients = [stack.enter_context(node.client("ondemand")) for _ in range(count)]
    for client in clients:
        client.status()
    return clients


def run_true(client: Client, count: int = 1) -> float:
    """Returns when it was done."""
    for _ in range(count):
        assert client.run(**TRUE)["exit_code"] == 0
    return time.perf_counter()


def measure_sustained(figures: Figures, node: BenchNode, vmms: list[str], rounds: int) -> None:
    """No slot is warm beforehand, and the time runs until the last has been torn down."""
    each = SUSTAINED_PER_CPU // CLIENTS_PER_CPU
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS_PER_CPU * node.cpus) as threads:
        clients = connect(stack, node, CLIENTS_PER_CPU * node.cpus)
        for _ in range(rounds):
            clients[0].settle()
            began = time.perf_counter()
            list(threads.map(lambda client: run_true(client, each), clients))
            while clients[0].templates()["ondemand"]["slots"]["ending"]:
                pass
            rate = each * len(clients) / (time.perf_counter() - began)
            figures.add("sandboxes_per_s", "kiln's API", rate)
            clients[0].settle()
            for vmm in vmms:
                note(figures, node, vmm, f"sustain {SUSTAINED_PER_CPU}")


def measure_burst(figures: Figures, node: BenchNode, rounds: int) -> None:
    node.set_warm("ondemand", 0, BURST)
    with ExitStack() as stack, ThreadPoolExecutor(BURST) as threads:
        clients = connect(stack, node, BURST)
        for _ in range(rounds):
            clients[0].settle()
            began = time.perf_counter()
            times_ms = [(end - began) * 1000 for end in threads.map(run_true, clients)]
            for time_ms in times_ms:
                figures.add("burst_ms", f"{BURST} at once", time_ms)
            spread = percentile(times_ms, 99) / percentile(times_ms, 50)
            figures.add("burst_p99_per_p50", f"{BURST} at once", spread)
    node.set_warm("ondemand", BURST, 0)


def create(client: Client, template: str) -> str:
    wish = {"template": template, "timeout_ms": HOUR_MS}
    return "/v1/sandboxes/" + str(call(client, "POST", "/v1/sandboxes", wish).ok(201)["id"])


def measure_density(figures: Figures, node: BenchNode, samples: int) -> None:
    """The few come before and after the many, so that a drift does not pass for their effect."""
    idle: list[str] = []
    with node.client() as client:
        for count, share in (FEW, 2), (MANY, 1), (FEW, 2):
            if len(idle) < count:
                idle += [create(client, "ondemand") for _ in range(count - len(idle))]
                time.sleep(IDLE_AFTER_S)
            while len(idle) > count:
                call(client, "DELETE", idle.pop()).ok(204)
            for _ in range(max(samples // share, 1)):
                client.settle(busy=count)
                with figures.timed("create_ms", f"among {count}"):
                    path = create(client, "tiny")
                call(client, "DELETE", path).ok(204)
        for path in idle:
            call(client, "DELETE", path).ok(204)
        client.settle()
