"""A node's own disk: first boot, power cuts during it, and the disks that it must leave alone."""

import re

import pytest

from harness import disks, images
from harness.base import GIB, MIB
from harness.disks import complaint, machine_with, serve
from harness.machine import QUICK, new_disk
from harness.node import BUILD


def assert_fills(disk):
    state, size = disks.partition(disk.path), disk.path.stat().st_size
    assert (state["start"] + state["size"]) * disks.SECTOR == size - MIB
    with disk.path.open("rb") as file:
        file.seek(size - disks.SECTOR)
        assert file.read(8) == b"EFI PART"
    assert "attrs" not in state
    assert state["uuid"] == disks.fsid(disk.path)


@pytest.mark.slow
def test_first_boot_takes_its_own_disk_and_no_other(lab):
    image = lab.root / "image/state.img"
    data, blank, own = disks.data_disk(lab), new_disk(lab), disks.node_disk(lab)
    cidata = disks.vfat_drive(lab, {"user-data": "name: fromvfat\n" + QUICK})
    others = {disk.path: disks.fingerprint(disk.path) for disk in (data, blank, cidata)}
    before = disks.fingerprint(own.path)

    with machine_with(lab, [data, blank, own, cidata], config=None) as machine:
        status = serve(machine)
        assert (status["name"], status["config"]["source"]) == ("fromvfat", "cidata")
        assert "the boot configuration is from the cidata drive /dev/vdd" in machine.console()
        assert status["state"]["disks"] == 1 and status["state"]["bytes"] > 7.9 * GIB
        machine.cut_power()

        assert {path: disks.fingerprint(path) for path in others} == others
        assert disks.fingerprint(own.path) != before
        assert_fills(own)
        assert len(disks.ids(own.path)) == 3 and not disks.ids(own.path) & disks.ids(image)


@pytest.mark.slow
def test_nodes_differ_and_an_enlarged_disk_is_filled(lab):
    with machine_with(lab, [disks.node_disk(lab)]) as machine:
        machine.start()
        machine.await_console("has a pool")
        machine.cut_power()
        others = disks.ids(machine.disks[0].path)

    disk = disks.node_disk(lab, size=GIB)
    with machine_with(lab, [disk]) as machine:
        assert re.search(r"/dev/vda .* is too small: .* needs 2048 MiB", complaint(machine))
        assert "/state" not in machine.probe.sh("cat /proc/1/mounts")
        machine.cut_power()
        mine = disks.ids(disk.path)
        assert not mine & others

        with disk.path.open("ab") as file:
            file.truncate(20 * GIB)
        assert serve(machine)["state"]["bytes"] > 19.9 * GIB
        assert_fills(disk)
        assert disks.ids(disk.path) == mine


@pytest.mark.slow
def test_disk_with_no_partition_table(lab):
    with machine_with(lab, [disks.bare_disk(lab)]) as machine:
        assert serve(machine)["state"]["bytes"] == 8 * GIB


@pytest.mark.slow
def test_boot_loader_tells_two_kiln_disks_apart(lab):
    old = disks.node_disk(lab, serial="OLD")
    own = new_disk(lab, lab.root / "test/kiln.img", serial="NEW")
    before = disks.fingerprint(old.path)
    with machine_with(lab, [old, own]) as machine:
        assert "/dev/vda (OLD) and /dev/vdb (NEW) both hold a kiln node" in complaint(machine)
        machine.cut_power()
        machine.kernel_words = f"kiln_boot={disks.partition(own.path, 'kiln-boot')['uuid']}"
        serve(machine)
        assert disks.fingerprint(old.path) == before
        assert_fills(own)


@pytest.mark.slow
def test_first_source_wins(lab):
    def config(name):
        return f"name: {name}\n{QUICK}"

    def source():
        machine.start()
        name = machine.await_console(r"node (\w+) has a pool")[1]
        machine.cut_power()
        return name, machine.await_console(r"the boot configuration is from (.*?)\s*\n")[1]

    own = new_disk(lab, lab.root / "test/kiln.img")
    images.write(own.path, images.BOOT, "/kiln.yaml", config("boot").encode())
    iso = disks.iso_drive(lab, {"user-data": config("iso"), "meta-data": ""})
    misnamed = disks.vfat_drive(lab, {"user-data.txt": config("misnamed")}, partitioned=True)
    with machine_with(lab, [own, iso], config("given")) as machine:
        (machine.dir / "kiln.yaml").write_text(config("packed"))
        machine.initrds.append(disks.initrd(lab, {"kiln.yaml": machine.dir / "kiln.yaml"}))
        assert source() == ("given", "fw_cfg")

        del machine.fw_cfg["config"]
        assert source() == ("iso", "the cidata drive /dev/vdb")

        machine.disks[1] = misnamed
        assert source() == ("boot", "the boot partition /dev/vda2")
        assert "/dev/vdb1 has a file user-data.txt, which is not read" in machine.console()

        own.path.unlink()
        machine.disks = [disks.node_disk(lab)]
        assert source() == ("packed", "the initramfs")


