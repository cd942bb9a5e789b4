"""Users' templates that are tiny with one more variable. Their builds need no builder."""

from typing import Any

from harness.base import DEADLINE_S, MIB, Json, wait_for
from harness.client import Client
from harness.sandbox import call

SIZE = {"memory_bytes": 64 * MIB, "disk_bytes": 128 * MIB}


def begin_build(client: Client, name: str, word: str, **fields: Any) -> str:
    """Its sandboxes have the word in $WORD. Returns the build's path."""
    recipe = {"from": {"template": "tiny"}, "steps": [{"type": "ENV", "values": [["WORD", word]]}]}
    begun = call(client, "POST", "/v1/builds", {"name": name} | SIZE | recipe | fields).ok(202)
    return f"/v1/builds/{begun['id']}"


def await_build(client: Client, path: str, deadline_s: float = DEADLINE_S) -> Json:
    def over() -> Json | None:
        status: Json = call(client, "GET", path).ok()
        return status if status["state"] in ("ready", "failed") else None

    return wait_for(over, "the build to end", deadline_s)


def build(client: Client, name: str, word: str, **fields: Any) -> Json:
    status = await_build(client, begin_build(client, name, word, **fields))
    assert status["state"] == "ready", status
    return status
