"""A sandbox at work, and the check that a save has disturbed none of it."""

import hashlib
import random

from harness.base import KIB, clock_offset
from harness.node import Node
from harness.process import attach, background
from harness.sandbox import Sandbox

PORT = 8000
SLEEP_MS = 30
# A guest whose timers or clock are broken is out by as long as it was paused, or the node is up.
LATE_MS = 250
COUNTER = "i=0; while echo $((i += 1)); do echo $i >>counted; usleep 200000; done"


class Life:
    """Files, a counter, a terminal and a server, which are started once and checked many times."""

    def __init__(self, node: Node, box: Sandbox) -> None:
        self.files: dict[str, bytes] = {}
        self.count = self.checks = 0
        box.output(f"httpd -h $PWD -p {PORT}", files=node.lab.program("timers"))
        self.counter = background(box, COUNTER)
        self.terminal = background(
            box, "n=0; while read -r word; do echo $((n += 1)):$word; done", terminal={}
        )

    def write(self, box: Sandbox) -> None:
        """Nothing is synced, so some of it is only in the guest's memory."""
        name, data = f"file{len(self.files)}", random.randbytes(random.randrange(200 * KIB))
        box.call("PUT", "/files", data, path=name).ok()
        self.files[name] = data

    def check(self, node: Node, box: Sandbox) -> None:
        self.check_files(box)
        assert box.call("GET", f"/ports/{PORT}/file0").body == self.files["file0"]
        self._check_counter(node, box)
        self._check_terminal(node, box)
        self._check_time(node, box)

    def check_files(self, box: Sandbox) -> None:
        """Any complaint of the guest's kernel would show among the sums."""
        lines = box.output(
            f"sha256sum {' '.join(self.files)}; dmesg | grep -iE 'stall|lockup|error' || true"
        ).splitlines()
        assert lines == [f"{hashlib.sha256(v).hexdigest()}  {k}" for k, v in self.files.items()]

    def _check_counter(self, node: Node, box: Sandbox) -> None:
        """It has skipped and repeated nothing, and goes on while we listen."""
        with node.client() as client:
            output = attach(client, box, self.counter)
            count = int(box.output("tail -n 1 counted")) + 2
            assert [int(output.read_line()) for _ in range(count)] == [*range(1, count + 1)]
        assert count >= self.count
        self.count = count

    def _check_terminal(self, node: Node, box: Sandbox) -> None:
        self.checks += 1
        box.call("POST", f"/processes/{self.terminal}/input", {"stdin": f"{box.id}\n"}).ok(204)
        with node.client() as client:
            output = attach(client, box, self.terminal)
            lines = [output.read_line() for _ in range(2 * self.checks)]
        assert lines[-1] == f"{self.checks}:{box.id}\r"

    @staticmethod
    def _check_time(node: Node, box: Sandbox) -> None:
        guest, error = clock_offset(lambda: float(box.output("echo $EPOCHREALTIME")))
        host, more = clock_offset(node.probe.time)
        assert abs(guest - host) < error + more + LATE_MS / 1000
        # A busy machine can make any one sleep late, and broken timers make them all so.
        lines = box.output(f"./timers {SLEEP_MS}").splitlines()
        slept_ms = [float(ms) for line in lines for ms in line.split()[1:]]
        assert SLEEP_MS <= min(slept_ms) < SLEEP_MS + LATE_MS, lines
