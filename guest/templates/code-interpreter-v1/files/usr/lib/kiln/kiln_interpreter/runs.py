"""The Python code of a POST /v1/run. The process run-code stands for it, and awaits its end."""

import json
import os
import pwd
from pathlib import Path
from tokenize import open as open_source
from typing import BinaryIO

from kiln_interpreter import limits
from kiln_interpreter.contexts import Context, Contexts, KernelDied
from kiln_interpreter.kernel import Event
from kiln_interpreter.languages import Cell
from kiln_interpreter.sandbox import Account, variables_in
from kiln_interpreter.web import Refusal

# As in lib/msg/run_code.h, which also has the format of the results.
CODE_FILE = ".kiln-code.py"
JSON_FORMATS = ("is_main_result", "json", "data", "chart", "extra")


class Outcome:
    """The code writes its output itself, so only its results and its status come here."""

    def __init__(self, results: BinaryIO):
        self.file = results
        self.notes: list[str] = []
        self.count = self.bytes = 0
        self.returncode = 0

    def say(self, message: str) -> None:
        if (note := f"kiln: {message}\n") not in self.notes:
            self.notes.append(note)

    def output(self, stream: str, data: bytes) -> None:
        pass

    def put_result(self, result: Event) -> None:
        strings = b""
        for name, value in result.items():
            text = json.dumps(value, ensure_ascii=False) if name in JSON_FORMATS else str(value)
            data = text.replace("\0", "\ufffd").encode(errors="replace")
            if name in JSON_FORMATS and len(data) > limits.RUN_RESULT_JSON_BYTES:
                self.say(
                    f"a result's {name} is over {limits.RUN_RESULT_JSON_BYTES} bytes: left out"
                )
            else:
                strings += b"%s\0%s\0" % (name.encode(), data)
        self.count += 1
        self.bytes += len(strings) + 1
        if self.count <= limits.RUN_RESULTS and self.bytes <= limits.RUN_RESULTS_BYTES:
            self.file.write(strings + b"\0")
        else:
            self.say(
                f"a run gives at most {limits.RUN_RESULTS} results, of "
                f"{limits.RUN_RESULTS_BYTES} bytes together; the rest are left out"
            )

    def event(self, event: Event) -> None:
        kind = event.pop("type")
        if kind == "result":
            self.put_result(event)
        elif kind == "error" and "status" in event:
            self.returncode = event["status"]
        elif kind == "error":
            self.returncode = 1
            self.say(f"the interpreter failed: {event.get('traceback')}")


async def run(contexts: Contexts, pid: int, rehearsal: bool) -> str:
    """Returns a line with the return code, as subprocess gives it, and then any messages."""
    process = Path(f"/proc/{pid}")
    try:
        account = Account.named(pwd.getpwuid(process.stat().st_uid).pw_name)
        cwd = os.readlink(process / "cwd")
        env = variables_in((process / "environ").read_bytes())
        with open_source(Path(cwd, CODE_FILE)) as file:
            code = file.read()
    except (OSError, KeyError, SyntaxError, UnicodeError) as error:
        raise Refusal(400, f"process {pid} has no code to run: {error}") from None

    context = contexts.default("python")
    if account != context.account:
        context = Context(contexts.link, contexts.sandbox, "python", account, cwd)
    cell = Cell(code, env, rehearsal, path=CODE_FILE, streams_of=pid, cwd=cwd)
    with contexts.sandbox.results.open("wb") as results:
        outcome = Outcome(results)
        try:
            await context.execute(cell, outcome)
        except KernelDied as death:
            outcome.returncode = 1 if death.returncode is None else death.returncode
            if death.returncode is None:
                outcome.say(str(death))
    return f"{outcome.returncode}\n{''.join(outcome.notes)}"
