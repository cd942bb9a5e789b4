"""Makes a cell behave as `python3 FILE` would, for the code of a run."""

import atexit
import gc
import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kiln_interpreter.python.shell import Shell, traceback_of


@contextmanager
def streams_of(pid: int) -> Iterator[None]:
    saved = [os.dup(fd) for fd in range(3)]
    stdin = sys.stdin
    try:
        for fd, mode in enumerate((os.O_RDONLY, os.O_WRONLY, os.O_WRONLY)):
            theirs = os.open(f"/proc/{pid}/fd/{fd}", mode)
            os.dup2(theirs, fd)
            os.close(theirs)
        sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)
        yield
    finally:
        sys.stdin = stdin
        for fd, ours in enumerate(saved):
            os.dup2(ours, fd)
            os.close(ours)


def run(shell: Shell, code: str, path: str) -> int:
    """Returns the exit status."""
    sys.argv[:] = [path]
    # A script's neighbours are found also after it has changed its directory.
    sys.path[0] = os.getcwd()
    shell.user_ns["__file__"] = os.path.abspath(path)
    error = shell.run(code, 1, path)
    if not isinstance(error, SystemExit):
        if error:
            sys.stderr.write(traceback_of(error))
        return 1 if error else 0
    if isinstance(error.code, int | None):
        return (error.code or 0) & 0xFF
    print(error.code, file=sys.stderr)
    return 1


def wind_up(shell: Shell) -> None:
    """What Python does as it exits, and others can see. The real thing takes far longer."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # Those that were there before the fork are frozen, and not listed.
    for thing in gc.get_objects():
        if issubclass(type(thing), io.IOBase):
            with suppress(Exception):
                thing.flush()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    shell.forget()
