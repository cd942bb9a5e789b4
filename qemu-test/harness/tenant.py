"""A tenant of a test's own."""

import secrets
from pathlib import Path
from typing import Any

from harness.base import Json
from harness.certs import Identity, issue
from harness.client import Client
from harness.node import Node
from harness.sandbox import Answer, Sandbox, call
from harness.stored import erase

KINDS = ("paused", "checkpoints", "volumes")


class Tenant:
    """Its certificate has the role client. Closing it erases it."""

    def __init__(self, node: Node, directory: Path, name: str | None = None) -> None:
        self.node, self.name = node, name or f"t{secrets.token_hex(4)}"
        self.directory = directory
        self.identity = self.certify("client", "a")

    def certify(self, role: str, name: str | None = None) -> Identity:
        """Another certificate of the tenant's, named for its role unless a name is given."""
        subject = f"/O={self.name}/OU={role}/CN={name or role}"
        return issue(self.directory, self.node.authority, subject)

    def close(self) -> None:
        with self.client() as client:
            erase(client, self.name)

    def client(self, role: str | None = None, name: str | None = None) -> Client:
        """With a role, such as approver or auditor, it has a new certificate."""
        return self.node.client(identity=self.certify(role, name) if role else self.identity)

    def call(self, *words: Any, **query: Any) -> Answer:
        with self.client() as client:
            return call(client, *words, **query)

    def sandbox(self, **fields: Any) -> Sandbox:
        return Sandbox(self.node, self.identity, **fields)

    def usage(self) -> Json:
        (own,) = self.call("GET", "/v1/storage").ok()["tenants"]
        assert own["tenant"] == self.name
        return dict(own)

    def counts(self) -> list[int]:
        own = self.usage()
        return [own[kind]["count"] for kind in KINDS]
