"""The far ends of a node's syslog and webhook."""

import base64
import hmac
import json
import secrets
import socket
from dataclasses import dataclass, field

from harness.base import Json
from harness.web import Request


@dataclass
class Collector:
    """Give serve to Host.tcp()."""

    messages: list[bytes] = field(default_factory=list)

    def serve(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as reader:
            while length := b"".join(iter(lambda: reader.read(1).strip(), b"")):
                self.messages.append(reader.read(int(length)))

    def numbers(self) -> list[int]:
        return [json.loads(message.split(b" ", 7)[7])["seq"] for message in self.messages]


@dataclass
class Webhook:
    """Give app to Host.https(). It answers with each of statuses in turn, and then with 204."""

    key: bytes = field(default_factory=lambda: secrets.token_bytes(32))
    statuses: list[int] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)

    @property
    def secret(self) -> str:
        return "whsec_" + base64.b64encode(self.key).decode()

    def is_signed(self, request: Request) -> bool:
        headers = request.headers
        text = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.".encode() + request.body
        signature = base64.b64encode(hmac.digest(self.key, text, "sha256")).decode()
        return bool(headers["Webhook-Signature"] == f"v1,{signature}")

    def app(self, request: Request) -> None:
        status = self.statuses.pop(0) if self.statuses else 204 if self.is_signed(request) else 401
        if status == 204:
            self.events.append(json.loads(request.body))
        request.reply(status=status)

    def announced(self) -> list[str]:
        return [event["data"]["approval"] for event in self.events]
