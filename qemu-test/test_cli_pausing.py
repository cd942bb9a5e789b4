"""The commands for pausing, checkpoints, forks, archives and storage."""

import json
import secrets

import pytest

from harness.base import wait_for
from harness.certs import issue
from harness.sandbox import call


@pytest.fixture
def tenant():
    return f"team {secrets.token_hex(4)}"


@pytest.fixture
def identity(node, tenant, tmp_path):
    return issue(tmp_path, node.authority, f"/O={tenant}/OU=client/CN=a")


@pytest.fixture
def kiln(lab, node, tenant, identity, tmp_path):
    """For a tenant of the test's own, which is erased afterwards. Gives stdout, or else stderr."""
    env = node.variables() | {"KILN_CERT": str(identity.cert), "KILN_KEY": str(identity.key)}

    def kiln(*words, status=0, **options):
        done = lab.cli(*words, env=env, cwd=tmp_path, **options)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    yield kiln
    kiln("erase", tenant, "--yes")


def create(kiln, *options):
    return kiln("create", "-t", "tiny", "--timeout", "1h", *options).strip()


def sh(kiln, sandbox, script):
    return kiln("exec", sandbox, "--", "sh", "-ec", script).strip()


def usage(kiln):
    (own,) = json.loads(kiln("df", "--json"))["tenants"]
    return own["paused"]["count"], own["checkpoints"]["count"]


def test_checkpoint_rollback_pause_and_erase(kiln, tenant):
    box = create(kiln)
    sh(kiln, box, "echo before >/note")
    checkpoint = kiln("checkpoint", box, "--name", "clean").strip()
    assert kiln("checkpoint", "ls", box).splitlines()[1].split()[:3] == [checkpoint, "clean", box]
    sh(kiln, box, "echo after >/note")
    kiln("rollback", box, "clean")
    assert sh(kiln, box, "cat /note") == "before"

    kiln("pause", box)
    assert kiln("ls", "--state", "paused").splitlines()[1].split()[:3] == [box, "tiny", "paused"]
    assert "`kiln resume ID`" in kiln("exec", box, "true", status=125)
    assert usage(kiln) == (1, 1)
    assert "only an operator" in kiln("erase", "dev", "--yes", status=1)
    assert json.loads(kiln("erase", tenant, "--yes", "--json"))["paused"]["count"] == 1
    assert usage(kiln) == (0, 0)
    assert "sandbox_not_found" in kiln("resume", box, status=1)


@pytest.mark.slow
def test_forks_differ_from_each_other_and_outlive_their_parent(kiln):
    parent = create(kiln, "-m", "job=42")
    sh(kiln, parent, "echo shared >/note")
    children = kiln("fork", parent, "-n", "3").split()
    kiln("kill", parent)
    assert sorted(kiln("ls", "-q", "-m", "job=42").split()) == sorted(children)
    script = "cat /note; hostname; cat /proc/sys/kernel/random/uuid; echo own >/note"
    notes, names, numbers = zip(*(sh(kiln, c, script).split() for c in children), strict=True)
    assert (set(notes), list(names), len(set(numbers))) == ({"shared"}, children, 3)
    assert usage(kiln) == (0, 0)


@pytest.mark.slow
def test_fork_whose_client_leaves_keeps_nothing(kiln, node, identity, client, probe):
    parent = create(kiln)

    def recorded(action):
        log = probe.sh("cat /state/audit/log").splitlines()
        return [r for r in map(json.loads, log) if r["action"] == action and parent in r.values()]

    with node.client(identity=identity) as leaver:
        body = json.dumps({"count": 16}).encode()
        length = {"Content-Length": str(len(body))}
        leaver.send("POST", f"/v1/sandboxes/{parent}/fork", length, body)
        wait_for(lambda: recorded("fork"), "the first copy")
    wait_for(lambda: usage(kiln) == (0, 0) and kiln("ls", "-q").split() == [parent], "the end")
    client.settle(busy=1)
    with node.client(identity=identity) as stayer:
        call(stayer, "POST", f"/v1/sandboxes/{parent}/fork").ok(201)
    assert len(kiln("ls", "-q").split()) == 2


@pytest.mark.slow
def test_it_pauses_when_its_time_is_up_and_a_command_resumes_it(kiln):
    box = create(kiln, "--on-timeout", "pause", "--auto-resume")
    pid = kiln("exec", "-d", box, "sleep", "1000").strip()
    kiln("timeout", box, "1ms")
    wait_for(lambda: kiln("ls", "-q", "--state", "paused").split() == [box], "the pause")
    assert sh(kiln, box, f"cat /proc/{pid}/comm") == "sleep"


@pytest.mark.slow
def test_sandbox_comes_back_from_its_archive_and_from_nothing_less(kiln, tmp_path):
    box = create(kiln)
    pid = kiln("exec", "-d", box, "sleep", "1000").strip()
    digest = sh(kiln, box, "head -c 4000000 /dev/urandom >/data; md5sum /data")
    assert "pause" in kiln("export", box, "-o", "a.kiln", status=1)
    assert not (tmp_path / "a.kiln").exists()
    kiln("pause", box)
    size = json.loads(kiln("export", box, "-o", "a.kiln", "--json"))["bytes"]
    archive = (tmp_path / "a.kiln").read_bytes()
    assert size == len(archive)

    assert "--new-id" in kiln("import", "a.kiln", status=1)
    kiln("kill", box)
    middle = size // 2
    altered = archive[:middle] + bytes([archive[middle] ^ 1]) + archive[middle + 1 :]
    for bad in (archive[:-1], altered, b"no archive at all\n" * 100_000):
        assert b"invalid_request" in kiln("import", input=bad, text=False, status=1)
    assert usage(kiln) == (0, 0)

    assert kiln("import", input=archive, text=False).decode().strip() == box
    twin = kiln("import", "a.kiln", "--new-id").strip()
    for each in (box, twin):
        kiln("resume", each)
        seen = sh(kiln, each, f"hostname; cat /proc/{pid}/comm; md5sum /data")
        assert seen.splitlines() == [each, "sleep", digest]


@pytest.mark.slow
def test_checkpoint_and_volume_go_through_a_pipe(kiln, tmp_path):
    box = create(kiln)
    sh(kiln, box, "echo kept >/note")
    kiln("checkpoint", box, "--name", "first", "--disk-only")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_text("pushed\n")
    kiln("volume", "create", "first", "--size", "128M")
    kiln("volume", "push", "first", "tree")
    for kind in ("--checkpoint", "--volume"):
        archive = kiln("export", kind, "first", text=False)
        kiln("import", "--name", "second", "--new-id", input=archive, text=False)
    kiln("checkpoint", "rm", "first")
    kiln("volume", "rm", "first")
    assert kiln("run", "-t", "second", "--", "cat", "/note") == "kept\n"
    assert kiln("run", "-t", "tiny", "--volume", "second:/v", "--", "cat", "/v/file") == "pushed\n"
