"""The audit log, as an operator or an auditor reads it."""

from typing import Any
from urllib.parse import urlencode

from harness.base import Json, wait_for
from harness.client import Client


def page(client: Client, **query: Any) -> Json:
    return client.request("GET", f"/v1/audit?{urlencode(query)}").ok()


def mark(client: Client) -> int:
    """The number of the last record so far, for `after`."""
    return int(page(client, limit=0)["next"])


def records(client: Client, after: int = 0, **filters: str) -> list[Json]:
    """All that have the tenant, task, sandbox, action, outcome, key or approval that is given."""
    found: list[Json] = []
    while True:
        one = page(client, after=after, **filters)
        found += one["records"]
        after = one["next"]
        if not one["more"]:
            return found


def awaited(client: Client, after: int = 0, **filters: str) -> list[Json]:
    """The same, once there is one: for what is recorded after the reply, or by no request."""
    return wait_for(lambda: records(client, after, **filters), f"a record with {filters}")
