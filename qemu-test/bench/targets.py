"""What kiln aims for. A target whose figures were not measured is left out."""

import operator
from collections.abc import Callable
from contextlib import suppress

from bench import policy
from bench.figures import Figures
from bench.footprint import IDLE_S, MORE_SLOTS
from bench.interpreter import CELLS, COLD, CREATE
from bench.load import BURST, FEW, MANY
from bench.saves import IDLE
from harness.base import Json

COMPARE = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
RATES = {
    "disk write": "disk_write_mib_per_s",
    "disk read": "disk_read_mib_per_s",
    "vsock in": "vsock_in_mib_per_s",
    "vsock out": "vsock_out_mib_per_s",
}


def judge(figures: Figures, peers: list[str]) -> list[Json]:
    p50 = figures.p50
    targets: list[Json] = []

    def target(measure: str, value: Callable[[], float], sign: str, bound: float) -> None:
        with suppress(KeyError):
            met = COMPARE[sign](value(), bound)
            aim = f"{sign} {bound:g}"
            targets.append(
                {"measure": measure, "value": round(value(), 2), "target": aim, "met": met}
            )

    def warm() -> float:
        return p50("request_to_result_ms", "warm slot")

    def peers_restore() -> float:
        return min(p50("restore_ms", peer) for peer in peers)

    def against_firecracker(measure: str) -> Callable[[], float]:
        return lambda: p50(measure, "kiln") / p50(measure, "firecracker")

    def against_cold(measure: str) -> Callable[[], float]:
        return lambda: p50(measure, COLD) / p50(measure, CREATE)

    target(
        "the fastest peer's restore / a warm slot over mTLS",
        lambda: peers_restore() / warm(),
        ">=",
        10,
    )
    target(
        "a warm slot / a running sandbox",
        lambda: warm() / p50("request_to_result_ms", "running sandbox"),
        "<=",
        1.5,
    )
    target(
        "the fastest peer's restore / kiln's",
        lambda: peers_restore() / p50("restore_ms", "kiln"),
        ">=",
        2,
    )
    target("cold boot: kiln / Firecracker", against_firecracker("boot_ms"), "<=", 1)
    target(
        "sandboxes a second: kiln's API / the fastest peer",
        lambda: (
            p50("sandboxes_per_s", "kiln's API")
            / max(p50("sandboxes_per_s", peer) for peer in peers)
        ),
        ">=",
        1,
    )
    target("a burst's p99 / its p50", lambda: p50("burst_p99_per_p50", f"{BURST} at once"), "<=", 3)
    target(
        "the VMM's private KiB in a warm slot",
        lambda: p50("vmm_private_kib", "warm slot"),
        "<",
        256,
    )
    target(
        "the host's MiB for one more warm slot",
        lambda: p50("host_memory_mib", "one more warm slot"),
        "<",
        4,
    )
    target(
        f"create among {MANY} / among {FEW}",
        lambda: p50("create_ms", f"among {MANY}") / p50("create_ms", f"among {FEW}"),
        "<=",
        1.1,
    )
    target(
        "wake-ups of idle warm slots",
        lambda: p50(f"wakes_in_{IDLE_S}_s", f"{MORE_SLOTS} warm slots"),
        "<=",
        0,
    )
    target("MiB stored for an idle sandbox of 512 MiB", lambda: p50("stored_mib", IDLE), "<", 16)
    target(
        "a warm run with rules and audit / with neither",
        lambda: p50(policy.MEASURE, policy.RULED) / p50(policy.MEASURE, policy.BARE),
        "<",
        1.05,
    )
    for measure in CELLS:
        target(f"a new Python / the interpreter: {measure}", against_cold(measure), ">=", 20)
    for name, measure in RATES.items():
        target(f"{name}: kiln / Firecracker", against_firecracker(measure), ">=", 1)
    target("command round trip: kiln / Firecracker", against_firecracker("round_trip_ms"), "<=", 1)
    target(
        "power-on to first result / the bare kernel's boot",
        lambda: p50("power_on_ms", "first result") / p50("power_on_ms", "bare kernel"),
        "<=",
        3,
    )
    return targets
