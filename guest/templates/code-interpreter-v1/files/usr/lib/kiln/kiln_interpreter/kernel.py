"""The server's side of one kernel.

A kernel writes its output to two pipes, and lines of JSON to its channel: `began` and `done`, each
with the cell's number, and between them the SDKs' `result` and `error`. `done` for number 0 says
that it is ready. Code can write anything there, so a line that makes no sense is passed over.
"""

import asyncio
import fcntl
import json
import os
import signal
import socket
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from kiln_interpreter import languages, limits
from kiln_interpreter.sandbox import Account
from kiln_interpreter.spawner import Link, signal_group

PIPE_BYTES = limits.MIB
# Output gathers for so long, which keeps lines together and spares the CPU.
GATHER_S = 0.05
LAST_WORDS_BYTES = 2048

Event = dict[str, Any]


class Listener(Protocol):
    def output(self, stream: str, data: bytes) -> None: ...

    def event(self, event: Event) -> None: ...

    def say(self, message: str) -> None:
        """A note of ours, for standard error."""


class Lines:
    """Splits a channel's bytes into events."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, data: bytes) -> list[Event]:
        *ends, begun = data.split(b"\n")
        events = []
        for end in ends:
            line, self.rest = self.rest + end, bytearray()
            if line:
                with suppress(ValueError, RecursionError):
                    events.append(json.loads(line, parse_constant=lambda _: None))
        self.rest += begun
        if len(self.rest) > limits.EVENT_BYTES:
            self.rest.clear()
            events.append({"type": "too_long"})
        return [event for event in events if isinstance(event, dict)]


def read_some(fd: int) -> bytes | None:
    """None if there is nothing yet."""
    try:
        return os.read(fd, PIPE_BYTES)
    except BlockingIOError:
        return None
    except ConnectionResetError:
        return b""


class Kernel:
    def __init__(self, link: Link, language: str, account: Account, env: dict[str, str]):
        self.loop = asyncio.get_running_loop()
        self.argv = languages.command(language)
        # As subprocess gives it, once the kernel has ended.
        self.returncode: int | None = None
        # What it wrote while nobody listened.
        self.last_words = b""
        self.idle = asyncio.Event()
        self.number = 0
        self.listener: Listener | None = None
        self.began = False
        self.lines = Lines()

        with ExitStack() as ours, ExitStack() as theirs:
            pipes = []
            for _ in range(3):
                pipes.append(os.pipe())
                ours.callback(os.close, pipes[-1][0])
                theirs.callback(os.close, pipes[-1][1])
            self.channel, far = socket.socketpair()
            ours.enter_context(self.channel)
            theirs.enter_context(far)
            out, err, ending = pipes
            self.pid = link.spawn(
                self.argv, env, account, [out[1], err[1], far.fileno(), ending[1]]
            )
            ours.pop_all()

        self.streams = {out[0]: "stdout", err[0]: "stderr"}
        for fd in self.streams:
            os.set_blocking(fd, False)
            with suppress(PermissionError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self.channel.setblocking(False)
        self.unsent = memoryview(languages.greeting(language))
        self.watch_output()
        self.loop.add_reader(self.channel.fileno(), self.read_channel)
        self.loop.add_reader(ending[0], self.on_ended, ending[0])
        self.write_channel()

    async def run(self, request: bytes, number: int, listener: Listener) -> None:
        """Returns once the cell is done or the kernel has ended. Cancelling interrupts the cell."""
        self.read_output()
        self.idle.clear()
        self.number, self.listener, self.began = number, listener, False
        self.unsent = memoryview(request)
        self.write_channel()
        try:
            await self.idle.wait()
        finally:
            self.listener = None
            self.interrupt()

    def interrupt(self) -> None:
        if self.began and not self.idle.is_set():
            signal_group(self.pid, signal.SIGINT)

    def kill(self) -> None:
        if self.returncode is None:
            signal_group(self.pid, signal.SIGKILL)

    def write_channel(self) -> None:
        try:
            self.unsent = self.unsent[self.channel.send(self.unsent) :]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent = memoryview(b"")
        if self.unsent:
            self.loop.add_writer(self.channel.fileno(), self.write_channel)
        else:
            self.loop.remove_writer(self.channel.fileno())

    def read_channel(self) -> bool:
        data = read_some(self.channel.fileno())
        if data == b"":
            self.loop.remove_reader(self.channel.fileno())
        for event in self.lines.feed(data or b""):
            self.take(event)
        return bool(data)

    def take(self, event: Event) -> None:
        kind, current = event.get("type"), event.get("number") == self.number
        if kind == "began" and current:
            self.began = True
            if not self.listener:
                self.interrupt()
        elif kind == "done" and current:
            self.read_output()
            self.listener = None
            self.idle.set()
        elif kind == "too_long" and self.listener:
            self.listener.say(
                f"a result or an error of over {limits.EVENT_BYTES} bytes is left out"
            )
        elif kind in ("result", "error") and self.listener:
            self.read_output()
            self.listener.event(event)

    def watch_output(self) -> None:
        for fd in self.streams:
            self.loop.add_reader(fd, self.on_output)

    def on_output(self) -> None:
        for fd in self.streams:
            self.loop.remove_reader(fd)
        self.loop.call_later(GATHER_S, self.on_gathered)

    def on_gathered(self) -> None:
        """A flood is read without a pause."""
        if self.read_output() >= PIPE_BYTES // 32:
            self.loop.call_soon(self.on_gathered)
        else:
            self.watch_output()

    def read_output(self) -> int:
        """Between cells too, or a thread or child that goes on writing would come to a stop."""
        total = 0
        for fd, stream in list(self.streams.items()):
            data = read_some(fd)
            total += len(data or b"")
            if data == b"":
                self.loop.remove_reader(fd)
                del self.streams[fd]
                os.close(fd)
            elif data and self.listener:
                self.listener.output(stream, data)
            elif data:
                self.last_words = (self.last_words + data)[-LAST_WORDS_BYTES:]
        return total

    def on_ended(self, ending: int) -> None:
        """The pipes stay open for as long as a child of the kernel's has them."""
        self.returncode = int(os.read(ending, 32) or -signal.SIGKILL)
        self.loop.remove_reader(ending)
        os.close(ending)
        self.read_channel()
        self.read_output()
        self.loop.remove_reader(self.channel.fileno())
        self.loop.remove_writer(self.channel.fileno())
        self.channel.close()
        self.idle.set()
