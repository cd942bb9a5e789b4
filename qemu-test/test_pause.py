"""What a guest finds after a pause, a checkpoint or a fork."""

import http.client
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from copy import deepcopy

import pytest

from harness import tree
from harness.base import KIB, MIB, wait_for
from harness.life import Life
from harness.process import attach, background, exec_stream
from harness.sandbox import Sandbox, call
from harness.stored import remove_checkpoint, usage

PORT = 8000
# Each round checks that the disk, without the cache, gives back what was written.
DISK_TRAFFIC = """
    head -c 2000000 /dev/urandom >/dev/shm/noise
    while (date +%N; cat /dev/shm/noise) >/dev/shm/next; do
        dd if=/dev/shm/next of=written bs=64k conv=fsync 2>/dev/null
        dd if=written bs=64k iflag=direct 2>/dev/null | cmp - /dev/shm/next || exit
        echo >>rounds
    done
"""
IDENTITY = """
    echo $(hostname) $KILN_SANDBOX_ID $E2B_SANDBOX_ID $(cat /etc/hostname)
    cat /etc/machine-id /sys/class/net/eth0/address /run/kiln-seed /proc/sys/kernel/random/uuid
"""


def cycle(node, box, life, count):
    for _ in range(count):
        life.write(box)
        assert box.pause()["state"] == "paused"
        assert box.resume()["resumed"]
        life.check(node, box)


@pytest.mark.parametrize(
    ("template", "count"),
    [
        ("tiny", 2),
        pytest.param("tiny", 20, marks=pytest.mark.slow),
        pytest.param("duo", 20, marks=pytest.mark.slow),
        pytest.param("cold", 2, marks=pytest.mark.slow),
    ],
)
def test_everything_goes_on_after_a_pause(node, template, count):
    with Sandbox(node, template=template, timeout_ms=3_600_000) as box:
        name, *_, seed, _ = before = box.output(IDENTITY).splitlines()
        cycle(node, box, Life(node, box), count)
        after = box.output(IDENTITY).splitlines()
        assert name == " ".join([box.id] * 4)
        assert after[:3] == before[:3] and after[3] != seed
        assert box.messages().count("the sandbox started") == 1
        assert box.call("GET", "/metrics").ok()


def test_each_fork_is_someone_else_with_randomness_of_its_own(node):
    with ExitStack() as stack:
        source = stack.enter_context(Sandbox(node))
        # A command that is running must get no byte of the source's generator.
        spinner = "while [ $(hostname) = $KILN_SANDBOX_ID ]; do usleep 20000; done"
        background(source, f"{spinner}; cat /proc/sys/kernel/random/uuid >drawn")
        source.output("echo 10.1.2.3 mine >>/etc/hosts")
        forks = [stack.enter_context(box) for box in source.fork(2)]
        answers = [box.output(IDENTITY).splitlines() for box in (source, *forks)]
        assert [lines[0] for lines in answers] == [" ".join([b.id] * 4) for b in (source, *forks)]
        assert all(len(set(each)) == 3 for each in zip(*answers, strict=True))
        wait = "until [ -s drawn ]; do usleep 20000; done; cat drawn"
        assert len({box.output(wait) for box in forks}) == 2
        for box in forks:
            hosts = box.output("cat /etc/hosts")
            assert "mine" in hosts and box.id in hosts and source.id not in hosts


@pytest.mark.slow
@pytest.mark.parametrize("template", ["tiny", "duo"])
def test_fork_of_a_fork_outlives_its_parents_and_their_later_writes(node, template):
    with ExitStack() as stack:
        box = stack.enter_context(Sandbox(node, template=template))
        life = Life(node, box)
        for _ in range(2):
            life.write(box)
            (child,) = box.fork(timeout_ms=3_600_000)
            stack.enter_context(child)
            inherited = deepcopy(life)
            life.write(box)
            life.check(node, box)
            box.output("echo spoilt >file0; sync")
            box.call("DELETE").ok(204)
            box, life = child, inherited
            life.check(node, box)
        cycle(node, box, life, 20 if template == "tiny" else 2)


def transfer_until_cut(node, box, going):
    """Whatever arrives is whole. Returns when a pause ends its connection."""
    data = random.randbytes(MIB)
    name = f"/dev/shm/{threading.get_ident()}"
    with node.client() as client, suppress(OSError, http.client.HTTPException):
        while call(client, "PUT", f"{box.path}/files", data, path=name).status == 200:
            going.set()
            answer = call(client, "GET", f"{box.path}/files", path=name)
            if answer.status != 200:
                return
            assert answer.body == data


