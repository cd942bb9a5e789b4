"""Connections from a sandbox through egress, beside the same ones from the node itself."""

import socket
from collections import defaultdict
from statistics import median

from harness.base import KIB, MIB, Json
from harness.internet import Internet
from harness.node import Node
from harness.sandbox import Sandbox

ROUNDS = 5
CONNECTIONS_PER_ROUND = 20
BULK_BYTES = 16 * MIB
PORT = 7000
# The arguments of programs/transfer.c.
TRANSFERS = {
    "connect and fetch a byte": f"{CONNECTIONS_PER_ROUND} down 1",
    "download": f"1 down {BULK_BYTES}",
    "upload": f"1 up {BULK_BYTES}",
}


def serve(client: socket.socket) -> None:
    with client.makefile("rb") as reader:
        direction, size = reader.readline().split()
        if direction == b"down":
            client.sendall(bytes(int(size)))
        elif len(reader.read(int(size))) == int(size):
            client.sendall(b".")


def row(measure: str, ours_ms: list[float], beside_ms: list[float], size: int) -> Json:
    ours, beside = median(ours_ms), median(beside_ms)
    rates = {"mib_per_s": ours, "beside_mib_per_s": beside} if size > KIB else {}
    return {
        "measure": measure,
        "p50_ms": round(ours, 2),
        "beside_p50_ms": round(beside, 2),
        "times_as_long": round(ours / beside, 1),
    } | {name: round(size / MIB / ms * 1000, 1) for name, ms in rates.items()}


def measure_tcp(node: Node, internet: Internet) -> list[Json]:
    host = internet.host("transfer")
    host.tcp(PORT, serve)
    through: dict[str, list[float]] = defaultdict(list)
    direct: dict[str, list[float]] = defaultdict(list)
    program = node.lab.program("transfer")
    with Sandbox(node, network={"allow": [host.name]}, timeout_ms=3_600_000) as box:
        box.client.settle()
        # This starts its egress.
        box.output(f"./transfer {host.name} {PORT} 1 down 1", files=program)
        for _ in range(ROUNDS):
            for name, words in TRANSFERS.items():
                said = box.output(f"./transfer {host.name} {PORT} {words}")
                through[name] += [int(us) / 1000 for us in said.split()]
                said = node.probe.sh(f"/probe/transfer {host.address} {PORT} {words}")
                direct[name] += [int(us) / 1000 for us in said.split()]
    return [
        row(name, through[name], direct[name], int(words.split()[-1]))
        for name, words in TRANSFERS.items()
    ]


def measure_tls(node: Node, internet: Internet) -> list[Json]:
    passed, ended = internet.host("passed"), internet.host("ended")
    for host in passed, ended:
        host.https(lambda request: request.reply(bytes(int(request.target[1:]))))
    network = {"allow": [passed.name, f"{ended.name}/"]}
    ca = {"ca.pem": internet.authority.cert.read_text()}
    sizes = {"handshake and fetch a byte": 1, "download": BULK_BYTES}
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with Sandbox(node, template="base", network=network, timeout_ms=3_600_000) as box:
        box.client.settle()
        box.output("cat $SSL_CERT_FILE >>ca.pem", files=ca)
        for _ in range(ROUNDS):
            for name, size in sizes.items():
                for host in passed, ended:
                    curl = "curl -fsS --cacert ca.pem -o /dev/null -w %{time_total}"
                    said = box.output(f"{curl} https://{host.name}/{size}", timeout_ms=300_000)
                    samples[name, host.name].append(float(said) * 1000)
    return [
        row(name, samples[name, ended.name], samples[name, passed.name], size)
        for name, size in sizes.items()
    ]


def measure(node: Node, internet: Internet) -> Json:
    return {"tcp": measure_tcp(node, internet), "tls": measure_tls(node, internet)}


def print_report(report: Json) -> None:
    for kind, title, ours, beside in (
        ("tcp", "TCP", "sandbox", "node"),
        ("tls", "HTTPS from a sandbox", "TLS ended", "passed on"),
    ):
        print(f"\n{title:28}{ours:>20}{beside:>20}{'times as long':>15}")
        for each in report[kind]:
            cells = [
                f"{each[f'{side}mib_per_s']} MiB/s"
                if "mib_per_s" in each
                else f"{each[f'{side}p50_ms']:.1f} ms"
                for side in ("", "beside_")
            ]
            print(f"{each['measure']:28}{cells[0]:>20}{cells[1]:>20}{each['times_as_long']:15}")
