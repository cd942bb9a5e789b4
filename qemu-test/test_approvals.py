"""Commands that wait for an approver, through /v1, the command and the SDK; and who is told."""

import json
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import e2b
import pytest

from harness import approvals, audit, certs
from harness.base import DEADLINE_S, wait_for
from harness.heralds import Webhook
from harness.node import TINY_ONLY, Node
from harness.sandbox import call
from harness.tenant import Tenant
from harness.tunnel import Tunnel, client_env

ASKS = {"commands": {"allow": ["ls **"], "ask": ["touch **", "echo **"]}}
RSYSLOG = """\
global(workDirectory="{dir}" maxMessageSize="132k" defaultNetstreamDriver="ossl"
       defaultNetstreamDriverCAFile="{ca}"
       defaultNetstreamDriverCertFile="{cert}" defaultNetstreamDriverKeyFile="{key}")
module(load="imtcp" streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon")
input(type="imtcp" address="{address}" port="6514")
template(name="line" type="string" string="%hostname% %app-name% %msgid% %msg%\\n")
if $app-name == "kiln" then action(type="omfile" file="{dir}/received" template="line")
"""


def change_policy(tenant, method, policy=b""):
    with tenant.node.client() as operator:
        return call(operator, method, "/v1/policy", policy, tenant=tenant.name)


@pytest.fixture
def tenant(node, tmp_path):
    with closing(Tenant(node, tmp_path)) as tenant:
        change_policy(tenant, "PUT", ASKS).ok()
        yield tenant
        change_policy(tenant, "DELETE")


def submit(client, box, *argv):
    body = json.dumps({"argv": argv}).encode()
    client.send("POST", f"{box.path}/exec", {"Content-Length": str(len(body))}, body)


def test_a_command_waits_for_somebody_else_and_runs_once(tenant, approver, client):
    with tenant.sandbox() as box, tenant.client() as asker:
        submit(asker, box, "touch", "/tmp/a")
        first = approvals.wait_for(approver, sandbox=box.id, argv=["touch", "/tmp/a"])
        assert 'commands.ask "touch **"' in first["rule"]
        with tenant.client("approver", "a") as same:
            own = call(same, "POST", f"/v1/approvals/{first['id']}/approve")
        assert own.error == (403, "forbidden")
        assert box.exec(argv=["ls", "/tmp/a"])["exit_code"] != 0
        approvals.approve(approver, first["id"])
        assert asker.receive().ok()["exit_code"] == 0
        assert box.exec(argv=["ls", "/tmp/a"])["exit_code"] == 0

        submit(asker, box, "touch", "/tmp/a")
        approvals.deny(approver, approvals.wait_for(approver)["id"], comment="once is enough")
        refused = asker.receive()
        assert refused.error == (403, "not_approved")
        assert "once is enough" in refused.message
    story = audit.records(client, tenant=tenant.name, approval=first["id"])
    assert [(record["action"], record["outcome"]) for record in story][:4] == [
        ("approval.ask", "held"),
        ("approval.approve", "refused"),
        ("approval.approve", "allowed"),
        ("exec", "allowed"),
    ]


