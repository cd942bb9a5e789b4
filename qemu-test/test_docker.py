"""Debian's Docker and a FUSE file system, in the docker template."""

import time

import pytest

from harness import oci
from harness.base import MIB, wait_for
from harness.node import Node
from harness.sandbox import Sandbox
from harness.templates import add_template
from harness.tunnel import forwarded

pytestmark = pytest.mark.slow

# The pool has room for one sandbox of docker, so no second daemon starts beside the tests.
CONFIG = """\
default_template: tiny
pool: {memory: 1700M, extra_warm: 0}
templates:
  tiny: {warm: 0, snapshot: false}
  base: {warm: 0, snapshot: false}
"""
COMMAND_MS = 600_000
LIFE_MS = 3_600_000
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


class Site:
    """A sandbox that has pulled $IMAGE, and the hosts that it may and may not reach."""

    def __init__(self, node, internet):
        self.registry = oci.Registry(internet)
        image = self.registry.push("busybox:1", oci.Image([oci.busybox_layer()]))
        self.allowed, self.other = internet.host("allowed"), internet.host("other")
        self.allowed.http()
        self.allowed.https()
        self.closed = [self.allowed.http(port=81), self.other.http()]
        # With a path in the rule, egress ends TLS.
        allow = [f"{self.registry.name}/v2", f"{self.allowed.name}:80", f"{self.allowed.name}:443/"]
        env = {"IMAGE": image, "ALLOWED": self.allowed.name, "OTHER": self.other.name}
        fields = {"network": {"allow": allow}, "env": env, "timeout_ms": LIFE_MS}
        self.box = Sandbox(node, template="docker", **fields)

    def run(self, script, **fields):
        """Docker reports its progress on stderr."""
        self.box.reconnect()
        self.box.client.socket.settimeout(COMMAND_MS / 1000 + 60)
        result = self.box.exec(argv=["sh", "-ec", script], timeout_ms=COMMAND_MS, **fields)
        assert result["exit_code"] == 0, (result, self.box.call("GET", "/logs").body[-4000:])
        return result

    def words(self, script, **fields):
        return self.run(script, **fields)["stdout"].split()


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    with Node(lab, CONFIG + whole_internet.config, memory="3G") as node:
        add_template(node, "docker", "--warm", "1", "--memory", "1G")
        with node.client() as client:
            # Asking often would take the node's CPU from it.
            wait_for(lambda: client.status()["slots"]["warm"] or time.sleep(2), "dockerd", 900)
        yield node


@pytest.fixture(scope="module")
def site(node, whole_internet):
    site = Site(node, whole_internet)
    with site.box:
        site.run("docker pull $IMAGE")
        yield site
    whole_internet.clear()


@pytest.fixture(scope="module")
def web(site):
    """A container of that name on the network `own`, which publishes its port 80 as 8080."""
    site.run("""
        docker network create own
        docker run -d --name web --network own -p 8080:80 -v /:/host:ro,rslave \
            --memory 64m --cpus 0.9 --pids-limit 50 $IMAGE sh -c '
            echo web >/tmp/index.html; httpd -h /tmp; sleep 10000'
        until curl -sf localhost:8080; do sleep 1; done
    """)


@pytest.fixture(scope="module")
def fuse(site):
    site.run("mkdir real seen; echo one >real/a; bindfs --no-allow-other real seen")


@pytest.mark.parametrize("network", ["bridge", "own"])
def test_containers_obey_the_sandboxs_rules(request, site, network):
    if network == "own":
        request.getfixturevalue("web")
    enter = {"bridge": "run --rm $IMAGE", "own": "exec web"}[network]
    result = site.run(f"""
        sudo iptables -S FORWARD | head -1
        docker {enter} sh -c "wget -qO- $ALLOWED; wget -qO- $ALLOWED:81; wget -qO- $OTHER; true"
    """)
    assert result["stdout"] == "-P FORWARD DROP\nok\n", result
    assert "Connection refused" in result["stderr"]
    denied = [(each["host"], each.get("port")) for each in result["denied"]]
    assert denied == [(site.allowed.name, 81), (site.other.name, None)]
    assert [server.connections for server in site.closed] == [0, 0]


