"""Long-lived sandboxes, over /v1."""

import http.client
import json
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

from harness.base import Json
from harness.certs import Identity
from harness.client import Client
from harness.node import Node


@dataclass
class Answer:
    """A reply of any type, or with no body."""

    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def error(self) -> tuple[int, Any]:
        return self.status, self.json.get("code")

    @property
    def message(self) -> str:
        return str(self.json["message"])

    def ok(self, status: int = 200) -> Any:
        """The JSON, or None if there is no body."""
        assert self.status == status, (self.status, self.body)
        return self.json if self.body else None


def call(
    client: Client,
    method: str,
    path: str,
    body: Json | bytes = b"",
    headers: dict[str, str] | None = None,
    /,
    **query: Any,
) -> Answer:
    """One exchange. A list in the query repeats its parameter."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    target = f"{path}?{urlencode(query, doseq=True)}" if query else path
    client.send(method, target, {"Content-Length": str(len(data))} | (headers or {}), data)
    response = client.begin_response()
    return Answer(response.status, response.headers, response.read())


class Sandbox:
    """`with Sandbox(node) as box:` makes one of tiny, on its own connection, and kills it."""

    def __init__(self, node: Node, identity: Identity | None = None, **fields: Any) -> None:
        client = node.client(identity=identity)
        created = call(client, "POST", "/v1/sandboxes", {"template": "tiny"} | fields)
        self._hold(node, identity, client, created.ok(201))

    @classmethod
    def existing(cls, node: Node, sandbox_id: str, identity: Identity | None = None) -> Self:
        """One that was forked or imported, or that an earlier boot of the node has left."""
        box, client = cls.__new__(cls), node.client(identity=identity)
        box._hold(node, identity, client, call(client, "GET", f"/v1/sandboxes/{sandbox_id}").ok())
        return box

    def _hold(self, node: Node, identity: Identity | None, client: Client, info: Json) -> None:
        self._node = node
        self._identity = identity
        self.client = client
        self.info: Json = info
        self.id: str = self.info["id"]
        self.path = f"/v1/sandboxes/{self.id}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The test may have left the connection in any state, or killed the sandbox itself."""
        self.reconnect()
        with self.client:
            assert self.call("DELETE").status in (204, 404)

    def reconnect(self) -> None:
        self.client.close()
        self.client = self._node.client(identity=self._identity)

    def call(
        self,
        method: str,
        route: str = "",
        body: Json | bytes = b"",
        headers: dict[str, str] | None = None,
        /,
        **query: Any,
    ) -> Answer:
        """The route follows the sandbox's own path: box.call("GET", "/files", path="/tmp/a")."""
        return call(self.client, method, self.path + route, body, headers, **query)

    def exec(self, **fields: Any) -> Json:
        result: Json = self.call("POST", "/exec", fields).ok()
        return result

    def messages(self) -> list[str]:
        """The text of each entry in its log."""
        return [entry["text"] for entry in self.call("GET", "/logs").ok()["entries"]]

    def sh(self, script: str, **fields: Any) -> Json:
        return self.exec(argv=["sh", "-c", script], **fields)

    def output(self, script: str, **fields: Any) -> str:
        """Runs a script that must succeed in every step and say nothing on stderr."""
        result = self.exec(argv=["sh", "-ec", script], **fields)
        assert (result["exit_code"], result["stderr"]) == (0, ""), result
        return str(result["stdout"])

    def state(self) -> str:
        return str(self.call("GET").ok()["state"])

    def pause(self, **fields: Any) -> Json:
        return dict(self.call("POST", "/pause", fields).ok())

    def resume(self, **fields: Any) -> Json:
        return dict(self.call("POST", "/resume", fields).ok())

    def checkpoint(self, **fields: Any) -> Json:
        return dict(self.call("POST", "/checkpoints", fields).ok(201))

    def rollback(self, checkpoint: str) -> Json:
        return dict(self.call("POST", "/rollback", {"checkpoint": checkpoint}).ok())

    def fork(self, count: int = 1, **fields: Any) -> list[Self]:
        """Every copy must start. Each is for a `with` of its own."""
        results = self.call("POST", "/fork", {"count": count} | fields).ok(201)["results"]
        assert all("sandbox" in result for result in results), results
        return [self.existing(self._node, r["sandbox"]["id"], self._identity) for r in results]

    def envd_headers(self, port: int = 49983) -> dict[str, str]:
        """What an SDK sends to E2B's data plane."""
        return {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": str(port),
            "X-Access-Token": self.info["access_token"],
        }
