"""How each language's kernel is started, and how a cell is put to it."""

import json
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from kiln_interpreter.python import preload

HERE = Path(__file__).parent
NAMES = {
    "python": "python",
    "javascript": "javascript",
    "js": "javascript",
    "typescript": "typescript",
    "ts": "typescript",
    "bash": "bash",
}
SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass
class Cell:
    code: str
    # For this cell alone.
    env: dict[str, str] = field(default_factory=dict)
    # The kernel forgets it afterwards.
    rehearsal: bool = False
    # For a run's code: its file, and the process whose standard streams it uses.
    path: str | None = None
    streams_of: int | None = None
    cwd: str | None = None

    # The context adds these.
    count: int = 0
    seed: str = ""
    lasting_env: dict[str, str] = field(default_factory=dict)


def program(name: str) -> str:
    return shutil.which(name) or name


def command(language: str) -> list[str]:
    """Empty for the Python that is already warm."""
    if language == "python":
        if not preload.is_outdated():
            return []
        start = f"import sys; sys.path.append({str(HERE.parent)!r}); import {preload.__name__} as p"
        return [sys.executable, "-P", "-u", "-c", start + "; p.serve_cold()"]
    if language == "bash":
        # Only an interactive shell abandons a command at SIGINT and lives on. It reads the channel.
        start = 'exec "$0" --norc --noediting -i +m +H +o history <&3'
        return [program("bash"), "-p", "-c", start, "bash"]
    kernel = HERE / "javascript/kernel.js"
    return [program("node"), "--disable-warning=ExperimentalWarning", str(kernel), language]


def greeting(language: str) -> bytes:
    """What the kernel needs before it can say that it is ready."""
    if language != "bash":
        return b""
    return f"source {shlex.quote(str(HERE / 'bash/kernel.sh'))}\n".encode()


def assignments(env: dict[str, str]) -> str:
    return " ".join(f"{k}={shlex.quote(v)}" for k, v in env.items() if SHELL_NAME.fullmatch(k))


def request(language: str, cell: Cell, number: int, script: Path) -> bytes:
    """The kernel names the number in its answers. Bash's cell is written to the script."""
    if language != "bash":
        return json.dumps(vars(cell) | {"number": number}).encode() + b"\n"
    script.write_bytes(cell.code.replace("\r\n", "\n").encode(errors="replace"))
    steps = [f"{{ __kiln_begin {number}; }} 2>/dev/null"]
    if lasting := assignments(cell.lasting_env):
        steps.append(f"export {lasting}")
    run = f"{assignments(cell.env)} source {shlex.quote(str(script))} </dev/null 3>&-"
    steps.append(f"builtin cd -- {shlex.quote(cell.cwd)} && {run}" if cell.cwd else run)
    return "; ".join(steps).encode(errors="replace") + b"\n"
