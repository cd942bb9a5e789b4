"""`state.encrypted`: what a disk gives away, and locking and unlocking a node."""

import json
import os
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import audit, disks
from harness.base import BOOT_DEADLINE_S, GIB, MIB, wait_for
from harness.disks import SECTOR, complaint, machine_with, tool
from harness.encryption import (
    ENCRYPTED,
    await_locked,
    holds,
    make_key,
    opened_by_qemu,
    small_seed,
    unlock,
)
from harness.machine import QUICK, Disk, new_disk
from harness.node import Node
from harness.sandbox import Sandbox, call

pytestmark = pytest.mark.slow

DISK_BYTES = 2200 * MIB
VOLUME = [{"name": "notes", "path": "/v", "mode": "writable"}]


def on(*names, encrypted=True):
    return QUICK + f"state: {json.dumps({'disks': names, 'encrypted': encrypted})}\n"


def marker():
    return field(default_factory=lambda: secrets.token_hex(16))


@dataclass
class Marks:
    volume: str = marker()
    memory: str = marker()
    secret: str = marker()
    command: str = marker()
    paused: str = ""

    def write(self, machine):
        with machine.client() as client:
            call(client, "POST", "/v1/volumes", {"name": "notes", "size_bytes": 128 * MIB}).ok(201)
            client.output("cat >/v/mark", stdin=self.volume, volumes=VOLUME)
            secret = {"value": self.secret, "hosts": ["api.example"]}
            call(client, "PUT", "/v1/secrets/TOKEN", secret).ok()
            client.output(f"true {self.command}")
        box = Sandbox(machine)
        with box.client:
            box.output("cat >/dev/shm/mark", stdin=self.memory)
            box.pause()
        self.paused = box.id

    def assert_kept(self, machine):
        with machine.client() as client:
            assert client.output("cat /v/mark", volumes=VOLUME) == self.volume
            assert self.command in json.dumps(audit.records(client, action="run"))
            assert client.request("GET", "/v1/audit/verify").ok()["intact"]
        assert self.secret in machine.probe.sh("cat /state/secrets/*.secret")
        box = Sandbox.existing(machine, self.paused)
        with box.client:
            box.resume()
            assert box.output("cat /dev/shm/mark") == self.memory
            box.pause()

    def found_in(self, lab, path):
        kinds = ("volume", "memory", "secret", "command")
        return [holds(lab, path, getattr(self, kind)) for kind in kinds]


def offer(client, key, **fields):
    return call(client, "POST", "/v1/node/unlock", {"key": key.read_text()} | fields)


def kiln(machine, *words):
    return machine.lab.cli(*words, env=machine.variables(), timeout=BOOT_DEADLINE_S)


def apply(machine, config):
    with machine.client() as client:
        return call(client, "PUT", "/v1/node/config", {"config": config, "dry_run": True})


def head(disk):
    """The first MiB of its state partition, which has both copies of the header."""
    with disk.path.open("rb") as file:
        return os.pread(file.fileno(), MIB, disks.partition(disk.path)["start"] * SECTOR)


def plain_bytes_left(disk):
    note = head(disk)[768 * 1024 :]
    return int.from_bytes(note[12:20], "little") if note.startswith(b"KILNCONV") else 0


@pytest.fixture(scope="module")
def seed(lab):
    return small_seed(lab)


@dataclass
class Stored:
    disks: list[Disk]
    key: Path
    old_key: Path
    marks: Marks

    def copies(self, lab):
        return [disks.copy_of(lab, disk) for disk in self.disks]


def assert_key_is_nowhere(machine, key):
    digits = key.read_text().split("-")[1]
    # The second half, as free() may have written over the start.
    pids = " ".join(str(p.pid) for p in machine.probe.processes() if p.name != "kiln-vmm")
    files = "$(find /state/audit /state/log /state/secrets /run -type f)"
    assert int(machine.probe.sh(f"/probe/search {digits[32:]} {pids} {files}")) == 0
    assert int(machine.probe.sh(f"/probe/search unlock {files}")) > 0
    with machine.client() as client:
        assert digits not in json.dumps(client.request("GET", "/v1/node/support").ok())
    assert digits not in machine.console()


