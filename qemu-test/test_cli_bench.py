"""`kiln bench`."""

import json
import signal

import pytest

from harness import certs
from harness.base import DEADLINE_S, wait_for
from harness.tunnel import client_env


@pytest.mark.slow
def test_bench_measures_as_a_client_and_leaves_no_sandbox(lab, node):
    identity = certs.issue(lab.root, node.authority, "/O=bench/OU=client/CN=test")
    env = client_env(node, identity)
    done = lab.cli("bench", "-t", "tiny", "--json", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    counts = {name: series["samples"] for name, series in report["series"].items()}
    assert counts.pop("run_warm") + counts.pop("run_restore", 0) == 10
    assert counts == (
        dict.fromkeys(("connect", "request", "exec", "create_exec"), 10)
        | dict.fromkeys(("burst_all", "upload", "download"), 2)
        | {"burst_each": 8}
    )
    assert ("run_warm", "exec") in [(ratio["of"], ratio["to"]) for ratio in report["ratios"]]
    assert report["sustained"]["runs"] >= 4
    print(done.stderr, json.dumps(report))

    def listed():
        return lab.cli("ls", "-q", env=env, check=True).stdout

    assert not listed()

    # Only a long-lived sandbox has the variable, so this waits in the first one.
    script = '[ -z "$E2B_SANDBOX" ] || sleep 50'
    words = ["bench", "-t", "tiny", "--", "sh", "-c", script]
    with lab.started(*words, env=env) as bench:
        wait_for(listed, "its sandbox")
        bench.send_signal(signal.SIGTERM)
        assert bench.wait(DEADLINE_S) == -signal.SIGTERM
    assert not listed()
    with node.client() as client:
        client.settle()
