"""Certificates, made by openssl so that they owe nothing to the code under test."""

import secrets
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DAY_S = 24 * 60 * 60
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem"
# Of openssl's commands only `ca` takes a validity in the past, and it wants a database.
CA_CONFIG = """\
[ca]
default_ca = here
[here]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = anything
x509_extensions = leaf
[anything]
organizationName = optional
organizationalUnitName = optional
commonName = optional
[leaf]
basicConstraints = CA:false
"""
FOR_CLIENT = "keyUsage = digitalSignature\nextendedKeyUsage = clientAuth\n"


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _openssl(directory: Path, words: str, *more: str | Path) -> None:
    done = subprocess.run(["openssl", *words.split(), *more], cwd=directory, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def _date(offset_s: float) -> str:
    return time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + offset_s))


def new_authority(parent: Path, subject: str) -> Identity:
    directory = Path(tempfile.mkdtemp(dir=parent))
    _openssl(directory, f"req -x509 {NEW_KEY} -out cert.pem -subj", subject)
    return Identity(directory / "cert.pem", directory / "key.pem")


def issue(
    parent: Path,
    authority: Identity,
    subject: str = "/O=dev/OU=operator/CN=test",
    from_s: float = -2 * DAY_S,
    until_s: float = DAY_S,
    extensions: str = FOR_CLIENT,
) -> Identity:
    """A certificate, valid between two times that are counted from now."""
    directory = Path(tempfile.mkdtemp(dir=parent))
    (directory / "config").write_text(CA_CONFIG + extensions)
    (directory / "index").touch()
    (directory / "serial").write_text(f"01{secrets.token_hex(8)}\n")
    _openssl(directory, f"req {NEW_KEY} -out request -utf8 -subj", subject)
    _openssl(
        directory,
        "ca -batch -notext -config config -in request -out cert.pem "
        f"-startdate {_date(from_s)} -enddate {_date(until_s)}",
        *("-cert", authority.cert, "-keyfile", authority.key),
    )
    return Identity(directory / "cert.pem", directory / "key.pem")


def issue_server(parent: Path, authority: Identity, hosts: str = "IP:127.0.0.1") -> Identity:
    """It is valid from the past, because a node's clock may be a second behind ours."""
    extensions = f"subjectAltName = {hosts}\n"
    return issue(parent, authority, "/CN=node", until_s=365 * DAY_S, extensions=extensions)
