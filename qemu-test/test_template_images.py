"""Templates made from container images and steps, which real sandboxes unpack and run."""

import hashlib
import struct
import subprocess
from dataclasses import dataclass

import e2b
import pytest

from harness import certs, oci, registries
from harness.base import GIB, MIB, Json, wait_for
from harness.node import BUILD, Node
from harness.oci import Image, Registry, directory, file, hard_link, symlink, tar
from harness.sandbox import Sandbox, call
from harness.sdk import pointed_at

# Builders have a bake of their own, so base needs none.
CONFIG = """\
default_template: tiny
pool: {extra_warm: 0}
templates:
  tiny: {warm: 0}
  base: {warm: 0, snapshot: false}
"""
BUILD_RULES = '  build: ["*.test:5000", "mirror.test:80", "GET inspected.test:443/"]\n'
BUILD_DEADLINE_S = 1200
PATIENT = {"timeout_ms": 300_000}
# Of /proc/self/status, for a program whose file has the capability.
NET_RAW, NET_RAW_SHOWN = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0), "0000000000002000"


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    config = CONFIG + whole_internet.config.replace("egress:\n", "egress:\n" + BUILD_RULES)
    with Node(lab, config, memory="3G") as node:
        yield node


@dataclass
class Build:
    status: Json
    log: list[str]

    def ok(self):
        assert self.status["state"] == "ready", self.status
        return self

    @property
    def failure(self):
        assert self.status["state"] == "failed", self.status
        return self.status["step"], self.status["problem"]


def upload(client, data):
    key = hashlib.sha256(data).hexdigest()
    if not call(client, "GET", f"/v1/uploads/{key}").ok()["present"]:
        call(client, "PUT", f"/v1/uploads/{key}", data).ok(204)
    return key


def build(client, name, source, *steps, watch=None, **more):
    body = {"name": name, "from": source, "steps": steps, "memory_bytes": 96 * MIB} | more
    path = "/v1/builds/" + call(client, "POST", "/v1/builds", body).ok(202)["id"]
    log = []

    def over():
        status = call(client, "GET", path, after=len(log)).ok()
        for entry in status["log"]:
            print(entry["time"], entry["text"])
            log.append(entry["text"])
        if watch:
            watch(log)
        return status if status["state"] in ("ready", "failed") and not status["log"] else None

    return Build(wait_for(over, f"the build of {name}", BUILD_DEADLINE_S), log)


def archive(client, *layers, config=None, **more):
    image = Image(layers, config or {}, **more)
    return {"archive": upload(client, oci.oci_archive({"latest": image}))}


def run(command, **more):
    return {"type": "RUN", "command": command} | more


def env(**values):
    return {"type": "ENV", "values": list(values.items())}


def test_layer_above_a_plain_root_is_mounted(shared_node, tmp_path):
    """It is made here, since a node's first builder takes long to bake."""
    (tmp_path / "layer/opt").mkdir(parents=True)
    (tmp_path / "layer/opt/tool").write_text(
        "#!/bin/sh\necho $(id -u) $PWD $(ls /sys/block/pmem0/*/start)"
    )
    (tmp_path / "layer/opt/tool").chmod(0o755)
    subprocess.run(
        ["mkfs.erofs", "--quiet", "-Enoinline_data", "image", "layer"], cwd=tmp_path, check=True
    )
    footer = (b"kiln-root-layer1" + struct.pack("<Q", 2 * MIB)).ljust(4096, b"\0")
    root = (BUILD / "deps/template-tiny/root.erofs").read_bytes()
    root += (tmp_path / "image").read_bytes().ljust(2 * MIB - len(footer), b"\0") + footer
    settings = "{format: 1, memory: 64M, cpus: 1, disk: 1G, user: root, rehearse: [[absent]]}"
    steps = [
        env(PATH="/opt:$PATH"),
        {"type": "USER", "name": "4242"},
        {"type": "WORKDIR", "path": "srv"},
    ]
    with shared_node.client("layered") as client:
        source = {"root": upload(client, root), "settings": settings}
        build(client, "layered", source, *steps, disk_bytes=128 * MIB).ok()
        said = client.run(argv=["/bin/bash", "-l", "-c", "tool"])["stdout"]
        assert said.split() == [
            "4242",
            "/srv",
            *(f"/sys/block/pmem0/pmem0p{n}/start" for n in "12"),
        ]
        call(client, "DELETE", "/v1/templates/layered").ok(204)


