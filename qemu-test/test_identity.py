"""A node that makes its own key: enrolment, revocation, rotation, and ways back in."""

import json
import re
import ssl
import subprocess
from contextlib import suppress
from http.client import IncompleteRead

import pytest

from harness import disks
from harness.base import MIB, wait_for
from harness.site import POOL, Site

AUDIT_LOG = "/state/audit/log"


@pytest.fixture(scope="module")
def node(lab):
    with Site(lab) as site:
        site.kiln("pki", "init")
        site.boot_from(site.config("first"))
        site.await_console("kiln: the node is not enrolled; run `kiln enroll")
        with pytest.raises(ssl.SSLCertVerificationError):
            site.client()
        site.enroll()
        yield site


def test_node_enrolled_from_a_cidata_drive_runs_code(node):
    status = node.status()
    assert status["identity"]["fingerprint"] == node.key() and status["identity"]["enrolled"]
    assert status["config"]["source"] == "cidata" and status["warnings"] == []
    with node.client(identity=node.issue("ann")) as ann:
        assert ann.output("echo $((6 * 7))") == "42\n"


def test_revoking_ends_that_holders_connections_and_runs_and_no_others(node):
    bob, eve = node.issue("bob"), node.issue("eve")
    with (
        node.client(identity=eve) as idle,
        node.client(identity=eve) as busy,
        node.client(identity=bob) as spared,
    ):
        idle.status()
        hers, his = busy.shell(), spared.shell()
        assert hers.ask("echo before") == his.ask("echo before") == "before"
        node.kiln("pki", "revoke", "eve")

        assert not node.admits(eve) and node.admits(bob)
        with suppress(ConnectionError):
            while idle.socket.recv(4096):
                pass
        with suppress(ConnectionError, IncompleteRead):
            assert all(event["type"] == "error" for event in hers)
        assert his.ask("echo after") == "after"
        assert his.finish()["exit_code"] == 0
    with node.client() as client:
        client.settle()
    assert re.search(r'operator "operator" \(serial \w+\) revoked', node.console())


def test_certificate_is_renewed_with_no_restart_and_its_end_is_announced(node, client, probe):
    gateway, old = probe.pid("kiln-gateway"), node.shown_certificate()
    node.kiln("pki", "renew", "--node", "--days", "20")
    assert node.shown_certificate() != old
    assert re.search("Warning: .*node's certificate expires", node.kiln("status"))
    node.kiln("pki", "renew", "--node")
    assert "Warning" not in node.kiln("status")
    assert client.output("echo still open") == "still open\n"
    assert probe.pid("kiln-gateway") == gateway


@pytest.mark.slow
def test_change_that_shuts_the_operator_out_is_reverted(node):
    """The address is one that QEMU does not forward to."""
    name = node.status()["name"]
    away = "network: {ethernets: {eth0: {addresses: [10.0.2.99/24]}}}\n"
    done = node.apply(node.config("away", away), "--revert-after", "5s")
    assert done.returncode != 0, done.stderr
    node.await_console("eth0 has the address 10.0.2.99")
    node.await_console("is reverted: it was not confirmed within 5 s")
    wait_for(lambda: node.status()["name"] == name, "the old name")
    assert not node.status()["config"]["on_trial"]


def test_trial_ends_with_its_keeper(node, client, probe):
    before = client.status()
    body = json.dumps({"id": node.begin_trial("brief")}).encode()
    probe.sh(f"kill -KILL {probe.pid('kiln-keeper')}")
    wait_for(lambda: client.status()["name"] == before["name"], "the old name")
    assert client.request("POST", "/v1/node/config/confirm", body).error == (409, "conflict")
    after = client.status()
    assert (after["identity"], after["config"]) == (before["identity"], before["config"])


def test_all_that_was_acknowledged_survives_a_power_cut(node):
    key, certificate = node.key(), node.shown_certificate()
    kept, gone = node.issue("kept"), node.issue("gone")
    node.kiln("pki", "revoke", "gone")
    assert node.apply(node.config("second")).returncode == 0
    node.cut_power()
    node.up()
    assert (node.key(), node.shown_certificate()) == (key, certificate)
    status = node.status()
    assert (status["name"], status["config"]["source"]) == ("second", "applied")
    assert node.admits(kept) and not node.admits(gone)


@pytest.mark.slow
def test_power_cut_before_the_confirmation_leaves_the_old_configuration(node):
    name = node.status()["name"]
    node.begin_trial("unconfirmed")
    # This writes the record in the middle of the trial.
    node.kiln("pki", "revoke", "--serial", "0xABC")
    node.cut_power()
    node.up()
    assert node.status()["name"] == name
    assert "0abc" in node.kiln("pki", "revoke", "--list")


