"""Changing the configuration of a live node, over /v1."""

import json
from typing import Any

from harness.base import wait_for
from harness.client import Client, Reply


def in_force(client: Client) -> str:
    return str(client.request("GET", "/v1/node/config").ok()["config"])


def put(client: Client, text: str, **fields: Any) -> Reply:
    return client.request("PUT", "/v1/node/config", json.dumps({"config": text} | fields).encode())


def confirm(client: Client, trial: str) -> Reply:
    """Waits while the node is still putting it into force."""
    body = json.dumps({"id": trial}).encode()

    def answer() -> Reply | None:
        reply = client.request("POST", "/v1/node/config/confirm", body)
        return None if reply.status == 503 else reply

    return wait_for(answer, "the configuration to come into force")


def apply(client: Client, text: str) -> None:
    confirm(client, put(client, text).ok()["id"]).ok()
