"""Commands in a long-lived sandbox: /v1's streams, and E2B's process.Process with no SDK."""

import base64
import json
import struct
from collections.abc import Iterator
from typing import Any, Self

from harness.base import Json
from harness.client import NDJSON, Client, Stream, chunk
from harness.sandbox import Answer, Sandbox, call

SERVICE = "/process.Process/"
CONNECT = {"Content-Type": "application/connect+json"}


def exec_stream(client: Client, box: Sandbox, **fields: Any) -> Stream:
    """An exec that stays open for input, with its reply in lines."""
    headers = {"Accept": NDJSON, "Content-Type": NDJSON, "Transfer-Encoding": "chunked"}
    client.send("POST", f"{box.path}/exec", headers, chunk(json.dumps(fields).encode() + b"\n"))
    return Stream(client)


def attach(client: Client, box: Sandbox, pid: int, query: str = "") -> Stream:
    client.send("GET", f"{box.path}/processes/{pid}/output?{query}", {})
    return Stream(client)


def background(box: Sandbox, script: str, **fields: Any) -> int:
    return int(box.sh(script, background=True, **fields)["pid"])


def frame(message: Json) -> bytes:
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def rpc(box: Sandbox, method: str, **message: Any) -> Answer:
    return call(box.client, "POST", SERVICE + method, message, box.envd_headers())


class Events:
    """The reply to a streaming method. Iterating gives its messages, and then sets trailer."""

    def __init__(
        self,
        client: Client,
        box: Sandbox,
        method: str,
        *messages: Json,
        headers: dict[str, str] | None = None,
    ) -> None:
        body = b"".join(map(frame, messages))
        head = CONNECT | box.envd_headers() | {"Content-Length": str(len(body))} | (headers or {})
        client.send("POST", SERVICE + method, head, body)
        self._response = client.begin_response()
        assert self._response.status == 200, self._response.read()
        self.trailer: Json = {}
        self.end: Json = {}
        self.output = {"stdout": b"", "stderr": b"", "pty": b""}

    def __iter__(self) -> Iterator[Json]:
        return self

    def __next__(self) -> Json:
        flag, length = struct.unpack(">BI", self._response.read(5))
        message: Json = json.loads(self._response.read(length))
        if flag == 2:
            self.trailer = message
            assert self._response.read() == b""
            raise StopIteration
        event: Json = message.get("event", message)
        for stream, data in event.get("data", {}).items():
            self.output[stream] += base64.b64decode(data)
        self.end = event.get("end", self.end)
        return event

    def pid(self) -> int:
        return int(next(self)["start"]["pid"])

    def until(self, text: bytes, stream: str = "stdout") -> None:
        while text not in self.output[stream]:
            next(self)

    def finish(self) -> Self:
        list(self)
        return self


def start(
    client: Client, box: Sandbox, script: str, headers: dict[str, str] | None = None, **more: Any
) -> Events:
    config = {"cmd": "sh", "args": ["-c", script]} | more.pop("config", {})
    return Events(client, box, "Start", {"process": config} | more, headers=headers)
