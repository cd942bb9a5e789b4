"""An image in a registry. skopeo's proxy does the talking, and chooses from an index by platform.

Layers stream through pipes, so only those that are asked for are fetched, and none is stored.
"""

import base64
import io
import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import image
from .channel import KIB, Failure, Json, tool

REPLY_MAX = 64 * KIB
HINTS = {
    "x509:": "give the registry's CA",
    "HTTP response to HTTPS client": "this registry needs plain HTTP",
    "unauthorized": "check the name and the password",
    "authentication required": "check the name and the password",
}


def _with_hint(problem: str) -> str:
    return next((f"{problem}; {hint}" for sign, hint in HINTS.items() if sign in problem), problem)


def _logins(request: Json) -> bytes:
    """As containers-auth.json has them."""
    first, slash, _ = request["name"].partition("/")
    host = first if slash and re.search("[.:A-Z]|^localhost$", first) else "docker.io"
    login = base64.b64encode(f"{request['username']}:{request['password']}".encode()).decode()
    return json.dumps({"auths": {host: {"auth": login}} if request["username"] else {}}).encode()


class RegistryImage:
    def __init__(self, request: Json, directory: str) -> None:
        """The directory is empty, and this image's own."""
        options = [f"--cert-dir={directory}", f"--tls-verify={not request['plain_http']}".lower()]
        if request["ca"].strip():
            with open(f"{directory}/ca.crt", "w") as file:
                file.write(request["ca"])
        # Arguments are for all accounts to read.
        logins = os.memfd_create("logins")
        os.write(logins, _logins(request))
        options.append(f"--authfile=/proc/self/fd/{logins}")
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._skopeo = subprocess.Popen(
                [tool("skopeo"), "--insecure-policy", "experimental-image-proxy", *options],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[logins],
            )
        os.close(logins)
        # skopeo refuses a tag beside a digest, and Docker ignores it.
        name = re.sub(r":[^:/@]+@", "@", request["name"])
        self._call("Initialize")
        self._id = self._call("OpenImage", f"docker://{name}")[0]["value"]
        self._layers = image.field(self._document("GetManifest"), "layers", list)
        self.config = image.check(self._document("GetFullConfig"), len(self._layers))

    def _send(self, method: str, *arguments: object) -> None:
        self._socket.send(json.dumps({"method": method, "args": arguments}).encode())

    def _receive(self) -> tuple[Json, list[int]]:
        data, fds, _, _ = socket.recv_fds(self._socket, REPLY_MAX, 1)
        if not data:
            raise Failure("skopeo has ended")
        reply = image.document(data, "skopeo's answer")
        if not reply["success"]:
            raise Failure(_with_hint(reply["error"]))
        return reply, fds

    def _call(self, method: str, *arguments: object) -> tuple[Json, list[int]]:
        self._send(method, *arguments)
        return self._receive()

    @contextmanager
    def _stream(self, method: str, *arguments: object) -> Iterator[io.RawIOBase]:
        reply, fds = self._call(method, self._id, *arguments)
        os.set_inheritable(fds[0], False)
        os.set_blocking(fds[0], True)
        # The pipe ends only after this, whose answer says whether all came and matched its digest.
        self._send("FinishPipe", reply["pipeid"])
        try:
            with io.FileIO(fds[0]) as pipe:
                yield pipe
        except Failure as failure:
            try:
                self._receive()
            except Failure as cause:
                if "broken pipe" not in str(cause):
                    raise Failure(f"{failure}; the download failed: {cause}") from None
            raise
        self._receive()

    def _document(self, method: str) -> Any:
        with self._stream(method) as pipe:
            data = io.BufferedReader(pipe).read(image.DOCUMENT_MAX + 1)
            return image.document(data, "the registry's description of the image")

    @contextmanager
    def layer(self, index: int) -> Iterator[tuple[io.RawIOBase, int]]:
        size = image.field(self._layers[index], "size", int)
        with self._stream("GetBlob", image.field(self._layers[index], "digest", str), size) as pipe:
            yield pipe, size

    def close(self) -> None:
        self._skopeo.kill()
        self._skopeo.wait()
        self._socket.close()
