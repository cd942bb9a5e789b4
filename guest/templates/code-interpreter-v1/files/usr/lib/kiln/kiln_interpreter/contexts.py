"""A context runs cells one at a time, and outlives the kernels that hold its state."""

import asyncio
import signal
import uuid
from contextlib import suppress
from pathlib import PurePath

from kiln_interpreter import languages, limits
from kiln_interpreter.kernel import Kernel, Listener
from kiln_interpreter.languages import Cell
from kiln_interpreter.python import preload
from kiln_interpreter.sandbox import Account, Sandbox
from kiln_interpreter.spawner import Link

LOST = "the context has lost its state"


class KernelDied(Exception):
    """It has a return code if it was the cell that ended the kernel."""

    def __init__(self, message: str, returncode: int | None = None):
        super().__init__(message)
        self.returncode = returncode


def ending(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    hint = ", perhaps for lack of memory" if returncode == -signal.SIGKILL else ""
    return f"was ended by signal {-returncode} ({signal.strsignal(-returncode)}){hint}"


class Context:
    def __init__(
        self, link: Link, sandbox: Sandbox, language: str, account: Account, cwd: str | None
    ):
        """With no cwd it starts in the sandbox's."""
        self.id = str(uuid.uuid4())
        self.link = link
        self.sandbox = sandbox
        self.language = language
        self.account = account
        self.cwd = cwd
        self.script = sandbox.scratch / f"{self.id}.sh"
        self.removed = False
        self.turn = asyncio.Lock()
        self.kernel: Kernel | None = None
        # Of this kernel: how many cells it has had, and the sandbox's variables as it knows them.
        self.count = 0
        self.env: dict[str, str] = {}

    def describe(self) -> dict[str, str]:
        cwd = self.cwd or self.sandbox.defaults().cwd
        return {"id": self.id, "language": self.language, "cwd": cwd}

    def restart(self) -> None:
        """The next cell gets a new kernel."""
        if self.kernel:
            self.kernel.kill()
        self.kernel = None
        self.count = 0

    def remove(self) -> None:
        self.removed = True
        self.restart()
        self.script.unlink(missing_ok=True)

    async def execute(self, cell: Cell, listener: Listener) -> None:
        """Cancelling interrupts the cell. Raises KernelDied."""
        async with self.turn:
            if trouble := await self.settle():
                listener.say(f"the kernel {trouble}; {LOST}")
                self.restart()
            defaults = self.sandbox.defaults()
            env = defaults.env
            if env.get("USER") != self.account.name:
                env = env | self.account.variables()
            kernel = await self.start(env)

            cell.seed = self.sandbox.seed()
            cell.count = self.count + 1
            # Only what is new, so that a variable which a cell has changed stays so.
            cell.lasting_env = dict(env.items() - self.env.items())
            if self.count == 0:
                cell.cwd = cell.cwd or self.cwd or defaults.cwd
            number = kernel.number + 1
            request = languages.request(self.language, cell, number, self.script)
            self.env = env
            self.count += not cell.rehearsal
            listener.event({"type": "number_of_executions", "execution_count": cell.count})
            await kernel.run(request, number, listener)
            self.check(kernel)

    async def settle(self) -> str | None:
        """Waits for a cell that was interrupted. Says why, if the kernel is of no more use."""
        kernel = self.kernel
        if not kernel or kernel.number == 0:
            return None
        for _ in range(2):
            if not kernel.idle.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(kernel.idle.wait(), limits.INTERRUPT_GRACE_S / 2)
                    continue
                kernel.interrupt()
        if kernel is not self.kernel:
            return None
        if not kernel.idle.is_set():
            return "was killed, as the last cell did not stop when it was interrupted"
        if kernel.returncode is not None:
            return f"{ending(kernel.returncode)} after the last cell"
        return None

    async def start(self, env: dict[str, str]) -> Kernel:
        if self.removed:
            raise KernelDied("the context was removed")
        if self.kernel and self.count == 0:
            outdated = not self.kernel.argv and preload.is_outdated()
            if outdated or self.kernel.returncode is not None:
                self.restart()
        if not self.kernel:
            try:
                self.kernel = Kernel(self.link, self.language, self.account, env)
            except OSError as error:
                raise KernelDied(f"the kernel cannot be started: {error.strerror}") from None
            self.env = env
        kernel = self.kernel
        await kernel.idle.wait()
        self.check(kernel)
        return kernel

    def check(self, kernel: Kernel) -> None:
        if kernel.returncode is None:
            return
        if kernel is not self.kernel:
            raise KernelDied(f"the context was {'removed' if self.removed else 'restarted'}")
        self.restart()
        how = f"the kernel {ending(kernel.returncode)}"
        if kernel.number == 0:
            raise KernelDied(f"{how} as it started: {kernel.last_words.decode(errors='replace')}")
        raise KernelDied(f"{how}; {LOST}", kernel.returncode)


class Contexts:
    def __init__(self, link: Link, sandbox: Sandbox):
        self.link = link
        self.sandbox = sandbox
        self.by_id: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}

    def add(self, language: str, cwd: str | None) -> Context:
        # At E2B a context may be in /root, which the sandbox's account cannot enter.
        privileged = cwd and PurePath(cwd).is_relative_to("/root")
        account = Account.named("root") if privileged else self.sandbox.account
        context = Context(self.link, self.sandbox, language, account, cwd)
        self.by_id[context.id] = context
        return context

    def default(self, language: str) -> Context:
        if language not in self.defaults or self.defaults[language].removed:
            self.defaults[language] = self.add(language, None)
        return self.defaults[language]

    def remove(self, context: Context) -> None:
        self.by_id.pop(context.id).remove()