@pytest.mark.slow
def test_ca_is_rotated_with_no_restart(node, probe):
    gateway = probe.pid("kiln-gateway")
    left_behind, revoked = node.issue("left"), node.issue("revoked")
    node.kiln("pki", "revoke", "revoked")
    old_ca = node.authority.cert.read_text()

    node.kiln("pki", "renew", "--ca", "--days", "25")
    assert node.apply(node.config("both")).returncode == 0
    assert re.search("Warning: .*CA.* expires", node.kiln("status"))
    fresh = node.issue("fresh")
    assert node.admits(fresh) and node.admits(left_behind) and not node.admits(revoked)

    node.kiln("pki", "renew", "operator")
    node.kiln("pki", "renew", "--node")
    node.kiln("pki", "renew", "--ca", "--finish", "--force")
    assert old_ca not in node.authority.cert.read_text()
    assert node.apply(node.config("new")).returncode == 0
    assert not node.admits(left_behind)
    with node.client(identity=fresh) as client:
        assert client.output("echo rotated") == "rotated\n"
    assert probe.pid("kiln-gateway") == gateway


@pytest.mark.slow
def test_operator_who_lost_the_keys_gets_back_in_with_the_state_kept(node):
    key, lost = node.key(), node.identity
    with node.client() as client:
        sandbox = client.sh("true")["sandbox_id"]
    assert node.apply(node.config("applied")).returncode == 0
    node.power_button()

    node.use_pki(node.dir / "second-pki")
    node.kiln("pki", "init")
    node.boot_from(node.config("found"))
    assert node.key() == key
    node.enroll()
    assert node.status()["name"] == "found"
    assert node.admits(node.identity) and not node.admits(lost)
    assert sandbox in node.probe.sh(f"cat {AUDIT_LOG}")


@pytest.mark.slow
def test_damage_to_both_copies_lets_the_operator_in_and_is_announced(node):
    key, disk = node.key(), node.disks[0].path
    node.cut_power()
    with disk.open("r+b") as file:
        for copy in (0, 8 * MIB):
            file.seek(disks.partition(disk, "kiln-identity")["start"] * disks.SECTOR + copy + 100)
            file.write(b"\xff" * 8)
    node.boot_from(node.config("mended"))
    assert node.key() != key and "REVOCATIONS ARE LOST" in node.console()
    node.enroll()
    assert "REVOCATIONS ARE LOST" in node.kiln("status")
    assert node.apply(node.config("mended")).returncode == 0
    assert "REVOCATIONS" not in node.kiln("status")


@pytest.mark.slow
def test_node_with_no_ca_lets_nobody_in(node):
    node.boot_from(POOL)
    assert "kiln: the node trusts no CA" in node.console()
    key = node.key()
    assert not node.admits(node.identity) and not node.admits(None)
    assert node.attempt("enroll", f"127.0.0.1:{node.port}", "--first-contact").returncode != 0

    node.boot_from(node.config("open"))
    assert node.key() == key
    node.kiln("enroll", f"127.0.0.1:{node.port}", "--first-contact")
    assert node.admits(node.identity) and not node.admits(None)


# The commands of docs/identity.md, with an RSA root and intermediate around them.
OUTSIDE_CA = """\
new() {
    name=$1; shift
    openssl req -x509 -newkey rsa:2048 -noenc -days 90 -keyout $name.key -out $name.pem "$@"
}
new ca -subj /DC=example/DC=corp/CN=root -addext keyUsage=keyCertSign,cRLSign
new middle -CA ca.pem -CAkey ca.key -subj /CN=middle -addext keyUsage=keyCertSign,cRLSign
rm ca.key
for who in operator:operator:10 ann:client:80 bob:client:81; do
    set -- $(echo $who | tr : ' ')
    new $1 -CA middle.pem -CAkey middle.key -subj /O=acme/OU=$2/CN=$1 -set_serial 0x$3 \\
        -addext basicConstraints=CA:false -addext extendedKeyUsage=clientAuth
    cat middle.pem >>$name.pem
done
printf 'R\\t491231000000Z\\t200101000000Z\\t80\\tunknown\\t/CN=ann\\n' >index
printf '[ca]\\ndefault_ca=here\\n[here]\\ndatabase=index\\ndefault_md=sha256\\n' >conf
openssl ca -gencrl -crldays 1 -config conf -cert middle.pem -keyfile middle.key -out list.crl
cat middle.pem >>list.crl
"""
SIGN_NODE = """\
openssl req -in node.csr -CA middle.pem -CAkey middle.key -days 90 -out node.crt \\
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false \\
    -addext extendedKeyUsage=serverAuth
cat middle.pem >>node.crt
"""


@pytest.mark.slow
def test_outside_ca_with_rsa_and_an_intermediate(node):
    """It comes last, because it leaves the node with a CA whose key `kiln` lacks."""
    node.use_pki(node.dir / "outside-pki")
    node.pki.mkdir(mode=0o700)
    subprocess.run(["sh", "-ec", OUTSIDE_CA], cwd=node.pki, check=True)
    node.boot_from(node.config("outside"))
    node.enroll("--csr", node.pki / "node.csr")
    subprocess.run(["sh", "-ec", SIGN_NODE], cwd=node.pki, check=True)
    node.enroll("--certificate", node.pki / "node.crt")
    ann, bob = node.holder("ann"), node.holder("bob")
    with node.client(identity=ann) as client:
        assert client.output("echo outside") == "outside\n"
    node.kiln("pki", "revoke", "--crl", node.pki / "list.crl")
    assert node.admits(bob) and not node.admits(ann)
