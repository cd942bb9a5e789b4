"""A little of test_soak.py, on the shared node."""

import os
from contextlib import closing

import pytest

from harness import holdings
from harness.base import wait_for
from harness.kills import KINDS
from harness.overload import overload
from harness.sandbox import call
from harness.soak import MIX, Soak
from harness.tenant import Tenant

SLOTS = 2


def test_each_of_too_many_clients_gets_a_result_or_a_429(node, client, tmp_path):
    """A quota stands in for a small pool."""
    with closing(Tenant(node, tmp_path)) as tenant:
        quota = {"quota": {"sandboxes": SLOTS, "queued": SLOTS}}
        call(client, "PUT", "/v1/policy", quota, tenant=tenant.name).ok()
        overload(node, 10 * SLOTS, runs=1, idle=5, strangers=20, identity=tenant.identity)
        call(client, "DELETE", "/v1/policy", tenant=tenant.name)


@pytest.mark.last
def test_sandboxes_under_a_few_kills(node, internet):
    def held():
        with node.client() as client:
            client.settle()
            counts = holdings.counts(client, node.probe)
        return counts["pool"], counts["descriptors"]["kiln-core"]

    before = held()
    soak = Soak(node, internet, int(os.environ.get("KILN_TEST_SEED", "1")), clients=3)
    soak.use(len(MIX), KINDS, every=2)
    soak.assert_all_explained()
    assert soak.killer.kills and soak.outcomes["run"] > 0
    wait_for(lambda: held() == before, f"the pool and core's descriptors to be {before} again")
