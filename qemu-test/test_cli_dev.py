"""`kiln dev`, with the image just as it was built and no probe."""

import re
import stat
import subprocess

import pytest

from harness.base import BOOT_DEADLINE_S
from harness.certs import new_authority
from harness.internet import RESOLVER
from harness.node import TINY_ONLY, Node


@pytest.mark.parametrize("command", ["status", "run -- true", "dev env", "dev logs"])
def test_with_no_node_the_cure_is_named(lab, command):
    done = lab.cli(*command.split())
    assert done.returncode != 0 and "kiln dev up" in done.stderr


def test_bad_configuration_is_refused_before_anything_is_made(lab, tmp_path):
    (tmp_path / "bad.yaml").write_text("name: dev\ncolour: red\n")
    done = lab.cli("dev", "up", "--dir", "node", "--config", "bad.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("bad.yaml", "line 2", "colour"))
    assert not (tmp_path / "node").exists()


def test_command_and_initramfs_hold_no_key(lab, tmp_path):
    """The state disk is left out, because the GnuTLS in base carries keys for its self-tests."""

    def holds_key(data):
        return re.search(rb"PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}", data) is not None

    initramfs = subprocess.check_output(["zstd", "-dc", lab.root / "image/initramfs"])
    assert b"kiln-keeper" in initramfs
    assert holds_key(new_authority(tmp_path, "/CN=control").key.read_bytes())
    assert not holds_key(lab.kiln.read_bytes())
    assert not holds_key(initramfs)


def listening():
    """The TCP addresses, but for those of the tests' own resolver."""
    lines = subprocess.check_output(["ss", "-Hltn", f"not src {RESOLVER}"], text=True).splitlines()
    return [line.split()[3] for line in lines]


def test_life_of_the_default_node(lab):
    node = Node(lab)
    node.take_turn()
    config = node.home / "config.yaml"
    config.write_bytes(("\ufeffname: mine\n" + TINY_ONLY).replace("\n", "\r\n").encode())

    def kiln(*words):
        done = lab.cli(*words, env={"HOME": str(node.home)}, timeout=BOOT_DEADLINE_S)
        assert done.returncode == 0, done.stderr
        return done

    up = kiln("dev", "up", "--memory", "1G", "--cpus", "1", "--config", config)
    assert re.search("emulation|hardware nesting", up.stderr)
    assert "https://127.0.0.1:8443" in up.stdout
    assert kiln("run", "--", "hostname").stdout.startswith("mine")

    assert listening() == ["127.0.0.1:8443"]
    keys = list(node.dir.glob("*.key"))
    assert keys and all(stat.S_IMODE(key.stat().st_mode) == 0o600 for key in keys)
    assert set(node.variables()) == {"KILN_URL", "KILN_CA", "KILN_CERT", "KILN_KEY"}

    qemu = (node.dir / "qemu.pid").read_text()
    assert "already running" in kiln("dev", "up").stderr
    assert (node.dir / "qemu.pid").read_text() == qemu

    rival = lab.cli("dev", "up", "--dir", node.home / "rival", "--port", "8443")
    assert rival.returncode == 1 and "--port" in rival.stderr

    assert "ready again" in kiln("node", "reboot", "--wait").stdout
    assert "already running" in kiln("dev", "up").stderr
    assert (node.dir / "qemu.pid").read_text() == qemu
    assert node.console().count("kiln: ready") == 2
    assert "kiln: rebooting" in kiln("node", "logs", "--previous").stdout
    assert "kiln: rebooting" not in kiln("node", "logs").stdout

    assert "killing" not in kiln("dev", "down").stderr
    console = kiln("dev", "logs").stdout
    assert "kiln: ready" in console and "reboot: Power down" in console
    assert listening() == []
    assert "not running" in kiln("dev", "down").stdout
