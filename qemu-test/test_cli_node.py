"""`kiln node`, and what `kiln status` says of the machine."""

import re
import select
import stat
import subprocess

import pytest

from harness.base import BOOT_DEADLINE_S, DEADLINE_S
from harness.certs import DAY_S, issue
from harness.machine import QUICK, Machine

CHECKS = [
    *("save", "memory", "disk", "randomness", "wall clock", "short sleeps", "long sleep"),
    *("clock rate", "vCPUs", "monotonic time"),
]


@pytest.fixture
def kiln(lab, node, tmp_path):
    def kiln(*words, **variables):
        env = node.variables() | variables
        return lab.cli(*words, env=env, cwd=tmp_path, timeout=BOOT_DEADLINE_S)

    return kiln


# Its template stays for some minutes, which the tests that count templates should not see.
@pytest.mark.last
def test_selftest_passes_and_its_report_can_be_published(kiln, client):
    done = kiln("node", "selftest")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"^PASS  (.+?)  ", done.stdout, re.M) == CHECKS
    status = client.status()
    machine = status["machine"]
    for fact in (machine["cpu"], machine["kernel"], *machine["vulnerabilities"].values()):
        assert fact in done.stdout
    for private in (status["name"], status["identity"]["fingerprint"][7:], "127.0.0.1", "10.0.2."):
        assert private not in done.stdout


def test_status_shows_key_address_disk_and_an_early_warning(kiln, node, client, tmp_path):
    status = client.status()
    table = kiln("status").stdout
    assert f"Key:       {status['identity']['fingerprint']}\n" in table
    assert "Address:   10.0.2.15/24 on " in table
    assert re.search(r"Disk: +6\d\.\dG of 6\d\.\dG free", table), table
    assert status["identity"]["certificate_not_after"][:10] in table
    assert "Warning" not in table

    ending = issue(tmp_path, node.authority, until_s=20 * DAY_S)
    table = kiln("status", KILN_CERT=str(ending.cert), KILN_KEY=str(ending.key)).stdout
    assert f"Warning:   your certificate in {ending.cert} expires on" in table


def test_logs_are_printed_and_followed(lab, kiln, node):
    logs = kiln("node", "logs").stdout
    assert logs.count("kiln: ready after") == 1 and "the node's key is SHA256:" in logs

    command, env = ["node", "logs", "--follow"], node.variables()
    with lab.started(*command, env=env, stdout=subprocess.PIPE, bufsize=0) as follower:
        assert follower.stdout
        seen = b""

        def read_until(words):
            nonlocal seen
            while words not in seen:
                assert select.select([follower.stdout], [], [], DEADLINE_S)[0]
                seen += (more := follower.stdout.read(1 << 16))
                assert more

        read_until(logs.splitlines()[-1].encode())
        node.probe.sh("echo '<3>a line for the follower' >/dev/kmsg")
        read_until(b"a line for the follower")
        assert seen.count(b"kiln: ready after") == 1
        follower.stdout.close()
        follower.wait(DEADLINE_S)


def test_bundle_is_private_and_holds_no_key(kiln, node, tmp_path):
    done = kiln("node", "support-bundle")
    assert (done.returncode, done.stderr) == (0, "")
    (bundle,) = tmp_path.glob("kiln-support-*.txt")
    text = bundle.read_text()
    assert stat.S_IMODE(bundle.stat().st_mode) == 0o600
    for part in ('"name": "shared"', "== configuration\n  name: shared", "kiln: ready after"):
        assert part in text
    assert "PRIVATE KEY" not in text
    assert (node.dir / "node.key").read_text().splitlines()[1] not in text


def test_client_may_not_administer(kiln, node, client, tmp_path):
    holder = issue(tmp_path, node.authority, "/O=dev/OU=client/CN=ci")
    for verb in ("reboot", "poweroff", "logs", "selftest"):
        done = kiln("node", verb, KILN_CERT=str(holder.cert), KILN_KEY=str(holder.key))
        assert (done.returncode, done.stdout) == (1, "") and "(forbidden)" in done.stderr
    assert client.status()["ready"]


@pytest.mark.slow
def test_machine_with_one_cpu_passes_the_selftest_reboots_and_powers_off(lab):
    with Machine(lab) as machine:
        machine.give_identity()
        machine.fw_cfg["config"] = QUICK
        machine.up()

        def kiln(*words):
            done = lab.cli("node", *words, env=machine.variables(), timeout=BOOT_DEADLINE_S)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        assert "2 online" in kiln("selftest")
        kiln("reboot", "--wait")
        assert machine.console().count("kiln: ready after") == 2
        with machine.client() as client:
            assert client.post(argv=["true"]).status == 200
        kiln("poweroff")
        machine.await_off()
        assert "reboot: Power down" in machine.console()