def begin_and_cut(machine, key):
    (own,) = machine.disks
    machine.options = ["-set", f"drive.disk0.throttling.bps-write={2 * MIB}"]
    machine.start()
    assert await_locked(machine)["state"]["needs_first_key"]
    with machine.client() as client:
        untouched = head(own)
        refused = offer(client, key)
        assert refused.error == (409, "conflict") and "--first" in refused.message
        assert head(own) == untouched
        wait_for(lambda: offer(client, key, first=True).status == 200, "its consent")
        assert client.status()["state"]["unlocking"]
    whole = int(machine.await_console(r"templates on .*: (\d+) MiB to go")[1]) * MIB
    wait_for(lambda: plain_bytes_left(own) < whole - 8 * MIB, "some pieces to move")
    machine.cut_power()
    assert plain_bytes_left(own) > 0
    machine.options = []


@pytest.fixture(scope="module")
def used(lab, seed):
    """Its set-up was cut short, and finished. It has served since, and has had its key changed."""
    stored = Stored(
        [new_disk(lab, seed, DISK_BYTES, serial="OWN")], make_key(lab), make_key(lab), Marks()
    )
    with machine_with(lab, stored.disks, QUICK + ENCRYPTED) as machine:
        begin_and_cut(machine, stored.old_key)
        machine.start()
        assert "needs_first_key" not in await_locked(machine)["state"]
        unlock(machine, stored.old_key)
        stored.marks.write(machine)

        keys = ("--key-file", stored.old_key, "--new-key-file", stored.key)
        changed = kiln(machine, "node", "change-key", *keys)
        assert changed.returncode == 0, changed.stderr
        again = kiln(machine, "node", "change-key", *keys)
        assert again.returncode == 1 and "not the key of this node's state" in again.stderr
        unlock(machine, stored.key)
        assert "stays so" in apply(machine, QUICK).message
        apply(machine, QUICK + ENCRYPTED).ok()
        assert_key_is_nowhere(machine, stored.old_key)
        assert_key_is_nowhere(machine, stored.key)
        machine.power_button()
        assert "the state disk is unmounted" in machine.console()
        yield stored


def test_disk_gives_nothing_away_and_stock_tools_open_it_with_the_key(lab, used):
    (own,) = used.disks
    assert used.marks.found_in(lab, own.path) == [False] * 4
    assert not holds(lab, own.path, "_BHRfS_M")
    assert not holds(lab, own.path, used.key.read_text().split("-")[1])

    size = disks.partition(own.path)["size"] * SECTOR - 4 * MIB
    with opened_by_qemu(own.path, used.key, size) as plain:
        assert used.marks.found_in(lab, plain) == [True] * 4
        tool("btrfs", "check", "--check-data-csum", plain)

    # As docs/encryption.md mends a damaged first copy.
    first = head(own)
    mended = first[512 * 1024 : 516 * 1024].ljust(256 * 1024, b"\0") + first[516 * 1024 :][:256000]
    for header in (first, mended):
        with tempfile.NamedTemporaryFile(dir=lab.root) as file:
            file.write(header)
            file.truncate(8 * MIB)
            file.flush()
            test = ("cryptsetup", "open", "--test-passphrase", file.name)
            tool(*test, text=used.key.read_text())
            with pytest.raises(AssertionError, match="No key available"):
                tool(*test, text=used.old_key.read_text())


@pytest.fixture(scope="module")
def mirror(lab, used):
    """The boot that mirrors it also shows what a locked node does."""
    own, second = *used.copies(lab), new_disk(lab, size=DISK_BYTES, serial="SECOND")
    with machine_with(lab, [own, second], on("boot", "second")) as machine:
        machine.start()
        status = await_locked(machine)
        assert status["state"]["locked"] and not status["ready"] and "problem" not in status
        assert "locked; `kiln node unlock` opens it" in kiln(machine, "status").stdout
        before = [disks.fingerprint(disk.path) for disk in machine.disks]
        with machine.client() as client:
            assert client.post(argv=["true"]).error == (503, "locked")
            for path in ("sandboxes", "volumes", "secrets", "audit", "node/config", "node/support"):
                assert call(client, "GET", f"/v1/{path}").error == (503, "locked"), path
            assert call(client, "GET", "/v1/health").json["status"] == "locked"
            assert offer(client, used.old_key, first=True).error == (403, "wrong_key")
            # The wait doubles, so it soon outlasts any delay of ours.
            wrong = 1
            while (refused := offer(client, used.old_key)).status == 403:
                wrong += 1
                assert wrong < 6
            assert refused.error == (429, "too_often")
        assert [disks.fingerprint(disk.path) for disk in machine.disks] == before

        unlock(machine, used.key)
        used.marks.assert_kept(machine)
        with machine.client() as client:
            state = client.status()["state"]
            tries = audit.records(client, action="unlock")
        assert (state["disks"], state["encrypted"], state["locked"]) == (2, True, False)
        refusals = [each for each in tries if each["outcome"] == "refused"]
        assert [each["reason"] for each in refusals] == ["the key was wrong"] * wrong
        assert tries[-1]["outcome"] == "allowed" and tries[-1]["locked_time"] < tries[-1]["time"]
        machine.power_button()
        yield Stored(machine.disks, used.key, used.old_key, used.marks)


