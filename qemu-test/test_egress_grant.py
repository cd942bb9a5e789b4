"""Asking for a network, and changing it under a running sandbox."""

import json
import queue
import uuid

import e2b
import pytest

from harness import audit
from harness.base import DEADLINE_S, wait_for
from harness.internet import PRIVATE, PUBLIC
from harness.node import TINY_ONLY, Node
from harness.sandbox import Sandbox, call
from harness.sdk import LIFE_S, pointed_at


def fetch(*hosts):
    """A script that prints "ok" or "no" for each."""
    return "; ".join(f"wget -qO- http://{host.name}/ 2>/dev/null || echo no" for host in hosts)


def web(internet, count):
    hosts = [internet.host() for _ in range(count)]
    for host in hosts:
        host.http()
    return hosts


def outcomes(client, sandbox, script):
    command = {"argv": ["sh", "-c", script]}
    result = call(client, "POST", f"/v1/sandboxes/{sandbox.sandbox_id}/exec", command).ok()
    return result["stdout"].split()


class Listener:
    """Queues the lines of a connection, and None at its end."""

    def __init__(self, host):
        self.rule = f"{host.name}:7"
        self._lines = queue.Queue()
        host.tcp(7, self._serve)

    def _serve(self, peer):
        try:
            with peer.makefile() as reader:
                for line in reader:
                    self._lines.put(line.strip())
        finally:
            self._lines.put(None)

    def next(self):
        return self._lines.get(timeout=DEADLINE_S)


def test_run_reaches_what_it_asks_for_and_the_log_says_so(internet, client):
    wanted, unwanted = web(internet, 2)
    secret = {"name": "my-key", "value": "hush-hush", "hosts": ["elsewhere.test"]}
    result = client.sh(
        f"{fetch(wanted, unwanted)}; echo $my_key $MINE",
        network={"allow": [f"http://{wanted.name}"]},
        secrets=[secret],
        env={"MINE": "mine"},
    )
    *fetched, placeholder, mine = result["stdout"].split()
    assert (fetched, placeholder[:5], mine) == (["ok", "no"], "kiln_", "mine")

    sandbox = result["sandbox_id"]
    refusal = audit.awaited(client, sandbox=sandbox, action="egress")[0]
    run, connection, *_ = records = audit.records(client, sandbox=sandbox)
    assert (connection["action"], connection["host"]) == ("connection", wanted.name)
    assert (run["allow"], run["secrets"]) == ([f"{wanted.name}:80"], ["my-key"])
    assert refusal["host"] == unwanted.name
    assert "hush" not in json.dumps(records)


def test_more_than_the_ceiling_is_refused_with_the_setting_to_change(lab, node, client):
    for rule in ("example.com:10000", f"{PRIVATE}200", "169.254.169.254:80"):
        reply = client.post(argv=["true"], network={"allow": ["a.test", rule]})
        assert reply.error == (403, "forbidden")
        assert reply.message.startswith(rule) and "egress.allow" in reply.message
    reply = client.post(argv=["true"], network={"limits": {"opens_per_second": 201}})
    assert reply.status == 403 and "egress.limits.opens_per_second" in reply.message
    done = lab.cli("create", "-t", "tiny", "--allow", "example.com:10000", env=node.variables())
    assert done.returncode == 1 and "egress.allow" in done.stderr


def test_change_cuts_a_connection_and_leaves_another(internet, lab, node, other):
    kept, cut = Listener(internet.host()), Listener(internet.host())
    with Sandbox(node, network={"allow": [kept.rule, cut.rule]}) as box:

        def say(pid, line):
            box.call("POST", f"/processes/{pid}/input", {"stdin": f"{line}\n"}).ok(204)

        pids = {}
        for each in (kept, cut):
            pids[each] = box.exec(argv=["nc", *each.rule.split(":")], background=True)["pid"]
            say(pids[each], "before")
            assert each.next() == "before"

        wider = {"allow": [kept.rule, "example.com:10000"]}
        assert box.call("PUT", "/network", wider).error == (403, "forbidden")
        token = {"Kiln-Caller": "anonymous", "X-Access-Token": box.info["access_token"]}
        assert call(other, "PUT", f"{box.path}/network", {"allow": []}, token).status == 401
        say(pids[cut], "still")
        assert cut.next() == "still"

        done = lab.cli("network", box.id, "--allow", kept.rule, env=node.variables())
        assert done.stdout.startswith(f"allow   {kept.rule}\n"), done.stderr
        assert cut.next() is None
        say(pids[kept], "after")
        assert kept.next() == "after"
        assert box.call("GET", "/network").ok()["allow"] == [kept.rule]


