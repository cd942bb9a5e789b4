"""Paused sandboxes on a node that comes back with another CPU, or another release."""

import hashlib
import shutil
import stat

import pytest

from harness.base import wait_for
from harness.life import Life
from harness.node import BUILD, Node
from harness.probe import cpio_entry
from harness.sandbox import Sandbox

pytestmark = pytest.mark.slow

TINY = "/state/templates/tiny"
PARTS = "uname -r; md5sum </proc/1/exe; grep nonexistent /etc/passwd"


@pytest.fixture
def node(lab):
    with Node(lab) as node:
        yield node


def restart(node, *qemu_options):
    node.down()
    node.up(qemu_options)


def paused_at_work(node):
    box = Sandbox(node)
    life = Life(node, box)
    life.write(box)
    box.pause()
    box.client.close()
    return box.id, life


def resumed(node, name, **fields):
    box = Sandbox.existing(node, name)
    box.resume(**fields)
    return box


def test_lesser_cpu_says_so_and_boots_from_the_disk_and_a_greater_one_resumes(node):
    def has_feature(box):
        return "movbe" in box.output("cat /proc/cpuinfo").split()

    (patient, its_life), (hasty, life) = paused_at_work(node), paused_at_work(node)
    restart(node, "-cpu", ("max" if "emulation" in node.up_messages else "host") + ",-movbe")
    for name in patient, hasty:
        box = Sandbox.existing(node, name)
        with box.client:
            refusal = box.call("POST", "/resume", {})
            assert refusal.error == (409, "other_cpu")
            assert "lacks the features 0x400000 of CPUID 0x1.0 ECX" in refusal.message
            assert "--from-disk" in refusal.message
            assert box.state() == "paused"
    with resumed(node, hasty, from_disk=True) as box:
        assert not has_feature(box)
        life.check_files(box)
    modest, life = paused_at_work(node)

    restart(node)
    with resumed(node, patient) as box:
        assert has_feature(box)
        its_life.check(node, box)
    with resumed(node, modest) as box:
        assert not has_feature(box)
        life.check(node, box)


def altered(path, old, new):
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    return data.replace(old, new)


def upgrade(node, release):
    """Another guest kernel and agent in the image, and another root for tiny on the state disk."""
    parts = {
        "guest-kernel": altered(BUILD / "deps/kernel-guest/kernel", release, b"9" + release[1:]),
        "guest-initramfs": altered(BUILD / "obj/guest-initramfs", b"did not", b"DID NOT"),
        "guest.id": hashlib.sha256(b"another").hexdigest().encode() + b"\n",
    }
    node.image = shutil.copytree(node.image, node.home / "image", symlinks=True)
    with (node.image / "initramfs").open("ab") as initramfs:
        for name, data in parts.items():
            initramfs.write(cpio_entry(f"usr/share/kiln/{name}", stat.S_IFREG | 0o644, data))
        initramfs.write(cpio_entry("TRAILER!!!", 0))
    at = (BUILD / "deps/template-tiny/root.erofs").read_bytes().index(b"nobody:/nonexistent")
    node.probe.sh(
        f"cd {TINY}; cp root.erofs new; printf N | dd of=new bs=1 seek={at} conv=notrunc\n"
        "mv new root.erofs; sha256sum root.erofs | cut -d' ' -f1 >root.id"
    )
    restart(node)


def test_paused_sandbox_keeps_its_kernel_agent_and_root_through_an_upgrade(node):
    with node.client() as client:
        old = client.output(PARTS).splitlines()
    (bake,) = node.probe.sh("ls /state/bakes").split()
    name, life = paused_at_work(node)

    upgrade(node, old[0].encode())
    with node.client() as client:
        new = client.output(PARTS).splitlines()
    assert all(was != now for was, now in zip(old, new, strict=True))
    wait_for(lambda: bake not in node.probe.sh("ls /state/bakes"), "the old bake to go")
    with resumed(node, name) as box:
        life.check(node, box)
        life.write(box)
        (fork,) = box.fork()
        with fork:
            assert fork.output(PARTS).splitlines() == old
            life.check(node, fork)
        box.pause()
        box.resume(from_disk=True)
        assert box.output(PARTS).splitlines() == [*new[:2], old[2]]
        life.check_files(box)