@pytest.mark.slow
def test_image_from_a_private_registry_is_right_in_every_detail(node, client, internet, tmp_path):
    authority = certs.new_authority(tmp_path, "/CN=the registry's own")
    registry = Registry(internet, login=True, authority=authority)
    busybox = (node.lab.root / "test/busybox").read_bytes()
    lower = tar(
        *map(file, ["gone", "opaque/old", "linked"]),
        file("caps/grep", busybox, mode=0o755, xattrs={"security.capability": NET_RAW}),
        file("setuid", mode=0o4711, uid=70, gid=71),
        directory("run/postgresql", uid=70, gid=71, mode=0o2775),
        symlink("etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf"),
        symlink("etc/machine-id", "/var/lib/dbus/machine-id"),
    )
    upper = tar(
        *map(file, [".wh.gone", "opaque/.wh..wh..opq", "opaque/new"]), hard_link("twin", "linked")
    )
    config = {"Env": ["PATH=/opt/bin:/bin", "A=a b"], "User": "nobody:staff", "WorkingDir": "/app"}
    image = Image([oci.busybox_layer(), lower, upper], config, compression="zstd")
    name = registry.push("app:1", [Image([tar(file("arm"))], architecture="arm64"), image])
    login = {"username": oci.USERNAME, "password": oci.PASSWORD, "ca": authority.cert.read_text()}
    # The step finds its root in a bay, so its sandbox is not the one that had the password.
    done = build(client, "private", {"image": name} | login, run("ls /sys/block", user="root")).ok()
    assert "vdb" in done.log and oci.PASSWORD not in str(done)

    script = """
        ls opaque; test ! -e gone; test linked -ef twin; stat -c '%a %u %g' setuid run/postgresql
        caps/grep CapEff /proc/self/status; grep -c nameserver etc/resolv.conf
        wc -c <etc/machine-id; cmp etc/ssl/certs/ca-certificates.crt $NODE_EXTRA_CA_CERTS
    """
    assert client.output(script, template="private", cwd="/").split() == [
        *("new", "4711", "70", "71", "2775", "70", "71", "CapEff:", NET_RAW_SHOWN, "1", "33")
    ]
    with pointed_at(node):
        sandbox = e2b.Sandbox.create("private")
        show = 'echo "$(id -u):$(id -G) $PWD $PATH $A"'
        assert sandbox.commands.run(show).stdout == "65534:50 /app /opt/bin:/bin a b\n"
        assert sandbox.commands.run(show, user="root").stdout == "0:0 /app /opt/bin:/bin a b\n"
        sandbox.kill()

    step, problem = build(
        client, "private", {"image": name} | login | {"password": "x", "pull": True}
    ).failure
    assert step == 0 and "check the name and the password" in problem


@pytest.mark.slow
def test_known_layers_are_not_pulled_again(client, internet):
    registry = Registry(internet, tls=False)
    common = [oci.busybox_layer(), tar(file("common", "1"))]
    source = {"plain_http": True, "pull": True}
    for name in ("one", "two"):
        pushed = registry.push(f"{name}:1", Image([*common, tar(file(name))]), docker_format=True)
        build(client, name, source | {"image": pushed}).ok()
    assert registry.downloads(oci.compress(common[1], "gzip")) == 1
    assert client.output("cat common; ls two", template="two") == "1two\n"

    registry.close()
    assert "cached" in build(client, "again", source | {"image": pushed, "pull": False}).ok().log
    closed = internet.host().name + ":443"
    assert "egress.build refused it" in build(client, "x", {"image": f"{closed}/app"}).failure[1]


@pytest.mark.slow
def test_hostile_layers_fail_their_build_and_nothing_else(node, client, tmp_path):
    saved = oci.docker_archive(tmp_path, Image([oci.busybox_layer(), tar(file("a/../fine"))]))
    build(client, "kept", {"archive": upload(client, saved.read_bytes())}).ok()
    bomb = file("zeros", size=100 * GIB)[0].tobuf() + bytes(8 * MIB)
    with Sandbox(node) as bystander:
        for layer, problem in [(tar(file("../../etc/x")), "leads out of the root"), (bomb, "bomb")]:
            step, said = build(client, "kept", archive(client, oci.busybox_layer(), layer)).failure
            assert step == 0 and "layer 2" in said and problem in said
        assert bystander.output("echo alive") == "alive\n"
    assert client.output("ls fine", template="kept") == "fine\n"


