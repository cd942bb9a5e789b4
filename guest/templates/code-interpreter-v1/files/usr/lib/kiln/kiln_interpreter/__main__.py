"""Starts the interpreter. The options are for tests, which run it outside a sandbox."""

import argparse
import gc
import socket
from pathlib import Path

from kiln_interpreter import routes, spawner
from kiln_interpreter.python import preload
from kiln_interpreter.sandbox import Account, Sandbox


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=49999)
    parser.add_argument("--run-dir", type=Path, default=Path("/run"))
    parser.add_argument("--user", default="user")
    options = parser.parse_args()
    sandbox = Sandbox(options.run_dir, Account.named(options.user))

    # Clients wait in its queue while the libraries load, and while the server starts again.
    listener = socket.create_server(("127.0.0.1", options.port), backlog=256)
    with sandbox.account.borrowed():
        shell = preload.warm_shell()
    # A collection would write to every object, and each kernel would pay for a copy of its page.
    gc.freeze()
    spawner.supervise(lambda link: routes.serve(listener, link, sandbox), listener, shell)


main()
