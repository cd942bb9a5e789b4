"""Each sandbox is whole, alone and unique, though all come from one snapshot."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.base import clock_offset

CLONES = 20
WAIT_S = 180


def clock_error(shell, probe):
    """The most by which a guest's clock can differ from the node's."""
    guest, guest_error = clock_offset(lambda: float(shell.ask("echo $EPOCHREALTIME")))
    node, node_error = clock_offset(probe.time)
    return abs(guest - node) + guest_error + node_error


@pytest.mark.parametrize("template", ["tiny", "base"])
@pytest.mark.slow
def test_next_sandbox_is_whole_after_rm_rf(client, template):
    check = "cat /etc/passwd; ls /bin/ /usr/bin/ | wc -l"
    whole = client.output(check, template=template)
    remove = "rm -rf --no-preserve-root /" if template == "base" else "rm -rf /*"
    client.socket.settimeout(600)
    wrecked = client.sh(
        f"{remove} 2>&-; for f in /etc/passwd /bin/sh; do [ -e $f ] || echo gone; done",
        template=template,
        user="root",
        timeout_ms=600_000,
    )
    assert wrecked["stdout"] == "gone\ngone\n"
    # The slots that were warm by then prove less than one that is restored afterwards.
    for _ in range(client.templates()[template]["warm_target"] + 1):
        assert client.output(check, template=template) == whole


def test_root_cannot_write_to_the_shared_image(client):
    script = "dd if=/dev/zero of=/dev/{} bs=4096 count=1 conv=fsync,notrunc"
    assert client.sh(script.format("vda"))["exit_code"] == 0
    read = "dd if=/dev/pmem0 bs=4096 count=1 2>&- | md5sum"
    before = client.output(read)
    client.post(argv=["sh", "-c", "blockdev --setrw /dev/pmem0;" + script.format("pmem0")])
    assert client.output(read, template="ondemand") == before


def test_sandboxes_that_run_together_share_no_files_or_processes(client, other):
    look = "echo $(ls /root/mark /dev/shm/mark 2>&-) $(pidof sleep | wc -w)"
    first = client.shell()
    first.ask("touch /root/mark /dev/shm/mark; sync; start-stop-daemon -Sbx sleep -- 1000; echo")
    first.ask("until pidof sleep; do :; done")
    assert other.output(look) == "0\n"
    assert first.ask(look) == "/dev/shm/mark /root/mark 1"


@pytest.mark.slow
def test_twenty_clones_at_once_are_unique_and_know_the_time(node, probe):
    identify = (
        "echo $(head -c 16 /dev/urandom | xxd -p) $(cat /run/kiln-seed /etc/machine-id) $(hostname)"
    )
    with ExitStack() as stack, ThreadPoolExecutor(CLONES) as threads:
        clients = [stack.enter_context(node.client()) for _ in range(CLONES)]
        shells = list(threads.map(lambda client: client.shell(), clients))
        rows = list(threads.map(lambda shell: shell.ask(identify).split(), shells))
        randoms, seeds, machine_ids, names = zip(*rows, strict=True)
        for values, length in (randoms, 32), (seeds, 16), (machine_ids, 32):
            assert len(set(values)) == CLONES
            assert {len(value) for value in values} == {length}
        assert list(names) == [shell.start["sandbox_id"] for shell in shells]
        assert len(set(names)) == CLONES

        for shell in shells:
            assert clock_error(shell, probe) < 1


def test_warm_slots_were_reseeded_before_they_were_handed_over(client, probe):
    """The receipt is written once the kernel has taken the seed, and each slot's is its own."""
    warm = client.settle()["templates"]
    count = next(template["warm_target"] for template in warm if template["name"] == "tiny")
    asked = probe.time()
    receipts = [
        client.output("cat /run/kiln-seed; date -r /run/kiln-seed +%s").split()
        for _ in range(count)
    ]
    assert len({seed for seed, _ in receipts}) == count
    assert all(int(written) <= asked for _, written in receipts)


@pytest.mark.parametrize(
    "script",
    [
        "python3 -c 'import random; print(random.random())'",
        pytest.param("node -p 'Math.random()'", marks=pytest.mark.slow),
    ],
    ids=["python", "node"],
)
def test_interpreters_have_their_own_random_state(client, script):
    assert client.output(script, template="base") != client.output(script, template="base")


def test_wrong_clock_would_be_noticed(client, probe):
    shell = client.shell()
    assert clock_error(shell, probe) < 1
    shell.ask("date -s @$(($(date +%s) - 2))")
    assert clock_error(shell, probe) > 1


@pytest.mark.last
def test_clock_is_right_in_a_slot_that_waited_for_minutes(client, probe):
    """Nothing else uses this template, so its slot has waited since the node became ready."""
    time.sleep(max(0, WAIT_S + 60 - client.status()["uptime_ms"] / 1000))
    shell = client.shell(template="patient")
    now, seeded, uptime = map(
        float,
        shell.ask(
            "echo $EPOCHREALTIME $(stat -c %Y /run/kiln-seed) $(cut -d' ' -f1 /proc/uptime)"
        ).split(),
    )
    assert shell.start["start"] == "warm"
    assert now - seeded > 120, "the slot did not wait"
    assert uptime < now - seeded, "the slot was not paused"
    assert clock_error(shell, probe) < 1
