"""Sleeps and timers after a restore."""

import re
import time

import pytest

from harness.base import wait_for
from harness.node import Node

WAIT_MS = 100
# Room for emulation on a busy machine. A guest whose timers are broken is late by seconds.
LATE_MS = 400
LONG_S = 2
BOOTS = 30


def check_timers(lab, client, template):
    shell = client.shell(template=template, files=lab.program("timers"))
    shell.write(f"./timers {WAIT_MS}\n")
    for expected in ("nanosleep", "poll", "timerfd", "signal"):
        name, *clocks_ms = shell.read_line().split()
        assert name == expected
        for elapsed_ms in map(float, clocks_ms):
            assert WAIT_MS <= elapsed_ms < WAIT_MS + LATE_MS, (template, name)

    # The guest's clock could be wrong in step with its timers, so ours judges this one.
    shell.ask("sleep 0; echo")
    began = time.monotonic()
    shell.ask(f"sleep {LONG_S}; echo")
    assert 0.98 * LONG_S < time.monotonic() - began < LONG_S + LATE_MS / 1000, template
    assert shell.ask("dmesg | grep -ciE 'stall|unstable|lockup'") == "0"
    assert shell.finish()["type"] == "result"


@pytest.mark.parametrize(
    "template", ["tiny", pytest.param("ondemand", marks=pytest.mark.slow), "duo"]
)
def test_timers_are_accurate(lab, client, template):
    client.settle()
    check_timers(lab, client, template)


@pytest.fixture(scope="module")
def rebooted(lab):
    with Node(lab) as node:
        yield node


@pytest.fixture(scope="module")
def command_line(rebooted):
    return rebooted.probe.sh("cat /proc/cmdline").strip()


@pytest.mark.slow
@pytest.mark.parametrize("error", [-0.005, 0.005])
def test_timers_are_accurate_after_the_node_corrects_its_tsc_rate(
    lab, rebooted, command_line, error
):
    """KVM remembers the early guess. A guest that is given it has timers late by the uptime."""
    if not (true_khz := re.findall(r"tsc_early_khz=(\d+)", command_line)):
        pytest.skip("with hardware nesting the node is told the rate, and never corrects it")
    wrong_khz = round(int(true_khz[0]) * (1 + error))
    options = command_line[command_line.index("console=") :]
    rebooted.up(["-append", options.replace(true_khz[0], str(wrong_khz))])
    (refined_mhz,) = wait_for(
        lambda: re.findall(r"Refined TSC .*: (\S+) MHz", rebooted.probe.sh("dmesg | grep -i tsc")),
        "the node's kernel to refine its TSC rate",
    )
    assert abs(float(refined_mhz) * 1000 / wrong_khz - 1) > abs(error) / 2
    with rebooted.client() as client:
        client.settle()
        check_timers(lab, client, "ondemand")


@pytest.mark.soak
@pytest.mark.parametrize("boot", range(BOOTS))
def test_timers_are_accurate_on_every_boot(lab, rebooted, boot):
    """Most boots restore a snapshot that an earlier one made. Every fifth makes its own."""
    rebooted.down()
    if boot % 5 == 0:
        (rebooted.dir / "state.img").unlink()
    rebooted.cpus = 1 + boot % 2
    rebooted.up()
    with rebooted.client() as client:
        for template in ("tiny", "ondemand"):
            client.settle()
            check_timers(lab, client, template)
    assert "stall" not in rebooted.console()
