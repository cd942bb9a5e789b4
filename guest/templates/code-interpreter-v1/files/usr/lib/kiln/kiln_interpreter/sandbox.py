"""What the interpreter learns of its sandbox, which did not exist when the interpreter started."""

import ctypes
import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PR_SET_DUMPABLE = 4

prctl = ctypes.CDLL(None).prctl


@dataclass(frozen=True)
class Account:
    name: str
    home: str
    uid: int
    gid: int
    groups: list[int]

    @staticmethod
    def named(name: str) -> "Account":
        entry = pwd.getpwnam(name)
        groups = os.getgrouplist(name, entry.pw_gid)
        return Account(name, entry.pw_dir, entry.pw_uid, entry.pw_gid, groups)

    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def become(self) -> None:
        if self.uid == os.getuid():
            return
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)
        # Or /proc/self would stay root's.
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """So that the caches which libraries make are the account's."""
        if self.uid == os.getuid():
            yield
            return
        os.environ.update(self.variables())
        os.setegid(self.gid)
        os.seteuid(self.uid)
        yield
        os.seteuid(os.getuid())
        os.setegid(os.getgid())


def variables_in(strings: bytes) -> dict[str, str]:
    """Each is NAME=value and a NUL."""
    pairs = (string.partition("=") for string in os.fsdecode(strings).split("\0"))
    return {name: value for name, sign, value in pairs if name and sign}


@dataclass(frozen=True)
class Defaults:
    """Where a command would start, and with which variables."""

    cwd: str
    env: dict[str, str]


class Sandbox:
    def __init__(self, run_dir: Path, account: Account):
        self.account = account
        self.results = run_dir / "kiln-results"
        self.scratch = run_dir / "kiln-interpreter"
        self._seed = run_dir / "kiln-seed"
        self._defaults = run_dir / "kiln-defaults"

    def seed(self) -> str:
        """It changes whenever the guest's kernel is reseeded: in a clone, a fork or a resume."""
        try:
            return self._seed.read_bytes().hex()
        except FileNotFoundError:
            return ""

    def defaults(self) -> Defaults:
        """The agent writes them once the sandbox is long-lived (guest/agent/boot/interpreter.h)."""
        try:
            cwd, _, env = self._defaults.read_bytes().partition(b"\0")
        except FileNotFoundError:
            return Defaults(os.environ["HOME"], dict(os.environ))
        return Defaults(os.fsdecode(cwd), variables_in(env))
