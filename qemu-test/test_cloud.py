"""Enrolment from user-data. The metadata service is a mock, on a tap of the private namespace."""

import pytest

from harness.base import ip
from harness.cloud import ADDRESS, GCP_PATH, metadata_service, serve_ipv4
from harness.lan import Lan
from harness.machine import QUICK, Machine, with_ca

pytestmark = pytest.mark.slow

AWS_REQUESTS = [("PUT", "/latest/api/token", 200), ("GET", "/latest/user-data", 200)]
ADDRESS6 = "2001:db8:5::1000"


@pytest.fixture
def lan(lab):
    with Machine(lab) as machine, Lan(machine) as lan:
        machine.network = lan.card(0)
        ip(
            "address add 10.128.0.1/24 dev lan0",
            "address add 169.254.169.254/32 dev lan0",
            "address add 2001:db8:5::1/64 dev lan0 nodad",
            "address add fd00:ec2::254/128 dev lan0 nodad preferred_lft 0",
        )
        yield lan


@pytest.mark.parametrize(("cloud", "ipv6_only"), [("aws", False), ("aws", True), ("gcp", False)])
def test_node_enrols_from_user_data(lab, lan, cloud, ipv6_only):
    machine, requests = lan.machine, []
    pki = machine.dir / "pki"
    lab.cli("pki", "init", "--dir", pki, check=True)
    service = metadata_service(cloud, with_ca(pki / "ca.pem", f"#cloud-config\n{QUICK}"), requests)
    if ipv6_only:
        lan.dnsmasq(f"--dhcp-range={ADDRESS6},{ADDRESS6},64", "--enable-ra")
    else:
        serve_ipv4(lan)
    lan.web_server("fd00:ec2::254" if ipv6_only else "169.254.169.254", service)
    machine.kernel_words = f"kiln_cloud={cloud}"
    machine.up()
    assert requests == (AWS_REQUESTS if cloud == "aws" else [("GET", GCP_PATH, 200)])

    host = f"[{ADDRESS6}]:8443" if ipv6_only else f"{ADDRESS}:8443"
    fingerprint = machine.await_console(r"the node's key is (SHA256:\w{64})")[1]
    enrolled = lab.cli("enroll", host, "--dir", pki, "--fingerprint", fingerprint)
    assert enrolled.returncode == 0, enrolled.stderr
    env = {"KILN_URL": f"https://{host}", "KILN_PKI": str(pki)}
    done = lab.cli("run", "--", "echo", "hello", env=env)
    assert (done.returncode, done.stdout) == (0, "hello\n"), done.stderr


def test_other_images_never_ask(lan):
    machine, requests = lan.machine, []
    serve_ipv4(lan)
    service = metadata_service("aws", with_ca(machine.authority.cert), requests)
    lan.web_server("169.254.169.254", service)
    machine.start()
    machine.await_console(f"eth0 has the address {ADDRESS};")
    # A cloud image asks before it gets this far.
    machine.await_console("the node trusts no CA(?s:.*)has a pool of")
    assert requests == []
    assert not any(bytes([169, 254, 169, 254]) in frame.data for frame in lan.sent)

    # The control: the service was there to be asked.
    machine.probe.sh("/sbin/kiln-fetch aws")
    assert requests == AWS_REQUESTS
