"""A node that can never be ready says why, and stays up."""

import re
import signal

import pytest

from harness.base import DEADLINE_S, wait_for
from harness.node import Node


def complaint(node, qemu_options=()):
    """Boots, checks that the node idles and powers off, and returns the console's message."""
    # `kiln dev up` would power the node off at once, so it is held while we look.
    with node.launch(qemu_options, hold=True) as starting:
        line = wait_for(
            lambda: re.search("kiln: cannot start: (.*)\n", node.console()), "the complaint"
        )
        node.probe.sh("sleep 1")
        # Its timers wake it now and then. One that spins would never be seen asleep.
        wait_for(
            lambda: [(c.pid, c.state) for c in node.probe.processes("kiln-core")] == [(1, "S")],
            "core to sleep",
        )
        starting.send_signal(signal.SIGCONT)
        said = starting.communicate(timeout=DEADLINE_S)[0]
    assert starting.returncode == 1
    assert line[1] in said and "killing" not in said
    assert "reboot: Power down" in node.console()
    assert "kiln: ready" not in node.console()
    return line[1]


def test_no_kvm(lab):
    message = complaint(Node(lab), ["-cpu", "max,-svm,-vmx"])
    assert "KVM" in message
    assert re.search("firmware|BIOS|nest", message), "no cure is named"


@pytest.mark.slow
def test_too_little_memory(lab):
    message = complaint(Node(lab, config="", memory="512M"))
    assert "too little memory" in message and "--memory" in message


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("name: dev\npool:\n  memroy: 1G\n", ["line 3", "memroy", "memory"]),
        ("templates:\n  tiny: {warm: 500}\n", ["line 2", "templates.tiny.warm", "lower it"]),
    ],
    ids=["unknown key", "more slots than fit"],
)
@pytest.mark.slow
def test_bad_configuration(lab, config, words):
    """It goes straight to QEMU, because `kiln dev up` would find a mistake first."""
    node = Node(lab, config="")
    message = complaint(
        node, ["-fw_cfg", f"name=opt/kiln/config,string={config.replace(',', ',,')}"]
    )
    for word in words:
        assert word in message
