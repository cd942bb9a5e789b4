"""Killing a node's processes through the probe, and telling which failures that explains."""

import http.client
import random
import time
from collections import Counter
from dataclasses import dataclass

from harness.base import wait_for
from harness.node import Node
from harness.probe import Probe
from harness.sandbox import call

SERVICES = ("broker", "gateway")
KINDS = (*SERVICES, "egress", "vmm")
# Core waits twice as long after each death of a service, until one has lasted for a minute.
STREAK_MAX, STEADY_S = 3, 65
# From the signal until the last of its effects may begin.
AFTERMATH_S = 3
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


def kill_and_await(probe: Probe, name: str) -> None:
    """Returns when another process has that name. It may not serve yet."""
    old = probe.pids(name)
    probe.sh(f"kill -KILL {' '.join(map(str, old))}")
    wait_for(lambda: probe.pids(name) - old, f"another {name}")


def serves(node: Node) -> bool:
    """A list of volumes needs the gateway, the broker and the depot."""
    try:
        with node.client() as client:
            return call(client, "GET", "/v1/volumes").status == 200
    except TimeoutError:
        raise
    except CONNECTION_ERRORS:
        return False


@dataclass
class Kill:
    kind: str
    began_s: float
    over_s: float = float("inf")
    pid: int = 0


class Killer:
    def __init__(self, node: Node, seed: int) -> None:
        self.node = node
        self.kills: list[Kill] = []
        self._random = random.Random(seed)
        self._deck: list[str] = []
        self._streaks: Counter[str] = Counter()

    def counts(self) -> Counter[str]:
        return Counter(kill.kind for kill in self.kills)

    def between(self, since_s: float, until_s: float) -> list[Kill]:
        return [k for k in self.kills.copy() if k.began_s <= until_s and k.over_s >= since_s]

    def _would_wait_long(self, kind: str) -> bool:
        last_s = max((k.over_s for k in self.kills if k.kind == kind), default=0)
        if time.monotonic() > last_s + STEADY_S:
            self._streaks[kind] = 0
        return kind in SERVICES and self._streaks[kind] >= STREAK_MAX

    def _draw(self, kinds: tuple[str, ...]) -> str:
        """Each kind comes once before any comes again."""
        while True:
            self._deck = self._deck or self._random.sample(KINDS, len(KINDS))
            kind = self._deck.pop()
            if kind in kinds and not self._would_wait_long(kind):
                return kind

    def strike(self, kinds: tuple[str, ...]) -> None:
        """Waits a little for a victim, as an egress is short-lived, and then for its successor."""
        kill = Kill(self._draw(kinds), time.monotonic())
        self.kills.append(kill)
        victim = self.node.probe.sh(f"""
            for try in $(seq 20); do
                set -- $(pidof kiln-{kill.kind})
                [ $# -gt 0 ] && shift $(({self._random.randrange(1 << 16)} % $#)) &&
                    kill -KILL $1 2>/dev/null && echo $1 && break
                sleep 0.1
            done""")
        if not victim:
            self.kills.remove(kill)
            return
        kill.pid = int(victim)
        self._streaks[kill.kind] += 1
        if kill.kind in SERVICES:
            gone = f"[ -e /proc/{kill.pid} ] || echo gone"
            wait_for(lambda: self.node.probe.sh(gone), f"the {kill.kind} to end")
            wait_for(lambda: serves(self.node), f"another {kill.kind}")
        kill.over_s = time.monotonic() + AFTERMATH_S
