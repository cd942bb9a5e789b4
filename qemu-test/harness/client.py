"""A client of the node's API, on one connection that it keeps open."""

import base64
import http.client
import json
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.base import DEADLINE_S, Json, wait_for
from harness.certs import Identity

NDJSON = "application/x-ndjson"


def packed(data: bytes) -> Json:
    return {"base64": base64.b64encode(data).decode()}


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def tls_context(ca: Path, identity: Identity | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    json: Json

    @property
    def error(self) -> tuple[int, str | None]:
        return self.status, self.json.get("code")

    @property
    def message(self) -> str:
        return str(self.json["message"])

    def ok(self) -> Json:
        assert self.status == 200, (self.status, self.json)
        return self.json


class Client:
    """It never reconnects, so each use after the first also tests keep-alive."""

    def __init__(self, port: int, context: ssl.SSLContext, template: str | None = None) -> None:
        """Runs use template unless they name another."""
        self.template = template
        self._response: http.client.HTTPResponse | None = None
        with socket.create_connection(("127.0.0.1", port), DEADLINE_S) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket = context.wrap_socket(plain, server_hostname="127.0.0.1")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._response:
            self._response.close()
        self.socket.close()

    def send(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> None:
        lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode() + body)

    def begin_response(self) -> http.client.HTTPResponse:
        self._response = http.client.HTTPResponse(self.socket)
        self._response.begin()
        return self._response

    def receive(self) -> Reply:
        response = self.begin_response()
        assert response.headers.get_content_type() == "application/json", response.headers
        return Reply(response.status, response.headers, json.loads(response.read()))

    def request(
        self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Reply:
        self.send(method, path, {"Content-Length": str(len(body))} | (headers or {}), body)
        return self.receive()

    def status(self) -> Json:
        return self.request("GET", "/v1/node").ok()

    def templates(self) -> dict[str, Json]:
        return {template["name"]: template for template in self.status()["templates"]}

    def settle(self, busy: int = 0) -> Json:
        """Waits until there are the warm slots, so many busy and no others. Returns the status."""
        status: Json = {}

        def settled() -> Json | None:
            nonlocal status
            status = self.status()
            at_rest = all(
                0 <= t["slots"]["warm"] - t["warm_target"] <= t.get("warm_extra", 0)
                for t in status["templates"]
            )
            at_rest &= status["slots"] == status["slots"] | {
                "warming": 0,
                "busy": busy,
                "ending": 0,
            }
            return status if at_rest and status["queued"] == 0 else None

        try:
            return wait_for(settled, "the pool to settle")
        except TimeoutError as error:
            error.add_note(f"the last status: {status}")
            raise

    def body(self, **fields: Any) -> bytes:
        return json.dumps({"template": self.template} | fields, ensure_ascii=False).encode()

    def submit(self, headers: dict[str, str] | None = None, **fields: Any) -> None:
        """Sends a run and leaves its reply for receive()."""
        body = self.body(**fields)
        self.send("POST", "/v1/run", {"Content-Length": str(len(body))} | (headers or {}), body)

    def post(self, **fields: Any) -> Reply:
        self.submit(**fields)
        return self.receive()

    def run(self, **fields: Any) -> Json:
        return self.post(**fields).ok()

    def sh(self, script: str, **fields: Any) -> Json:
        return self.run(argv=["sh", "-c", script], **fields)

    def output(self, script: str, **fields: Any) -> str:
        """Runs a script that must succeed in every step and say nothing on stderr."""
        result = self.run(argv=["sh", "-ec", script], **fields)
        assert (result["exit_code"], result["stderr"]) == (0, ""), result
        return str(result["stdout"])

    def stream(self, **fields: Any) -> "Stream":
        """A whole request, with its reply in lines."""
        self.submit({"Accept": NDJSON}, **fields)
        return Stream(self)

    def duplex(self, **fields: Any) -> "Stream":
        """A request that stays open for input, with its reply in lines."""
        headers = {"Accept": NDJSON, "Content-Type": NDJSON, "Transfer-Encoding": "chunked"}
        self.send("POST", "/v1/run", headers, chunk(self.body(**fields) + b"\n"))
        return Stream(self)

    def shell(self, **fields: Any) -> "Stream":
        """A sandbox that lives until finish(), and takes commands by ask()."""
        return self.duplex(argv=["sh"], timeout_ms=600_000, **fields)


class Stream:
    """A run that has been given its sandbox."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._response = client.begin_response()
        self._unread = ""
        assert self._response.status == 200, (self._response.status, self._response.read())
        assert self._response.headers.get_content_type() == NDJSON
        self.start = next(self)
        assert self.start["type"] == "start", self.start

    def __iter__(self) -> Iterator[Json]:
        return self

    def __next__(self) -> Json:
        line = self._response.readline()
        if not line:
            raise StopIteration
        event: Json = json.loads(line)
        return event

    def write(self, stdin: str | Json) -> None:
        self._client.socket.sendall(chunk(json.dumps({"stdin": stdin}).encode() + b"\n"))

    def close_stdin(self) -> None:
        self._client.socket.sendall(chunk(b""))

    def read_line(self) -> str:
        """The next line of stdout, which must come before any other event."""
        while "\n" not in self._unread:
            event = next(self)
            assert event["type"] == "stdout", event
            self._unread += event["data"]
        line, self._unread = self._unread.split("\n", 1)
        return line

    def ask(self, line: str) -> str:
        self.write(line + "\n")
        return self.read_line()

    def finish(self) -> Json:
        """Closes stdin, and returns the last event."""
        self.close_stdin()
        return list(self)[-1]


def joined(events: list[Json], kind: str = "stdout") -> str:
    return "".join(event["data"] for event in events if event["type"] == kind)
