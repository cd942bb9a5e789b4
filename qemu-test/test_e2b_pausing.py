"""Pausing, snapshots and forks, through the Python SDK as it comes from PyPI."""

import uuid
from contextlib import ExitStack
from datetime import timedelta

import e2b
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState, Volume

from harness.base import wait_for
from harness.sdk import LIFE_S, pointed_at

SH = ["/bin/sh", "-c"]
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module", autouse=True)
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture
def held():
    """Kills each sandbox that is passed through it, after the test."""
    with ExitStack() as stack:
        yield stack.enter_context


def sh(sandbox, script):
    return sandbox.commands.run(script, shell=SH).stdout.strip()


def remember(sandbox, word):
    """Starts a process that alone knows the word, and says it when it is given a line."""
    script = "read word; echo ready; while read _; do echo $word; done"
    handle = sandbox.commands.run(script, background=True, stdin=True, shell=SH, timeout=0)
    sandbox.commands.send_stdin(handle.pid, f"{word}\n")
    assert next(iter(handle))[0] == "ready\n"
    handle.disconnect()
    return handle.pid


def recall(sandbox, pid):
    handle = sandbox.commands.connect(pid)
    sandbox.commands.send_stdin(pid, "\n")
    word = next(iter(handle))[0].strip()
    handle.disconnect()
    return word


def listed(tag, state):
    query = SandboxQuery(metadata=tag, state=[state])
    return [each.sandbox_id for each in Sandbox.list(query).next_items()]


def await_pause(sandbox):
    sandbox.set_timeout(1)
    wait_for(lambda: sandbox.get_info().state == SandboxState.PAUSED, "its time to be up")


def test_pause_and_connect(held):
    tag = {"tag": str(uuid.uuid4())}
    sandbox = held(Sandbox.create("tiny", timeout=LIFE_S, metadata=tag, envs={"WHOSE": "mine"}))
    pid = remember(sandbox, "swordfish")
    sandbox.files.write("/note", "kept")

    assert [sandbox.pause(), sandbox.pause()] == [True, False]
    assert not sandbox.is_running()
    assert listed(tag, SandboxState.PAUSED) == [sandbox.sandbox_id]
    assert listed(tag, SandboxState.RUNNING) == []
    with pytest.raises(e2b.SandboxNotRunningException):
        sh(sandbox, "true")

    Sandbox.connect(sandbox.sandbox_id, timeout=LIFE_S)
    assert listed(tag, SandboxState.RUNNING) == [sandbox.sandbox_id]
    assert recall(sandbox, pid) == "swordfish"
    assert sh(sandbox, "echo $WHOSE $(cat /note)") == "mine kept"


def test_copies_outlive_their_source_and_its_snapshot(held):
    source = held(Sandbox.create("tiny", timeout=LIFE_S))
    pid = remember(source, "swordfish")
    snapshot = source.create_snapshot(name=f"s-{uuid.uuid4()}")
    assert source.list_snapshots().next_items() == [snapshot]
    copies = [held(source.fork(timeout=LIFE_S)[0]), held(Sandbox.create(snapshot.names[0]))]

    assert source.kill()
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    for copy in copies:
        assert recall(copy, pid) == "swordfish"
        assert sh(copy, "echo $E2B_SANDBOX_ID $(hostname)").split() == [copy.sandbox_id] * 2
    with pytest.raises(e2b.SandboxNotFoundException):
        source.fork()


@pytest.mark.slow
@pytest.mark.parametrize("auto_resume", [False, True])
def test_pause_at_the_timeout_and_resume_on_use(held, auto_resume):
    lifecycle = {"on_timeout": "pause", "auto_resume": auto_resume}
    sandbox = held(Sandbox.create("tiny", timeout=LIFE_S, lifecycle=lifecycle))
    assert sandbox.get_info().lifecycle == lifecycle | {"paused_retention": None}
    pid = remember(sandbox, "swordfish")
    await_pause(sandbox)
    assert not sandbox.is_running()
    if not auto_resume:
        with pytest.raises(e2b.SandboxNotRunningException):
            recall(sandbox, pid)
        sandbox.connect()
    assert recall(sandbox, pid) == "swordfish"
    assert sandbox.get_info().state == SandboxState.RUNNING


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pause", "timeout", "connect"])
def test_without_its_memory_it_boots_with_its_files(held, way):
    lifecycle = {"on_timeout": {"action": "pause", "keep_memory": False}}
    sandbox = held(Sandbox.create("tiny", timeout=LIFE_S, lifecycle=lifecycle))
    remember(sandbox, "swordfish")
    before = sh(sandbox, f"echo kept >/note; {BOOT_ID}")
    if way == "timeout":
        await_pause(sandbox)
    else:
        assert sandbox.pause(keep_memory=way == "connect")
    sandbox.connect(on_resume="reboot" if way == "connect" else "restore")
    assert sandbox.commands.list() == []
    assert sh(sandbox, BOOT_ID) != before
    assert sandbox.files.read("/note") == "kept\n"


