"""Runs a command in another root, with namespaces of its own for processes and mounts."""

import os
import signal
from typing import NoReturn

from . import accounts, linux, tree
from .channel import KIB, Channel, Failure

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NOT_EXECUTABLE, NOT_FOUND = 126, 127
OUTPUT_MAX = 32 * KIB


def _enter(root: str) -> None:
    linux.keep_mounts_private(linux.CLONE_NEWIPC)
    linux.mount("proc", f"{root}/proc", "proc")
    for path in ("/dev", "/sys"):
        linux.mount(path, root + path, flags=linux.MS_BIND | linux.MS_REC)
    linux.mount("tmpfs", f"{root}/dev/shm", "tmpfs")
    # A root that is not the namespace's own would keep the command from making user namespaces.
    os.chdir(root)
    linux.mount(".", "/", flags=linux.MS_MOVE)
    os.chroot(".")


def _become(
    root: str, argv: list[str], who: accounts.Account, cwd: str, env: dict[str, str], output: int
) -> NoReturn:
    subject, status = "set up the command", NOT_EXECUTABLE
    try:
        os.dup2(os.open("/dev/null", os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.setsid()
        _enter(root)
        os.setgroups(who.groups)
        os.setgid(who.gid)
        os.setuid(who.uid)
        subject = cwd
        os.chdir(cwd)
        subject = argv[0]
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else status
        os.write(2, os.fsencode(f"kiln: {subject}: {getattr(error, 'strerror', error)}\n"))
    finally:
        os._exit(status)


def run(
    channel: Channel, root: str, argv: list[str], user: str, cwd: str, env: dict[str, str]
) -> None:
    """With no cwd it starts in the account's home. Its output is passed on as it comes."""
    with linux.inside(root):
        who = accounts.find(user)
        if cwd:
            tree.make_directories(cwd, who.uid, who.gid)
        else:
            cwd = who.home if os.path.isdir(who.home) else "/"
        if argv[0] == "/bin/bash" and argv[1:2] == ["-l"] and not os.path.exists(argv[0]):
            argv = ["/bin/sh", *argv[1:]]
    if "PATH" in env and argv[1:2] == ["-l"]:
        env = env | {"KILN_PATH": env["PATH"]}
    env = {"PATH": DEFAULT_PATH, "HOME": who.home, "USER": who.name, "LOGNAME": who.name} | env
    ours, theirs = os.pipe()
    # Or it could not open /dev/stdout.
    os.fchown(theirs, who.uid, who.gid)
    pid = linux.fork_as_init()
    if pid == 0:
        _become(root, argv, who, cwd, env, theirs)
    os.close(theirs)
    while data := os.read(ours, OUTPUT_MAX):
        channel.output(data)
    os.close(ours)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        raise Failure("the command was killed; if it ran out of memory, give the template more")
    if status:
        how = f"exited with code {status}" if status > 0 else f"ended by signal {-status}"
        raise Failure(f"the command {how}")
