"""What the holder of a minted key can do, in the same words for /v1 and for E2B's SDK."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import e2b

from harness import inside
from harness.base import DEADLINE_S, Json
from harness.certs import Identity
from harness.node import Node
from harness.sandbox import Answer, call
from harness.tunnel import Tunnel

LIFE_S = 300


class Stopped(Exception):
    """The node refused, or a command failed."""


def accepted(answer: Answer) -> Answer:
    if answer.status >= 400:
        raise Stopped(answer.body.decode())
    return answer


@dataclass
class Order:
    """For a sandbox. A secret goes to the first host of allow, and a volume is at /v."""

    template: str = "tiny"
    policy: Json | None = None
    allow: Sequence[str] = ()
    env: dict[str, str] = field(default_factory=dict)
    secret: str | None = None
    volume: str | None = None


class Door(ABC):
    """A sandbox is its id. Each call raises Stopped unless it succeeds."""

    sandboxes: str

    @abstractmethod
    def create(self, **order: Any) -> str: ...
    @abstractmethod
    def run(self, box: str, text: str, env: dict[str, str] | None = None) -> str:
        """Gives the text to a login shell, as the SDKs do. Returns its output."""

    @abstractmethod
    def feed(self, box: str, text: str, stdin: str) -> str: ...
    @abstractmethod
    def type(self, box: str, keys: str) -> str:
        """Into a terminal's shell, which the keys must end."""

    @abstractmethod
    def write(self, box: str, path: str, text: str) -> None: ...
    @abstractmethod
    def read(self, box: str, path: str) -> str: ...
    @abstractmethod
    def visit(self, box: str, port: int, path: str) -> str: ...
    @abstractmethod
    def set_timeout(self, box: str, seconds: int) -> None: ...
    @abstractmethod
    def set_network(self, box: str, allow: list[str]) -> None: ...
    @abstractmethod
    def fork(self, box: str) -> str: ...
    @abstractmethod
    def checkpoint(self, box: str) -> str:
        """Returns a template."""

    @abstractmethod
    def kill(self, box: str) -> None: ...
    @abstractmethod
    def body_of(self, order: Order) -> Json: ...
    @abstractmethod
    def close(self) -> None: ...

    def call_inside(self, box: str, method: str, path: str, body: Json | None = None) -> Answer:
        self.write(box, "/tmp/ask", inside.request(method, path, body, {}).decode())
        exchange = "nc kiln.internal 80 -e sh -c 'cat /tmp/ask; cat >/tmp/got' && cat /tmp/got"
        return accepted(inside.answer_of(self.run(box, exchange).encode()))

    def spawn(self, parent: str, **order: Any) -> str:
        """The parent makes a child, through this same API."""
        made = self.call_inside(parent, "POST", self.sandboxes, self.body_of(Order(**order))).json
        return str(made.get("id") or made["sandboxID"])


class V1(Door):
    sandboxes = "/v1/sandboxes"

    def __init__(self, node: Node, identity: Identity, key: str) -> None:
        self._connect = partial(node.client, identity=identity)
        self._client, self._key = self._connect(), key
        self._shells: dict[str, str] = {}

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, body: Json | bytes = b"", /, **query: Any) -> Answer:
        answer = call(self._client, method, path, body, {"X-API-Key": self._key}, **query)
        if answer.headers["Connection"] == "close":
            self._client.close()
            self._client = self._connect()
        return accepted(answer)

    def _on(
        self, box: str, method: str, route: str, body: Json | bytes = b"", **query: Any
    ) -> Answer:
        return self.call(method, f"{self.sandboxes}/{box}{route}", body, **query)

    def body_of(self, order: Order) -> Json:
        return {
            "template": order.template,
            "policy": order.policy,
            "env": order.env,
            "network": {"allow": list(order.allow)},
            "secrets": [order.secret] if order.secret else None,
            "volumes": [{"name": order.volume, "path": "/v"}] if order.volume else None,
        }

    def create(self, **order: Any) -> str:
        made = self.call("POST", self.sandboxes, self.body_of(Order(**order))).json
        self._shells[made["id"]] = "bash" if made["template"] == "base" else "sh"
        return str(made["id"])

    def _exec(self, box: str, **fields: Any) -> str:
        result = self._on(box, "POST", "/exec", fields).json
        if result["exit_code"] != 0:
            raise Stopped(result["stderr"] + json.dumps(result["denied"]))
        return str(result["stdout"])

    def run(self, box: str, text: str, env: dict[str, str] | None = None) -> str:
        shell = self._shells.get(box, "sh")
        return self._exec(box, argv=[f"/bin/{shell}", "-l", "-c", text], env=env)

    def feed(self, box: str, text: str, stdin: str) -> str:
        return self._exec(box, argv=text.split(), stdin=stdin)

    def type(self, box: str, keys: str) -> str:
        return self._exec(box, argv=["sh"], terminal={"cols": 80, "rows": 24}, stdin=keys)

    def write(self, box: str, path: str, text: str) -> None:
        self._on(box, "PUT", "/files", text.encode(), path=path)

    def read(self, box: str, path: str) -> str:
        return self._on(box, "GET", "/files", path=path).body.decode()

    def visit(self, box: str, port: int, path: str) -> str:
        return self._on(box, "GET", f"/ports/{port}{path}").body.decode()

    def set_timeout(self, box: str, seconds: int) -> None:
        self._on(box, "POST", "/timeout", {"timeout_ms": seconds * 1000})

    def set_network(self, box: str, allow: list[str]) -> None:
        self._on(box, "PUT", "/network", {"allow": allow})

    def fork(self, box: str) -> str:
        return str(self._on(box, "POST", "/fork", {}).json["results"][0]["sandbox"]["id"])

    def checkpoint(self, box: str) -> str:
        return str(self._on(box, "POST", "/checkpoints", {}).json["id"])

    def kill(self, box: str) -> None:
        self._on(box, "DELETE", "")


