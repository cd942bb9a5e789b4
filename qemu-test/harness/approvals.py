"""An approver's part."""

from typing import Any

from harness import base
from harness.base import Json
from harness.client import Client
from harness.sandbox import call

ROUTE = "/v1/approvals"


def listed(client: Client, **query: str) -> list[Json]:
    found: list[Json] = []
    while True:
        page = call(client, "GET", ROUTE, **query).ok()
        found += page["approvals"]
        if not page["next"]:
            return found
        query["after"] = page["next"]


def wait_for(client: Client, **fields: Any) -> Json:
    """The oldest that is pending and has those fields, itself or in its deed."""

    def fits(approval: Json) -> bool:
        both: Json = approval["deed"] | approval
        return both == both | fields

    return base.wait_for(
        lambda: next(filter(fits, listed(client)), None), f"an approval with {fields}"
    )


def approve(client: Client, approval: str, **fields: str) -> Json:
    return dict(call(client, "POST", f"{ROUTE}/{approval}/approve", fields).ok())


def deny(client: Client, approval: str, **fields: str) -> Json:
    return dict(call(client, "POST", f"{ROUTE}/{approval}/deny", fields).ok())
