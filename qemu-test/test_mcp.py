"""`kiln mcp`."""

import base64
import io
import json
import subprocess

import pytest
from jsonschema import Draft202012Validator
from PIL import Image

from harness import approvals
from harness.base import DEADLINE_S, MIB, wait_for
from harness.model import model, variables_of
from harness.sandbox import call


def png():
    data = io.BytesIO()
    Image.effect_noise((200, 200), 64).save(data, "PNG")
    return base64.b64encode(data.getvalue()).decode()


def held(tenant, kind="sandboxes"):
    return tenant.call("GET", f"/v1/{kind}").ok()[kind]


def test_a_model_works_in_a_sandbox_that_ends_with_the_server(node, tenant):
    with model(node, tenant.identity, "-t", "tiny", "--max-output", "1000") as m:
        tools = {tool.name: tool.input_schema for tool in m.portal.call(m.client.list_tools).tools}
        for schema in tools.values():
            Draft202012Validator.check_schema(schema)
        assert tools["run_code"]["required"] == ["language", "code"]
        assert held(tenant) == []

        assert m.does("run_code", language="sh", code="echo é | tee a") == "é\n[exit code 0]"
        assert m.fails("run_command", command="cat; ls b; exit 3").endswith("[exit code 3]")
        long = m.does("run_command", command="seq 10000 | tee long")
        assert long.startswith("1\n2\n") and "bytes omitted" in long and "\n10000\n" in long
        assert len(long) < 1100
        assert m.does("read_file", path="long").endswith(
            "48894 bytes in all; go on with offset 1000]"
        )
        assert m.does("read_file", path="long", offset=48888) == "10000\n"

        picture = png()
        m.does("write_file", path="d/p.png", content=picture, encoding="base64")
        m.does("write_file", path="d/empty", content="")
        for told in (
            m.tries("read_file", path="d/p.png"),
            m.tries("run_command", command="true", images=["d/*.png"]),
        ):
            assert [(each.mime_type, each.data) for each in told.images] == [("image/png", picture)]
        assert m.does("read_file", path="d").startswith("empty (0 bytes)\np.png (")
        assert "missing" in m.fails("read_file", path="absent")

        m.does("checkpoint", name="good")
        m.does("run_command", command="rm a")
        assert '"good"' in m.fails("rollback", name="other")
        m.does("rollback", name="good")
        assert m.does("read_file", path="a") == "é\n"
        assert (len(held(tenant)), len(held(tenant, "checkpoints"))) == (1, 1)
    wait_for(lambda: held(tenant) == held(tenant, "checkpoints") == [], "all to be removed")


@pytest.mark.parametrize(
    ("mode", "version"),
    [("auto", "2026-07-28"), ("2026-07-28", "2026-07-28"), ("legacy", "2025-11-25")],
)
def test_a_client_is_served_with_or_without_a_handshake(node, tenant, mode, version):
    with model(node, tenant.identity, mode=mode) as m:
        assert m.client.protocol_version == version
        assert m.portal.call(m.client.list_tools).tools[0].name == "run_code"
        assert "no sandbox" in m.fails("kill_sandbox", sandbox="absent")


@pytest.mark.slow
def test_the_model_cannot_widen_what_the_server_was_given(node, tenant, internet, tmp_path):
    given, also, other = (internet.host() for _ in range(3))
    for host in (given, also, other):
        host.http()
    policy = tmp_path / "policy.yaml"
    policy.write_text('commands: {deny: ["rm **"], otherwise: allow}\n')
    options = ["-t", "tiny", "--policy", policy, "--allow", given.name, "--allow", also.name]

    def reaches(m, host, sandbox):
        return not m.tries("run_command", command=f"wget -O- {host.name}", sandbox=sandbox).failed

    with model(node, tenant.identity, *options) as m, tenant.sandbox() as foreign:
        assert 'commands.deny "rm **"' in m.fails("run_command", command="rm -f a")
        refusal = m.fails("run_command", command=f"wget -O- {other.name}")
        assert f"[the network refused {other.name}" in refusal

        wider = {"commands": {"otherwise": "allow", "scripts": "allow"}}
        m.does("spawn_sandbox", name="some", allow=[given.name, other.name], policy=wider)
        m.does("spawn_sandbox", name="none", policy={"commands": {"allow": ["wget **"]}})
        reached = {s: [reaches(m, h, s) for h in (given, also, other)] for s in ("main", "some")}
        assert reached == {"main": [True, True, False], "some": [True, False, False]}
        assert not reaches(m, given, "none")
        assert 'commands.deny "rm **"' in m.fails("run_command", command="rm -f a", sandbox="some")
        assert "policy_denied" in m.fails("run_command", command="id", sandbox="none")
        m.does("run_command", command="id", sandbox="some")

        assert "--secret" in m.fails("spawn_sandbox", name="a", secrets=["TOKEN"])
        m.fails("spawn_sandbox", name="a", policy={"children": {"max": 1}})
        m.fails("spawn_sandbox", name="a", policy={"commands": {"alow": []}})
        m.fails("run_command", command="id", sandbox=foreign.id)
        m.does("kill_sandbox", sandbox="some")
        assert len(held(tenant)) == 3


