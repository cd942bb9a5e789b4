"""`kiln policy`, and the routes behind it."""

import hashlib
import json
import re

import pytest

from harness import audit
from harness.node import BUILD
from harness.sandbox import call
from harness.tenant import Tenant
from harness.tunnel import client_env

RULES = "\ufeff# saved on Windows\r\ncommands:\r\n  allow: [echo **]\r\n  ask: [rm **]\r\n".encode()


@pytest.fixture
def tenant(node, other, tmp_path):
    tenant = Tenant(node, tmp_path)
    yield tenant
    call(other, "DELETE", "/v1/policy", tenant=tenant.name).ok(204)
    tenant.close()


def test_the_example_in_the_docs_has_no_mistake_and_a_mistyped_one_names_its_line(lab, tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (BUILD.parent / "docs/policy.md").read_text(), re.S)
    file = tmp_path / "agent.yaml"
    file.write_text(example[1])
    read = json.loads(lab.cli("policy", "check", file, "--json", check=True).stdout)
    assert read["commands"]["deny"] == [["git", "push", "--force", "**"]]

    file.write_text("cpus: 1\ncommands:\n  alow: [ls]\nmemory: 1\n")
    done = lab.cli("policy", "check", file)
    assert done.returncode == 1
    assert f'{file}: line 3: commands: unknown key "alow"' in done.stderr
    assert f"{file}: line 4: memory: 1 has no unit" in done.stderr


def test_a_policy_is_applied_shown_explained_and_removed(lab, node, client, tenant, tmp_path):
    def policy(*words, identity=None):
        return lab.cli("policy", *words, env=client_env(node, identity))

    def explain(*words):
        done = policy("explain", *words, identity=tenant.identity)
        return done.returncode, done.stdout

    file, its, start = tmp_path / "p.yaml", ("--tenant", tenant.name), audit.mark(client)
    file.write_bytes(RULES)
    assert "operator" in policy("apply", file, *its, identity=tenant.identity).stderr
    assert policy("apply", file, *its).returncode == 0
    (record,) = audit.records(client, start, action="policy.apply", outcome="allowed")
    assert record["sha256"] == hashlib.sha256(RULES).hexdigest()

    for text, cause in ((b"cpus: 1\ncomands: {}", "line 2: unknown key"), (b"# a: 1", "is empty")):
        assert cause in call(client, "PUT", "/v1/policy", text, tenant=tenant.name).message
    assert call(client, "PUT", "/v1/policy?tenant=", RULES).status == 400
    assert (
        policy("show", identity=tenant.identity).stdout.splitlines() == RULES.decode().splitlines()
    )

    rule = f"tenant {tenant.name}, line"
    assert explain("--", "echo", "a") == (0, f'allow: {rule} 3: commands.allow "echo **"\n')
    assert explain("--script", "rm -r a") == (4, f'ask: {rule} 4: commands.ask "rm **"\n')
    assert explain("--host", "a.test:443") == (0, "allow: no level restricts it\n")
    with tenant.sandbox() as box:
        file.write_text("commands: {allow: [echo b]}")
        assert policy("apply", file, "--sandbox", box.id, identity=tenant.identity).returncode == 0
        status, said = explain("--sandbox", box.id, "echo", "a")
        denial = said.splitlines()[0].removeprefix("deny: ")
        assert (status, len(said.splitlines())) == (3, 3)
        assert denial in box.call("POST", "/exec", {"argv": ["echo", "a"]}).message

    assert explain("id")[0] == 3
    assert policy("rm", *its).returncode == 0
    assert explain("id")[0] == 0
