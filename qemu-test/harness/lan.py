"""A switch between a machine's cards and tap devices of the private namespace, and its servers."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from harness import config
from harness.base import DEADLINE_S, KIB, SBIN, ip, require_isolation, wait_for
from harness.client import Client, tls_context
from harness.machine import QUICK, Machine

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
TAGGED, SLOW_PROTOCOLS = b"\x81\x00", b"\x88\x09"
SWITCH_MAC = bytes.fromhex("020000000001")
NTP_EPOCH_S = 2_208_988_800


def mac(card: int) -> str:
    return f"52:54:00:ab:cd:{card:02x}"


@dataclass(frozen=True)
class Frame:
    card: int
    vlan: int
    data: bytes


def _lacp_answer(request: bytes, card: int) -> bytes:
    """From a partner that is active, in step, collecting and distributing (IEEE 802.1AX)."""
    actor = struct.pack("!BBH6sHHHB3x", 1, 20, 1, SWITCH_MAC, 1, 1, card + 1, 0x3F)
    partner = b"\x02\x14" + request[18:36]
    head = request[:6] + SWITCH_MAC + SLOW_PROTOCOLS + b"\x01\x01"
    return (head + actor + partner + b"\x03\x10").ljust(124, b"\0")


class Lan:
    """What a card sends goes to the tap of its VLAN, and what a tap sends goes to every card."""

    def __init__(self, machine: Machine, cards: int = 1, vlans: tuple[int, ...] = (0,)) -> None:
        """The taps are lan0 for untagged frames, and lanN for VLAN N."""
        require_isolation()
        self.machine = machine
        self.sent: list[Frame] = []
        self._stack = ExitStack()
        self._cards = [self._open_card(card) for card in range(cards)]
        self._taps = {vlan: self._open_tap(f"lan{vlan}") for vlan in vlans}
        self._stop = threading.Event()
        switch = threading.Thread(target=self._switch)
        switch.start()
        self._stack.callback(switch.join)
        self._stack.callback(self._stop.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _open_card(self, card: int) -> socket.socket:
        end = self._stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        end.bind(str(self.machine.dir / f"switch{card}"))
        end.setblocking(False)
        return end

    def _open_tap(self, name: str) -> int:
        tap = os.open("/dev/net/tun", os.O_RDWR)
        self._stack.callback(os.close, tap)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
        ip(f"link set {name} up")
        return tap

    def cable(self, card: int) -> list[str]:
        ends = f"local.type=unix,local.path=card{card},remote.type=unix,remote.path=switch{card}"
        return ["-netdev", f"dgram,id=cable{card},{ends}"]

    def card(self, card: int) -> list[str]:
        """QEMU's options for a card on its cable. 802.3ad needs to know its speed."""
        device = f"id=card{card},netdev=cable{card},mac={mac(card)},speed=1000,duplex=full"
        return [*self.cable(card), "-device", f"virtio-net-pci,romfile=,{device}"]

    def set_link(self, card: int, up: bool) -> None:
        self.machine.qmp("set_link", name=f"card{card}", up=up)

    def _to_card(self, card: int, frame: bytes) -> None:
        try:
            self._cards[card].sendto(frame, str(self.machine.dir / f"card{card}"))
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            return  # Lost, as on any cable whose other end is off or busy.

    def _from_card(self, card: int, frame: bytes) -> None:
        vlan = 0
        if frame[12:14] == TAGGED:
            vlan, frame = int.from_bytes(frame[14:16]) & 0xFFF, frame[:12] + frame[16:]
        self.sent.append(Frame(card, vlan, frame))
        if frame[12:14] == SLOW_PROTOCOLS:
            self._to_card(card, _lacp_answer(frame, card))
        elif vlan in self._taps:
            os.write(self._taps[vlan], frame)

    def _switch(self) -> None:
        while not self._stop.is_set():
            ends = [*(card.fileno() for card in self._cards), *self._taps.values()]
            ready = select.select(ends, [], [], 0.2)[0]
            for card, end in enumerate(self._cards):
                if end.fileno() in ready:
                    self._from_card(card, end.recv(64 * KIB))
            for vlan, tap in self._taps.items():
                if tap in ready:
                    frame = os.read(tap, 64 * KIB)
                    tag = TAGGED + vlan.to_bytes(2) if vlan else b""
                    for card in range(len(self._cards)):
                        self._to_card(card, frame[:12] + tag + frame[12:])

    def dnsmasq(self, *options: str) -> "Dnsmasq":
        server = Dnsmasq(self.machine, options)
        self._stack.callback(server.stop)
        wait_for(lambda: "started" in server.log(), f"dnsmasq to start: {options}", 20)
        return server

    def time_server(self, address: str, ahead_s: float) -> list[str]:
        """Returns a list that grows by the address of each client that asks."""
        end = self._stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        end.bind((address, 123))
        askers: list[str] = []
        stop = threading.Event()

        def serve() -> None:
            while not stop.is_set():
                if select.select([end], [], [], 0.2)[0]:
                    request, asker = end.recvfrom(KIB)
                    now = int((time.time() + ahead_s + NTP_EPOCH_S) * 2**32).to_bytes(8)
                    head = struct.pack("!BBbb8x4s", 0x24, 1, 4, -20, b"TEST")
                    end.sendto(head + now + request[40:48] + now + now, asker)
                    askers.append(asker[0])

        thread = threading.Thread(target=serve)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stop.set)
        return askers

    def web_server(self, address: str, handler: type[BaseHTTPRequestHandler]) -> None:
        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

            def server_bind(self) -> None:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self.socket.bind(self.server_address)  # The base class would look up a name.

        server = self._stack.enter_context(Server((address, 80), handler))
        threading.Thread(target=server.serve_forever).start()
        self._stack.callback(server.shutdown)


class Dnsmasq:
    """DHCP, router advertisements and DNS. It knows only the names that it is given."""

    def __init__(self, machine: Machine, options: tuple[str, ...]) -> None:
        self._log = machine.dir / "dnsmasq.log"
        alone = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --leasefile-ro"
        serving = "--interface=lan* --no-ping --log-queries --log-facility=-"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["dnsmasq", *alone.split(), *serving.split(), *options],
                env=SBIN,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def log(self) -> str:
        return self._log.read_text()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


class LanClient(Client):
    """Reaches a machine that was given its identity at one of its own addresses."""

    def __init__(self, machine: Machine, address: str) -> None:
        self.template = "tiny"
        self._response = None
        context = tls_context(machine.authority.cert, machine.identity)
        with socket.create_connection((address, 8443), DEADLINE_S) as plain:
            self.socket = context.wrap_socket(plain, server_hostname="127.0.0.1")


def addresses(client: Client) -> set[tuple[str, str]]:
    """Each interface and address of the node's status, but for the link-local ones."""
    listed = client.status()["network"]["addresses"]
    return {(a["interface"], a["address"]) for a in listed if not a["address"].startswith("fe80")}


def propose(client: Client, network: str, revert_after_s: int = 600) -> str:
    """Puts a configuration with this network section on trial, and returns its id."""
    return str(config.put(client, QUICK + network, revert_after_s=revert_after_s).ok()["id"])


def apply(client: Client, network: str) -> None:
    config.confirm(client, propose(client, network)).ok()
