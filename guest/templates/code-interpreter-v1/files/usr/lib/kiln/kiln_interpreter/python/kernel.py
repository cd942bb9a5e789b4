"""Takes cells from the channel, and runs each in its setting. ../kernel.py has the protocol."""

import json
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kiln_interpreter.python import randomness, script
from kiln_interpreter.python.shell import Shell, error_event

CHANNEL = 3


def set_variables(env: Mapping[str, str | None]) -> None:
    """None removes one. Python has long since read TZ and PYTHONPATH, so it is told."""
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in env:
        time.tzset()
    folders = (env.get("PYTHONPATH") or "").split(":")
    sys.path[1:1] = [folder for folder in folders if folder and folder not in sys.path]


@contextmanager
def variables(env: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in env if os.environ.get(name) != env[name]}
    try:
        set_variables({name: env[name] for name in before})
        yield
    finally:
        set_variables(before)


class Kernel:
    def __init__(self, shell: Shell):
        self.shell = shell
        self.pid = os.getpid()
        self.seed: str | None = None
        self.interruptible = False
        self.writing = threading.RLock()
        # Out of the way of code that closes or reuses low descriptors.
        self.channel = os.dup2(CHANNEL, 255, inheritable=False)
        os.close(CHANNEL)
        shell.send = self.send

    def send(self, event: dict[str, Any]) -> None:
        # The first line end is for when an interrupt has cut the last event short.
        rest = memoryview(b"\n%s\n" % json.dumps(event).encode())
        with self.writing:
            while rest:
                rest = rest[os.write(self.channel, rest) :]

    def on_interrupt(self, *_: object) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def serve(self) -> None:
        self.send({"type": "done", "number": 0})
        with open(self.channel, "rb", closefd=False) as requests:
            for line in requests:
                cell = json.loads(line)
                try:
                    self.run(cell)
                except (Exception, KeyboardInterrupt) as error:
                    self.send(error_event(error))
                # A child that the cell has forked, and that has come to the cell's end.
                if os.getpid() != self.pid:
                    return
                self.send({"type": "done", "number": cell["number"]})

    def run(self, cell: dict[str, Any]) -> None:
        # The last cell may have had a handler of its own.
        signal.signal(signal.SIGINT, self.on_interrupt)
        if cell["seed"] != self.seed:
            randomness.reseed()
            # It holds the host name, which is new too.
            vars(platform)["_uname_cache"] = None
            self.seed = cell["seed"]
        set_variables(cell["lasting_env"])
        with ExitStack() as setting:
            setting.enter_context(variables(cell["env"]))
            if cell["rehearsal"]:
                setting.callback(self.shell.forget)
            if cell["streams_of"]:
                setting.enter_context(script.streams_of(cell["streams_of"]))
            if cell["cwd"]:
                os.chdir(cell["cwd"])
            try:
                self.interruptible = True
                self.send({"type": "began", "number": cell["number"]})
                if cell["path"]:
                    self.run_script(cell)
                elif error := self.shell.run(cell["code"], cell["count"]):
                    self.send(error_event(error))
            finally:
                self.interruptible = False
                for stream in (sys.stdout, sys.stderr):
                    with suppress(Exception):
                        stream.flush()

    def run_script(self, cell: dict[str, Any]) -> None:
        status = script.run(self.shell, cell["code"], cell["path"])
        if cell["rehearsal"]:
            sys.argv[0] = sys.path[0] = ""
        else:
            script.wind_up(self.shell)
        if os.getpid() != self.pid:
            os._exit(status)
        if status != 0:
            self.send({"type": "error", "status": status})


def serve(shell: Shell) -> None:
    """Until the server has gone."""
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path[:] = ["", *(folder for folder in sys.path if folder not in ("", ours))]
    sys.argv[:] = [""]
    Kernel(shell).serve()
