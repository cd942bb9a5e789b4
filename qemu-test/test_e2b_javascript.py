"""The JavaScript SDK, as it comes from npm. Its tests are in javascript/."""

import re
from pathlib import Path

from harness.base import BOOT_DEADLINE_S
from harness.node import BUILD

TESTS = Path(__file__).with_name("javascript") / "sdk.test.js"


def test_javascript_sdk_under_the_tunnel(lab, node):
    command = [BUILD / "deps/javascript/node/bin/node", "--test-reporter=tap", TESTS]
    done = lab.cli("tunnel", "--", *command, env=node.variables(), timeout=BOOT_DEADLINE_S)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    written = len(re.findall(r"^test\(", TESTS.read_text(), re.M))
    assert f"\n# pass {written}\n" in done.stdout