@pytest.mark.slow
def test_retention_is_set_at_create_and_changed_while_paused(held):
    sandbox = held(Sandbox.create("tiny", timeout=LIFE_S, lifecycle={"paused_retention": 3600}))
    assert sandbox.get_info().paused_expires_at is None
    sandbox.pause()
    for seconds in (3600, 7200):
        info = sandbox.get_info()
        assert info.lifecycle["paused_retention"] == seconds
        assert info.paused_expires_at == info.end_at + timedelta(seconds=seconds)
        sandbox.set_paused_retention(7200)
    sandbox.set_paused_retention(None)
    assert sandbox.get_info().paused_expires_at is None


@pytest.mark.slow
def test_snapshot_under_a_name_that_is_taken_replaces_it(held):
    source, name = held(Sandbox.create("tiny", timeout=LIFE_S)), f"s-{uuid.uuid4()}"
    for text in ("first", "second"):
        source.files.write("/note", text)
        snapshot = source.create_snapshot(name=name)
    assert Sandbox.list_snapshots(name=name).next_items() == [snapshot]
    assert held(Sandbox.create(name)).files.read("/note") == "second"
    assert Sandbox.delete_snapshot(name)


def pages(paginator):
    while paginator.has_next:
        yield paginator.next_items()


@pytest.mark.slow
def test_lists_have_pages_and_a_paused_one_is_forked_and_snapshotted(held):
    tag = {"tag": str(uuid.uuid4())}
    source = held(Sandbox.create("tiny", timeout=LIFE_S, metadata=tag))
    pid = remember(source, "swordfish")
    source.pause()
    taken = [source.create_snapshot(mode=mode) for mode in ("full", "filesystem", "full")]
    assert list(pages(source.list_snapshots(limit=2))) == [[taken[2], taken[1]], [taken[0]]]
    assert all(Sandbox.delete_snapshot(each.snapshot_id) for each in taken)

    copies = [held(each) for each in source.fork(count=2, timeout=LIFE_S)]
    assert [recall(copy, pid) for copy in copies] == ["swordfish"] * 2
    query = SandboxQuery(metadata=tag, state=[SandboxState.RUNNING, SandboxState.PAUSED])
    found = [each for (each,) in pages(Sandbox.list(query, limit=1, order="asc"))]
    assert [each.state.value for each in found] == ["paused", "running", "running"]
    assert {each.sandbox_id for each in found} == {each.sandbox_id for each in (source, *copies)}

    assert source.kill()
    for call in (source.connect, source.pause, source.create_snapshot):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()


@pytest.mark.slow
def test_with_a_writable_volume_it_is_paused_but_not_copied():
    volume = Volume.create(f"v-{uuid.uuid4()}")
    with Sandbox.create("tiny", timeout=LIFE_S, volume_mounts={"/v": volume}) as sandbox:
        sandbox.files.write("/v/note", "kept")
        for call in (sandbox.fork, sandbox.create_snapshot):
            with pytest.raises(e2b.SandboxException, match=volume.name):
                call()
        assert sandbox.pause()
        assert volume.read_file("/note") == "kept"
        assert sandbox.connect().files.read("/v/note") == "kept"
    assert Volume.destroy(volume.volume_id)


@pytest.mark.slow
def test_command_that_is_awaited_hears_of_the_pause_and_is_found_again(held):
    sandbox = held(Sandbox.create("tiny", timeout=LIFE_S))
    script = "read word; echo $word"
    handle = sandbox.commands.run(script, background=True, stdin=True, shell=SH, timeout=0)
    sandbox.pause()
    with pytest.raises(e2b.SandboxNotRunningException):
        handle.wait()
    again = sandbox.connect().commands.connect(handle.pid)
    sandbox.commands.send_stdin(handle.pid, "late\n")
    assert again.wait().stdout == "late\n"