def assert_disk_traffic_goes_on(box, pid, directory="."):
    count = f"cat {directory}/rounds 2>/dev/null | wc -l"
    rounds = int(box.output(count))
    wait_for(lambda: int(box.output(f"kill -0 {pid}; {count}")) > rounds + 1, "two more rounds")


@pytest.mark.slow
@pytest.mark.parametrize("template", ["tiny", "duo"])
def test_pause_in_the_middle_of_heavy_traffic(node, template):
    with (
        ThreadPoolExecutor() as pool,
        Sandbox(node, template=template, timeout_ms=3_600_000) as box,
    ):
        life = Life(node, box)
        writer = background(box, DISK_TRAFFIC)
        for _ in range(5):
            life.write(box)
            signals = [threading.Event() for _ in range(2)]
            transfers = [pool.submit(transfer_until_cut, node, box, going) for going in signals]
            assert all(going.wait(60) for going in signals)
            box.pause()
            for transfer in transfers:
                transfer.result()
            box.resume(timeout_ms=3_600_000)
            assert_disk_traffic_goes_on(box, writer)
            box.output(f"rm -f /dev/shm/[0-9]*; kill -STOP -{writer}")
            life.check(node, box)
            box.output(f"kill -CONT -{writer}")
        # Of the connections that the pauses cut, the agent holds none: its threads have gone.
        # The fourth sends the copy of its log.
        threads = "ls /proc/1/task | wc -l"
        wait_for(lambda: box.output(threads) == "4\n", "the agent's errands to end")


@pytest.mark.slow
def test_checkpoint_disturbs_no_open_stream(node, client, other):
    with Sandbox(node) as box, ThreadPoolExecutor() as pool:
        writer = background(box, DISK_TRAFFIC)
        stream = exec_stream(client, box, argv=["cat"], timeout_ms=0)

        def take_checkpoints():
            for disk_only in False, True, False:
                remove_checkpoint(other, box.checkpoint(disk_only=disk_only)["id"])

        taking = pool.submit(take_checkpoints)
        while not taking.done():
            line = random.randbytes(16 * KIB).hex()
            assert stream.ask(line) == line
        taking.result()
        assert stream.finish()["exit_code"] == 0
        assert_disk_traffic_goes_on(box, writer)


@pytest.mark.slow
@pytest.mark.parametrize("disk_only", [True, False])
def test_boot_from_the_disk_keeps_files_and_defaults_and_no_process(node, disk_only):
    show = "echo $MINE $PWD $NODE_EXTRA_CA_CERTS; cat unsynced /etc/resolv.conf; hostname"
    with Sandbox(node, env={"MINE": "kept"}, cwd="/srv/work") as box:
        box.output("echo nameserver 10.0.0.1 >/etc/resolv.conf; echo a >/dev/shm/gone")
        for text in "first", "second":
            background(box, "sleep 7777")
            before = box.output(f"echo {text} >unsynced; {show}; cat /etc/machine-id")
            box.pause(disk_only=disk_only)
            box.resume(from_disk=not disk_only)
            assert box.output(f"{show}; cat /etc/machine-id") == before
            assert box.output("ls /dev/shm; ps | grep -c 'slee[p]' || true") == "0\n"
            assert "the sandbox started" in box.messages()
        assert before.startswith("kept /srv/work /usr/")


@pytest.mark.slow
def test_sandbox_that_has_filled_its_disk_is_forked_and_booted_again(node):
    with Sandbox(node, template="duo", env={"BIG": "x" * 100_000}, timeout_ms=3_600_000) as box:
        each = "i=0; while printf '{}' >file$((i += 1)); do :; done"
        fill = f": >all; {each.format('')}; cat /dev/zero >all; {each.format('x')}; sync"
        box.sh(fill, timeout_ms=300_000)
        assert box.sh("touch one-more; cat /bin/sh >>file1")["stderr"].count("No space") == 2
        (fork,) = box.fork()
        with fork:
            assert fork.output("cat /etc/hostname") == f"{fork.id}\n"
        for _ in range(2):
            box.pause(disk_only=True)
            box.resume()
        assert box.output("rm all; echo ${#BIG} >new; cat new") == "100000\n"


@pytest.mark.slow
def test_connection_out_is_cut_by_a_pause_and_the_next_works(node, internet):
    connected = f"netstat -tn | grep -q ':{PORT} *ESTABLISHED'"
    host = internet.host("echo")
    host.tcp(PORT, lambda peer: [peer.sendall(data) for data in iter(lambda: peer.recv(99), b"")])
    with Sandbox(node, network={"allow": [host.name]}) as box:
        for word in "before", "after":
            talker = f"mkfifo in.{word}; nc {host.name} {PORT} <>in.{word} >out.{word}"
            background(box, talker)
            heard = f"until [ -s out.{word} ]; do usleep 20000; done; cat out.{word}"
            ready = f"until [ -p in.{word} ]; do usleep 20000; done"
            assert box.output(f"{ready}; echo {word} >in.{word}; {heard}") == f"{word}\n"
            box.output(connected)
            box.pause()
            box.resume()
            box.output(f"while {connected}; do usleep 20000; done")


