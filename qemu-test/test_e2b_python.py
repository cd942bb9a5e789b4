"""The synchronous Python SDK, as it comes from PyPI."""

import hashlib
import io
import json
import random
import sys
import uuid
from datetime import timedelta

import e2b
import pytest
from e2b import FilesystemEventType, FileType, PtySize, Sandbox, SandboxQuery

from harness.base import MIB, wait_for
from harness.certs import issue
from harness.sdk import LIFE_S, ODD_NAMES, fetch, pointed_at
from harness.tunnel import Tunnel

JSON = "application/json"
OCTETS = {"Content-Type": "application/octet-stream"}


@pytest.fixture(scope="module", autouse=True)
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture(scope="module")
def sandbox(tunnel):
    """The tests share it, because each one of base costs a refill."""
    with Sandbox.create(timeout=LIFE_S, envs={"WHOSE": "sandbox"}, metadata={"a": "b"}) as made:
        yield made


@pytest.fixture
def folder(sandbox):
    path = f"/home/user/{uuid.uuid4()}"
    assert sandbox.files.make_dir(path)
    return path


def read_until(handle, words):
    """The output of a command or a terminal so far."""
    seen = ""
    for stdout, _, pty in handle:
        seen += stdout or (pty or b"").decode()
        if words in seen:
            return seen
    pytest.fail(f"it ended with no {words!r} in {seen!r}")


def listed(**query):
    return [each.sandbox_id for each in Sandbox.list(SandboxQuery(**query)).next_items()]


def test_info_and_metrics(sandbox, client):
    info = sandbox.get_info()
    assert info.sandbox_id.startswith(client.status()["name"])
    assert (info.template_id, info.state, info.metadata) == ("base", "running", {"a": "b"})
    assert (info.cpu_count, info.memory_mb) == (1, 512)
    assert abs(info.end_at - info.started_at - timedelta(seconds=LIFE_S)) < timedelta(seconds=1)
    sample = wait_for(sandbox.get_metrics, "a sample")[-1]
    assert 0 < sample.mem_used < sample.mem_total <= 512 * MIB
    assert 0 < sample.disk_used < sample.disk_total


def test_list_connect_timeout_expiry_and_kill():
    tag = {"odd key&=": f"100% + é {uuid.uuid4()}"}
    with (
        Sandbox.create("tiny", metadata=tag | {"n": "1"}) as first,
        Sandbox.create("tiny", metadata=tag | {"n": "2"}) as second,
    ):
        pages = Sandbox.list(SandboxQuery(metadata=tag), limit=1)
        for expected in (second, first):
            assert pages.has_next
            assert [each.sandbox_id for each in pages.next_items()] == [expected.sandbox_id]
        assert not pages.has_next
        assert listed(metadata=tag | {"n": "1"}) == [first.sandbox_id]
        assert listed(metadata=tag, state=[e2b.SandboxState.PAUSED]) == []

        ends = first.get_info().end_at
        first.files.write("kept", "here")
        assert Sandbox.connect(first.sandbox_id, timeout=10).files.read("kept") == "here"
        assert first.get_info().end_at == ends
        first.connect(timeout=LIFE_S)
        assert first.get_info().end_at > ends

        first.set_timeout(1)
        wait_for(lambda: not first.is_running(), "it to expire")
        assert listed(metadata=tag) == [second.sandbox_id]
        assert (second.kill(), second.kill(), second.is_running()) == (True, False, False)
        with pytest.raises(e2b.SandboxNotFoundException):
            Sandbox.connect(second.sandbox_id)
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            second.files.read("kept")


@pytest.mark.slow
def test_the_exception_of_a_memory_hog_says_why_it_died(sandbox):
    with pytest.raises(e2b.CommandExitException, match="ran out of memory"):
        sandbox.commands.run("tail /dev/zero", timeout=0)
    with pytest.raises(e2b.CommandExitException) as other:
        sandbox.commands.run("kill -9 $$")
    assert "memory" not in str(other.value)


def test_wrong_key_and_unknown_template(sandbox):
    assert sandbox.sandbox_id in listed()
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.list(api_key="e2b_" + "0" * 40).next_items()
    with pytest.raises(e2b.SandboxException, match="nonesuch"):
        Sandbox.create("nonesuch")


def test_another_tenant_finds_no_such_sandbox(node, sandbox, tmp_path):
    stranger = issue(tmp_path, node.authority, "/O=elsewhere/OU=client/CN=a")
    with Tunnel(node, identity=stranger) as theirs:
        as_stranger = {"api_url": theirs.url, "api_key": theirs.api_key}
        assert Sandbox.list(**as_stranger).next_items() == []
        with pytest.raises(e2b.SandboxNotFoundException):
            Sandbox.connect(sandbox.sandbox_id, **as_stranger)
        assert not Sandbox.kill(sandbox.sandbox_id, **as_stranger)
    assert Sandbox.connect(sandbox.sandbox_id).is_running()


