"""The JavaScript SDK, as it comes from npm. Its tests are in javascript/."""

from harness.base import BOOT_DEADLINE_S
from harness.sdk import run_javascript


def test_javascript_sdk_under_the_tunnel(node):
    run_javascript(node, "sdk.test.js", BOOT_DEADLINE_S)