@pytest.mark.slow
def test_volumes_of_each_mode_go_on_after_a_pause_and_a_boot(node, client):
    modes = "writable", "read-only", "layered"
    names = {mode: f"pause-{mode}" for mode in modes}
    show = "cat /writable/file /layered/file; ls /read-only"
    with ExitStack() as stack:
        for name in names.values():
            call(client, "POST", "/v1/volumes", {"name": name, "size_bytes": 128 * MIB}).ok(201)
            stack.callback(call, client, "DELETE", f"/v1/volumes/{name}")
            tree.push(client, name, tree.file("file", b"")).ok()
        mounts = [{"name": names[mode], "path": f"/{mode}", "mode": mode} for mode in modes]
        with Sandbox(node, volumes=mounts, timeout_ms=3_600_000) as box:
            writer = background(box, f"cd /writable; {DISK_TRAFFIC}")
            for turn, from_disk in enumerate([False, False, False, True, False]):
                before = box.output(f"echo {turn} | tee -a /writable/file >>/layered/file; {show}")
                box.pause()
                box.resume(from_disk=from_disk, timeout_ms=3_600_000)
                assert box.output(f"echo 3 >/proc/sys/vm/drop_caches; {show}") == before
                assert "Read-only" in box.sh("touch /read-only/new")["stderr"]
                if from_disk:
                    writer = background(box, f"cd /writable; {DISK_TRAFFIC}")
                assert_disk_traffic_goes_on(box, writer, "/writable")
            box.pause()
        assert client.output("cat /writable/file", volumes=mounts[:1]) == "0\n1\n2\n3\n4\n"


def paused_bytes(box):
    """Pauses and resumes it."""

    def total():
        return sum(each["paused"]["stored_bytes"] for each in usage(box.client).values())

    before = total()
    box.pause()
    stored = total() - before
    box.resume(timeout_ms=3_600_000)
    return stored


@pytest.mark.slow
def test_twelfth_of_a_chain_of_forks_reads_one_diff_that_has_not_grown(node):
    box, sizes = Sandbox(node), []
    kept = box.output("head -c 4000000 /dev/urandom >/dev/shm/kept; md5sum /dev/shm/kept")
    for _ in range(12):
        with box:
            (box,) = box.fork()
        sizes.append(paused_bytes(box))
    with box:
        assert box.output("md5sum /dev/shm/kept") == kept
        maps = node.probe.sh("grep -h /depot/ /proc/[0-9]*/maps")
        assert len(set(re.findall(r"(\d+) +\S+/memory", maps))) == 1, maps
    assert sizes[-1] < sizes[0] + 2 * MIB, sizes


@pytest.mark.slow
def test_pages_that_are_freed_leave_the_save_and_come_back_when_used_again(node):
    fill = "head -c 50000000 /dev/{} >/dev/shm/big; md5sum /dev/shm/big"
    with Sandbox(node, template="base") as box:
        # Zeros differ from what the last save, or the template, had in the same place.
        for source in "urandom", "zero", "urandom":
            written = box.output(fill.format(source))
            full = paused_bytes(box)
            assert box.output("md5sum /dev/shm/big; rm /dev/shm/big") == written
        wait_for(lambda: box.output("sleep 3") or paused_bytes(box) < full - 12 * MIB, "a report")
        written = box.output(fill.format("urandom"))
        assert paused_bytes(box) > 50_000_000
        assert box.output("md5sum /dev/shm/big") == written


@pytest.mark.slow
def test_cost_follows_what_a_sandbox_holds_and_not_its_size(lab, node):
    with Sandbox(node, template="base") as box:
        assert box.info["memory_bytes"] == 512 * MIB
        assert paused_bytes(box) < 16 * MIB
        wait = "touch filled; until [ -e enough ]; do sleep 0.1; done"
        pid = background(box, f"./fill 160 '{wait}'", files=lab.program("fill"))
        box.output("until [ -e filled ]; do sleep 0.1; done")
        for _ in range(2):
            assert 160 * MIB < paused_bytes(box) < 184 * MIB
        box.output("touch enough")
        with node.client() as client:
            assert list(attach(client, box, pid))[-1]["exit_code"] == 0
        wait_for(lambda: box.output("sleep 3") or paused_bytes(box) < 64 * MIB, "a report")
