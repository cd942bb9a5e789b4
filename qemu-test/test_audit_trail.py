"""Reading the audit log, the results in it, and output that outlasts its sandbox."""

import json
import subprocess

import pytest

from harness import audit
from harness.base import wait_for
from harness.sandbox import Sandbox, call


@pytest.fixture(scope="module")
def variables(node):
    return node.variables()


@pytest.fixture
def kiln(lab, variables):
    def kiln(*words, status=0, **options):
        done = lab.cli(*words, env=variables, **options)
        assert done.returncode == status, done.stderr
        return done.stdout

    return kiln


def kept_log(client, sandbox_id):
    """Waits until the sandbox has ended."""

    def log():
        answer = call(client, "GET", f"/v1/sandboxes/{sandbox_id}/logs")
        return answer.status != 502 and answer.ok().get("ended") and answer.json["entries"]

    return wait_for(log, "the sandbox to end")


def written(entries, kind="stdout"):
    return "".join(entry["text"] for entry in entries if entry["kind"] == kind)


def test_task_is_traced_and_its_output_outlasts_it(client, tenant, kiln, tmp_path):
    task, start = f"fix {tenant.name}", audit.mark(client)
    with tenant.client() as own:
        order = {"template": "tiny", "argv": ["sh", "-c", "echo ran; exit 3"]}
        run = call(own, "POST", "/v1/run", order, {"Kiln-Task": task}).ok()["sandbox_id"]
        made = call(own, "POST", "/v1/sandboxes", {"template": "tiny"}, {"Kiln-Task": task}).ok(201)
        with Sandbox.existing(tenant.node, made["id"], tenant.identity) as box:
            box.call("PUT", "/files", b"12345", path="/tmp/a").ok()
            assert box.call("GET", "/files", path="/tmp/none").status == 404
            box.sh(r"cat /tmp/a; printf '\033[2J' >&2")
        entries = kept_log(own, box.id)
        assert (written(entries), written(entries, "stderr")) == ("12345", "\x1b[2J")
        assert entries[-1]["text"] == "exited with code 0"
        e2b = call(own, "GET", f"/v2/sandboxes/{box.id}/logs", search="345", level="debug").ok()
        assert [entry["message"] for entry in e2b["logs"]] == ["12345"]
        assert [e["text"] for e in kept_log(own, run)] == ["ran\n", "exited with code 3"]
        assert call(own, "GET", "/v1/audit").error == (403, "forbidden")
    assert call(client, "GET", f"{box.path}/logs").error == (404, "sandbox_not_found")

    client.run(argv=["true"])
    with tenant.client("auditor") as auditor:
        assert call(auditor, "GET", "/v1/audit", tenant="dev").error == (403, "forbidden")
        assert call(auditor, "GET", "/v1/audit/verify").ok()["intact"]
        seen = audit.records(auditor, start)
    assert seen == audit.records(client, start, tenant=tenant.name) != audit.records(client, start)
    by_number = {record["seq"]: record for record in seen}
    results = [
        (by_number[r["of"]]["action"], r["outcome"], r.get("exit_code"), r["bytes"], r["task"])
        for r in seen
        if "of" in r
    ]
    assert results == [
        ("run", "done", 3, 4, task),
        ("file.write", "done", None, 5, task),
        ("file.read", "failed", None, 0, task),
        ("exec", "done", 0, 9, task),
    ]

    lines = kiln("trace", task).splitlines()
    assert [line for line in lines if "sandbox" in line] == [
        f"|-- sandbox {run}",
        f"`-- sandbox {box.id}",
    ]
    assert "run sh -c echo ran; exit 3 -> exit 3, 4 B" in lines[2]
    assert lines[-1].endswith(" kill")
    copy = kiln("audit", "--json", "--after", str(start))
    assert "intact" in kiln("audit", "verify", "-", input=copy)
    (tmp_path / "changed").write_text(copy.replace("/tmp/none", "/tmp/nice"))
    assert "was changed" in kiln("audit", "verify", tmp_path / "changed", status=1)


@pytest.mark.slow
def test_new_records_are_followed(lab, variables, client, tenant):
    words = ["audit", "-f", "--tenant", tenant.name, "--action", "run", "--json"]
    with lab.started(*words, env=variables, stdout=subprocess.PIPE) as follower:
        for word in ("one", "two"):
            client.run(argv=["echo", "another tenant's"])
            tenant.call("POST", "/v1/run", {"template": "tiny", "argv": ["echo", word]}).ok()
            assert json.loads(follower.stdout.readline())["command"] == f"echo {word}"


@pytest.mark.slow
def test_output_outlasts_an_expiry_a_crash_and_the_broker(client, probe, tenant):
    def await_line(box, line):
        wait_for(lambda: line in written(box.call("GET", "/logs").ok()["entries"]), line)

    with tenant.client() as own:
        with tenant.sandbox() as expired:
            expired.sh("echo unheard; sleep 999", background=True)
            await_line(expired, "unheard")
            expired.call("POST", "/timeout", {"timeout_ms": 1000}).ok()
            assert written(kept_log(own, expired.id)) == "unheard\n"
        with tenant.sandbox() as crashed:
            crash = {"argv": ["sh", "-c", "echo last; sleep 1; reboot -f"], "user": "root"}
            assert crashed.call("POST", "/exec", crash).status == 502
            assert written(kept_log(own, crashed.id)) == "last\n"
        with tenant.sandbox() as paused:
            paused.sh("echo first; until [ -e /tmp/go ]; do sleep 0.1; done", background=True)
            paused.sh("echo second")
            paused.pause()
            paused.resume()
            paused.sh("echo third")
            paused.pause()
        assert sorted(written(kept_log(own, paused.id)).split()) == ["first", "second", "third"]
        with tenant.sandbox() as box:
            box.sh("dd if=/dev/zero bs=64k count=10; echo flood", max_output_bytes=100)
            box.sh("sleep 1")
            broker = probe.pid("kiln-broker")
            probe.sh(f"kill -9 {broker}")
            wait_for(lambda: box.call("GET").status == 200, "the next broker")
            box.sh("sleep 1; echo end")
        last = written(kept_log(own, box.id))
        assert last.endswith("\0flood\nend\n") and 200_000 < len(last) <= 256 * 1024
        assert written(kept_log(own, expired.id)) == "unheard\n"
        assert call(client, "GET", "/v1/audit/verify").ok()["intact"]
        tenant.close()
        assert call(own, "GET", f"{box.path}/logs").status == 404
        assert tenant.name not in probe.sh("ls /state/output")


@pytest.mark.slow
def test_light_level_keeps_only_lifecycle_and_refusals(client, tenant):
    def actions_under(policy):
        call(client, "PUT", "/v1/policy", policy, tenant=tenant.name).ok()
        with tenant.sandbox() as box:
            box.exec(argv=["true"])
            assert box.call("POST", "/exec", {"argv": ["false"]}).status == 403
        return [(r["action"], r["outcome"]) for r in audit.records(client, sandbox=box.id)]

    rules = b"commands: {allow: ['true']}\n"
    light = [("create", "allowed"), ("exec", "refused"), ("kill", "allowed")]
    assert actions_under(rules + b"audit: light\n") == light
    routine = [("exec", "allowed"), ("exec.result", "done")]
    assert sorted(actions_under(rules)) == sorted(light + routine)
    call(client, "DELETE", "/v1/policy", tenant=tenant.name)
