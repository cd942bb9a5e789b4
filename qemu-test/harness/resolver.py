"""A DNS server, over UDP and TCP, that notes every question."""

import ipaddress
import socketserver
import struct
import threading
from contextlib import ExitStack
from typing import Any, Self

A, MX, TXT, AAAA = 1, 15, 16, 28
ANSWER, TRUNCATED, NO_SUCH_NAME = 0x8180, 0x0200, 3
HEADER_BYTES, UDP_BYTES_MAX = 12, 512
POINTER_TO_QUESTION = b"\xc0\x0c"


def encode_name(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"


class Resolver:
    def __init__(self, address: str) -> None:
        self.addresses: dict[str, list[str]] = {}
        # The data of other records, by name and type.
        self.records: dict[tuple[str, int], list[bytes]] = {}
        self.ttl_s = 60
        self.asked: list[str] = []
        self._address = address
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        answer = self._answer

        class Datagram(socketserver.DatagramRequestHandler):
            def handle(self) -> None:
                self.wfile.write(answer(self.rfile.read(), UDP_BYTES_MAX))

        class Stream(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                while length := self.rfile.read(2):
                    reply = answer(self.rfile.read(int.from_bytes(length)), 0xFFFF)
                    self.wfile.write(len(reply).to_bytes(2) + reply)

        class StreamServer(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        for kind, handler in ((socketserver.UDPServer, Datagram), (StreamServer, Stream)):
            server = self._stack.enter_context(kind((self._address, 53), handler))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self._stack.callback(server.shutdown)
        return self

    def __exit__(self, *_: Any) -> None:
        self._stack.close()

    def clear(self) -> None:
        self.addresses.clear()
        self.records.clear()
        self.asked.clear()
        self.ttl_s = 60

    def _answer(self, query: bytes, bytes_max: int) -> bytes:
        labels, at = [], HEADER_BYTES
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels).lower(), int.from_bytes(query[at + 1 : at + 3])
        self.asked.append(name)

        packed = [ipaddress.ip_address(each).packed for each in self.addresses.get(name, [])]
        found = [each for each in packed if len(each) == {A: 4, AAAA: 16}.get(kind)]
        found += self.records.get((name, kind), [])
        known = name in self.addresses or any(name == key[0] for key in self.records)
        flags = ANSWER if known else ANSWER | NO_SUCH_NAME
        records = b"".join(
            POINTER_TO_QUESTION + struct.pack("!HHIH", kind, 1, self.ttl_s, len(data)) + data
            for data in found
        )
        if at + 5 + len(records) > bytes_max:
            flags, found, records = flags | TRUNCATED, [], b""
        head = query[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0)
        return head + query[HEADER_BYTES : at + 5] + records
