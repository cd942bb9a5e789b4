"""From an image on a disk, or on the network, through to a run."""

import functools
import http.server
import struct
import subprocess
import threading

import pytest

from harness import images
from harness.base import GIB
from harness.images import BOOT, SLOT_A
from harness.machine import QUICK, Disk, Machine, new_disk, with_ca
from harness.node import BUILD

WITH_BASE = "templates: {tiny: {warm: 0}, base: {warm: 1}}\n"


def ready_made(lab, disk, firmware, card="virtio-net-pci", config=QUICK):
    """A machine that has its identity from fw_cfg, as in CI."""
    machine = Machine(lab, [disk])
    machine.boot = firmware
    machine.network = machine.user_network(card)
    machine.give_identity()
    machine.fw_cfg["config"] = config
    return machine


def check_run(machine):
    """Returns the node's status."""
    with machine.client() as client:
        assert client.output("echo $((6 * 7))") == "42\n"
        return client.status()


def test_disk_image_boots_and_fills_its_disk(lab):
    with ready_made(lab, new_disk(lab, lab.root / "test/kiln.img"), "bios") as machine:
        machine.up()
        status = check_run(machine)
    assert 7.5 * GIB < status["state"]["bytes"] < 8 * GIB
    assert {each["name"] for each in status["templates"]} == {"tiny", "base"}


@pytest.mark.slow
def test_bios_ahci_virtio_with_base_and_the_chipsets_watchdog(lab):
    disk = new_disk(lab, BUILD / "kiln.img", bus="ahci")
    with ready_made(lab, disk, "bios", config=WITH_BASE) as machine:
        machine.memory = "2G"
        machine.up()
        assert check_run(machine)["machine"]["watchdog"] == "iTCO_wdt"
        with machine.client("base") as client:
            assert client.output("python3 -c 'print(1 + 1)'") == "2\n"


@pytest.mark.slow
def test_uefi_nvme_virtio_from_qcow2(lab):
    disk = new_disk(lab, BUILD / "kiln.qcow2", (BUILD / "kiln.qcow2").stat().st_size)
    subprocess.run(["qemu-img", "resize", "-q", "-f", "qcow2", disk.path, "8G"], check=True)
    with ready_made(lab, Disk(disk.path, "nvme", format="qcow2"), "uefi") as machine:
        machine.options += ["-vga", "std"]
        machine.kernel_words = "loglevel=7"
        machine.up()
        assert check_run(machine)["state"]["bytes"] > 7.5 * GIB
        assert "switching to colour frame buffer device" in machine.console()


def on_boot_partition(machine, config):
    images.write(machine.disks[0].path, BOOT, "/kiln.yaml", config.encode())


def on_cidata(machine, config):
    (machine.dir / "user-data").write_text(config)
    (machine.dir / "meta-data").touch()
    make = "xorriso -as mkisofs -quiet -o cidata.iso -V cidata -J -r user-data meta-data"
    subprocess.run(make.split(), cwd=machine.dir, check=True, capture_output=True)
    machine.options += ["-drive", "if=none,id=cidata,media=cdrom,file=cidata.iso"]
    machine.options += ["-device", "ide-cd,bus=ide.5,drive=cidata"]