@pytest.mark.slow
def test_cidata_on_a_usb_cd_is_waited_for(lab):
    """As a management controller attaches it. The kernel finds it after the node's own disk."""
    iso = disks.iso_drive(lab, {"user-data": "name: late\n" + QUICK})
    own = new_disk(lab, lab.root / "test/kiln.img", bus="nvme")
    images.write(own.path, images.BOOT, "/kiln.yaml", f"name: early\n{QUICK}".encode())
    with machine_with(lab, [own], config=None) as machine:
        machine.kernel = BUILD / "deps/kernel-metal/kernel"
        machine.kernel_words = "usb-storage.delay_use=8"
        machine.options = [
            *("-drive", f"if=none,id=cd,media=cdrom,format=raw,file={iso.path}"),
            *("-device", "qemu-xhci", "-device", "usb-storage,drive=cd"),
        ]
        assert serve(machine)["name"] == "late"
        assert "the cidata drive /dev/sr0" in machine.console()


@pytest.fixture(scope="module")
def first_boot_writes(lab):
    disk = disks.LoggedDisk(disks.node_disk(lab).path)
    with machine_with(lab, [disk]) as machine:
        machine.up()
        machine.cut_power()
        writes = list(disk.writes())
    disk.log.unlink()
    return writes


def cut_points(writes, start):
    """How many writes reach the disk. tests/disks/ cuts the table's changes at every sector."""

    def after(wanted, nth=0):
        return [i + 1 for i, (at, data) in enumerate(writes) if wanted(at, data)][nth]

    def superblock(at, _):
        return at == start + disks.SUPERBLOCK_OFFSET

    def first_table(at, _):
        return at < MIB

    return {
        "new fsid, old tables": after(superblock),
        "second table only": after(first_table) - 1,
        "first table half written": after(first_table),
        "before the first commit": after(superblock, 1) - 1,
        "while baking": (after(superblock, 1) + len(writes)) // 2,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "point",
    [
        "new fsid, old tables",
        "second table only",
        "first table half written",
        "before the first commit",
        "while baking",
    ],
)
def test_power_cut_during_first_boot(lab, first_boot_writes, point):
    image, disk = lab.root / "image/state.img", disks.node_disk(lab)
    count = cut_points(first_boot_writes, disks.partition(image)["start"] * disks.SECTOR)[point]
    assert 0 < count < len(first_boot_writes)
    disks.replay(disk, first_boot_writes[:count])
    with machine_with(lab, [disk]) as machine:
        assert serve(machine)["state"]["bytes"] > 7.9 * GIB
        assert_fills(disk)
        assert not disks.ids(disk.path) & disks.ids(image)


@pytest.mark.slow
def test_network_boot_writes_the_seed_to_the_named_blank_disk(lab):
    data, blank = disks.data_disk(lab, serial="DATA"), new_disk(lab, serial="BLANK")
    before = disks.fingerprint(data.path)
    with machine_with(lab, [data, blank]) as machine:
        machine.memory = "2G"
        machine.initrds.append(disks.initrd(lab, {"seed/state.img": lab.root / "image/state.img"}))
        said = complaint(machine)
        assert "no disk yet" in said and "/dev/vdb (BLANK) holds nothing" in said

        machine.fw_cfg["config"] = QUICK + "state: {disks: [DATA]}\n"
        assert "/dev/vda (DATA) is not blank: it holds ext4 data" in complaint(machine)

        machine.fw_cfg["config"] = QUICK + "state: {disks: [BLANK]}\n"
        key = serve(machine)["identity"]["fingerprint"]
        assert "writing the seed" in machine.console()
        assert_fills(blank)
        machine.probe.sh("echo kept >/state/mark; sync")

        assert serve(machine)["identity"]["fingerprint"] == key
        assert "writing the seed" not in machine.console()
        assert machine.probe.sh("cat /state/mark; ls /seed") == "kept\n"
        memory = machine.probe.table("/proc/meminfo")
        assert int(memory["MemAvailable"].split()[0]) * 1024 > 1.5 * GIB
        assert disks.fingerprint(data.path) == before
