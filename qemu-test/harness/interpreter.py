"""The code interpreter's server as a process of this machine, with no VM, and a client for it."""

import json
import os
import pwd
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self

from harness.base import DEADLINE_S, Json, free_port, wait_for
from harness.node import BUILD

TEMPLATE = "code-interpreter-v1"
# A background job of a shell ignores SIGINT and SIGQUIT, and so would all that it starts.
AS_THE_AGENT_DOES = ("env", "--default-signal")
SOURCE = BUILD.parent / "guest/templates" / TEMPLATE / "files/usr/lib/kiln"


@dataclass
class Execution:
    events: list[Json]

    def of_type(self, kind: str) -> list[Json]:
        return [event for event in self.events if event["type"] == kind]

    @property
    def stdout(self) -> str:
        return "".join(event["text"] for event in self.of_type("stdout"))

    @property
    def stderr(self) -> str:
        return "".join(event["text"] for event in self.of_type("stderr"))

    @property
    def error(self) -> Json:
        (error,) = self.of_type("error")
        return error

    @property
    def result(self) -> Json:
        """The last, of a cell that did not fail."""
        assert not self.of_type("error"), self.events
        return self.of_type("result")[-1]


class Interpreter:
    """It plays the agent too, by the files that it writes."""

    def __init__(self, root: Path):
        self.home = root
        self.port = free_port()
        user = pwd.getpwuid(os.getuid()).pw_name
        self.env = {
            "HOME": str(root),
            "USER": user,
            "LANG": "C.UTF-8",
            "PATH": f"{BUILD}/deps/javascript/node/bin:/usr/bin:/bin",
            "NODE_PATH": f"{BUILD}/deps/javascript/node_modules",
            "KILN_INTERPRETER_PORT": str(self.port),
        }
        options = ["--port", str(self.port), "--run-dir", str(root), "--user", user]
        self.process = subprocess.Popen(
            [*AS_THE_AGENT_DOES, sys.executable, "-u", "-m", "kiln_interpreter", *options],
            cwd=SOURCE,
            env=self.env,
            stdin=subprocess.DEVNULL,
        )

    def __enter__(self) -> Self:
        wait_for(self.is_up, "the interpreter")
        return self

    def __exit__(self, *_: object) -> None:
        """The server and the kernels each end when the one before has."""
        self.process.kill()
        self.process.wait()

    def is_up(self) -> bool:
        assert self.process.poll() is None
        try:
            return self.ask("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def set_defaults(self, cwd: Path, **env: str) -> None:
        strings = [str(cwd), *(f"{name}={value}" for name, value in (self.env | env).items())]
        (self.home / "kiln-defaults").write_text("\0".join(strings) + "\0")

    def reseed(self) -> None:
        (self.home / "kiln-seed").write_text(os.urandom(8).hex() + "\n")

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_S))

    def ask(self, method: str, path: str, body: Json | bytes | None = None) -> tuple[int, str]:
        with self.connect() as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def new_context(self, language: str = "python", **fields: str) -> "Context":
        status, text = self.ask("POST", "/contexts", {"language": language} | fields)
        assert status == 200, text
        return Context(self, json.loads(text)["id"])

    def run(self, code: str, **fields: Any) -> Execution:
        status, text = self.ask("POST", "/execute", {"code": code} | fields)
        assert status == 200, text
        return Execution([json.loads(line) for line in text.splitlines()])


@dataclass
class Context:
    interpreter: Interpreter
    id: str

    def run(self, code: str, **env: str) -> Execution:
        return self.interpreter.run(code, context_id=self.id, env_vars=env)

    def start(self, connection: HTTPConnection, code: str) -> HTTPResponse:
        """Returns once the cell has written something."""
        connection.request("POST", "/execute", json.dumps({"code": code, "context_id": self.id}))
        reply = connection.getresponse()
        while json.loads(reply.readline())["type"] != "stdout":
            pass
        return reply

    def abandon(self, code: str) -> None:
        with self.interpreter.connect() as connection:
            self.start(connection, code).close()
