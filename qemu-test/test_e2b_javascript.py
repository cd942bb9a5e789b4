"""The JavaScript SDK, as it comes from npm. Its tests are in javascript/."""

import re
from pathlib import Path

import pytest

from harness.base import BOOT_DEADLINE_S
from harness.node import BUILD


@pytest.mark.parametrize("name", ["sdk", pytest.param("templates", marks=pytest.mark.slow)])
def test_javascript_sdk_under_the_tunnel(lab, node, name):
    tests = Path(__file__).with_name("javascript") / f"{name}.test.js"
    command = [BUILD / "deps/javascript/node/bin/node", "--test-reporter=tap", tests]
    done = lab.cli("tunnel", "--", *command, env=node.variables(), timeout=2 * BOOT_DEADLINE_S)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    written = len(re.findall(r"^test\(", tests.read_text(), re.M))
    assert f"\n# pass {written}\n" in done.stdout
