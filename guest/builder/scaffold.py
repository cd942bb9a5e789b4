"""What a command needs and a layer must not keep: mount points, the resolver, and the egress CA.

They go into a layer of their own, just below the command's. The bundles and variables for trust
are those of guest/agent/boot/trust.c, and the script is that of login.c beside it. The agent's
anchors are left out: tools copy those into stores that wipe_traces() could not clean.
"""

import os
from contextlib import suppress

from . import tree

MOUNT_POINTS = ("/proc", "/dev", "/sys")
OWN_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/hostname")
CA_NAME = "kiln-egress"
CA_FILE = f"/usr/local/share/ca-certificates/{CA_NAME}.crt"
BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.trust.crt",
)
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS")
LOGIN_FILE = "/etc/profile.d/00-kiln-path.sh"
LOGIN_SCRIPT = b'[ -z "${KILN_PATH-}" ] || PATH=$KILN_PATH\n'


class Scaffold:
    def __init__(self) -> None:
        """Takes the files from this sandbox's root."""
        self._files = {path: tree.read(path) for path in OWN_FILES}
        self._ca = tree.read(CA_FILE)
        self._bundles: list[str] = []
        self.variables: dict[str, str] = {}

    def put_up(self) -> None:
        """Within the current root. An image that has something else in the way goes without."""
        for path in MOUNT_POINTS:
            if not tree.is_directory(path):
                tree.remove(path)
                os.mkdir(path)
        for path, contents in self._files.items():
            with suppress(NotADirectoryError):
                tree.replace(path, contents)
        if os.path.isdir(os.path.dirname(LOGIN_FILE)):
            tree.replace(LOGIN_FILE, LOGIN_SCRIPT)
        if self._ca:
            with suppress(NotADirectoryError):
                self._trust()

    def _trust(self) -> None:
        found = [path for path in BUNDLES if os.path.isfile(path)]
        self._bundles = list({os.path.realpath(path) for path in found or BUNDLES[:1]})
        for path in self._bundles:
            tree.append(path, self._ca)
        self.variables = dict.fromkeys(BUNDLE_VARIABLES, found[0]) if found else {}
        tree.replace(CA_FILE, self._ca)
        self.variables["NODE_EXTRA_CA_CERTS"] = CA_FILE

    def wipe_traces(self) -> None:
        """Within the command's own layer, which has whatever it touched or made from them."""
        for path in (*OWN_FILES, CA_FILE, LOGIN_FILE):
            if os.path.isfile(path) and not os.path.islink(path):
                os.unlink(path)
        for path in {*self._bundles, *BUNDLES} if self._ca else ():
            if self._ca in (text := tree.read(path)):
                with open(path, "wb") as file:
                    file.write(text.replace(self._ca, b""))
        certificates = os.path.dirname(BUNDLES[0])
        for name in os.listdir(certificates) if os.path.isdir(certificates) else ():
            path = f"{certificates}/{name}"
            if os.path.islink(path) and CA_NAME in os.readlink(path):
                os.unlink(path)
