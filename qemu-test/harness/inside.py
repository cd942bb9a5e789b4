"""Requests that a sandbox makes of its node, at kiln.internal."""

import base64
import http.client
import io
import json

from harness.base import Json
from harness.client import packed
from harness.sandbox import Answer, Sandbox

# It keeps its half open until the node has answered, or the node would take it to have gone.
EXCHANGE = 'f=$(mktemp); cat >$f; nc kiln.internal 80 -e sh -c "cat $f; cat >$f" && cat $f'


def request(method: str, path: str, body: Json | None, headers: dict[str, str]) -> bytes:
    data = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": "kiln.internal", "Connection": "close", "Content-Length": len(data)} | headers
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data


def answer_of(reply: bytes) -> Answer:
    rest = io.BytesIO(reply)
    status = int(rest.readline().split()[1])
    headers = http.client.parse_headers(rest)
    if headers["Transfer-Encoding"] != "chunked":
        return Answer(status, headers, rest.read())
    body = b""
    while size := int(rest.readline(), 16):
        body += rest.read(size + 2)[:-2]
    return Answer(status, headers, body)


def call_inside(
    box: Sandbox,
    method: str,
    path: str,
    body: Json | None = None,
    headers: dict[str, str] | None = None,
) -> Answer:
    """For a sandbox with BusyBox. If it cannot connect, that is a ConnectionError that says why."""
    stdin = packed(request(method, path, body, headers or {}))
    result = box.sh(EXCHANGE, stdin=stdin, output_encoding="base64")
    if result["exit_code"] != 0:
        raise ConnectionError(result["denied"], base64.b64decode(result["stderr"]))
    return answer_of(base64.b64decode(result["stdout"]))


def make_child(parent: Sandbox, **fields: object) -> Json:
    order: Json = {"template": "tiny", **fields}
    return dict(call_inside(parent, "POST", "/v1/sandboxes", order).ok(201))
