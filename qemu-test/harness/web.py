"""An HTTP/1.1 server that shows its app each request exactly as it arrived."""

import http.client
import io
import socket
from collections.abc import Callable, Iterator
from functools import cached_property

from harness.base import KIB


class Request:
    def __init__(self, connection: socket.socket, reader: io.BufferedReader, line: bytes) -> None:
        self.connection = connection
        self.reader = reader
        self.method, self.target, _ = line.decode("latin-1").split(" ")
        self.headers = http.client.parse_headers(reader)
        # The app clears it if it has taken the connection over, or ended the reply by closing.
        self.keep_alive = self.headers.get("Connection", "").lower() != "close"
        self._pieces = self._read_pieces()

    def _read(self, left: int) -> Iterator[bytes]:
        while left:
            if not (piece := self.reader.read1(min(left, 256 * KIB))):
                raise ConnectionError("the body was cut short")
            left -= len(piece)
            yield piece

    def _read_pieces(self) -> Iterator[bytes]:
        if self.headers.get("Expect", "").lower() == "100-continue":
            self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from self._read(int(self.headers.get("Content-Length", "0")))
            return
        while (line := self.reader.readline()) and (size := int(line.split(b";")[0], 16)):
            yield from self._read(size)
            self.reader.readline()
        if not line:
            raise ConnectionError("the body was cut short")
        http.client.parse_headers(self.reader)

    def pieces(self) -> Iterator[bytes]:
        """The body, as it comes."""
        return self._pieces

    @cached_property
    def body(self) -> bytes:
        """All of it that pieces() has not given."""
        return b"".join(self._pieces)

    def reply(
        self, body: bytes | str = b"", status: int = 200, headers: dict[str, str] | None = None
    ) -> None:
        """Reads the rest of the request first."""
        _ = self.body
        data = body.encode() if isinstance(body, str) else body
        fields = {"Content-Length": str(len(data))} | (headers or {})
        lines = [f"HTTP/1.1 {status} {http.client.responses[status]}"]
        lines += [f"{name}: {value}" for name, value in fields.items()]
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        self.connection.sendall(head + (b"" if self.method == "HEAD" else data))

    def ok(self) -> None:
        self.reply("ok\n")


App = Callable[[Request], object]


def serve_http(connection: socket.socket, app: App, seen: list[Request]) -> None:
    with connection.makefile("rb") as reader:
        while line := reader.readline().rstrip():
            request = Request(connection, reader, line)
            seen.append(request)
            app(request)
            if not request.keep_alive:
                break
