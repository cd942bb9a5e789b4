"""Kills QEMU while all chores are at work. KILN_TEST_SEED chooses the moments."""

import http.client
import os
import random
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import pairwise

from harness.base import DEADLINE_S, wait_for
from harness.chores import Checkpoints, Chore, Imports, Pauses, Pushes, Writes
from harness.node import Node

SEED = int(os.environ.get("KILN_TEST_SEED", "1"))

# Little then reaches the disk unless it is synced, as the file that is not synced shows.
NO_WRITEBACK = """
echo 0 >/proc/sys/vm/dirty_writeback_centisecs
mount -o remount,commit=300 /state
"""
WRITE_UNSYNCED = "echo there >/state/unsynced"
# A file that replaces another is written out unasked, so none may stay.
TAKE_UNSYNCED = "cat /state/unsynced 2>/dev/null || true; rm -f /state/unsynced"
COUNT = "cd /state/depot; for each in work trash items; do ls -A $each | wc -l; done"


def cut_during(chores: list[Chore], victim: Chore, lead: int, fraction: float | None) -> None:
    """
    The victim is answered `lead` times, and the others once. Then all ask at the same moment, and
    go on. The cut comes so far into the victim's request, by the length of its last; or, without a
    fraction, as soon as that is answered.
    """

    def write_unsynced() -> None:
        victim.node.probe.sh(WRITE_UNSYNCED)

    start = threading.Barrier(len(chores) + 1, write_unsynced, DEADLINE_S)
    cutting = threading.Event()

    def cut() -> None:
        cutting.set()
        victim.node.cut_power()

    def work(chore: Chore) -> None:
        own_lead = lead if chore is victim else 1
        answers = 0
        chore.before_asking = lambda: answers == own_lead and start.wait()
        try:
            with chore.node.client() as client:
                for _ in chore.steps(client):
                    chore.answered()
                    answers += 1
                    if chore is victim and fraction is None and answers > lead:
                        cut()
        except threading.BrokenBarrierError:
            pass
        except (OSError, http.client.HTTPException):
            if not cutting.is_set():
                raise
            chore.interrupted += chore.asking
            chore.asking = False
        finally:
            start.abort()

    with ThreadPoolExecutor(len(chores)) as pool:
        workers = [pool.submit(work, chore) for chore in chores]
        try:
            start.wait()
            wait(
                workers,
                DEADLINE_S if fraction is None else fraction * victim.last_s,
                FIRST_COMPLETED,
            )
        finally:
            if not cutting.is_set():
                cut()
            for worker in workers:
                worker.result()


def verify(chore: Chore) -> None:
    with chore.node.client() as client:
        chore.verify(client)


def survive(node: Node, cuts: int) -> int:
    """Returns how many of the cuts lost a file that was not synced. Three volumes stay."""
    print(f"KILN_TEST_SEED={SEED}")
    dice = random.Random(SEED)
    chores: list[Chore] = [kind(node) for kind in (Pauses, Checkpoints, Pushes, Writes, Imports)]
    at_rest = node.probe.sh("ls -A /state/depot/items | wc -l").strip()
    losses = 0
    for cut in range(cuts):
        victim = chores[cut % len(chores)]
        fraction = None if cut % 4 == 1 else dice.random()
        times = [time.monotonic()]
        node.probe.sh(NO_WRITEBACK)
        cut_during(chores, victim, 1 + cut // len(chores) % 3, fraction)
        times.append(time.monotonic())
        node.up()
        times.append(time.monotonic())
        losses += node.probe.sh(TAKE_UNSYNCED) == ""
        with ThreadPoolExecutor(len(chores)) as pool:
            list(pool.map(verify, chores))
        assert "damaged" not in node.console()
        wait_for(lambda: node.probe.sh(COUNT).split() == ["0", "0", at_rest], "all else to go")
        assert node.probe.sh("dmesg | grep -E 'BTRFS.*(error|corrupt|critical)' || true") == ""
        times.append(time.monotonic())
        work_s, boot_s, check_s = (b - a for a, b in pairwise(times))
        print(
            f"cut {cut}, of {type(victim).__name__} at {fraction}:",
            f"work {work_s:.1f} s, boot {boot_s:.1f} s, check {check_s:.1f} s",
        )
    for chore in chores:
        print(type(chore).__name__, chore.acknowledged, "answered,", chore.interrupted, "cut")
    return losses
