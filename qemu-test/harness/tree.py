"""The tree stream of a volume's push and pull, written from docs/volumes.md."""

import base64
import io
import json
from typing import Any

from harness.base import Json
from harness.client import Client, packed
from harness.sandbox import Answer, call


def line(**fields: Any) -> bytes:
    """A path or a target that is given as bytes goes as base64."""
    plain = {name: packed(v) if isinstance(v, bytes) else v for name, v in fields.items()}
    return json.dumps(plain).encode() + b"\n"


def file(path: str | bytes, data: bytes, **fields: Any) -> bytes:
    return line(path=path, type="file", size=len(data), **fields) + data


def stream(*entries: bytes) -> bytes:
    return b"".join(entries) + line(type="end", entries=len(entries))


def push(client: Client, name: str, *entries: bytes, **query: Any) -> Answer:
    """A refusal may come before all is sent, and then closes the connection."""
    return call(client, "PATCH", f"/v1/volumes/{name}/tree", stream(*entries), **query)


def pull(client: Client, name: str, contents: bool = True) -> tuple[dict[Any, Json], Json]:
    """The entries by path, each file with its `data`, and the end mark."""
    answer = call(client, "GET", f"/v1/volumes/{name}/tree", contents=json.dumps(contents))
    assert answer.status == 200, (answer.status, answer.body)
    body, entries = io.BytesIO(answer.body), {}
    while (entry := json.loads(body.readline()))["type"] != "end":
        path = entry.pop("path")
        if contents and entry["type"] == "file":
            entry["data"] = body.read(entry["size"])
        entries[base64.b64decode(path["base64"]) if isinstance(path, dict) else path] = entry
    assert (entry["entries"], body.read()) == (len(entries), b"")
    return entries, entry