@pytest.mark.slow
def test_steps_on_base_use_the_build_network_and_are_cached(node, client, internet):
    internet.host("mirror.test").http(registries.apt_repository("tool", "#!/bin/sh\necho tool\n"))
    internet.host("inspected.test").https()
    context = upload(client, tar(file("src/module.py", "print('module')")))
    install = """
        rm /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] http://mirror.test /' >/etc/apt/sources.list
        apt-get update && apt-get install -y tool && curl -fsS https://inspected.test/
    """
    steps = [
        {"type": "ARG", "values": [["WHERE", "/opt"]]},
        env(PATH="$WHERE/bin:$PATH"),
        run(install, user="root"),
        {"type": "WORKDIR", "path": "$WHERE/app"},
        {"type": "COPY", "upload": context, "sources": ["src"], "destination": "."},
        run(
            "unshare -r python3 -c 'import module'; grep -c BEGIN $SSL_CERT_FILE >count; sleep 99 &"
        ),
    ]
    more = {"memory_bytes": 512 * MIB}
    assert "module" in build(client, "app", {"template": "base"}, *steps, **more).ok().log
    script = """
        tool; python3 -Bv -c 'import module' 2>&1 | grep -c 'pyc matches /opt/app/module.py'
        echo $LANG ${WHERE-unset}; bash -l -c 'echo ${PATH%%:*} $USER $PWD'
        test $(grep -c BEGIN $SSL_CERT_FILE) = $(cat count); curl -fsS https://inspected.test/
    """
    network = {"allow": ["GET inspected.test:443/"]}
    assert client.output(script, template="app", network=network, **PATIENT).split() == [
        *("tool", "1", "C.UTF-8", "unset", "/opt/bin", "user", "/opt/app", "ok")
    ]

    failing = run("echo last words; exit 3", line=9)
    again = build(client, "app", {"template": "base"}, *steps, failing, **more)
    assert again.log.count("cached") == 3 and "module" not in again.log
    assert again.failure == (
        7,
        "line 9: RUN echo last words; exit 3: the command exited with code 3; "
        "its last output: last words",
    )


@pytest.mark.slow
def test_output_streams_and_a_start_command_is_in_the_snapshot(client, internet):
    seen = []
    gate = internet.host("mirror.test")
    gate.http(
        lambda request: wait_for(lambda: seen, "the log's line") and request.reply(b"through")
    )
    start = {
        "start": "echo one >>/starts; exec httpd -f -p 80 -h /",
        "ready": "wget -qO- localhost/starts",
    }
    done = build(
        client,
        "served",
        {"template": "tiny"},
        run("echo waiting; wget -qO- http://mirror.test/"),
        watch=lambda log: "waiting" in log and seen.append(True),
        **start,
    )
    assert "through" in done.ok().log
    assert client.output("wget -qO- localhost/starts", template="served") == "one\n"

    build(client, "child", {"template": "served"}, {"type": "USER", "name": "nobody"}).ok()
    assert client.output("wget -qO- localhost/starts", template="child") == "one\n"
    other = start | {"start": start["start"].replace("one", "two")}
    build(client, "child", {"template": "served"}, **other).ok()
    assert client.output("wget -qO- localhost/starts", template="child") == "two\n"


@pytest.mark.slow
def test_e2b_build_gets_its_accounts(client):
    apk = file("sbin/apk", '#!/bin/sh\necho "$@" >/installed', mode=0o755)
    steps = [run("id -un >who"), {"type": "USER", "name": "other"}, env(OWN="$HOME/x")]
    build(client, "sdk", archive(client, oci.busybox_layer(), tar(apk)), *steps, e2b=True).ok()
    script = "cat /home/user/who /installed; id -un; echo $PWD $OWN"
    assert client.output(script, template="sdk").splitlines() == [
        "user",
        "add --no-cache ca-certificates bash curl git sudo",
        "other",
        "/home/other /home/other/x",
    ]


@pytest.mark.slow
def test_image_with_one_program_and_the_most_layers_works(node, client):
    program = tar(file("busybox", (node.lab.root / "test/busybox").read_bytes(), mode=0o755))
    layers = [program, *(tar(file("top", str(number))) for number in range(2, 129))]
    source = archive(client, *layers, config={"User": "65532"})
    build(client, "bare", source).ok()
    assert client.run(template="bare", argv=["/busybox", "cat", "top"])["stdout"] == "128"
    assert client.run(template="bare", argv=["/busybox", "id"])["stdout"].startswith(
        "uid=65532 gid=0"
    )
    more = {"type": "RUN", "argv": ["/busybox", "touch", "/more"], "user": "root"}
    assert "at most 128 layers" in build(client, "bare", source, more).failure[1]

    copy = {"type": "COPY", "upload": upload(client, program), "sources": ["."], "destination": "/"}
    build(client, "bare", {"scratch": True}, copy).ok()
    assert client.run(template="bare", argv=["/busybox", "id", "-u"])["stdout"] == "0\n"