def test_the_command_shows_the_exact_action_and_says_what_it_waits_for(node, tenant):
    as_approver = partial(node.lab.cli, env=client_env(node, tenant.certify("approver")))
    words = ["run", "-t", "tiny", "--", "echo", "\033[2Ka b"]
    with node.lab.started(
        *words,
        env=client_env(node, tenant.identity),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        notice = run.stderr.readline()
        assert "waiting up to 5m00s" in notice
        shown = as_approver("approvals").stdout
        print(shown)
        assert "  argv     : echo '<U+001B>[2Ka b'\n" in shown
        assert "  template : tiny\n" in shown
        assert as_approver(*notice.split("`")[1].split()[1:]).returncode == 0
        assert run.communicate(timeout=DEADLINE_S) == ("\033[2Ka b\n", "")


def test_on_a_dev_node_the_notice_names_a_profile_that_may_answer(node, tmp_path):
    home = {"HOME": str(node.home)}
    (tmp_path / "asks.json").write_text(json.dumps(ASKS))
    words = ["run", "-t", "tiny", "--policy", tmp_path / "asks.json", "--", "echo", "a"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with node.lab.started(*words, env=home, text=True, **pipes) as run:
        _, *answer, option, profile = run.stderr.readline().split("`")[1].split()
        assert (option, profile) == ("--profile", "dev:approver")

        def as_profile(name):
            return node.lab.cli(*answer, option, name, env=home)

        assert "nobody answers their own request" in as_profile("dev").stderr
        assert "OU is auditor" in as_profile("dev:auditor").stderr
        assert "operator, approver or auditor" in as_profile("dev:boss").stderr
        assert "answerer : approver" in as_profile(profile).stdout
        assert run.communicate(timeout=DEADLINE_S) == ("a\n", "")


@pytest.mark.slow
def test_the_sdk_waits_and_after_its_timeout_joins_the_same_approval(node, tenant, approver):
    with Tunnel(node, identity=tenant.identity) as tunnel, ThreadPoolExecutor() as pool:
        box = e2b.Sandbox.create(
            "tiny",
            api_url=tunnel.url,
            sandbox_url=tunnel.url,
            api_key=tunnel.api_key,
        )
        with pytest.raises(e2b.SandboxException, match="still pending") as impatient:
            box.commands.run("echo a", timeout=8)
        pending = approvals.wait_for(approver, argv=["echo", "a"])["id"]
        assert pending in str(impatient.value)
        again = pool.submit(box.commands.run, "echo a")
        approvals.approve(approver, pending)
        assert again.result(DEADLINE_S).stdout == "a\n"


@pytest.mark.slow
def test_silence_denies(tenant):
    change_policy(tenant, "PUT", ASKS | {"approvals": {"timeout": "1s"}}).ok()
    with tenant.client() as client:
        late = client.post(argv=["echo"])
    assert late.error == (403, "not_approved")
    assert "within 1 s" in late.message


@pytest.mark.slow
class TestWithListeners:
    @pytest.fixture
    def hook(self):
        return Webhook()

    @pytest.fixture
    def node(self, lab, internet, hook, tmp_path):
        logs, hooks = internet.host("logs"), internet.host("hooks")
        hooks.https(hook.app)
        ca = internet.authority.cert
        own = certs.issue_server(tmp_path, internet.authority, f"DNS:{logs.name}")
        (tmp_path / "rsyslog.conf").write_text(
            RSYSLOG.format(dir=tmp_path, ca=ca, cert=own.cert, key=own.key, address=logs.address)
        )
        pasted = "ca: |\n" + textwrap.indent(ca.read_text(), "      ")
        config = TINY_ONLY + internet.config
        config += f"audit:\n  syslog:\n    server: {logs.name}\n    {pasted}"
        config += f"approvals:\n  webhook:\n    url: https://{hooks.name}/kiln\n"
        config += f"    secret: {hook.secret}\n    {pasted}"
        command = ["/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", tmp_path / "rsyslog.conf"]
        with subprocess.Popen(command) as rsyslog:
            try:
                with Node(lab, config) as node:
                    yield node
            finally:
                rsyslog.kill()

    def test_rsyslog_gets_the_log_and_the_webhook_an_approval(self, node, tenant, hook, tmp_path):
        def received():
            file = tmp_path / "received"
            lines = file.read_text().split("\n")[:-1] if file.exists() else []
            parts = [line.split(" ", 3) for line in lines]
            assert all(part[1:3] == ["kiln", "audit"] for part in parts)
            return {record["seq"]: record for record in (json.loads(part[3]) for part in parts)}

        with (
            tenant.sandbox() as box,
            tenant.client() as asker,
            tenant.client("approver") as approver,
            node.client() as operator,
        ):
            submit(asker, box, "echo", "é" * 5000)
            [held] = wait_for(hook.announced, "the announcement")
            assert hook.events[0]["data"]["deed"]["argv"] == ["echo", "é" * 5000]

            doomed = node.probe.pids("kiln-broker") | node.probe.pids("kiln-sts")
            assert len(doomed) == 3
            node.probe.sh("kill -9 " + " ".join(map(str, doomed)))
            assert asker.receive().error == (503, "not_ready")
            wait_for(lambda: call(approver, "GET", "/v1/approvals").status == 200, "a broker")
            approvals.approve(approver, held)
            assert box.exec(argv=["echo", "é" * 5000])["exit_code"] == 0

            whole = {record["seq"]: record for record in audit.records(operator)}
            wait_for(lambda: received().keys() >= whole.keys(), "the whole log")
            assert {seq: record for seq, record in received().items() if seq in whole} == whole

        kiln = partial(node.lab.cli, env=client_env(node), check=True)
        kiln("node", "support-bundle", tmp_path / "bundle")
        bundle = (tmp_path / "bundle").read_text()
        assert "secret: whsec_***" in bundle
        assert hook.secret[6:] not in bundle
        config = kiln("config", "show").stdout
        start = config.index("approvals:")
        end = config.index("-----END CERTIFICATE-----\n", start) + 26
        (tmp_path / "config").write_text(config[:start] + config[end:])
        kiln("config", "apply", tmp_path / "config")
        wait_for(lambda: len(node.probe.pids("kiln-sts")) == 1, "the webhook's process to end")
