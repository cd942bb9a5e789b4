"""What GRUB chooses and tells the kernel. Each boot ends at the kernel's first lines."""

import pytest

from harness import images
from harness.base import wait_for
from harness.images import BOOT, SLOT_A, SLOT_B
from harness.machine import Machine, new_disk

pytestmark = pytest.mark.slow

BOTH = pytest.mark.parametrize("firmware", ["bios", "uefi"])
# The kernel then shows its command line.
VERBOSE = b'set kernel_words="loglevel=6"\n'


def machine_for(lab, firmware):
    machine = Machine(lab, [new_disk(lab, lab.root / "test/kiln.img")])
    machine.boot = firmware
    images.write(machine.disks[0].path, BOOT, "/cmdline.cfg", VERBOSE)
    return machine


def fill_slot_b(disk):
    for name in ("/kernel", "/initramfs"):
        images.write(disk, SLOT_B, name, images.read(disk, SLOT_A, name))


def slot_of(machine):
    words = images.command_line(machine)
    slot = {"gpt3)/kernel": "a", "gpt4)/kernel": "b"}[words[0].partition(",")[2]]
    assert f"kiln_slot={slot}" in words
    return slot


def test_command_line(lab):
    with machine_for(lab, "bios") as machine:
        disk = machine.disks[0].path
        images.remove(disk, BOOT, "/cmdline.cfg")
        shipped = (images.TOP / "image/boot/cmdline.cfg").read_text()
        edited = "\ufeff" + shipped.replace('=""', '="loglevel=6  mine=1,2"').replace("\n", "\r\n")
        images.write(disk, BOOT, "/cmdline.cfg", edited.encode())
        machine.kernel_words = "oem=yes"
        words = images.command_line(machine)
        guid = images.partitions(disk)[BOOT]["uuid"].lower()
    assert words[1:7] == [
        *("console=tty0", "quiet", f"kiln_boot={guid}", "kiln_slot=a"),
        *("loglevel=6", "mine=1,2"),
    ]
    assert "tsc=reliable" in words[7:] and words[-2:] == ["oem=yes", "console=ttyS0,115200"]


@pytest.mark.parametrize(
    "string", ["Dell System", "--help $root \"'; reboot {", "x kiln.cmdline=a", "5[0000]" * 140]
)
def test_makers_oem_string_adds_nothing(lab, string):
    with machine_for(lab, "bios") as machine:
        machine.options += ["-smbios", f"type=11,value={string}"]
        assert images.command_line(machine)[-3:-1] == ["kiln_slot=a", "loglevel=6"]


def test_console_can_be_on_another_serial_port(lab):
    with machine_for(lab, "bios") as machine:
        words = b'set kernel_words="console=ttyS2,115200"\n'
        images.write(machine.disks[0].path, BOOT, "/cmdline.cfg", words)
        # The probe has the second, so the third stands in.
        machine.options += ["-serial", "file:other.log"]
        other = machine.dir / "other.log"
        other.touch()
        machine.start()
        wait_for(lambda: b"the node's key is SHA256:" in other.read_bytes(), "the key")
        assert "kiln: " not in machine.console()


@BOTH
def test_slot_on_trial_starts_once(lab, firmware):
    with machine_for(lab, firmware) as machine:
        fill_slot_b(machine.disks[0].path)
        images.choose_slot(machine.disks[0].path, **{"slot": "a", "try": "b"})
        assert [slot_of(machine), slot_of(machine)] == ["b", "a"]


def test_chosen_slot_starts_unless_it_cannot_be_loaded(lab):
    with machine_for(lab, "bios") as machine:
        disk = machine.disks[0].path
        fill_slot_b(disk)
        images.choose_slot(disk, slot="b")
        assert slot_of(machine) == "b"
        images.write(disk, SLOT_B, "/kernel", b"not a kernel" * 1000)
        assert slot_of(machine) == "a"


@BOTH
def test_own_disk_is_used_beside_another_kiln_disk(lab, firmware):
    with machine_for(lab, firmware) as machine:
        other = new_disk(lab, lab.root / "test/kiln.img")
        images.write(other.path, BOOT, "/cmdline.cfg", VERBOSE.replace(b"=6", b"=6 other"))
        fill_slot_b(machine.disks[0].path)
        images.choose_slot(machine.disks[0].path, slot="b")
        machine.disks.insert(0, other)
        machine.disks[1].serial = "own,bootindex=0"
        words = images.command_line(machine)
    assert "kiln_slot=b" in words and "other" not in words


@pytest.mark.parametrize(
    ("firmware", "partition", "lost"),
    [("bios", SLOT_A, "/initramfs"), ("uefi", BOOT, "/grub/grub.cfg")],
)
def test_broken_disk_offers_no_prompt(lab, firmware, partition, lost):
    with machine_for(lab, firmware) as machine:
        images.remove(machine.disks[0].path, partition, lost)
        machine.options += ["-no-reboot"]
        machine.start()
        machine.await_console("kiln: cannot start: no system on this disk can be loaded")
        machine.await_off()
        assert "grub>" not in machine.console() and "rescue>" not in machine.console()
