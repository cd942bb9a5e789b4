"""The asynchronous Python SDK, which has other transports, and streams its watches."""

import asyncio
import functools
import random
import uuid

import e2b
import pytest
from e2b import AsyncSandbox, FilesystemEventType, PtySize, Sandbox, SandboxQuery

from harness.base import DEADLINE_S
from harness.node import Node
from harness.sdk import LIFE_S, fetch, pointed_at

# Room for four sandboxes of tiny.
SMALL_POOL = "default_template: tiny\npool: {memory: 330M}\n"


def in_loop(test):
    @functools.wraps(test)
    def run(*self, **fixtures):
        asyncio.run(asyncio.wait_for(test(*self, **fixtures), 2 * DEADLINE_S))

    return run


@pytest.fixture(scope="class")
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture(scope="class")
def sandbox_id(tunnel):
    with Sandbox.create(timeout=LIFE_S) as sandbox:
        yield sandbox.sandbox_id


async def read_until(queue, words):
    seen = await queue.get()
    while words not in seen:
        seen += await queue.get()
    return seen


async def burst(count):
    async def visit(number):
        async with await AsyncSandbox.create("tiny") as sandbox:
            await sandbox.files.write("number", str(number))
            assert await sandbox.files.read("number") == str(number)
            return sandbox.sandbox_id

    assert len(set(await asyncio.gather(*map(visit, range(count))))) == count


@pytest.mark.usefixtures("tunnel")
class TestOnTheSharedNode:
    @in_loop
    async def test_life_of_a_sandbox(self):
        tag = {"tag": str(uuid.uuid4())}
        async with await AsyncSandbox.create("tiny", metadata=tag) as sandbox:
            (info,) = await AsyncSandbox.list(SandboxQuery(metadata=tag)).next_items()
            assert (info.sandbox_id, info.template_id) == (sandbox.sandbox_id, "tiny")
            await sandbox.set_timeout(LIFE_S)
            assert (await sandbox.get_info()).end_at > info.end_at
            assert await sandbox.pause()
            await sandbox.connect()
            assert await sandbox.is_running()
            running = await sandbox.commands.run("sleep 1000", True, shell=["/bin/sh", "-c"])
        with pytest.raises(e2b.SandboxNotRunningException, match="end of life before"):
            await running.wait()
        assert not await sandbox.is_running()

    @in_loop
    async def test_commands_run_side_by_side_and_stream(self, sandbox_id):
        commands = (await AsyncSandbox.connect(sandbox_id)).commands
        output = asyncio.Queue()
        waiting = await commands.run("cat; echo end >&2", True, stdin=True, on_stdout=output.put)
        await waiting.send_stdin("é\n")
        assert await read_until(output, "\n") == "é\n"
        results = await asyncio.gather(*(commands.run(f"echo {n}") for n in range(3)))
        assert [result.stdout for result in results] == ["0\n", "1\n", "2\n"]
        assert [each.pid for each in await commands.list()] == [waiting.pid]
        await waiting.close_stdin()
        result = await waiting.wait()
        assert (result.stdout, result.stderr) == ("é\n", "end\n")

    @in_loop
    async def test_terminal_outlasts_its_connection(self, sandbox_id):
        pty = (await AsyncSandbox.connect(sandbox_id)).pty
        output = asyncio.Queue()
        terminal = await pty.create(PtySize(rows=24, cols=80), output.put)
        await pty.send_stdin(terminal.pid, b"n=$((6 * 7)); echo $n\n")
        await read_until(output, b"42\r\n")
        await terminal.disconnect()
        again = await pty.connect(terminal.pid, output.put)
        await pty.send_stdin(terminal.pid, b"echo $((n + 1))\n")
        await read_until(output, b"43\r\n")
        assert await pty.kill(terminal.pid)
        with pytest.raises(e2b.CommandExitException):
            await again.wait()

    @in_loop
    async def test_files_are_streamed_and_watched(self, sandbox_id):
        sandbox = await AsyncSandbox.connect(sandbox_id)
        parts = [random.Random(seed).randbytes(70_000) for seed in range(3)]

        async def source():
            for part in parts:
                yield part

        await sandbox.files.make_dir("watched/sub")
        events = asyncio.Queue()
        watch = await sandbox.files.watch_dir(
            "watched", events.put, recursive=True, include_entry=True
        )
        await sandbox.files.write("watched/sub/file", source(), gzip=True)
        while (event := await events.get()).type != FilesystemEventType.WRITE:
            pass
        assert (event.name, event.entry.path) == ("sub/file", "/home/user/watched/sub/file")
        await watch.stop()

        stream = await sandbox.files.read("~/watched/sub/file", "stream")
        assert b"".join([part async for part in stream]) == b"".join(parts)
        assert fetch(sandbox.download_url("watched/sub/file")) == (200, b"".join(parts))

    @in_loop
    async def test_burst_of_more_creates_than_are_warm(self, client):
        await burst(client.templates()["tiny"]["warm_target"] + 4)


@pytest.mark.slow
@in_loop
async def test_burst_of_more_creates_than_fit(lab):
    with Node(lab, SMALL_POOL, memory="1G") as small, pointed_at(small):
        await burst(16)
