"""What a tenant has stored, over /v1."""

from typing import Any

from harness.base import MIB, Json
from harness.client import Client
from harness.sandbox import Answer, call

# The one tenant that has a quota on the shared node.
FRUGAL, FRUGAL_BYTES = "frugal", 132 * MIB
QUOTA_CONFIG = f"storage: {{tenants: {{{FRUGAL}: {FRUGAL_BYTES // MIB}M}}}}\n"


def checkpoints(client: Client, **query: Any) -> list[Json]:
    return list(call(client, "GET", "/v1/checkpoints", **query).ok()["checkpoints"])


def remove_checkpoint(client: Client, name: str) -> None:
    call(client, "DELETE", f"/v1/checkpoints/{name}").ok(204)


def export(client: Client, collection: str, name: str) -> bytes:
    """The collection is sandboxes, checkpoints or volumes. An archive that is cut short raises."""
    answer = call(client, "GET", f"/v1/{collection}/{name}/export")
    assert answer.status == 200, (answer.status, answer.body)
    return answer.body


def import_archive(client: Client, archive: bytes, **query: Any) -> Answer:
    """A refusal may come before all is sent, and then closes the connection."""
    return call(client, "POST", "/v1/import", archive, **query)


def usage(client: Client) -> dict[str, Json]:
    """By tenant."""
    return {each["tenant"]: each for each in call(client, "GET", "/v1/storage").ok()["tenants"]}


def erase(client: Client, tenant: str) -> Json:
    return dict(call(client, "DELETE", f"/v1/tenants/{tenant}").ok())
