"""The server: what each request does."""

import asyncio
import os
import socket

from kiln_interpreter import fields, limits, runs
from kiln_interpreter.contexts import Context, Contexts, KernelDied
from kiln_interpreter.languages import Cell
from kiln_interpreter.reply import Reply
from kiln_interpreter.sandbox import Sandbox
from kiln_interpreter.spawner import Link
from kiln_interpreter.web import Connection, Refusal, Request


def find(contexts: Contexts, context_id: str) -> Context:
    if context_id not in contexts.by_id:
        raise Refusal(404, f"the context {context_id[:80]!r} was not found")
    return contexts.by_id[context_id]


def create(contexts: Contexts, body: fields.Fields) -> Context:
    language, cwd = fields.language(body), fields.text(body, "cwd")
    if cwd:
        cwd = os.path.normpath(os.path.join(contexts.sandbox.defaults().cwd, cwd))
        if not os.path.isdir(cwd):
            raise Refusal(400, f"cwd {cwd[:300]!r} is not a directory")
    if len(contexts.by_id) >= limits.CONTEXTS:
        raise Refusal(409, f"the sandbox already has {limits.CONTEXTS} contexts; remove one")
    return contexts.add(language, cwd)


async def execute(contexts: Contexts, body: fields.Fields, client: Connection) -> None:
    code, context_id = fields.text(body, "code"), fields.text(body, "context_id")
    if code is None:
        raise Refusal(400, "code is missing")
    if context_id and body.get("language"):
        raise Refusal(400, "give either context_id or language, not both")
    cell = Cell(code.removeprefix("\ufeff"), fields.variables(body), body.get("rehearsal") is True)
    context = find(contexts, context_id) if context_id else contexts.default(fields.language(body))

    client.begin(200, "application/x-ndjson")
    reply = Reply(client.write)
    try:
        await context.execute(cell, reply)
    except KernelDied as death:
        name = type(death).__name__
        reply.event(
            {"type": "error", "name": name, "value": death, "traceback": f"{name}: {death}"}
        )
    finally:
        reply.close()
    client.end()


async def route(contexts: Contexts, request: Request, client: Connection) -> None:
    match [request.method, *request.path.strip("/").split("/")]:
        case ["POST", "execute"]:
            await execute(contexts, fields.load(request.body), client)
        case ["GET", "health"]:
            client.reply_json("OK")
        case ["GET", "contexts"]:
            client.reply_json([context.describe() for context in contexts.by_id.values()])
        case ["POST", "contexts"]:
            client.reply_json(create(contexts, fields.load(request.body)).describe())
        case ["POST", "contexts", context_id, "restart"]:
            find(contexts, context_id).restart()
            client.reply_json(None)
        case ["DELETE", "contexts", context_id]:
            contexts.remove(find(contexts, context_id))
            client.reply_json(None)
        case ["POST", "runs" | "rehearsals" as kind, pid] if pid.isdecimal() and len(pid) < 10:
            client.reply(200, await runs.run(contexts, int(pid), kind == "rehearsals"))
        case _:
            raise Refusal(404, f"the interpreter has no {request.method} {request.path[:80]!r}")


def serve(listener: socket.socket, link: Link, sandbox: Sandbox) -> None:
    """Until the spawner has gone."""

    async def main() -> None:
        loop = asyncio.get_running_loop()
        contexts = Contexts(link, sandbox)
        await contexts.default("python").start(sandbox.defaults().env)
        # E2B lists it from the start. Its kernel waits for the first cell.
        contexts.default("javascript")

        def connect() -> Connection:
            return Connection(lambda request, client: route(contexts, request, client))

        await loop.create_server(connect, sock=listener)
        orphaned = asyncio.Event()
        loop.add_reader(link.control, orphaned.set)
        await orphaned.wait()

    sandbox.scratch.mkdir(exist_ok=True)
    sandbox.results.touch()
    asyncio.run(main())