def test_user_runs_a_container_on_an_overlay_and_within_limits(site, web):
    script = """
        id -un; awk '$2 ~ "^/var/lib/docker/overlay2/" { print $3 }' /proc/mounts
        cd /sys/fs/cgroup/docker; cat */memory.max */cpu.max */pids.max cpu.weight
    """
    limits = [str(64 * MIB), "90000", "100000", "50", "25"]
    assert site.words(script) == ["user", "overlay", *limits]


def test_containers_reach_each_other_and_published_ports(node, site, web):
    script = "docker run --rm --network own $IMAGE wget -qO- http://web http://192.0.0.2:8080"
    result = site.run(script)
    assert (result["stdout"], result["denied"]) == ("web\nweb\n", [])
    with forwarded(node, site.box, 8080) as connection, connection.makefile("rb") as reply:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert reply.read().endswith(b"\r\n\r\nweb\n")


def test_an_internal_network_has_no_way_out(site):
    script = """
        address=$(getent hosts $ALLOWED | cut -d' ' -f1)
        docker network create --internal inner >&2
        for network in bridge inner; do
            docker run --rm --network $network --add-host $ALLOWED:$address $IMAGE \
                wget -qO- $ALLOWED || echo failed
        done
    """
    assert site.words(script) == ["ok", "failed"]


def test_a_build_uses_the_network_and_compose_runs_its_image(site):
    files = {
        "app/Dockerfile": "ARG IMAGE\nFROM $IMAGE\nARG ALLOWED\nRUN wget -O /got $ALLOWED\n",
        "app/compose.yaml": "services: {app: {image: built, command: cat /got}}\n",
    }
    script = """
        cd app; docker build -t built --build-arg IMAGE --build-arg ALLOWED .
        docker compose run --rm -T app
    """
    assert site.words(script, files=files) == ["ok"]


def test_a_container_trusts_egress_once_it_has_the_bundle(site):
    """It borrows the sandbox's curl, because BusyBox checks no certificate."""
    script = f"""
        run="docker run --rm -v /usr:/usr:ro -v /lib:/lib:ro -v /lib64:/lib64:ro"
        cat /usr/share/ca-certificates/mozilla/* >/tmp/public.crt
        for bundle in /tmp/public.crt {BUNDLE}; do
            $run -v $bundle:{BUNDLE}:ro $IMAGE curl -s https://$ALLOWED || echo $?
        done
    """
    assert site.words(script) == ["60", "ok"]


def test_a_container_that_takes_all_memory_is_the_one_that_dies(site, web):
    """It asks for a little less than the guest has, or malloc() would refuse."""
    script = """
        docker run --rm $IMAGE dd if=/dev/zero of=/dev/null bs=960M count=1 || echo $?
        curl -s localhost:8080
    """
    assert site.words(script) == ["137", "web"]


def test_user_mounts_fuse_and_the_file_api_sees_into_it(site, fuse):
    script = """
        echo two >seen/b; cat seen/a real/b; findmnt -no FSTYPE seen
        mkdir brief; bindfs real brief; fusermount3 -u brief; ls brief
    """
    assert site.words(script) == ["one", "two", "fuse"]
    assert site.box.call("GET", "/files", path="/home/user/seen/a").body == b"one\n"


def test_containers_and_a_busy_fuse_mount_outlast_a_checkpoint_and_a_pause(site, web, fuse):
    site.run("while :; do read -r line <seen/a; done >/dev/null 2>&1 & echo $! >busy")
    site.box.checkpoint()
    site.box.pause()
    site.box.resume(timeout_ms=LIFE_MS)
    script = "kill $(cat busy); cat seen/a; docker exec web wget -qO- http://localhost $ALLOWED"
    assert site.words(script) == ["one", "web", "ok"]


def test_images_and_containers_outlast_a_boot_from_the_disk(site, web):
    site.run("docker exec web touch /tmp/kept")
    site.box.pause(disk_only=True)
    site.box.resume(timeout_ms=LIFE_MS)
    script = """
        until curl -fs --unix-socket /run/docker.sock localhost/_ping >&2; do sleep 5; done
        docker start web
        docker exec web sh -c "test -e /tmp/kept && wget -qO- $ALLOWED"
    """
    assert site.words(script) == ["web", "ok"]
