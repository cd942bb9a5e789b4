"""A node that makes its own key, as on a real machine."""

import json
import ssl
import subprocess
from pathlib import Path

from harness import disks
from harness.base import Json, wait_for
from harness.certs import Identity
from harness.client import Client, tls_context
from harness.machine import Machine, with_ca
from harness.node import Lab

KEY_LINE = r"kiln: the node's key is (SHA256:[0-9a-f]{64})"
# Room for a run that is revoked, and one that is not.
POOL = "default_template: tiny\npool: {memory: 400M}\ntemplates: {tiny: {warm: 2}}\n"


class Site(Machine):
    """A machine with a cidata drive, and an operator who has only `kiln` and its directory."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.use_pki(self.dir / "pki")

    def use_pki(self, directory: Path) -> None:
        self.pki = directory
        self.authority = Identity(directory / "ca.pem", directory / "ca.key")
        self.identity = self.holder("operator")

    def holder(self, name: str) -> Identity:
        return Identity(self.pki / f"{name}.pem", self.pki / f"{name}.key")

    def attempt(self, *words: str) -> subprocess.CompletedProcess[str]:
        env = {"KILN_URL": f"https://127.0.0.1:{self.port}", "KILN_PKI": str(self.pki)}
        return self.lab.cli(*words, env=env, cwd=self.dir)

    def kiln(self, *words: str) -> str:
        done = self.attempt(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def config(self, name: str, more: str = "") -> str:
        return with_ca(self.authority.cert, f"name: {name}\n{POOL}{more}")

    def boot_from(self, config: str) -> None:
        self.cut_power()
        self.disks[1:] = [disks.vfat_drive(self.lab, {"user-data": config, "meta-data": ""})]
        self.up()

    def key(self) -> str:
        return self.await_console(KEY_LINE)[1]

    def enroll(self, *words: str) -> str:
        return self.kiln("enroll", f"127.0.0.1:{self.port}", "--fingerprint", self.key(), *words)

    def issue(self, name: str) -> Identity:
        self.kiln("pki", "issue", name, "--tenant", "acme", "--role", "client")
        return self.holder(name)

    def apply(self, config: str, *words: str) -> subprocess.CompletedProcess[str]:
        (self.dir / "new.yaml").write_text(config)
        return self.attempt("config", "apply", "new.yaml", *words)

    def begin_trial(self, name: str) -> str:
        """Applies a configuration with that name, and leaves it in force but unconfirmed."""
        body = json.dumps({"config": self.config(name), "revert_after_s": 3600}).encode()
        with self.client() as client:
            trial = client.request("PUT", "/v1/node/config", body).ok()["id"]
            wait_for(lambda: client.status()["name"] == name, "the trial to begin")
            assert client.status()["config"]["on_trial"]
        return str(trial)

    def status(self) -> Json:
        return dict(json.loads(self.kiln("status", "--json")))

    def admits(self, identity: Identity) -> bool:
        """The node's own certificate is not checked here, so only the node can refuse."""
        context = tls_context(self.authority.cert, identity)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        try:
            with Client(self.port, context) as client:
                return client.request("GET", "/v1/node").status == 200
        except (ssl.SSLError, ConnectionError):
            return False

    def shown_certificate(self) -> bytes | None:
        with self.client() as client:
            return client.socket.getpeercert(binary_form=True)
