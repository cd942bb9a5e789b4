"""`kiln run` and `kiln status`, and the variables of `kiln dev env` in other clients."""

import json
import os
import random
import select
import signal
import subprocess
import sys

import pytest

from harness.base import DEADLINE_S, MIB
from harness.certs import issue, new_authority


@pytest.fixture(scope="module")
def variables(node):
    return node.variables()


@pytest.fixture
def run(lab, variables, tmp_path):
    def run(*words, **options):
        return lab.cli("run", "-t", "tiny", *words, env=variables, cwd=tmp_path, **options)

    return run


@pytest.fixture
def start(lab, variables):
    def start(script):
        words = ["run", "-t", "tiny", "--timeout", "1000", "--", "sh", "-c", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return lab.started(*words, env=variables, bufsize=0, **pipes)

    return start


def read_line(process):
    assert select.select([process.stdout], [], [], DEADLINE_S)[0], "no output came"
    return process.stdout.readline()


def test_default_template_and_default_node(lab, node):
    done = lab.cli("run", "--", "python3", "-c", "print(1+1)", env={"HOME": str(node.home)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "2\n", "")


def test_outputs_stay_apart_and_the_status_passes_through(run):
    done = run("--", "sh", "-c", "echo out; echo err >&2; exit 42")
    assert (done.returncode, done.stdout, done.stderr) == (42, "out\n", "err\n")


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--", "sh", "-c", "kill -TERM $$"], 128 + 15, ""),
        (["--", "nonesuch"], 127, "nonesuch"),
        (["--timeout", "1", "--", "sleep", "1000"], 124, "--timeout"),
        (["-t", "nonesuch", "--", "true"], 125, "nonesuch"),
        (["--put", "nonesuch:a", "--", "true"], 125, "nonesuch"),
        (["--get", "nonesuch", "--", "true"], 125, "nonesuch"),
        (["--", "reboot", "-f"], 125, "sandbox"),
    ],
    ids=["signal", "command", "timeout", "template", "put", "get", "crash"],
)
def test_status_of_each_failure(run, words, status, said):
    done = run(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr


def test_bytes_pass_both_ways_unchanged(run):
    data = random.Random(3).randbytes(3 * MIB)
    done = run("--", "cat", input=data, text=False)
    assert (done.returncode, done.stdout == data) == (0, True)


def test_input_and_output_are_streamed(start):
    with start('echo who; read -r name; echo "hello $name"') as process:
        assert read_line(process) == b"who\n"
        process.stdin.write(b"you\n")
        assert read_line(process) == b"hello you\n"
        assert process.wait(DEADLINE_S) == 0


def test_stdin_that_stays_open_is_not_waited_for(start):
    with start("exit 3") as process:
        assert process.wait(DEADLINE_S) == 3


def test_endless_stdin_is_not_waited_for(run):
    with open("/dev/zero") as endless:
        done = run("--", "sh", "-c", "head -c 5 | wc -c", stdin=endless)
    assert (done.returncode, done.stdout, done.stderr) == (0, "5\n", "")


def test_terminal_that_nobody_types_at_is_not_waited_for(run):
    master, slave = os.openpty()
    with open(master), open(slave) as terminal:
        assert run("--", "echo", "done", stdin=terminal).stdout == "done\n"


@pytest.mark.parametrize("how", ["interrupt", "closed pipe"])
def test_ending_the_command_ends_the_sandbox(start, client, how):
    with start("while :; do echo more; sleep 0.1; done") as process:
        assert read_line(process) == b"more\n"
        assert client.status()["slots"]["busy"] == 1
        if how == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.wait(DEADLINE_S) in (-signal.SIGINT, 128 + signal.SIGPIPE)
    client.settle()


def test_put_and_get(run, tmp_path):
    data = bytes(range(256))
    (tmp_path / "project/deep").mkdir(parents=True)
    (tmp_path / "project/deep/data").write_bytes(data)
    (tmp_path / "script").write_text("#!/bin/sh\ncp -r /work out; cp $0 copy.sh")
    (tmp_path / "script").chmod(0o755)
    done = run(*"--put project:/work --put script:go --get out --get *.sh -- ./go".split())
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "out/deep/data").read_bytes() == data
    assert os.access(tmp_path / "copy.sh", os.X_OK)


def test_env_user_and_cwd(run):
    done = run(*"-e A=b --user user --cwd /tmp -- sh -c".split(), "echo $A $(id -un) $PWD")
    assert done.stdout == "b user /tmp\n"


def test_status(lab, client, variables):
    client.settle()
    table = lab.cli("status", env=variables, check=True).stdout
    assert "shared" in table and variables["KILN_URL"] in table
    assert "tiny ready 1 64M 1G 4 4 0 0 0".split() in map(str.split, table.splitlines())
    status = json.loads(lab.cli("status", "--json", env=variables, check=True).stdout)
    assert status["templates"] == client.status()["templates"]


def test_node_that_the_ca_did_not_sign_is_not_trusted(lab, variables, tmp_path):
    stranger = new_authority(tmp_path, "/CN=kiln dev CA")
    done = lab.cli("status", env=variables | {"KILN_CA": str(stranger.cert)})
    assert (done.returncode, done.stdout) == (1, "")
    assert "certificate" in done.stderr


def test_refused_certificate_is_explained(lab, node, variables, tmp_path):
    old = issue(tmp_path, node.authority, until_s=-60)
    done = lab.cli("status", env=variables | {"KILN_CERT": str(old.cert), "KILN_KEY": str(old.key)})
    assert done.returncode == 1 and "expired" in done.stderr


CURL = """
curl -sS --cacert "$KILN_CA" --cert "$KILN_CERT" --key "$KILN_KEY" "$KILN_URL/v1/run" \
    -d '{"template": "tiny", "argv": ["echo", "2"]}'
"""
PYTHON = """
"$PYTHON" - <<'END'
import os, ssl, urllib.request

tls = ssl.create_default_context(cafile=os.environ["KILN_CA"])
tls.verify_flags |= ssl.VERIFY_X509_STRICT
tls.load_cert_chain(os.environ["KILN_CERT"], os.environ["KILN_KEY"])
body = b'{"template": "tiny", "argv": ["echo", "2"]}'
print(urllib.request.urlopen(os.environ["KILN_URL"] + "/v1/run", body, context=tls).read().decode())
END
"""


@pytest.mark.parametrize("script", [CURL, PYTHON], ids=["curl", "python"])
def test_other_clients_use_the_variables(lab, node, script):
    output = subprocess.check_output(
        ["sh", "-ec", 'eval "$("$KILN" dev env)"' + script],
        env=lab.env | {"HOME": str(node.home), "KILN": str(lab.kiln), "PYTHON": sys.executable},
        timeout=DEADLINE_S,
    )
    assert json.loads(output)["stdout"] == "2\n"
