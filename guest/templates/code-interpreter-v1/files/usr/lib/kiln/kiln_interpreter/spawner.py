"""The process that has the libraries, and no threads, and so forks the server and each kernel."""

import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from kiln_interpreter.python import kernel
from kiln_interpreter.python.shell import Shell
from kiln_interpreter.sandbox import Account

# When memory runs out, a kernel goes before the server that would report it.
KERNEL_OOM_SCORE = "500"
RESTART_PAUSE_S = 1.0


class Link:
    """The server's end."""

    def __init__(self, control: socket.socket):
        self.control = control

    def spawn(self, argv: list[str], env: dict[str, str], account: Account, fds: list[int]) -> int:
        """Starts a kernel, and returns its pid. With no argv it is Python, already warm.

        The descriptors are its standard output and error, its channel, and a pipe that gets its
        return code once it has ended.
        """
        with open(os.memfd_create("order"), "w+") as order:
            json.dump({"argv": argv, "env": env, "account": asdict(account)}, order)
            order.seek(0)
            socket.send_fds(self.control, [b"?"], [order.fileno(), *fds])
        answer = int(self.control.recv(32))
        if answer < 0:
            raise OSError(-answer, os.strerror(-answer))
        return answer


def fork(work: Callable[[], None]) -> int:
    pid = os.fork()
    if pid > 0:
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def signal_group(pid: int, number: int) -> None:
    """One that was forked only now has no group yet."""
    try:
        os.killpg(pid, number)
    except ProcessLookupError:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Spawner:
    def __init__(self, control: socket.socket, listener: socket.socket, shell: Shell):
        self.control = control
        self.listener = listener
        self.shell = shell
        # By pidfd: the pid, and the pipe for its return code.
        self.kernels: dict[int, tuple[int, int]] = {}

    def run(self) -> None:
        """Until the server has gone. Its kernels then go too."""
        while True:
            ready = select.select([self.control.fileno(), *self.kernels], [], [])[0]
            for pidfd in self.kernels.keys() & ready:
                self.reap(pidfd)
            if self.control.fileno() in ready and not self.take_order():
                break
        for pidfd, (pid, _) in list(self.kernels.items()):
            signal_group(pid, signal.SIGKILL)
            self.reap(pidfd)

    def reap(self, pidfd: int) -> None:
        pid, ending = self.kernels.pop(pidfd)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(BrokenPipeError):
            os.write(ending, b"%d" % code)
        os.close(ending)
        os.close(pidfd)

    def take_order(self) -> bool:
        try:
            word, fds, _, _ = socket.recv_fds(self.control, 1, 5)
        except ConnectionResetError:
            return False
        if not word:
            return False
        try:
            answer = fork(lambda: self.become_kernel(*fds))
            self.kernels[os.pidfd_open(answer)] = answer, fds.pop()
        except OSError as error:
            answer = -(error.errno or 1)
        for fd in fds:
            os.close(fd)
        with suppress(BrokenPipeError):
            self.control.send(b"%d" % answer)
        return True

    def become_kernel(self, order_fd: int, out: int, err: int, channel: int, ending: int) -> None:
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.control.close()
        self.listener.close()
        with open(order_fd) as file:
            order = json.load(file)
        account = Account(**order["account"])
        null = os.open(os.devnull, os.O_RDONLY)
        for place, fd in enumerate((null, out, err, channel)):
            os.dup2(fd, place)
        theirs = [fd for pidfd, (_, pipe) in self.kernels.items() for fd in (pidfd, pipe)]
        for fd in {null, out, err, channel, ending, *theirs} - {kernel.CHANNEL}:
            os.close(fd)
        os.set_inheritable(kernel.CHANNEL, True)
        Path("/proc/self/oom_score_adj").write_text(KERNEL_OOM_SCORE)
        # Or opening /dev/stdout would be refused.
        for fd in (1, 2):
            os.fchown(fd, account.uid, -1)
        account.become()

        if order["argv"]:
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored, signal.SIG_DFL)
            os.execve(order["argv"][0], order["argv"], order["env"])
        os.environ.clear()
        kernel.set_variables(order["env"])
        kernel.serve(self.shell)


def supervise(serve: Callable[[Link], None], listener: socket.socket, shell: Shell) -> NoReturn:
    def become_server() -> None:
        ours.close()
        serve(Link(theirs))

    while True:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                server = fork(become_server)
            Spawner(ours, listener, shell).run()
        code = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
        print(f"the interpreter's server ended with {code}, and starts again", file=sys.stderr)
        time.sleep(RESTART_PAUSE_S)