class Operator:
    """Has only the `kiln` command and the machine's console."""

    def __init__(self, machine):
        self.machine = machine
        self.pki = machine.dir / "pki"
        self.kiln("pki", "init", "--dir", self.pki)
        self.config = with_ca(self.pki / "ca.pem")

    def kiln(self, *words, **env):
        done = self.machine.lab.cli(*words, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def switch_on(self):
        self.machine.start()
        fingerprint = self.machine.await_console(r"the node's key is (SHA256:[0-9a-f]{64})")[1]
        self.machine.await_ready()
        return fingerprint

    def enroll(self, fingerprint):
        host = f"127.0.0.1:{self.machine.port}"
        self.kiln("enroll", host, "--dir", self.pki, "--fingerprint", fingerprint)

    def check_run(self):
        env = {"KILN_URL": f"https://127.0.0.1:{self.machine.port}", "KILN_PKI": str(self.pki)}
        assert self.kiln("run", "--", "sh", "-c", "echo $((6 * 7))", **env) == "42\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("firmware", "bus", "place"), [("bios", "nvme", on_boot_partition), ("uefi", "ahci", on_cidata)]
)
def test_operators_path_with_e1000e(lab, firmware, bus, place):
    disk = new_disk(lab, BUILD / "kiln.img", bus=bus)
    with Machine(lab, [disk]) as machine:
        machine.boot = firmware
        machine.network = machine.user_network("e1000e")
        operator = Operator(machine)
        place(machine, operator.config)
        shipped = images.partitions(disk.path)[BOOT]["uuid"]

        fingerprint = operator.switch_on()
        operator.enroll(fingerprint)
        operator.check_run()
        machine.power_button()

        assert images.partitions(disk.path)[BOOT]["uuid"] != shipped
        assert operator.switch_on() == fingerprint
        operator.check_run()


@pytest.mark.slow
def test_kernel_sees_added_microcode_and_firmware(lab, tmp_path):
    """The microcode is blank, in AMD's container. The kernel names the patch as it refuses it."""
    cpu, equivalent, patch_id = 0x800F12, 0x8012, 0x080012FF
    table = struct.pack("<I8xH18x", cpu, equivalent)
    patch = struct.pack("<4xI16xH", patch_id, equivalent).ljust(3200, b"\0")
    (tmp_path / "amd-ucode").mkdir()
    (tmp_path / "amd-ucode/blank.bin").write_bytes(
        b"DMA\0" + struct.pack("<II", 0, len(table)) + table + struct.pack("<II", 1, 3200) + patch
    )
    (tmp_path / "card.bin").write_text("for a card")
    archive = subprocess.check_output(["image/make-firmware", tmp_path], cwd=images.TOP)

    disk = new_disk(lab, BUILD / "kiln.img")
    images.write(disk.path, BOOT, "/firmware.cpio", archive)
    images.write(disk.path, SLOT_A, "/initramfs", (lab.probe_image / "initramfs").read_bytes())
    with ready_made(lab, disk, "bios") as machine:
        # The kernel leaves microcode to a hypervisor if it knows of one.
        machine.options += ["-cpu", "EPYC,-hypervisor"]
        machine.start()
        machine.await_console("the node's key is")
        assert f"No sha256 digest for patch ID: {patch_id:#x}" in machine.console()
        assert machine.probe.sh("cat /lib/firmware/card.bin; echo") == "for a card\n"


@pytest.mark.slow
def test_network_boot_by_ipxe(lab, tmp_path):
    for name in ("kernel", "initramfs", "seed"):
        (tmp_path / name).symlink_to(BUILD / "netboot" / name)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server,
        Machine(lab, [new_disk(lab, bus="nvme", serial="blank")]) as machine,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        operator = Operator(machine)
        (tmp_path / "kiln.yaml").write_text(operator.config + "state: {disks: [blank]}\n")
        script = (BUILD / "netboot/kiln.ipxe").read_text()
        tsc_khz = int(subprocess.check_output([lab.root / "test/tsc"]))
        words = f" quiet clearcpuid=cx16 no_timer_check tsc=reliable tsc_early_khz={tsc_khz}"
        (tmp_path / "kiln.ipxe").write_text(script.replace(" quiet", words))
        machine.boot = "bios"
        machine.memory = "2G"
        # The test's namespace has only loopback, so that is all that the machine can reach.
        url = f"http://10.0.2.2:{server.server_port}/kiln.ipxe"
        forward = f"hostfwd=tcp:127.0.0.1:{machine.port}-:8443"
        machine.network = ["-netdev", f"user,id=net,bootfile={url},{forward}"]
        machine.network += ["-device", "virtio-net-pci,netdev=net,bootindex=0"]

        fingerprint = operator.switch_on()
        operator.enroll(fingerprint)
        operator.check_run()
        machine.power_button()
        assert operator.switch_on() == fingerprint
        operator.check_run()
        server.shutdown()
