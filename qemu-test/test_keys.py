"""Roles, minted keys, tasks and plans on a real node. tests/broker/ has their rules."""

import json
import secrets
import shlex
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest

from harness import approvals, audit
from harness.base import DEADLINE_S
from harness.keys import mint, revoke, shown
from harness.node import TINY_ONLY, Node
from harness.sandbox import call
from harness.sdk import LIFE_S, pointed_at
from harness.tunnel import client_env


def test_roles_and_keys_reach_only_their_own_routes(tenant):
    routes = {
        "/v1/sandboxes": {"client", "key"},
        "/v1/templates": {"client", "key"},
        "/v1/keys": {"client", "key"},
        "/v1/secrets": {"client"},
        "/v1/storage": {"client"},
        "/v1/node": {"client"},
        "/v1/policy": {"client", "auditor"},
        "/v1/audit": {"auditor"},
        "/v1/approvals": {"approver"},
        "/v1/node/config": set(),
    }
    for who in ("client", "approver", "auditor", "key"):
        with tenant.client("operator" if who == "key" else who) as client:
            headers = shown(mint(client)) if who == "key" else {}
            got = {path: call(client, "GET", path, b"", headers).status for path in routes}
        assert got == {path: 200 if who in may else 403 for path, may in routes.items()}, who


def test_key_is_an_e2b_api_key_whose_sandboxes_and_tokens_end_with_it(node, client):
    task = secrets.token_hex(8)
    key, sibling = mint(client, policy={"commands": {"allow": ["echo **"]}}), mint(client)
    since = audit.mark(client)
    with pointed_at(node):
        box = e2b.Sandbox.create("tiny", LIFE_S, metadata={"task": task}, api_key=key["key"])
        assert box.commands.run("echo hi").stdout == "hi\n"
        with pytest.raises(Exception, match=key["id"]):
            box.commands.run("id")
        with pytest.raises(e2b.NotFoundException):
            e2b.Sandbox.connect(box.sandbox_id, api_key=sibling["key"])
        e2b.Sandbox.connect(box.sandbox_id, api_key=key["key"])

        revoke(client, key)
        assert not box.is_running()
        with pytest.raises(e2b.AuthenticationException):
            e2b.Sandbox.create("tiny", api_key=key["key"])
    revoke(client, sibling)
    (created,) = audit.records(client, since, task=task, action="create")
    assert (created["key"], created["sandbox"]) == (key["id"], box.sandbox_id)


def test_approved_plan_is_a_key_for_just_its_steps(node, tenant, client, tmp_path):
    policy = b'commands: {allow: ["cat **"], ask: ["echo **"]}\napprovals: {timeout: 10m}'
    call(client, "PUT", "/v1/policy", policy, tenant=tenant.name).ok()
    plan = tmp_path / "plan.yaml"
    plan.write_text("steps:\n- command: cat /tmp/a\n- command: echo pushed\n- write: /tmp/a\n")
    env = client_env(node, tenant.identity)
    checked = node.lab.cli("plan", plan, env=env)
    assert checked.returncode == 4, checked
    assert 'commands.ask "echo **"' in checked.stdout

    with tenant.client("approver") as approver, ThreadPoolExecutor() as pool:
        minting = pool.submit(node.lab.cli, "plan", plan, "--mint", env=env)
        held = approvals.wait_for(approver)
        assert [step["verdict"] for step in held["context"]["steps"]] == ["allow", "ask", "allow"]
        print(node.lab.cli("approvals", env=client_env(node, tenant.certify("approver"))).stdout)
        approvals.approve(approver, held["id"])
        key = {"key": minting.result(DEADLINE_S).stdout.strip()}

        def ask(method, path, body=b"", /, **query):
            return tenant.call(method, path, body, shown(key), **query)

        box = "/v1/sandboxes/" + ask("POST", "/v1/sandboxes", {"template": "tiny"}).ok(201)["id"]
        assert ask("PUT", f"{box}/files", b"text", path="/tmp/a").status < 300
        assert ask("POST", f"{box}/exec", {"argv": ["cat", "/tmp/a"]}).ok()["stdout"] == "text"
        for refused in (
            ask("PUT", f"{box}/files", b"text", path="/tmp/b"),
            ask("GET", f"{box}/files", path="/etc/passwd"),
            ask("POST", f"{box}/exec", {"argv": ["cat", "/etc/passwd"]}),
        ):
            assert refused.error == (403, "policy_denied")

        push = ("POST", f"{box}/exec", {"argv": ["echo", "pushed"]})
        assert ask(*push).ok()["stdout"] == "pushed\n"
        again = pool.submit(ask, *push)
        approvals.deny(approver, approvals.wait_for(approver, argv=["echo", "pushed"])["id"])
        assert again.result(DEADLINE_S).error == (403, "not_approved")
    call(client, "DELETE", "/v1/policy", tenant=tenant.name).ok(204)


@pytest.mark.slow
def test_key_is_its_own_token_for_a_volume_and_is_bound_by_its_policy(node, client):
    name = f"v{secrets.token_hex(4)}"
    writer, reader = mint(client), mint(client, policy={"volumes": {"read": [name]}})
    with pointed_at(node):
        volume = e2b.Volume.create(name, api_key=writer["key"])
        volume.write_file("/a", "text")
        read_only = e2b.Volume.connect(volume.volume_id, api_key=reader["key"])
        assert read_only.read_file("/a") == "text"
        with pytest.raises(Exception, match=reader["id"]):
            read_only.write_file("/a", "other")
        revoke(client, reader)
        with pytest.raises(Exception, match="revoked"):
            read_only.read_file("/a")
        assert e2b.Volume.destroy(volume.volume_id, api_key=writer["key"])
    revoke(client, writer)


@pytest.mark.slow
def test_keys_and_their_revocation_outlast_a_power_cut(lab):
    with Node(lab, TINY_ONLY) as node:
        env = node.variables()
        kept, revoked = (
            json.loads(lab.cli("key", "mint", "--json", "--task", "T-1", env=env).stdout)
            for _ in range(2)
        )
        assert lab.cli("key", "revoke", revoked["id"], env=env).returncode == 0
        node.cut_power()
        node.up()
        env = node.variables()
        assert lab.cli("key", "ls", "-q", env=env).stdout.split() == [kept["id"]]
        run = ("run", "--template", "tiny", "--", "true")
        assert lab.cli(*run, env=env | {"KILN_API_KEY": kept["key"]}).returncode == 0
        assert "revoked" in lab.cli(*run, env=env | {"KILN_API_KEY": revoked["key"]}).stderr

        exports = lab.cli("dev", "env", "--dir", node.dir, "--role", "auditor").stdout
        auditor = dict(word.split("=", 1) for word in shlex.split(exports) if word != "export")
        assert kept["id"] in lab.cli("audit", "--task", "T-1", "--json", env=auditor).stdout
        assert "OU is auditor" in lab.cli(*run, env=auditor).stderr
