"""Many power cuts. test_reboot.py has one."""

import os

import pytest

from harness.disks import check_state
from harness.node import Node
from harness.power_cuts import survive

CUTS = int(os.environ.get("KILN_POWER_CUTS", "200"))


@pytest.mark.soak
def test_many_power_cuts(lab):
    with Node(lab) as node:
        losses = survive(node, CUTS)
        print(f"{losses} of {CUTS} cuts lost the file that was not synced")
        assert losses > CUTS / 2
        node.down()
        check_state(node.dir / "state.img")
