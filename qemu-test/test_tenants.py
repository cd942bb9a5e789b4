"""A sandbox's own policy, tenants' quotas and their turns, on a real node."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import audit
from harness.base import wait_for
from harness.kills import kill_and_await
from harness.sandbox import Sandbox, call

RUN = {"template": "tiny", "argv": ["true"]}


@pytest.fixture
def apply(node, tenant):
    def ask(method, text=""):
        with node.client() as operator:
            return call(operator, method, "/v1/policy", text.encode(), tenant=tenant.name)

    yield lambda text: ask("PUT", text).ok()
    ask("DELETE")


def assert_denied(answer, *words):
    assert answer.status == 403, answer.body
    assert all(word in answer.message for word in words), answer.message


def test_own_policy_binds_in_both_apis_and_a_later_level_too(tenant):
    text = "\ufeff# mine\r\n\r\ntemplates: [other]\r\n"
    e2b = {"templateID": "tiny", "metadata": {"kiln.policy": text}}
    assert_denied(tenant.call("POST", "/v1/run", RUN | {"policy": text}), "tiny", "line 3")
    assert_denied(tenant.call("POST", "/v2/sandboxes", e2b), "tiny", "line 3")
    mistyped = tenant.call("POST", "/v1/run", RUN | {"policy": "cpus: 1\ntemplats: [tiny]"})
    assert mistyped.error == (400, "invalid_request")
    assert "line 2" in mistyped.message

    with tenant.sandbox(policy={"templates": ["tiny"], "lifetime": "10m"}) as box:
        box.call("POST", "/timeout", {"timeout_ms": 500_000}).ok()
        assert_denied(box.call("POST", "/timeout", {"timeout_ms": 700_000}), box.id, "lifetime")
        assert box.call("PUT", "/policy", b"lifetim: 1m").status == 400
        assert box.call("PUT", "/policy", b"lifetime: 5m").ok()["sandbox"] == box.id
        assert_denied(box.call("POST", "/timeout", {"timeout_ms": 500_000}), "lifetime")
        box.call("PUT", "/policy", {"templates": ["other"]}).ok()
        assert box.call("GET").status == 404


def test_a_run_that_has_ended_frees_its_place_in_a_quota(tenant, apply):
    apply("quota: {sandboxes: 1}")
    with tenant.client() as client:
        client.run(argv=["true"])
        with tenant.sandbox():
            refused = call(client, "POST", "/v1/run", RUN)
    assert refused.error == (429, "over_share")
    assert "quota.sandboxes" in refused.message
    assert refused.headers["Retry-After"]


@pytest.mark.slow
def test_the_command_sends_a_policy_file(lab, node, tmp_path):
    def kiln(*words):
        return lab.cli(*words, env=node.variables(), cwd=tmp_path)

    for name, text in (("no", "templates: [x]"), ("yes", "templates: [tiny]"), ("bad", "\ncpu: 1")):
        (tmp_path / name).write_text(text)
    assert kiln("run", "-t", "tiny", "--policy", "yes", "--", "true").returncode == 0
    for command in (("run", "true"), ("create",)):
        for name, cause in (("no", "templates"), ("bad", "line 2"), ("absent", "absent")):
            done = kiln(command[0], "-t", "tiny", "--policy", name, *command[1:])
            assert done.returncode != 0
            assert cause in str(done.stderr)


@pytest.mark.slow
def test_a_lifetime_ends_a_run(tenant):
    order = RUN | {"argv": ["sleep", "600"], "policy": {"lifetime": "2s"}}
    assert tenant.call("POST", "/v1/run", order).error == (502, "sandbox_failed")
    with tenant.client("auditor") as auditor:
        (end,) = audit.awaited(auditor, action="end")
    assert "lifetime" in end["detail"]


@pytest.mark.slow
def test_levels_follow_a_pause_and_a_fork(node, tenant):
    with tenant.sandbox(policy={"lifetime": "10m"}) as box:
        box.call("POST", "/pause").ok()
        box.call("PUT", "/policy", b"lifetime: 6m").ok()
        box.call("POST", "/resume").ok()
        (result,) = box.call("POST", "/fork", {"count": 1}).json["results"]
        with Sandbox.existing(node, result["sandbox"]["id"], tenant.identity) as fork:
            for each in (box, fork):
                assert_denied(each.call("POST", "/timeout", {"timeout_ms": 400_000}), each.id)
                each.call("POST", "/timeout", {"timeout_ms": 100_000}).ok()


@pytest.mark.slow
def test_a_flood_is_served_within_its_quota(tenant, apply, client):
    def run(_):
        with tenant.client() as own:
            own.run(argv=["true"])
            return time.monotonic()

    apply("quota: {sandboxes: 1}")
    with tenant.client() as own, ThreadPoolExecutor(2) as pool:
        shell = own.shell()
        flood = pool.map(run, range(2))
        assert client.output("echo served") == "served\n"
        released = time.monotonic()
        shell.finish()
        assert min(flood) > released


@pytest.mark.slow
@pytest.mark.last
def test_next_broker_counts_and_ends_a_run_of_the_last(tenant, apply, client, probe):
    apply("quota: {sandboxes: 2}")
    with tenant.client() as own, tenant.sandbox(policy={"lifetime": "10m"}) as box:
        shell = own.shell()
        assert shell.ask("echo before") == "before"
        kill_and_await(probe, "kiln-broker")
        wait_for(lambda: call(client, "GET", "/health").status == 204, "the node to serve")
        assert shell.ask("echo after") == "after"
        assert_denied(box.call("POST", "/timeout", {"timeout_ms": 700_000}), "lifetime")
        apply("quota: {sandboxes: 2, queued: 0}")
        assert tenant.call("POST", "/v1/run", RUN).error == (429, "over_share")
        apply("templates: [other]")
        assert list(shell)[-1]["type"] == "error"
        assert box.call("GET").status == 404
