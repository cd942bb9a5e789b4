"""A made-up internet on the private namespace's loopback, which QEMU's user network leads to."""

import itertools
import socket
import ssl
import textwrap
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from harness import certs
from harness.base import DEADLINE_S, ip, require_isolation
from harness.resolver import Resolver
from harness.web import App, Request, serve_http

PUBLIC, PUBLIC6, PRIVATE = "198.51.100.", "2001:db8:77::", "10.99.0."
RESOLVER, STS = PUBLIC + "130", PUBLIC + "131"
METADATA = "169.254.169.254"

# Any name under .test may be asked for. So may the rest of the public internet, on low ports.
CONFIG = f"""\
network:
  resolvers: [{RESOLVER}]
egress:
  allow: ["*.test", "*:1-9999", {PRIVATE}0/25]
  aws: {{sts: "https://sts.test", region: eu-west-1, metadata: "http://{METADATA}"}}
  ca: |
"""


class Server:
    """Runs serve() on a thread for each connection, after any TLS handshake."""

    def __init__(
        self,
        address: str,
        port: int,
        serve: Callable[[socket.socket], object],
        tls: ssl.SSLContext | None,
    ) -> None:
        self.connections = 0
        self.requests: list[Request] = []
        self._open: set[socket.socket] = set()
        self._serve, self._tls = serve, tls
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family, backlog=1024)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._converse, args=[connection], daemon=True).start()

    def _converse(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.settimeout(DEADLINE_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._open.add(connection)
            self._serve(connection)
        self._open.discard(connection)
        connection.close()

    def close(self) -> None:
        for each in [self._listener, *self._open.copy()]:
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()


class Host:
    def __init__(self, internet: "Internet", name: str, address: str) -> None:
        self.name = name
        self.address = address
        self._internet = internet

    def tls(self, names: str = "", authority: certs.Identity | None = None) -> ssl.SSLContext:
        """A server's context, by default for its own name and from the CA that the node trusts."""
        identity = certs.issue_server(
            self._internet.directory,
            authority or self._internet.authority,
            names or f"DNS:{self.name}",
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity.cert, identity.key)
        return context

    def tcp(
        self, port: int, serve: Callable[[socket.socket], object], tls: ssl.SSLContext | None = None
    ) -> Server:
        server = Server(self.address, port, serve, tls)
        self._internet.until_cleared.callback(server.close)
        return server

    def http(
        self, app: App = Request.ok, port: int = 80, tls: ssl.SSLContext | None = None
    ) -> Server:
        """Its `requests` has each one from the moment that its head has arrived."""
        server: Server = self.tcp(port, lambda peer: serve_http(peer, app, server.requests), tls)
        return server

    def https(self, app: App = Request.ok, port: int = 443) -> Server:
        return self.http(app, port, self.tls())


class Internet:
    def __init__(self, directory: Path) -> None:
        require_isolation()
        self.directory = directory
        self.authority = certs.new_authority(directory, "/CN=The made-up internet")
        self.until_cleared = ExitStack()
        self._numbers = itertools.count()
        self._added: set[str] = set()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._add_address(self._stack, RESOLVER)
        self.resolver = self._stack.enter_context(Resolver(RESOLVER))
        self._stack.callback(self.clear)
        return self

    def __exit__(self, *_: Any) -> None:
        self._stack.close()

    @property
    def config(self) -> str:
        """The part of a node's configuration that opens this internet to its sandboxes."""
        return CONFIG + textwrap.indent(self.authority.cert.read_text(), "    ")

    def _add_address(self, stack: ExitStack, address: str) -> None:
        if address not in self._added:
            whole = f"{address}/{128 if ':' in address else 32} dev lo"
            ip(f"address add {whole}{' nodad' if ':' in address else ''}")
            self._added.add(address)
            stack.callback(self._added.discard, address)
            stack.callback(ip, f"address del {whole}")

    def host(self, label: str = "host", address: str = "") -> Host:
        """A label without a dot gets a name under .test that no cache has seen."""
        number = next(self._numbers)
        name = label if "." in label else f"{label}{number}.test"
        address = address or f"{PUBLIC}{140 + number % 100}"
        self._add_address(self.until_cleared, address)
        self.resolver.addresses[name] = [address]
        return Host(self, name, address)

    def clear(self) -> None:
        self.until_cleared.close()
        self.resolver.clear()