def test_both_halves_of_a_mirror_are_encrypted(lab, mirror):
    for disk in mirror.disks:
        assert mirror.marks.found_in(lab, disk.path) == [False] * 4
        with opened_by_qemu(disk.path, mirror.key, MIB) as plain:
            assert holds(lab, plain, "_BHRfS_M")


def test_new_boot_disk_takes_over_and_a_disk_that_is_left_loses_its_key(lab, seed, mirror):
    lost, second = mirror.copies(lab)
    lost.path.unlink()
    own = new_disk(lab, seed, 3 * GIB)
    # Its first header is damaged, it has grown, and the configuration has lost `encrypted`.
    disks.replay(second, [(disks.partition(second.path)["start"] * SECTOR, bytes(4096))])
    os.truncate(second.path, 3 * GIB)
    with machine_with(lab, [own, second], on("boot", "second", encrypted=False)) as machine:
        machine.start()
        assert "needs_first_key" not in await_locked(machine)["state"]
        unlock(machine, mirror.key)
        mirror.marks.assert_kept(machine)
        with machine.client() as client:
            status = client.status()
        assert status["state"]["disks"] == 2 and status["state"]["bytes"] > 2.9 * GIB
        assert any("stays so" in warning for warning in status["warnings"])
        machine.power_button()
        assert head(own) == head(second) and head(own).startswith(b"LUKS")

        machine.fw_cfg["config"] = on("boot")
        machine.start()
        await_locked(machine)
        unlock(machine, mirror.key)
        mirror.marks.assert_kept(machine)
        assert head(second) == bytes(MIB)
        assert mirror.marks.found_in(lab, own.path) == [False] * 4


def test_plain_state_gives_all_away_and_is_not_encrypted_later(lab, seed):
    marks, own = Marks(), new_disk(lab, seed, DISK_BYTES)
    with machine_with(lab, [own]) as machine:
        machine.up()
        marks.write(machine)
        assert "has been used without encryption" in apply(machine, QUICK + ENCRYPTED).message
        with machine.client() as client:
            refused = offer(client, make_key(lab), first=True)
        assert refused.error == (409, "conflict") and "not encrypted" in refused.message
        machine.power_button()
        assert marks.found_in(lab, own.path) == [True] * 4

        machine.fw_cfg["config"] = QUICK + ENCRYPTED
        assert "erase its disks and write the image again" in complaint(machine)


def test_network_boot_onto_a_blank_disk(lab, seed):
    with machine_with(lab, [new_disk(lab, size=DISK_BYTES, serial="A")], on("A")) as machine:
        machine.initrds.append(disks.initrd(lab, {"seed/state.img": seed}))
        machine.start()
        assert await_locked(machine)["state"]["needs_first_key"]
        unlock(machine, make_key(lab), "--first")
        with machine.client() as client:
            assert client.output("echo served") == "served\n"
            assert client.status()["state"]["encrypted"]


def test_dev_node_makes_its_key_and_unlocks_itself(lab, seed):
    node = Node(lab, QUICK + ENCRYPTED, memory="1G", cpus=1)
    node.image = seed.parent
    for name in ("kernel", "initramfs", "state.id"):
        (node.image / name).symlink_to(lab.probe_image / name)
    with node:
        assert "encrypting the state with the key in" in node.up_messages
        assert (node.dir / "state.key").stat().st_mode & 0o777 == 0o600
        with node.client() as client:
            assert client.output("echo served") == "served\n"
            assert client.status()["state"]["encrypted"]
