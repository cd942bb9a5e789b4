"""The broker records each decision."""

import hashlib
import json
import subprocess
from itertools import pairwise

from harness.certs import issue

LOG = "/state/audit/log"


def last_lines(probe, count):
    return probe.sh(f"tail -n {count} {LOG}").splitlines()


def last_record(probe):
    """A result comes after its reply, and is passed over."""
    records = map(json.loads, reversed(last_lines(probe, 8)))
    return next(record for record in records if not record["action"].endswith(".result"))


def test_run_is_recorded_before_it_ends_with_who_asked(node, probe, tmp_path):
    identity = issue(tmp_path, node.authority, "/O=team-1/OU=client/CN=café robot")
    serial = subprocess.check_output(["openssl", "x509", "-noout", "-serial", "-in", identity.cert])
    with node.client(identity=identity) as client:
        stream = client.duplex(argv=["cat", "-"])
        record = last_record(probe)
    expected = {
        "v": 1,
        "tenant": "team-1",
        "role": "client",
        "name": "café robot",
        "action": "run",
        "outcome": "allowed",
        "template": "tiny",
        "sandbox": stream.start["sandbox_id"],
        "command": "cat -",
    }
    assert {name: record.get(name) for name in expected} == expected
    assert int(record["serial"], 16) == int(serial.split(b"=")[1], 16)
    assert len(bytes.fromhex(record["issuer"])) == hashlib.sha256().digest_size


def test_refusal_is_recorded_and_a_read_of_the_status_is_not(node, client, probe, tmp_path):
    with node.client(identity=issue(tmp_path, node.authority, "/O=dev/OU=visitor/CN=a")) as visitor:
        assert visitor.request("GET", "/v1/node").status == 403
    client.status()
    record = last_record(probe)
    assert (record["action"], record["outcome"], record["role"]) == ("node", "refused", "visitor")
    assert record["reason"]


def test_command_cannot_forge_a_record(client, probe):
    word = '","hash":"0"}\n{"v":1,\x1b[2J'
    client.run(argv=["true", word])
    assert last_record(probe)["command"] == f"true {word}"


def test_records_are_numbered_and_chained(client, probe):
    for template in ("tiny", "nonesuch", "tiny", "nonesuch"):
        client.post(argv=["true"], template=template)
    lines = last_lines(probe, 6)
    assert [json.loads(line)["outcome"] for line in lines] == ["allowed", "done", "refused"] * 2
    for earlier, line in pairwise(lines):
        previous, record = json.loads(earlier), json.loads(line)
        hashed = previous["hash"] + line.rpartition(',"hash"')[0]
        assert record["hash"] == hashlib.sha256(hashed.encode()).hexdigest()
        assert record["seq"] == previous["seq"] + 1