@pytest.mark.slow
def test_labels_follow_the_model_from_sandbox_to_sandbox(node, tenant, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("labels: {private: {uploads: [/tmp/private]}}\n")
    with model(node, tenant.identity, "-t", "tiny", "--policy", policy) as m:
        m.does("spawn_sandbox", name="other")
        m.does("write_file", path="/tmp/plain", content="a")
        m.does("run_command", command="true", sandbox="other")
        assert [box["labels"] for box in held(tenant)] == [[], []]
        m.does("write_file", path="/tmp/private/a", content="a")
        m.does("run_command", command="true", sandbox="other")
        assert [box["labels"] for box in held(tenant)] == [["private"], ["private"]]


@pytest.mark.slow
def test_waits_timeouts_cancellation_and_a_lost_sandbox(node, tenant, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text('commands: {ask: ["echo **"], otherwise: allow}\n')
    with (
        model(node, tenant.identity, "-t", "tiny", "--policy", policy) as m,
        tenant.client("approver") as approver,
    ):
        asking = m.portal.start_task_soon(m.call, "run_command", {"command": "echo yes"})
        approval = approvals.wait_for(approver)["id"]
        wait_for(lambda: any(approval in text for text in m.progress), "word of the approval")
        approvals.approve(approver, approval)
        assert asking.result(DEADLINE_S).text == "yes\n[exit code 0]"
        assert "raise timeout_s" in m.fails("run_command", command="sleep 999", timeout_s=1)

        (box,) = held(tenant)

        def running():
            return tenant.call("GET", f"/v1/sandboxes/{box['id']}/processes").ok()["processes"]

        sleep = {"command": "sleep 999", "timeout_s": 999}
        sleeping = m.portal.start_task_soon(m.call, "run_command", sleep)
        wait_for(running, "the command")
        sleeping.cancel()
        wait_for(lambda: not running(), "the command's end")
        assert "runs on as process" in m.does("run_command", command="sleep 999", background=True)
        assert len(running()) == 1

        with tenant.client() as client:
            call(client, "DELETE", f"/v1/sandboxes/{box['id']}").ok(204)
        assert "gets a fresh one" in m.fails("run_command", command="true")
        m.does("run_command", command="true")


@pytest.mark.slow
def test_a_project_is_where_paths_start_and_stays_unchanged(node, tenant, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "notes").write_text("mine")
    with model(node, tenant.identity, "-t", "tiny", "--project", project) as m:
        assert m.does("read_file", path="notes") == "mine"
        assert "denied" in m.fails("write_file", path="notes", content="theirs")
        m.does("spawn_sandbox", name="with", mounts=True)
        m.does("spawn_sandbox", name="without")
        assert m.does("read_file", path="notes", sandbox="with") == "mine"
        m.fails("read_file", path="/project/notes", sandbox="without")


def test_bad_lines_are_answered_and_the_next_is_served(lab, node, tenant):
    def line(number, method, size=0, **params):
        text = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return text.ljust(size)

    lines = ["{", "", line(1, "ping", 32 * MIB + 1), line(2, "ping", 32 * MIB)]
    lines += [line(3, "initialize", protocolVersion="2024-11-05"), line(4, "prompts/list")]
    lines += [line(5, "tools/call", name="absent")]
    named = "io.modelcontextprotocol/protocolVersion"
    lines += [line(6, "tools/list", _meta={named: "2099-01-01"})]
    lines += [line(7, "tools/list", _meta={named: "2026-07-28"}), line(8, "server/discover")]
    done = subprocess.run(
        [lab.kiln, "mcp"],
        input="\n".join(lines).encode(),
        env=variables_of(node, tenant.identity),
        capture_output=True,
        check=True,
        timeout=DEADLINE_S,
    )
    replies = [json.loads(text) for text in done.stdout.splitlines()]
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        *((None, -32700), (None, -32600), (2, None), (3, None), (4, -32601), (5, -32602)),
        *((6, -32022), (7, -32602), (8, -32602)),
    ]
    assert replies[3]["result"]["protocolVersion"] == "2024-11-05"
    assert replies[6]["error"]["data"] == {"supported": ["2026-07-28"], "requested": "2099-01-01"}