def test_command_has_its_user_directory_environment_and_status(sandbox):
    script = 'echo "$USER $PWD $WHOSE"'
    assert sandbox.commands.run(script).stdout == "user /home/user sandbox\n"
    with pytest.raises(e2b.CommandExitException) as ended:
        sandbox.commands.run(
            f"{script}; echo why >&2; exit 3", user="root", cwd="/etc", envs={"WHOSE": "command"}
        )
    result = ended.value
    assert (result.exit_code, result.stdout, result.stderr) == (3, "root /etc command\n", "why\n")
    with pytest.raises(e2b.AuthenticationException, match="nobodysuch"):
        sandbox.commands.run("true", user="nobodysuch")
    with pytest.raises(e2b.InvalidArgumentException, match="/nowhere"):
        sandbox.commands.run("true", cwd="/nowhere")


def test_background_command_is_listed_fed_and_reconnected_to(sandbox):
    commands = sandbox.commands
    handle = commands.run("cat", background=True, stdin=True, envs={"A": "b"})
    handle.send_stdin(b"one \xc3")
    assert read_until(handle, "one") == "one "
    handle.send_stdin(b"\xa9\n")
    assert read_until(handle, "\n") == "é\n"
    handle.disconnect()

    (process,) = (each for each in commands.list() if each.pid == handle.pid)
    assert (process.cmd, process.args[-1], process.envs) == ("/bin/bash", "cat", {"A": "b"})
    again = commands.connect(handle.pid)
    commands.stream_input(handle.pid, ["two ", b"three"])
    again.close_stdin()
    assert again.wait().stdout == "two three"
    assert handle.pid not in [each.pid for each in commands.list()]


def test_kill_and_timeout_end_children_but_returning_does_not(sandbox):
    def alive(pid):
        return sandbox.files.exists(f"/proc/{pid}")

    job = int(sandbox.commands.run("sleep 1000 & echo $!").stdout)
    script = "setsid sleep 1000 & echo $!; wait"
    killed = sandbox.commands.run(script, background=True)
    child = int(read_until(killed, "\n"))
    assert alive(child) and killed.kill()
    with pytest.raises(e2b.CommandExitException):
        killed.wait()
    wait_for(lambda: not alive(child), "the child to go")
    assert not killed.kill()

    late = sandbox.commands.run("sleep 1000", background=True, timeout=2)
    with pytest.raises(e2b.TimeoutException):
        late.wait()
    wait_for(lambda: not alive(late.pid), "the command to go")
    assert alive(job)