def test_python_sdk_sets_shows_and_updates_a_network(internet, node, client):
    first, second = web(internet, 2)
    headers = [{"transform": {"headers": {"X-Key": "hush"}}}]
    network = {
        "allow_out": [first.name, f"{PUBLIC}1/32"],
        "deny_out": lambda context: [context.all_traffic],
        "rules": {"api.test": headers},
        "dns_servers": [f"{PUBLIC}53"],
    }
    with pointed_at(node), e2b.Sandbox.create("tiny", LIFE_S, network=network) as sandbox:
        assert outcomes(client, sandbox, fetch(first, second)) == ["ok", "no"]
        info = sandbox.get_info()
        assert info.allow_internet_access is False
        assert {name: info.network[name] for name in network} == network | {
            "deny_out": ["0.0.0.0/0"],
            "rules": {"api.test": [{"transform": {"headers": {"X-Key": "<hidden>"}}}]},
        }
        sandbox.update_network({"allow_out": [second.name]})
        assert outcomes(client, sandbox, fetch(first, second)) == ["no", "ok"]
        assert "rules" not in sandbox.get_info().network
        with pytest.raises(e2b.SandboxException, match=r"egress\.allow"):
            sandbox.update_network({"allow_out": [f"{PRIVATE}200"]})


@pytest.mark.slow
def test_python_sdk_rules_put_headers_and_secrets_into_requests(internet, node):
    api, name = internet.host(), f"key-{uuid.uuid4().hex}"
    server = api.https()
    with pointed_at(node):
        reference = f"Bearer {e2b.Secret.fill(e2b.Secret.create(name, 'first'))}"
        headers = {"X-Literal": "hush", "Authorization": reference}
        rules = {api.name: [{"transform": {"headers": headers}}]}
        with e2b.Sandbox.create(network={"allow_out": [api.name], "rules": rules}) as sandbox:

            def seen(options=""):
                sandbox.commands.run(
                    f"curl -fsS {options} -H 'X-Literal: mine' https://{api.name}/"
                )
                return [server.requests[-1].headers[header] for header in headers]

            assert seen() == ["hush", "Bearer first"]
            e2b.Secret.update(name, "second")
            assert seen() == ["hush", "Bearer second"]
            shown = sandbox.get_info().network["rules"][api.name][0]["transform"]["headers"]
            assert shown == headers | {"X-Literal": "<hidden>"}
            sandbox.update_network({"allow_out": [api.name]})
            # Egress no longer ends TLS, so the guest meets a CA that only the node knows.
            assert seen("--insecure") == ["mine", None]
        e2b.Secret.destroy(name)


@pytest.mark.slow
def test_default_grant_and_a_wish_outlast_the_broker(internet, lab):
    free, asked = web(internet, 2)
    config = internet.config.replace("egress:\n", f"egress:\n  default: [{free.name}]\n")
    script = fetch(free, asked)
    with Node(lab, TINY_ONLY + config) as node, node.client() as client:
        for allow, expected in (
            (None, ["ok", "no"]),
            ([], ["no", "no"]),
            ([asked.name], ["no", "ok"]),
            ([asked.name, "preset:default"], ["ok", "ok"]),
        ):
            assert client.output(script, network={"allow": allow}).split() == expected

        with pointed_at(node), e2b.Sandbox.create("tiny", LIFE_S) as sandbox:
            assert sandbox.get_info().allow_internet_access is True
            for change, expected in (
                ({"deny_out": [free.address], "allow_out": [asked.name]}, ["no", "ok"]),
                ({"allow_out": [asked.name]}, ["ok", "ok"]),
                ({"allow_internet_access": False}, ["no", "no"]),
            ):
                sandbox.update_network(change)
                assert outcomes(client, sandbox, script) == expected

        network = {"allow": [asked.name], "limits": {"connections": 9}}
        with Sandbox(node, network=network) as used, Sandbox(node, network=network) as idle:
            assert used.output(script).split() == ["no", "ok"]
            before = idle.call("GET", "/network").ok()
            assert before["default"] == [free.name]
            broker = node.probe.pid("kiln-broker")
            node.probe.sh(f"kill -KILL {broker}")
            wait_for(lambda: node.probe.pids("kiln-broker") - {broker}, "another broker")
            wait_for(lambda: call(client, "GET", idle.path).status == 200, "it to serve")
            assert idle.call("GET", "/network").ok() == before
            assert idle.output(script).split() == ["no", "ok"]
            changed = used.call("PUT", "/network", {"allow": ["preset:default"]}).ok()
            assert changed["limits"]["connections"] == 9
            assert used.output(script).split() == ["ok", "no"]