class Sdk(Door):
    """The process's E2B variables must point at the tunnel."""

    sandboxes = "/sandboxes"

    def __init__(self, tunnel: Tunnel, key: str) -> None:
        self._tunnel, self._key = tunnel, key
        self._known: dict[str, e2b.Sandbox] = {}

    def close(self) -> None:
        self._known.clear()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (e2b.SandboxException, e2b.AuthenticationException) as error:
            raise Stopped(str(error)) from error

    @contextmanager
    def _on(self, box: str) -> Iterator[e2b.Sandbox]:
        with self._translated():
            if box not in self._known:
                self._known[box] = e2b.Sandbox.connect(box, api_key=self._key)
            yield self._known[box]

    def _note(self, sandbox: e2b.Sandbox) -> str:
        self._known[sandbox.sandbox_id] = sandbox
        return sandbox.sandbox_id

    @staticmethod
    def _metadata(order: Order) -> dict[str, str]:
        return {"kiln.policy": json.dumps(order.policy)} if order.policy else {}

    def body_of(self, order: Order) -> Json:
        return {
            "templateID": order.template,
            "timeout": LIFE_S,
            "metadata": self._metadata(order),
            "network": {"allowOut": list(order.allow)},
        }

    def create(self, **fields: Any) -> str:
        order = Order(**fields)
        network: Any = {"allow_out": list(order.allow)}
        if order.secret:
            headers = {"Authorization": f"${{e2b.secrets.{order.secret}}}"}
            network["rules"] = {order.allow[0]: [{"transform": {"headers": headers}}]}
        with self._translated():
            return self._note(
                e2b.Sandbox.create(
                    order.template,
                    metadata=self._metadata(order),
                    envs=order.env,
                    network=network,
                    volume_mounts={"/v": order.volume} if order.volume else None,
                    api_key=self._key,
                )
            )

    def run(self, box: str, text: str, env: dict[str, str] | None = None) -> str:
        with self._on(box) as sandbox:
            return sandbox.commands.run(text, envs=env, timeout=DEADLINE_S).stdout

    def feed(self, box: str, text: str, stdin: str) -> str:
        with self._on(box) as sandbox:
            handle = sandbox.commands.run(text, background=True, stdin=True)
            sandbox.commands.send_stdin(handle.pid, stdin)
            sandbox.commands.close_stdin(handle.pid)
            return handle.wait().stdout

    def type(self, box: str, keys: str) -> str:
        with self._on(box) as sandbox:
            terminal = sandbox.pty.create(e2b.PtySize(rows=24, cols=80))
            sandbox.pty.send_stdin(terminal.pid, keys.encode())
            return b"".join(shown or b"" for _, _, shown in terminal).decode()

    def write(self, box: str, path: str, text: str) -> None:
        with self._on(box) as sandbox:
            sandbox.files.write(path, text)

    def read(self, box: str, path: str) -> str:
        with self._on(box) as sandbox:
            return sandbox.files.read(path)

    def visit(self, box: str, port: int, path: str) -> str:
        with self._on(box) as sandbox:
            headers = {
                "E2b-Sandbox-Id": box,
                "E2b-Sandbox-Port": str(port),
                "E2b-Traffic-Access-Token": sandbox.traffic_access_token or "",
                "X-Access-Token": sandbox._envd_access_token or "",
            }
        return accepted(self._tunnel.ask("GET", path, headers)).body.decode()

    def set_timeout(self, box: str, seconds: int) -> None:
        with self._on(box) as sandbox:
            sandbox.set_timeout(seconds)

    def set_network(self, box: str, allow: list[str]) -> None:
        with self._on(box) as sandbox:
            sandbox.update_network({"allow_out": allow})

    def fork(self, box: str) -> str:
        with self._on(box) as sandbox:
            (copy,) = sandbox.fork()
        assert isinstance(copy, e2b.Sandbox), copy
        return self._note(copy)

    def checkpoint(self, box: str) -> str:
        with self._on(box) as sandbox:
            return sandbox.create_snapshot().snapshot_id

    def kill(self, box: str) -> None:
        with self._translated():
            if not e2b.Sandbox.kill(box, api_key=self._key):
                raise Stopped("not found")
