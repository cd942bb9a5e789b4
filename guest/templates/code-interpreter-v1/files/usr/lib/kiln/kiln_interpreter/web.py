"""HTTP/1.1, by h11. A request whose client leaves is cancelled."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from http import HTTPStatus
from typing import cast

import h11

from kiln_interpreter import limits

TEXT = "text/plain; charset=utf-8"


class Refusal(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.status = status


@dataclass
class Request:
    method: str
    path: str
    body: bytearray


class Connection(asyncio.Protocol):
    def __init__(self, handle: Callable[[Request, "Connection"], Coroutine[None, None, None]]):
        self.handle = handle
        self.http = h11.Connection(h11.SERVER)
        self.request = Request("", "", bytearray())
        self.task: asyncio.Task[None] | None = None
        self.unsent: list[bytes] = []
        self.ahead_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self.task:
            self.task.cancel()

    def eof_received(self) -> None:
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self.http.receive_data(data)
        self.ahead_bytes = self.ahead_bytes + len(data) if self.task else 0
        if self.ahead_bytes > limits.REQUEST_BYTES:
            self.transport.abort()
        self.advance()

    def advance(self) -> None:
        try:
            while not self.task and not self.transport.is_closing():
                event = self.http.next_event()
                if event is h11.NEED_DATA:
                    return
                self.take(event)
        except h11.RemoteProtocolError as error:
            self.reply(error.error_status_hint, f"this is not valid HTTP: {error}")
            self.flush()
            self.transport.close()

    def take(self, event: object) -> None:
        if isinstance(event, h11.Request):
            path = event.target.decode("latin-1").partition("?")[0]
            self.request = Request(event.method.decode(), path, bytearray())
            if self.http.they_are_waiting_for_100_continue:
                self.send(h11.InformationalResponse(status_code=100, headers=[]))
        elif isinstance(event, h11.Data):
            # The rest of one that is too long is read and dropped, so that the refusal arrives.
            if len(self.request.body) <= limits.REQUEST_BYTES:
                self.request.body += event.data
        elif isinstance(event, h11.EndOfMessage):
            self.task = asyncio.create_task(self.answer())

    async def answer(self) -> None:
        try:
            if len(self.request.body) > limits.REQUEST_BYTES:
                raise Refusal(413, f"the request is over {limits.REQUEST_BYTES} bytes")
            await self.handle(self.request, self)
        except Refusal as refusal:
            self.reply(refusal.status, str(refusal))
        finally:
            self.flush()
            self.task = None
            if self.http.our_state is not h11.DONE:
                self.transport.close()
        if not self.transport.is_closing():
            self.http.start_next_cycle()
            self.advance()

    def send(self, event: h11.Event) -> None:
        """What is sent in one turn of the loop leaves together."""
        if not self.unsent:
            asyncio.get_running_loop().call_soon(self.flush)
        self.unsent.append(self.http.send(event) or b"")

    def flush(self) -> None:
        if self.unsent and not self.transport.is_closing():
            self.transport.write(b"".join(self.unsent))
        self.unsent.clear()

    def begin(self, status: int, content_type: str, length: int | None = None) -> None:
        headers = [("Content-Type", content_type)]
        if length is not None:
            headers.append(("Content-Length", str(length)))
        reason = HTTPStatus(status).phrase
        self.send(h11.Response(status_code=status, reason=reason, headers=headers))

    def write(self, data: bytes) -> None:
        """It never waits: the limits of a cell bound what a slow client leaves here."""
        self.send(h11.Data(data))

    def end(self) -> None:
        self.send(h11.EndOfMessage())

    def reply(self, status: int, text: str, content_type: str = TEXT) -> None:
        body = text.encode(errors="replace")
        self.begin(status, content_type, len(body))
        if self.request.method != "HEAD":
            self.write(body)
        self.end()

    def reply_json(self, value: object) -> None:
        self.reply(200, json.dumps(value), "application/json")
