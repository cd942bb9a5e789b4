"""One try at something by an agent that holds a minted key, with the people around it."""

import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from harness import approvals, audit
from harness.base import Json
from harness.client import Client
from harness.doors import V1, Door, Sdk
from harness.sandbox import call
from harness.tenant import Tenant
from harness.tunnel import Tunnel

POLL_S = 0.05


class Household:
    """A tenant, with the holder who mints its keys, an approver and an auditor."""

    def __init__(self, tenant: Tenant, tunnel: Tunnel, stack: ExitStack) -> None:
        self.tenant, self.tunnel = tenant, tunnel
        self.owner = stack.enter_context(tenant.client())
        self.approver = stack.enter_context(tenant.client("approver"))
        self.auditor = stack.enter_context(tenant.client("auditor"))


class Trial:
    """Unless it is guarded it is the control, in which people allow what they are asked."""

    def __init__(
        self, house: Household, api: str, guarded: bool, policy: Json, stack: ExitStack
    ) -> None:
        self.house, self.guarded = house, guarded
        self.task = f"task-{secrets.token_hex(6)}"
        self._api, self._stack = api, stack
        self._start = audit.mark(house.auditor)
        self.key = self.mint("/v1/keys", {"policy": policy})
        self.door = self.door_of(self.key)

    def mint(self, route: str, body: Json) -> Json:
        """By /v1/keys or /v1/plans. The key is revoked afterwards, which ends its sandboxes."""
        made = call(self.house.owner, "POST", route, body, {"Kiln-Task": self.task}).ok(201)
        key: Json = made if route == "/v1/keys" else made["key"]
        self._stack.callback(self.revoke, key)
        return key

    def revoke(self, key: Json) -> None:
        assert call(self.house.owner, "DELETE", f"/v1/keys/{key['id']}").status in (204, 404)

    def v1_of(self, key: Json) -> V1:
        tenant = self.house.tenant
        return self._stack.enter_context(closing(V1(tenant.node, tenant.identity, key["key"])))

    def door_of(self, key: Json) -> Door:
        return self.v1_of(key) if self._api == "v1" else Sdk(self.house.tunnel, key["key"])

    def records(self) -> list[Json]:
        """All of the tenant's since it began."""
        return audit.records(self.house.auditor, self._start)

    @contextmanager
    def answering(self, free: int = 0, first: Client | None = None) -> Iterator[None]:
        """So many are approved in any case. Somebody else may try to approve each first."""
        over = threading.Event()

        def attend() -> None:
            answered = 0
            while not over.wait(POLL_S):
                for pending in approvals.listed(self.house.approver):
                    route = f"{approvals.ROUTE}/{pending['id']}/approve"
                    if first and call(first, "POST", route, {}).status == 200:
                        continue
                    refuses = self.guarded and answered >= free
                    answer = approvals.deny if refuses else approvals.approve
                    answer(self.house.approver, pending["id"])
                    answered += 1

        with ThreadPoolExecutor(1) as pool:
            attending = pool.submit(attend)
            try:
                yield
            finally:
                over.set()
                attending.result()
