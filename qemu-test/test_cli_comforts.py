"""Colour, profiles, id prefixes, completion and `kiln doctor`."""

import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import time

import pytest

from harness.base import BOOT_DEADLINE_S, wait_for
from harness.certs import DAY_S, issue, new_authority
from harness.node import Node
from harness.sandbox import Sandbox


@pytest.fixture
def kiln(lab, tmp_path):
    """It has a home of its own, and no node unless it is given variables."""

    def kiln(*words, status=0, **variables):
        done = lab.cli(*words, env={"HOME": str(tmp_path)} | variables, cwd=tmp_path)
        assert done.returncode == status, done.stderr + done.stdout
        return done.stdout + done.stderr

    return kiln


def test_colour_is_only_for_a_terminal_that_wants_it(lab, kiln):
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        subprocess.run([lab.kiln, "status"], env=lab.env | variables, stderr=theirs, check=False)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            return screen.read(4096)

    assert on_terminal(TERM="xterm").startswith(b"\033[31mkiln:\033[m no dev node")
    assert b"\033" not in on_terminal(TERM="xterm", NO_COLOR="1") + on_terminal(TERM="dumb")
    assert "\033" not in kiln("status", status=1, TERM="xterm") + kiln("--help", TERM="xterm")


def test_a_profile_stands_for_the_variables(node, kiln, tmp_path):
    def name(*words, **variables):
        return json.loads(kiln("status", "--json", *words, **variables))["name"]

    ours = node.variables()
    relative = {"KILN_CA": os.path.relpath(ours["KILN_CA"], tmp_path)}
    kiln("profile", "save", "ours", **ours | relative)
    kiln("profile", "save", "gone", "--url", "127.0.0.1:1", KILN_FLEET="absent", **ours)
    assert "no dev node" in kiln("status", status=1)
    assert name("--profile", "ours") == name(KILN_PROFILE="ours", KILN_URL="https://other.test")
    kiln("profile", "use", "gone")
    assert "127.0.0.1:1" in kiln("status", status=1)
    assert name(**ours) == name("--profile=ours", KILN_PROFILE="gone")
    assert "no dev node" in kiln("status", "--profile", "dev", status=1, KILN_NODE="a")
    assert 'no profile "our"' in kiln("status", "--profile", "our", status=1)
    assert re.findall(r"^(.) (\w+)", kiln("profile", "ls"), re.MULTILINE) == [
        *((" ", "dev"), ("*", "gone"), (" ", "ours"))
    ]
    kiln("profile", "rm", "gone")
    assert kiln("profile", "ls").startswith("* dev")

    file = tmp_path / ".config/kiln/profiles.json"
    assert json.loads(file.read_text())["profiles"]["ours"]["KILN_CA"].startswith("/")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert name("--profile", "ours")
    file.write_text('{\n"profiles": oops}')
    assert "profiles.json, line 2" in kiln("status", status=1)
    assert kiln("man").startswith(".TH")


def test_an_ids_start_is_enough_and_bash_completes_it(lab, node, kiln, tmp_path):
    variables = node.variables()

    def completes(line):
        words = shlex.join(line.split(" "))
        script = f"""source <(kiln completion bash); COMP_WORDS=({words})
            COMP_CWORD={line.count(" ")}; _kiln kiln; echo "${{COMPREPLY[*]}}" """
        env = lab.env | variables | {"PATH": f"{lab.kiln.parent}:/usr/bin"}
        return subprocess.check_output(["bash", "-c", script], env=env, text=True).split()

    with Sandbox(node) as box:
        (tmp_path / "file").write_text("copied")
        kiln("cp", "file", f"{box.id[:-12]}:", **variables)
        assert kiln("exec", box.id[-20:-14], "--", "cat", "file", **variables) == "copied"
        assert "sandbox_not_found" in kiln("kill", box.id[:-20], status=1, **variables)
        assert completes(f"kiln shell {box.id[:-12]}") == [box.id]
        assert completes("kiln exec --user ") == completes("kiln run -- ") == []
    assert completes("kiln vol") == ["volume"]
    assert completes("kiln volume pu") == ["push", "pull"]
    assert completes("kiln create --ti") == ["--timeout"]


def test_the_doctor_names_each_cause_and_its_cure(node, kiln, tmp_path):
    def finding(check, status, **variables):
        found = json.loads(kiln("doctor", "--json", status=status, **variables))
        return next((f["result"], f["message"]) for f in found if f["check"] == check)

    def holding(**dates):
        identity = issue(tmp_path, node.authority, **dates)
        return ours | {"KILN_CERT": str(identity.cert), "KILN_KEY": str(identity.key)}

    ours = node.variables()
    assert "FAILED" not in kiln("doctor", **ours)
    result, message = finding("certificate", 1, **holding(until_s=-DAY_S))
    assert result == "failed" and re.search("expired on .*kiln pki renew", message)
    assert "set the clock" in finding("certificate", 1, **holding(from_s=DAY_S // 2))[1]
    other = str(new_authority(tmp_path, "/CN=other").cert)
    assert "must be the node's CA" in finding("connection", 1, **ours | {"KILN_CA": other})[1]

    assert finding("port", 1) == ("ok", "8443 is free")
    with socket.create_server(("127.0.0.1", 8443)):
        assert "--port" in finding("port", 1)[1]
    assert "qemu-system-x86" in finding("qemu", 1, PATH=str(tmp_path))[1]
    assert "`kiln dev up`" in finding("node", 1)[1]


@pytest.mark.slow
def test_the_doctor_finds_a_nodes_wrong_clock_and_its_lack_of_kvm(lab, kiln):
    node = Node(lab)
    ahead = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 3600 + 30))
    # `kiln dev up` would power off a node that cannot start, so it is held while we look.
    with node.launch(["-cpu", "max,-svm", "-rtc", f"base={ahead}"], hold=True) as starting:
        wait_for(lambda: "kiln: cannot start" in node.console(), "the complaint")
        found = wait_for(
            lambda: "KVM" in (said := kiln("doctor", status=1, **node.variables())) and said,
            "the node to answer",
        )
        starting.send_signal(signal.SIGCONT)
        starting.communicate(timeout=BOOT_DEADLINE_S)
    assert re.search(r"^FAILED +clock .* ahead of .*network.time_servers", found, re.MULTILINE)
    assert re.search(r"^FAILED +node .*no KVM.*Turn on nested", found, re.MULTILINE)
