"""kiln-sts, with its own seccomp filter, against the mocks. Nothing boots."""

import os
import socket
import ssl
import subprocess
from dataclasses import dataclass

import pytest

from harness import certs
from harness.aws import REGION, ROLE, Aws
from harness.base import DEADLINE_S
from harness.internet import METADATA, STS
from harness.node import BUILD

FIELDS = ("role", "sandbox", "tenant", "keys", "sts", "region", "metadata", "ca")


@dataclass
class Answer:
    problem: str
    id: str
    secret: str
    token: str
    life_s: int


@pytest.fixture
def aws(internet):
    return Aws(internet)


@pytest.fixture(scope="module")
def stranger(whole_internet):
    return certs.new_authority(whole_internet.directory, "/CN=Another CA")


@pytest.fixture
def assume(aws, internet, stranger, tmp_path):
    def run(public=stranger, **changes):
        ca = internet.authority.cert.read_text()
        usual = (ROLE, "n1x", "a b", aws.user.value, f"https://{STS}", REGION, "", ca)
        texts = [
            text.encode() for text in (dict(zip(FIELDS, usual, strict=True)) | changes).values()
        ]
        (tmp_path / "request").write_bytes(
            b"".join(len(t).to_bytes(4, "little") + t for t in texts)
        )
        (tmp_path / "roots").write_bytes(ssl.PEM_cert_to_DER_cert(public.cert.read_text()))
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            script = ["sh", "-c", 'exec "$0" 3<request 4>&1 5<roots', BUILD / "bin/kiln-sts"]
            subprocess.run(script, cwd=tmp_path, stdout=theirs, timeout=DEADLINE_S, check=True)
            rest, found = os.read(ours.fileno(), 65536), []
        for _ in range(4):
            end = 4 + int.from_bytes(rest[:4], "little")
            found.append(rest[4:end].decode())
            rest = rest[end:]
        return Answer(*found, int.from_bytes(rest, "little"))

    return run


def test_it_brings_a_short_session_that_names_the_sandbox_and_tenant(aws, assume):
    answer = assume()
    [session] = aws.sessions
    assert (answer.problem, f"{answer.id}:{answer.secret}:{answer.token}") == ("", session.value)
    assert 900 - DEADLINE_S < answer.life_s <= 900
    assert session.parent is aws.user
    assert session.asked == {
        "Action": "AssumeRole",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "RoleSessionName": "n1x",
        "DurationSeconds": "900",
        "ExternalId": "kiln:a+b",
    }


def test_nothing_is_sent_to_a_server_that_no_trusted_ca_vouches_for(aws, assume, internet):
    assert "certificate" in assume(ca="").problem
    elsewhere = internet.host()
    impostor = elsewhere.https()
    assert "certificate" in assume(sts=f"https://{elsewhere.address}").problem
    assert aws.sts.requests == impostor.requests == []
    assert assume(ca="", public=internet.authority).problem == ""


def test_a_refusal_is_told_without_the_token_that_sts_quotes(aws, assume):
    keys = aws.new_keys(900)
    answer = assume(keys=f"{keys.id}:wrong:{keys.token}")
    assert answer == Answer(
        "STS says SignatureDoesNotMatch: It should have covered this.", "", "", "", 0
    )


def test_a_closed_port_is_named(assume):
    problem = assume(sts=f"https://{STS}:444").problem
    assert problem == f"STS at {STS}:444: cannot connect: Connection refused"


def test_the_instance_role_is_used_only_where_the_configuration_says(aws, assume):
    instance = aws.start_metadata()
    assert "egress.aws.metadata" in assume(keys="").problem
    assert assume(keys="", metadata=f"http://{METADATA}").problem == ""
    assert [session.parent for session in aws.sessions] == [instance]