def test_terminal_is_resized(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.send_stdin(terminal.pid, b"stty size\n")
    read_until(terminal, "24 80\r\n")
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit 7\n")
    read_until(terminal, "30 100\r\n")
    with pytest.raises(e2b.CommandExitException) as ended:
        terminal.wait()
    assert ended.value.exit_code == 7


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_bytes_come_back_as_they_were_written(sandbox, folder, how):
    data = random.Random(1).randbytes(200_000) + b"\r\n--\r\n"
    path = f"{folder}/new/file"
    assert sandbox.files.write(path, io.BytesIO(data), **how).path == path
    assert sandbox.files.read(path, "bytes", gzip="gzip" in how) == data
    sandbox.files.write(path, "", **how)
    assert sandbox.files.read(path) == ""


def test_odd_names_are_kept(sandbox, folder):
    for name in ODD_NAMES:
        assert sandbox.files.write(f"{folder}/one/{name}", name).name == name
    sandbox.files.write_files([{"path": f"{folder}/many/{n}", "data": n} for n in ODD_NAMES])
    for place in (f"{folder}/one", f"{folder}/many"):
        found = {each.name: sandbox.files.read(each.path) for each in sandbox.files.list(place)}
        assert found == {name: name for name in ODD_NAMES}


def test_stat_move_list_and_remove(sandbox, folder):
    files = sandbox.files
    assert not files.make_dir(folder)
    files.write(f"{folder}/a/old", "four", metadata={"by": "me"})
    files.rename(f"{folder}/a/old", f"{folder}/a/new")
    info = files.get_info(f"{folder}/a/new")
    assert (info.type, info.size, info.owner) == (FileType.FILE, 4, "user")
    assert (info.mode, info.permissions, info.metadata) == (0o644, "-rw-r--r--", {"by": "me"})
    assert [each.name for each in files.list(folder)] == ["a"]
    assert [each.name for each in files.list(folder, depth=2)] == ["a", "new"]
    files.remove(f"{folder}/a")
    assert files.exists(folder) and not files.exists(f"{folder}/a")
    for call in (files.read, files.get_info, files.list, files.watch_dir):
        with pytest.raises(e2b.FileNotFoundException):
            call(f"{folder}/a")


def test_watch_is_polled(sandbox, folder):
    watch = sandbox.files.watch_dir(folder, recursive=True)
    seen = set()

    def await_event(*event):
        def arrived():
            seen.update((each.type, each.name) for each in watch.get_new_events())
            return event in seen

        wait_for(arrived, str(event))

    sandbox.files.make_dir(f"{folder}/sub")
    await_event(FilesystemEventType.CREATE, "sub")
    sandbox.files.write(f"{folder}/sub/file", "text")
    await_event(FilesystemEventType.WRITE, "sub/file")
    sandbox.files.remove(f"{folder}/sub/file")
    await_event(FilesystemEventType.REMOVE, "sub/file")
    watch.stop()
    assert {name for _, name in seen} == {"sub", "sub/file"}


def test_signed_url_allows_one_action_on_one_file_for_a_time(sandbox, folder):
    path = f"{folder}/é 1+1"
    up, down = sandbox.upload_url(path), sandbox.download_url(path, use_signature_expiration=600)
    assert fetch(up, OCTETS, b"signed")[0] == 200
    assert fetch(down) == (200, b"signed")
    assert fetch(down, OCTETS, b"overwritten")[0] == 401
    assert fetch(up)[0] == 401
    assert fetch(down.replace("home", "etc"))[0] == 401
    assert fetch(sandbox.download_url(path, use_signature_expiration=-600))[0] == 401
    assert sandbox.files.read(path) == "signed"


def test_port_is_reached_with_the_traffic_token(tunnel):
    with Sandbox.create("tiny", network={"allow_public_traffic": False}) as server:
        to_port = {"E2b-Sandbox-Id": server.sandbox_id, "E2b-Sandbox-Port": "8000"}
        allowed = to_port | {"E2B-Traffic-Access-Token": server.traffic_access_token}
        status, body = fetch(tunnel.url, allowed)
        assert status == 502 and b"port is not open" in body
        server.files.write("/srv/index.html", "served")
        server.commands.run("httpd -p 127.0.0.1:8000 -h /srv", shell=["/bin/sh", "-c"])
        assert fetch(tunnel.url, allowed) == (200, b"served")
        assert fetch(tunnel.url, to_port)[0] == 403


def test_older_releases_address_a_sandbox_in_their_own_ways(tunnel):
    with Sandbox.create("tiny") as old:
        old.files.write("/file", "text")
        connect = f"{tunnel.url}/sandboxes/{old.sandbox_id}/connect"
        as_for_envd = {"E2b-Sandbox-Id": old.sandbox_id, "E2b-Sandbox-Port": "49983"}
        status, body = fetch(connect, as_for_envd | {"X-API-Key": tunnel.api_key}, b'{"timeout":9}')
        assert status == 200
        token = {"X-Access-Token": json.loads(body)["envdAccessToken"]}
        assert fetch(connect, as_for_envd | token, b'{"timeout":9}')[0] == 401

        assert fetch(f"{tunnel.url}/files?path=/file", token) == (200, b"text")
        assert fetch(f"{tunnel.url}/files?path=/file")[0] == 401
        processes, as_json = f"{tunnel.url}/process.Process/List", {"Content-Type": JSON}
        assert fetch(processes, as_json | token, b"{}")[0] == 200
        assert fetch(processes, as_json, b"{}")[0] == 401
        assert fetch(f"{tunnel.url}/health", token)[0] == 204
    assert fetch(f"{tunnel.url}/health", token)[0] == 502


UNSUPPORTED = {
    "another size": lambda: Sandbox.create("tiny", memory_mb=256),
    "a cloud's login": lambda: e2b.Template.build(
        e2b.Template().from_aws_registry("a.test/b", "id", "key", "region"), "mine"
    ),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_is_not_supported_says_so_and_does_nothing(name):
    before = listed()
    kinds = (e2b.SandboxException, e2b.BuildException)
    with pytest.raises(kinds, match="not supported"):
        UNSUPPORTED[name]()
    assert listed() == before


def test_tunnel_runs_a_program_with_no_setup(lab, node, sandbox):
    program = f"""\
import sys, e2b
print(e2b.Sandbox.connect("{sandbox.sandbox_id}").commands.run("echo $WHOSE").stdout, end="")
sys.exit(5)"""
    done = lab.cli("tunnel", "--", sys.executable, "-c", program, env=node.variables())
    assert (done.returncode, done.stdout) == (5, "sandbox\n"), done.stderr


@pytest.mark.slow
def test_large_file_is_streamed_both_ways(sandbox, folder, tmp_path):
    data = random.Random(2).randbytes(32 * MIB)
    (tmp_path / "large").write_bytes(data)
    with (tmp_path / "large").open("rb") as source:
        sandbox.files.write(f"{folder}/large", source)
    there = sandbox.commands.run("md5sum <large", cwd=folder, timeout=0).stdout
    assert there.split()[0] == hashlib.md5(data).hexdigest()
    assert b"".join(sandbox.files.read(f"{folder}/large", "stream")) == data


@pytest.mark.slow
def test_full_disk_is_an_error_and_keeps_the_old_file():
    with Sandbox.create("tiny") as full:
        full.files.write("/file", "old")
        fill = "fallocate -l $((($(stat -fc %a /) - 256) * 4096)) /filler"
        full.commands.run(fill, shell=["/bin/sh", "-c"])
        with pytest.raises(e2b.NotEnoughSpaceException):
            full.files.write("/file", bytes(24 * MIB), request_timeout=0)
        assert full.files.read("/file") == "old"
