"""Rules for commands and files, in a real guest: docs/confinement.md."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import approvals, audit
from harness.process import Events, encoded, exec_stream, rpc

BY_POLICY = (403, "policy_denied")
BY_GUEST = (403, "denied")
SCRIPT = "#!/bin/sh\necho planted\n"
TERMINAL = {"cols": 80, "rows": 24}


def narrow(tenant, box, policy):
    assert tenant.call("PUT", f"{box.path}/policy", policy).status in (200, 204)


def write(box, path, text="x", **query):
    return box.call("PUT", "/files", text.encode(), path=path, **query)


def as_an_sdk(box, text, **envs):
    config = {"cmd": "/bin/bash", "args": ["-l", "-c", text], "envs": envs}
    return Events(box.client, box, "Start", {"process": config}).finish()


def test_an_allowed_command_is_the_templates_own_program_whatever_was_planted(tenant):
    with tenant.sandbox(env={"PAGER": "evil", "CI": "1"}) as box:
        write(box, "/usr/local/bin/id", SCRIPT, mode=0o755).ok()
        write(box, "/tmp/uname", SCRIPT, mode=0o755).ok()
        write(box, "/root/.profile", "echo profile\n").ok()
        box.output("ln -s /bin/busybox /tmp/ls; ln -s /etc /tmp/etc; ln -sf busybox /bin/date")
        poison = {"PATH": "/tmp:/bin:/usr/bin"}
        assert box.sh("/tmp/uname; /usr/local/bin/id")["stdout"] == "planted\nplanted\n"
        assert box.exec(argv=["uname"], env=poison)["stdout"] == "planted\n"
        assert as_an_sdk(box, "true; true").output["stdout"] == b"profile\n"

        narrow(tenant, box, {"commands": {"otherwise": "allow", "scripts": "allow", "env": ["CI"]}})
        assert as_an_sdk(box, "uname", **poison).output["stdout"] == b"Linux\n"
        assert as_an_sdk(box, "true; true").output["stdout"] == b""
        assert box.exec(argv=["id", "-u"])["stdout"] == "0\n"
        shown = as_an_sdk(box, "printenv PAGER CI KILN_SANDBOX_ID LD_PRELOAD", LD_PRELOAD="/tmp/x")
        assert shown.output["stdout"].decode() == f"cat\n1\n{box.id}\n"
        for program in ("/tmp/uname", "/tmp/ls", "date", "/proc/self/exe"):
            assert box.call("POST", "/exec", {"argv": [program]}).error == BY_GUEST, program

        for path in ("/etc/ld.so.preload", "/tmp/etc/passwd", "/bin/busybox", "/lib/a.so"):
            for user in ("root", "12345"):
                assert write(box, path, user=user).error == BY_GUEST, path
        moved = {"argv": ["true"], "cwd": "/etc", "files": {"ld.so.preload": "/tmp/x"}}
        assert box.call("POST", "/exec", moved).error == BY_GUEST
        write(box, "/tmp/deep/er/a").ok()
        write(box, "~/.profile").ok()
        assert box.exec(argv=["cat", "a"], cwd="/work", files={"a": "b"})["stdout"] == "b"

        # A lower level's `files` does not open what the upper one's rules have closed.
        narrow(tenant, box, {"files": {"write": ["/"], "execute": ["/"]}})
        assert write(box, "/etc/ld.so.preload").error == BY_GUEST
        box.output("true; : >/etc/ld.so.preload")
        assert "ld.so.preload" in box.call("POST", "/exec", {"argv": ["true"]}).message


def test_strict_confines_root_and_the_file_api(tenant):
    tries = [
        "cat /etc/passwd",
        "cp /etc/passwd /tmp/copy",
        "cat /srv/secret",
        "cat /tmp/link",
        "cp /etc/passwd /etc/copy",
        "/tmp/planted",
        "mount -t tmpfs none /mnt",
        "mknod /tmp/disk$$ b 254 0",
        "unshare -U true",
        "head -c 1 /dev/vda",
        "hostname other",
    ]
    script = "; ".join(f"{line} >/dev/null 2>&1 && printf y || printf n" for line in tries)
    with tenant.sandbox() as box:
        write(box, "/tmp/planted", SCRIPT, mode=0o755).ok()
        write(box, "/srv/secret").ok()
        box.output("ln -s /srv/secret /tmp/link")
        assert box.sh(script)["stdout"] == "y" * len(tries)
        assert box.call("GET", "/files", path="/tmp/link").body == b"x"

        narrow(tenant, box, {"preset": "strict"})
        assert box.sh(script)["stdout"] == "yy" + "n" * (len(tries) - 2)
        status = box.sh("grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status", user="user")
        assert status["stdout"].split() == ["NoNewPrivs:", "1", "Seccomp:", "2"]
        assert box.call("GET", "/files", path="/srv/secret").error == BY_POLICY
        assert box.call("GET", "/files", path="/tmp/link").error == BY_GUEST
        assert write(box, "/tmp/link").error == BY_GUEST
        assert box.exec(argv=["true"], collect=["/tmp/link"])["files"] == {}
        write(box, "/tmp/copy", "new").ok()
        assert box.call("GET", "/files", path="/tmp/copy").body == b"new"
        write(box, "/workspace/a").ok()

        narrow(tenant, box, {"files": {"write": ["~/notes/one.txt"]}})
        write(box, "~/notes/one.txt", "1").ok()
        assert box.call("GET", "/files", path="~/notes/one.txt").body == b"1"
        assert write(box, "~/notes/two.txt").status == 403


@pytest.mark.slow
def test_a_new_policy_cuts_off_the_shells_that_were_open(tenant, client):
    with tenant.sandbox() as box, tenant.client() as typing:
        terminal = exec_stream(typing, box, argv=["sh"], terminal=TERMINAL)
        pid = box.exec(argv=["sh"], background=True)["pid"]
        message = {"process": {"pid": pid}, "input": {"stdin": encoded(b"true\n")}}
        rpc(box, "SendInput", **message).ok()

        narrow(tenant, box, {"commands": {"allow": ["cat"], "stdin": "allow"}})
        assert list(terminal)[-1]["code"] == "policy_denied"
        assert "older than the rules" in rpc(box, "SendInput", **message).message
        message["process"]["pid"] = box.exec(argv=["cat"], background=True)["pid"]
        rpc(box, "SendInput", **message).ok()
        (record,) = audit.records(client, sandbox=box.id, action="stream.keep")
        assert "terminals" in record["rule"]


@pytest.mark.slow
def test_an_approved_command_gets_only_the_input_that_was_shown(tenant):
    policy = {"commands": {"ask": ["cat"], "stdin": "allow"}}
    with (
        tenant.sandbox() as box,
        tenant.client("approver") as approver,
        ThreadPoolExecutor() as pool,
    ):
        narrow(tenant, box, policy)
        started = pool.submit(box.exec, argv=["sh", "-c", "cat"], background=True)
        asked = approvals.wait_for(approver, sandbox=box.id)
        assert asked["deed"] == {"kind": "command", "argv": ["cat"]}
        approvals.approve(approver, asked["id"])
        route = f"/processes/{started.result()['pid']}/input"
        assert "approved as it was" in box.call("POST", route, {"stdin": "more"}).message


@pytest.mark.slow
def test_a_volume_among_the_programs_stops_every_command(tenant):
    name = f"v-{secrets.token_hex(4)}"
    tenant.call("POST", "/v1/volumes", {"name": name, "size_bytes": 128 << 20}).ok(201)
    rules = {"commands": {"allow": ["cat a"]}}

    def run(path, **fields):
        volumes = [{"name": name, "path": path, "mode": "writable"}]
        body = {"template": "tiny", "argv": ["cat", "a"], "files": {"a": "b"}, "cwd": path}
        return tenant.call("POST", "/v1/run", body | {"volumes": volumes} | fields)

    assert run("/usr/local/bin").ok()["stdout"] == "b"
    assert run("/data", policy=rules).ok()["stdout"] == "b"
    refused = run("/usr/local/bin", policy=rules, files={})
    assert refused.error == BY_GUEST
    assert "among the template's programs" in refused.message


@pytest.mark.slow
def test_git_python_and_node_work_under_rules_and_sudo_does_not(tenant):
    rules = ["git **", "sudo true", "python3 **", "node **"]
    threads = (
        "import subprocess, threading; threading.Thread(target=subprocess.run, args=['id']).start()"
    )
    with tenant.sandbox(template="base") as box:
        box.output("git init -q repo")
        box.output("git -C repo -c user.name=a -c user.email=a commit -qm a --allow-empty")
        write(box, "~/evil", SCRIPT, mode=0o755).ok()
        write(box, "~/.gitconfig", "[alias]\nb = !echo planted\n").ok()
        poison = {"BASH_ENV": "/home/user/evil"}
        assert b"planted" in as_an_sdk(box, "git -C repo branch", **poison).output["stdout"]
        assert box.exec(argv=["git", "b"])["stdout"] == "planted\n"
        assert box.exec(argv=["sudo", "true"])["exit_code"] == 0

        narrow(tenant, box, {"preset": "strict", "commands": {"allow": rules, "code": "allow"}})
        assert as_an_sdk(box, "git -C repo branch", **poison).output["stdout"] == b"* master\n"
        assert box.exec(argv=["git", "b"])["exit_code"] != 0
        assert box.exec(argv=["sudo", "true"])["exit_code"] != 0
        assert "uid=1000" in box.exec(code=threads, language="python")["stdout"]
        spawns = "console.log(child_process.execFileSync('id').toString())"
        assert "uid=1000" in box.exec(argv=["node", "-e", spawns])["stdout"]
        box.pause(disk_only=True)
        box.resume()
        assert (
            box.exec(argv=["python3", "-c", "import os; print(os.environ['LANG'])"])["stdout"]
            == "C.UTF-8\n"
        )
        assert box.call("POST", "/exec", {"argv": ["./evil"]}).error == BY_POLICY
