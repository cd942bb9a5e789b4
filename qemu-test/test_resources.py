"""A sandbox that uses up what it was given harms only itself."""

import pytest

from harness.base import MIB
from harness.rogue import cgroup_of
from harness.vmm import own_bytes_after_streaming, own_bytes_when_warm, shell_with_vmm


@pytest.mark.slow
def test_memory_hog_is_killed_inside_its_guest(lab, node, client):
    files = lab.program("fill")
    assert client.run(argv=["./fill", "16"], files=files)["exit_code"] == 0
    hog = client.run(argv=["./fill", "128"], files=files)
    assert (hog["signal"], hog["timed_out"], hog["oom_killed"]) == (9, False, True)
    assert not client.sh("kill -9 $$")["oom_killed"]
    put = ("--put", f"{lab.root}/test/fill:fill")
    told = lab.cli("run", "-t", "tiny", *put, "--", "./fill", "128", env=node.variables())
    assert told.returncode == 137
    assert "the sandbox ran out of memory" in told.stderr


@pytest.mark.slow
def test_vmm_survives_a_guest_that_fills_its_memory_and_floods_its_disk(lab, node, client, probe):
    """The disk's cache counts against the slot's memory.max, and must give way."""
    shell, vmm = shell_with_vmm(node, client, "ondemand", files=lab.program("fill"))

    def events():
        """They count from the slot's first vmm."""
        rows = probe.sh(f"cat {cgroup_of(probe, vmm)}/memory.events").splitlines()
        return {name: int(count) for name, count in map(str.split, rows)}

    before = events()
    flood = "dd if=/dev/zero of=big bs=1M count=160 conv=fsync 2>/dev/null"
    assert shell.ask(f"./fill 24 '{flood}' >/dev/null; echo $? $(stat -c %s big)") == (
        f"0 {160 * MIB}"
    )
    after = events()
    assert after["max"] > before["max"], "the limit was never reached"
    assert after["oom_kill"] == before["oom_kill"]
    assert shell.finish()["exit_code"] == 0


def test_full_disk_is_an_ordinary_error(client):
    result = client.sh(
        "fallocate -l 80M first && echo fits; cat /dev/zero >second; rm second; echo again >third",
        template="duo",
        collect=["third"],
    )
    assert (result["stdout"], result["files"]) == ("fits\n", {"third": "again\n"})
    assert "No space left on device" in result["stderr"]


def test_killing_every_process_does_not_kill_the_agent(client):
    assert client.output("kill -KILL 1; sleep 1000 & kill -KILL -1; echo alive") == "alive\n"


@pytest.mark.parametrize("when", ["warm", pytest.param("after streaming", marks=pytest.mark.slow)])
def test_vmms_own_memory_is_under_a_mib(node, client, when):
    if when == "warm":
        assert own_bytes_when_warm(node, client) < MIB
    else:
        assert own_bytes_after_streaming(node, client, "ondemand") < MIB
