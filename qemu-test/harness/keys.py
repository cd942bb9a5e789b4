"""Minted keys."""

from typing import Any

from harness.base import Json
from harness.client import Client
from harness.sandbox import call


def mint(client: Client, parent: Json | None = None, **fields: Any) -> Json:
    """It has the key's id and text. With a parent, that key mints it."""
    return dict(call(client, "POST", "/v1/keys", fields, shown(parent) if parent else {}).ok(201))


def shown(key: Json) -> dict[str, str]:
    return {"X-API-Key": key["key"]}


def revoke(client: Client, key: Json) -> None:
    call(client, "DELETE", f"/v1/keys/{key['id']}").ok(204)
