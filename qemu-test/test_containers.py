"""What every guest offers to containers. test_docker.py runs real ones."""

import pytest

from harness.sandbox import Sandbox

# A network namespace behind a veth and a bridge, as Docker makes them.
WIRE = """
ip link add hub type bridge; ip address add 172.17.0.1/16 dev hub; ip link set hub up
: >/run/net; unshare --net=/run/net sh -ec '
    ip link add eth0 type veth; ip link set veth0 netns 1; ip link set eth0 up
    ip address add 172.17.0.2/16 dev eth0; ip route add default via 172.17.0.1'
ip link set veth0 master hub up
echo local >/tmp/index.html; httpd -h /tmp >/dev/null 2>&1
"""


def test_traffic_from_behind_a_bridge_obeys_the_sandboxs_rules(node, internet):
    allowed, other = internet.host(), internet.host()
    allowed.http()
    closed = [allowed.http(port=81), other.http()]
    with Sandbox(node, network={"allow": [f"{allowed.name}:80"]}) as box:
        box.output(WIRE)
        targets = f"{allowed.name} 172.17.0.1 {allowed.name}:81 {other.name}"
        script = f"for target in {targets}; do wget -qO- http://$target/; done"
        result = box.exec(argv=["nsenter", "--net=/run/net", "sh", "-c", script])
    assert result["stdout"] == "ok\nlocal\n", result
    assert "Connection refused" in result["stderr"]
    denied = [(each["host"], each.get("port")) for each in result["denied"]]
    assert denied == [(allowed.name, 81), (other.name, None)]
    assert [server.connections for server in closed] == [0, 0]


@pytest.mark.slow
def test_an_engine_that_is_installed_later_finds_a_place_for_its_overlays(client):
    script = """
        test -w /dev/fuse
        sudo sh -c 'for d in /var/lib/docker /var/lib/containerd /var/lib/containers/* /srv; do
            cd $d; mkdir l u w
            mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay l 2>/dev/null && echo $d
        done; findmnt -no PROPAGATION /'
    """
    assert client.output(script, template="base").split() == [
        "/var/lib/docker",
        "/var/lib/containerd",
        "/var/lib/containers/storage",
        "shared",
    ]
