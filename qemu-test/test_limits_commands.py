"""The limits on commands that the guest's kernel keeps."""

import pytest

from harness.base import KIB, MIB
from harness.process import background
from harness.sandbox import Sandbox

COMMANDS = "/sys/fs/cgroup/commands"
# The shell ends at the first fork that fails. It counts itself, and leaves the others running.
FORKS = "n=1; while :; do echo $n; sleep 1000 & n=$((n + 1)); done"


def memory_bytes(box):
    return int(box.output("awk '/^MemTotal:/ { print $2 }' /proc/meminfo")) * KIB


def tasks_reached(box):
    result = box.sh(FORKS)
    assert "can't fork" in result["stderr"]
    return int(result["stdout"].split()[-1])


@pytest.mark.slow
def test_tasks_of_one_command_and_of_all(node):
    with Sandbox(node) as box:
        assert memory_bytes(box) <= 128 * 512 * KIB
        # All but each shell stay, so the third finds room for two of the 256.
        assert [tasks_reached(box) for _ in range(3)] == [128, 128, 2]
        background(box, "exec sleep 1000")
        refused = box.call("POST", "/exec", {"argv": ["true"]})
        assert refused.error == (429, "sandbox_busy")
        assert "as many processes and threads as it may" in refused.message


def test_memory_of_all_commands(lab, node):
    """The program and its page tables need a little besides what it fills."""
    with Sandbox(node) as box:
        total, most = memory_bytes(box), int(box.output(f"cat {COMMANDS}/memory.max"))
        assert total // 4 < most < total - 4 * MIB - total // 32
        for mib, killed in [(most // MIB - 2, False), (most // MIB + 1, True)]:
            result = box.exec(argv=["/tmp/fill", str(mib)], cwd="/tmp", files=lab.program("fill"))
            assert (result["oom_killed"], result["exit_code"] == 0) == (killed, not killed)


def test_open_files_of_a_command(node):
    with Sandbox(node) as box:
        assert box.output("ulimit -n; ulimit -n 524288; ulimit -n", user="1000") == "1024\n524288\n"
        assert "not permitted" in box.sh("ulimit -n 524289", user="1000")["stderr"]
