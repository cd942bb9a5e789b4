"""The forms that the clouds import: unpacked, and booted against a mock metadata service."""

import gzip
import subprocess

import pytest

from harness.base import GIB, ip
from harness.cloud import ADDRESS, metadata_service, serve_ipv4
from harness.lan import Lan
from harness.machine import Machine, new_disk, with_ca
from harness.node import BUILD

pytestmark = pytest.mark.slow


def unpack_aws(directory):
    vmdk = BUILD / "kiln-aws.vmdk"
    assert b"create type: streamOptimized" in subprocess.check_output(["qemu-img", "info", vmdk])
    subprocess.run(["qemu-img", "convert", "-f", "vmdk", vmdk, directory / "disk.raw"], check=True)


def unpack_gcp(directory):
    names = subprocess.check_output(["tar", "-xvzf", BUILD / "kiln-gcp.tar.gz"], cwd=directory)
    assert names == b"disk.raw\n"
    with gzip.open(BUILD / "kiln-gcp.tar.gz") as archive:
        header = archive.read(512)
    assert (header[156:157], header[257:265]) == (b"S", b"ustar  \0"), "sparse, in GNU's old format"
    assert (directory / "disk.raw").stat().st_size % GIB == 0


@pytest.mark.parametrize(
    ("cloud", "unpack", "firmware"), [("aws", unpack_aws, "bios"), ("gcp", unpack_gcp, "uefi")]
)
def test_cloud_image_takes_its_configuration_from_user_data(lab, tmp_path, cloud, unpack, firmware):
    unpack(tmp_path)
    disk = new_disk(lab, tmp_path / "disk.raw", bus="nvme")
    (tmp_path / "disk.raw").unlink()
    pki = tmp_path / "pki"
    lab.cli("pki", "init", "--dir", pki, check=True)
    with Machine(lab, [disk]) as machine, Lan(machine) as lan:
        machine.boot = firmware
        machine.network = lan.card(0)
        ip("address add 10.128.0.1/24 dev lan0", "address add 169.254.169.254/32 dev lan0")
        serve_ipv4(lan)
        lan.web_server("169.254.169.254", metadata_service(cloud, with_ca(pki / "ca.pem"), []))
        machine.up()

        fingerprint = machine.await_console(r"the node's key is (SHA256:\w{64})")[1]
        enrolled = lab.cli("enroll", ADDRESS, "--dir", pki, "--fingerprint", fingerprint)
        assert enrolled.returncode == 0, enrolled.stderr
        env = {"KILN_URL": f"https://{ADDRESS}:8443", "KILN_PKI": str(pki)}
        done = lab.cli("run", "--", "sh", "-c", "echo $((6 * 7))", env=env)
        assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr
