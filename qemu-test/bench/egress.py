"""Connections from a sandbox through egress, beside the same ones from the node itself."""

import socket

from bench.figures import Figures
from bench.starts import HOUR_MS
from harness.base import MIB
from harness.internet import Internet
from harness.node import Node
from harness.sandbox import Sandbox

CONNECTIONS_PER_ROUND = 20
BULK_BYTES = 16 * MIB
PORT = 7000
# The arguments of programs/transfer.c.
TRANSFERS = {
    "tcp_set_up_ms": f"{CONNECTIONS_PER_ROUND} down 1",
    "tcp_down_mib_per_s": f"1 down {BULK_BYTES}",
    "tcp_up_mib_per_s": f"1 up {BULK_BYTES}",
}


def serve(client: socket.socket) -> None:
    with client.makefile("rb") as reader:
        direction, size = reader.readline().split()
        if direction == b"down":
            client.sendall(bytes(int(size)))
        elif len(reader.read(int(size))) == int(size):
            client.sendall(b".")


def note(figures: Figures, measure: str, subject: str, time_s: float) -> None:
    figures.add(
        measure, subject, time_s * 1000 if measure.endswith("_ms") else BULK_BYTES / MIB / time_s
    )


def measure_tcp(figures: Figures, node: Node, internet: Internet, rounds: int) -> None:
    host = internet.host("transfer")
    host.tcp(PORT, serve)
    with Sandbox(node, network={"allow": [host.name]}, timeout_ms=HOUR_MS) as box:
        # This starts its egress.
        box.output(f"./transfer {host.name} {PORT} 1 down 1", files=node.lab.program("transfer"))
        box.client.settle(busy=1)
        for _ in range(rounds):
            for measure, words in TRANSFERS.items():
                for us in node.probe.sh(f"/probe/transfer {host.address} {PORT} {words}").split():
                    note(figures, measure, "the node", int(us) / 1e6)
                for us in box.output(f"./transfer {host.name} {PORT} {words}").split():
                    note(figures, measure, "a sandbox", int(us) / 1e6)


def measure_tls(figures: Figures, node: Node, internet: Internet, rounds: int) -> None:
    passed, ended = internet.host("passed"), internet.host("ended")
    for host in passed, ended:
        host.https(lambda request: request.reply(bytes(int(request.target[1:]))))
    network = {"allow": [passed.name, f"{ended.name}/"]}
    curl = "curl -fsS --cacert ca.pem -o /dev/null -w %{time_total}"
    with Sandbox(node, template="base", network=network, timeout_ms=HOUR_MS) as box:
        box.output(
            "cat /usr/local/share/ca-certificates/* >>ca.pem",
            files={"ca.pem": internet.authority.cert.read_text()},
        )
        box.client.settle(busy=1)
        for _ in range(rounds):
            for measure, size in ("https_set_up_ms", 1), ("https_down_mib_per_s", BULK_BYTES):
                for subject, host in ("passed on", passed), ("TLS ended", ended):
                    said = box.output(f"{curl} https://{host.name}/{size}", timeout_ms=HOUR_MS)
                    note(figures, measure, subject, float(said))


def measure_egress(figures: Figures, node: Node, internet: Internet, rounds: int) -> None:
    measure_tcp(figures, node, internet, rounds)
    measure_tls(figures, node, internet, rounds)
