"""guest/builder/, with no VM. test_template_images.py has it in a sandbox."""

import gzip
import io
import json
import lzma
import os
import random
import stat
import struct
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from harness import certs, oci
from harness.base import GIB, MIB
from harness.builder import LocalBuilder, Problem, is_real_root
from harness.node import BUILD
from harness.oci import Image, Registry, directory, file, hard_link, symlink, tar

sys.path.append(str(BUILD.parent))
from guest.builder import linux, scaffold
from guest.builder.channel import Failure
from guest.builder.image import summary
from guest.builder.saved import SavedImage
from guest.builder.tar import open_archive
from guest.builder.unpack import unpack

NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
SEED = int(os.environ.get("KILN_TEST_SEED", 1))


@pytest.fixture
def builder(tmp_path):
    if not is_real_root() or "erofs" not in Path("/proc/filesystems").read_text():
        pytest.skip("it needs the machine's root, and erofs in its kernel")
    with LocalBuilder(tmp_path) as builder:
        yield builder


@pytest.fixture
def shell(builder):
    builder.load(oci.busybox_layer())
    return builder


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def apply(root, data, room=GIB):
    """Unpacks onto a plain directory."""
    root.mkdir(exist_ok=True)
    with open_archive(io.BytesIO(data), len(data), room) as archive:
        with linux.inside(str(root)):
            unpack(archive, whiteouts=True)
        assert archive.digest().startswith("sha256:")


def test_layers_keep_owners_modes_times_links_and_capabilities(builder):
    builder.load(
        tar(
            directory("./srv", uid=70, gid=71, mode=0o2750),
            file("srv/ping", "x", mode=0o4755, uid=7, xattrs={"security.capability": NET_RAW}),
            file("/srv/noted", "y", xattrs={"user.a": b"\xff\n\0", "com.apple.quarantine": b"1"}),
            hard_link("srv/twin", "srv/noted"),
            file("srv/módulo.py", "", mtime=1234567890.5, uid=3_000_000),
            oci.entry("srv/fifo", tarfile.FIFOTYPE),
            oci.entry("srv/null", tarfile.CHRTYPE, devmajor=1, devminor=3),
            symlink("lib", "/srv", uid=9),
        ),
        tar(file("lib/through", "z"), hard_link("later", "srv/ping")),
    )
    with builder.mounted() as root:
        srv, ping = root / "srv", (root / "srv/ping").stat()
        assert (srv.stat().st_mode, srv.stat().st_uid, srv.stat().st_gid) == (0o42750, 70, 71)
        assert (ping.st_mode, ping.st_uid, ping.st_mtime) == (0o104755, 7, oci.TIME)
        assert os.getxattr(root / "later", "security.capability") == NET_RAW
        assert (root / "later").samefile(srv / "ping")
        assert (srv / "twin").samefile(srv / "noted")
        assert os.getxattr(srv / "twin", "user.a") == b"\xff\n\0"
        module = (srv / "módulo.py").stat()
        assert (module.st_mtime, module.st_uid) == (1234567890.5, 3_000_000)
        assert stat.S_ISFIFO((srv / "fifo").stat().st_mode)
        assert (srv / "null").stat().st_rdev == os.makedev(1, 3)
        assert (os.readlink(root / "lib"), (root / "lib").lstat().st_uid) == ("/srv", 9)
        assert (srv / "through").read_text() == "z"


def test_whiteouts_hide_only_what_lower_layers_have(builder):
    lower = ["gone", "tree/a/b", "opaque/old", "opaque/sub/old", "again/old", "was-dir/x", "stays"]
    builder.load(
        tar(*map(file, [*lower, "was-file"])),
        tar(),
        tar(
            *map(file, [".wh.gone", ".wh.tree", "opaque/sub/new", "opaque/.wh..wh..opq"]),
            *map(file, ["again/new", ".wh.again", "was-dir", "nowhere/.wh.nothing"]),
            directory("was-file"),
        ),
    )
    assert len(builder.layers) == 2
    with builder.mounted() as root:
        assert names(root) == [
            *("again", "again/new", "opaque", "opaque/sub", "opaque/sub/new"),
            *("stays", "was-dir", "was-file"),
        ]
        assert (root / "was-dir").is_file() and (root / "was-file").is_dir()


@pytest.mark.parametrize(
    ("hostile", "problem"),
    [
        (file("../outside/new"), "leads out of the root"),
        (file("a/../../outside/new"), "leads out of the root"),
        (hard_link("stolen", "../outside/secret"), "leads out of the root"),
        (file(".wh..."), "names no file"),
        (symlink(".", "/"), "would replace the root"),
        (file("a/" * 257), "more than 256 deep"),
        (file("x", pax_headers={"comment": "x" * 2 * MIB}), "header of over 1 MiB"),
    ],
    ids=range(7),
)
def test_hostile_entry_fails(tmp_path, hostile, problem):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").touch()
    apply(tmp_path / "root", tar(file("a/../fine")))
    with pytest.raises(Failure, match=problem):
        apply(tmp_path / "root", tar(hostile))
    assert names(tmp_path) == ["outside", "outside/secret", "root", "root/fine"]


def test_links_lead_nowhere_but_the_root(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("kept")
    links = [symlink("up", "../outside"), symlink("far", str(tmp_path / "outside"))]
    apply(tmp_path / "root", tar(*links, *map(file, ["up/a", "far/b", "up/.wh.secret"])))
    assert names(tmp_path / "outside") == ["secret"]
    assert (tmp_path / "root/outside/a").exists()
    assert Path(f"{tmp_path}/root/{tmp_path}/outside/b").exists()


def test_nothing_is_imported_from_an_image(tmp_path):
    planted = Path(f"{tmp_path}/{os.path.dirname(os.__file__)}/planted.py")
    planted.parent.mkdir(parents=True)
    planted.touch()
    with linux.inside(str(tmp_path)):
        assert os.path.exists(os.path.dirname(os.__file__) + "/planted.py")
        with pytest.raises(ImportError):
            __import__("planted")


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_bomb_fails_before_it_is_written(tmp_path, compression):
    def layer(size):
        return oci.compress(file("zeros", size=size)[0].tobuf() + bytes(8 * MIB), compression)

    with pytest.raises(Failure, match="decompression bomb"):
        apply(tmp_path, layer(100 * GIB), room=1000 * GIB)
    with pytest.raises(Failure, match="more than the 4 MiB that the node's disk has room for"):
        apply(tmp_path, layer(5 * MIB), room=4 * MIB)
    assert names(tmp_path) == []
    apply(tmp_path, layer(5 * MIB))
    assert (tmp_path / "zeros").stat().st_size == 5 * MIB


def test_old_base_is_named_as_the_cause(tmp_path, monkeypatch):
    packed = oci.compress(tar(), "zstd")
    apply(tmp_path, packed)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failure, match="base has no zstd"):
        apply(tmp_path, packed)


def test_layer_may_reach_each_limit_and_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr("guest.builder.tar.ENTRIES_MAX", 3)
    for most, layer, problem in [
        (3, lambda count: tar(*(file(str(n)) for n in range(count))), "more than 3 entries"),
        (256, lambda depth: tar(file("a/" * (depth - 1) + "b")), "more than 256 deep"),
        # The record also has its length, its name and three separators.
        (MIB, lambda size: tar(file("x", pax_headers={"c": "x" * (size - 11)})), "over 1 MiB"),
    ]:
        apply(tmp_path, layer(most))
        with pytest.raises(Failure, match=problem):
            apply(tmp_path, layer(most + 1))


def test_archive_may_unpack_to_its_ratio_and_fill_its_room(monkeypatch):
    def read(data, room):
        with open_archive(io.BytesIO(data), 100, room) as archive:
            assert [entry.size for entry in archive.entries()] == [MIB]
            archive.digest()

    monkeypatch.setattr("guest.builder.tar.FREE_BYTES", 2 * MIB)
    most = tar(file("a", bytes(MIB))).ljust(2 * MIB + 200 * 100, b"\0")
    read(most, room=MIB)
    with pytest.raises(Failure, match="2 MiB plus 200 times as many"):
        read(most + b"\0", room=MIB)
    with pytest.raises(Failure, match="that the node's disk has room for"):
        read(most, room=MIB - 1)


def test_bomb_after_the_end_of_the_archive_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("guest.builder.tar.FREE_BYTES", MIB)
    apply(tmp_path, gzip.compress(tar() + bytes(MIB)))
    with pytest.raises(Failure, match="decompression bomb"):
        apply(tmp_path, gzip.compress(tar() + bytes(8 * MIB)))


def test_any_damage_gives_a_message_and_stays_inside(tmp_path):
    print(f"KILN_TEST_SEED={SEED}")
    dice = random.Random(SEED)
    entries = [directory("d"), file("d/f", "x" * 600, xattrs={"user.a": b"1"}), symlink("l", "..")]
    layer = tar(*entries, hard_link("l/h", "d/f"), file("d/.wh.f"))[: 9 * 512]
    failures = 0
    for _ in range(300):
        data = bytearray(layer)
        for _ in range(dice.randrange(4)):
            data[dice.randrange(len(data) // 512) * 512 + dice.randrange(180)] = dice.choice(
                b"./07x"
            )
        for at in range(0, len(data), 512):
            if data[at + 257 : at + 262] == b"ustar" and dice.random() < 0.95:
                data[at + 148 : at + 156] = b" " * 8
                data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
        packed = oci.compress(bytes(data), dice.choice(["", "gzip"]))
        try:
            apply(tmp_path / "root", packed[: dice.choice([None, dice.randrange(len(packed))])])
        except (Failure, OSError):
            failures += 1
    assert 50 < failures < 290
    assert os.listdir(tmp_path) == ["root"]


def chosen(tmp_path, data, reference=""):
    place = tmp_path / str(len(os.listdir(tmp_path)))
    place.mkdir()
    with open_archive(io.BytesIO(data), len(data), GIB) as archive:
        return SavedImage(archive, reference, str(place)).config["config"].get("User")


def test_image_is_chosen_from_an_archive_by_name_and_platform(tmp_path):
    one, two = (Image([tar(file("a"))], {"User": name}) for name in ("one", "two"))
    arm = Image([tar(file("b"))], architecture="arm64")
    several = oci.oci_archive({"1": [arm, one], "docker.io/library/app:latest": two})
    assert chosen(tmp_path, several, "app:1") == chosen(tmp_path, several, "1") == "one"
    assert chosen(tmp_path, gzip.compress(several), "app") == "two"
    assert (
        chosen(tmp_path, oci.docker_archive(tmp_path, two, "app:2").read_bytes(), "app:2") == "two"
    )
    for data, reference, problem in [
        (several, "", "several images, so name one: '1', 'docker.io/library/app:latest'"),
        (several, "other", "no image 'other', but '1'"),
        (oci.oci_archive({"1": [arm]}), "", "is for linux/arm64"),
        (oci.oci_archive({"1": Image([tar()] * 129)}), "", "129 layers, and the limit is 128"),
        (tar(file("bin/sh")), "", "`docker export` writes another format"),
        (b"not an archive" * 100, "", "not a tar archive"),
    ]:
        with pytest.raises(Failure, match=problem):
            chosen(tmp_path, data, reference)


def test_archives_documents_may_reach_each_limit_and_no_more(tmp_path):
    files = oci.layout({"1": Image([tar()], {"User": "one"})})
    index = files["index.json"]

    def padded(size):
        return {"index.json": index.ljust(size)}

    def nested(depth):
        blobs, top = {}, index
        for _ in range(depth):
            blobs["blobs/" + oci.digest(top).replace(":", "/")] = top
            top = json.dumps({"manifests": [{"digest": oci.digest(top)}]}).encode()
        return blobs | {"index.json": top}

    def repeated(count):
        # Besides the index, the image's manifest and its configuration.
        empty = [{"digest": "sha256:empty"}] * (count - 3)
        top = json.dumps({"manifests": json.loads(index)["manifests"] + empty}).encode()
        return {"blobs/sha256/empty": b"{}", "index.json": top}

    def archive(changes):
        changed = files | changes
        return tar(*map(file, changed, changed.values()))

    for most, change, problem in [
        (8 * MIB, padded, "longer than 8 MiB"),
        (4, nested, "nested more than 4 deep"),
        (1024, repeated, "more than 1024 manifests"),
    ]:
        assert chosen(tmp_path, archive(change(most))) == "one"
        with pytest.raises(Failure, match=problem):
            chosen(tmp_path, archive(change(most + 1)))


def test_any_json_in_an_archive_gives_a_message(tmp_path):
    print(f"KILN_TEST_SEED={SEED}")
    dice = random.Random(SEED)
    files = oci.layout({"1": [Image([tar()], {"User": "one"})]})
    documents = [name for name, data in files.items() if data.startswith(b"{")]

    def spoil(value):
        if dice.random() < 0.1:
            return dice.choice([None, 1, "../x", [], [1], {}, [{}]])
        if isinstance(value, dict):
            return {key: spoil(each) for key, each in value.items()}
        return [spoil(each) for each in value] if isinstance(value, list) else value

    intact = 0
    for _ in range(200):
        name = dice.choice(documents)
        spoilt = files | {name: json.dumps(spoil(json.loads(files[name]))).encode()}
        with suppress(Failure):
            place = tmp_path / str(len(os.listdir(tmp_path)))
            place.mkdir()
            with open_archive(io.BytesIO(tar(*map(file, spoilt, spoilt.values()))), 1, GIB) as a:
                summary(SavedImage(a, "", str(place)).config)
            intact += 1
    assert 20 < intact < 190


def test_layer_that_is_not_what_its_digest_says_is_not_sent(builder):
    with pytest.raises(Problem, match="do not match its digest"):
        builder.load(tar(file("false")), diff_ids=[oci.digest(tar(file("true")))])
    assert builder.layers == []


def test_pull_with_a_login_an_own_ca_and_an_index(builder, internet, tmp_path_factory):
    authority = certs.new_authority(internet.directory, "/CN=own")
    registry = Registry(internet, login=True, authority=authority)
    wanted = Image([tar(file("a", "1")), tar(file("b", "2"))], {"Env": ["A=1"]}, compression="zstd")
    name = registry.push("app:1", [Image([tar(file("arm"))], architecture="arm64"), wanted])
    name = name.replace(registry.host.name, registry.host.address)
    good = {"username": oci.USERNAME, "password": oci.PASSWORD, "ca": authority.cert.read_text()}
    assert builder.pull(name, **good)["env"] == ["A=1"]
    with builder.mounted() as root:
        assert names(root) == ["a", "b"]
    with LocalBuilder(tmp_path_factory.mktemp("b")) as other, pytest.raises(Problem, match="auth"):
        other.pull(name, ca=good["ca"])
    for change, problem in [
        ({"ca": ""}, "give the registry's CA"),
        ({"password": "x"}, "password"),
    ]:
        with (
            LocalBuilder(tmp_path_factory.mktemp("b")) as other,
            pytest.raises(Problem, match=problem),
        ):
            other.pull(name, **good | change)


def test_run_leaves_only_its_own_changes(shell):
    before = len(shell.layers)
    said = shell.run(
        "cat /proc/1/comm /dev/null; cat /etc/hosts >/dev/null; sleep 999 & echo e >&2"
    )
    assert (said, len(shell.layers)) == ("sh\ne\n", before)
    shell.run("echo x >>/etc/hosts; mv /root /moved; rm /bin/ls; mkdir /new; echo >/dev/shm/x")
    with shell.mounted(top_only=True) as top:
        assert {"etc/hosts", "proc", "dev", "sys", "usr"}.isdisjoint(names(top))
    with shell.mounted() as root:
        assert sorted(os.listdir(root)) == ["bin", "etc", "moved", "new", "tmp"]
        assert not os.path.lexists(root / "bin/ls")


def test_run_has_its_user_directory_and_variables(shell):
    script = 'echo "$(id -u):$(id -G) $PWD $HOME $A" >/dev/stdout; touch own'
    assert (
        shell.run(script, user="nobody", cwd="/a/b", env={"A": "1"}) == "65534:65534 50 /a/b / 1\n"
    )
    assert shell.run("id -u; id -G", user="1234:staff") == "1234\n50\n"
    assert shell.run("pwd", cwd="") == "/root\n"
    login = ["/bin/bash", "-l", "-c", "echo $PATH"]
    assert shell.run("", argv=login, env={"PATH": "/opt:/bin"}) == "/opt:/bin\n"
    with pytest.raises(Problem, match="exited with code 127"):
        shell.run("", argv=["absent"])
    assert shell.output == "kiln: absent: No such file or directory\n"


def test_egress_ca_is_trusted_and_then_wiped(tmp_path):
    for each in ("sandbox", "image"):
        apply(tmp_path / each, tar(file(scaffold.BUNDLES[0], "public\n")))
    apply(tmp_path / "sandbox", tar(file(scaffold.CA_FILE, "egress\n")))
    with linux.inside(str(tmp_path / "sandbox")):
        parts = scaffold.Scaffold()
    with linux.inside(str(tmp_path / "image")):
        parts.put_up()
        bundle = Path(parts.variables["SSL_CERT_FILE"])
        assert bundle.read_bytes() == b"public\negress\n"
        os.symlink(scaffold.CA_FILE, "/etc/ssl/certs/kiln-egress.pem")
        os.symlink("kiln-egress.pem", "/etc/ssl/certs/0123abcd.0")
        parts.wipe_traces()
        assert bundle.read_bytes() == b"public\n"
        assert os.listdir("/etc/ssl/certs") == [bundle.name]
        assert not os.path.exists(scaffold.CA_FILE)


def test_copy_follows_dockers_rules(shell):
    context = gzip.compress(
        tar(
            *(file("a.txt", "a", uid=1000, mode=0o640), file(".b.txt"), file("[id].js")),
            *(file("d/e/f.py", "f"), symlink("d/link", "e"), symlink("via", "/d/e")),
        )
    )
    shell.copy(context, ["a.txt"], "/to/renamed")
    shell.copy(context, ["*.txt", "[id].js", "none*"], "glob/", cwd="/to", owner="nobody:staff")
    shell.copy(context, ["d"], "/to/tree", mode=0o750, owner="7")
    shell.copy(context, ["via", "**/f.py"], "/to/followed")
    shell.copy(context, ["a.txt"], "/to/tree")
    shell.copy(context, ["a.txt"], ".", cwd="")
    with shell.mounted() as root:
        to = root / "to"
        assert names(to) == [
            *("followed", "followed/f.py", "glob", "glob/.b.txt", "glob/[id].js", "glob/a.txt"),
            *("renamed", "tree", "tree/a.txt", "tree/e", "tree/e/f.py", "tree/link"),
        ]
        found = [(to / name).stat() for name in ("renamed", "glob/a.txt", "tree/e/f.py")]
        assert [(s.st_uid, s.st_gid, s.st_mode & 0o777, s.st_mtime) for s in found] == [
            (0, 0, 0o640, oci.TIME),
            (65534, 50, 0o640, oci.TIME),
            (7, 7, 0o750, oci.TIME),
        ]
        assert os.readlink(to / "tree/link") == "e"
        assert (root / "root/a.txt").read_text() == "a"


@pytest.mark.parametrize(
    ("sources", "more", "problem"),
    [
        (["../../etc/passwd"], {}, "'etc/passwd' is not among the files"),
        (["a", "b"], {}, "must end with a /"),
        (["a"], {"owner": "absent"}, 'no account named "absent"'),
    ],
)
def test_copy_says_what_is_wrong(builder, sources, more, problem):
    with pytest.raises(Problem, match=problem):
        builder.copy(tar(file("a"), file("b")), sources, "/to", **more)


def test_bytes_after_a_compressed_upload_are_not_taken_for_a_request(shell):
    shell.copy(lzma.compress(tar(file("a", "1"))) + b"junk" * MIB, ["a"], "/")
    assert shell.run("cat a") == "1"


def test_provisioning_installs_what_is_missing_and_adds_the_user(shell):
    shell.run("printf '#!/bin/sh\\necho apk \"$@\"' >/bin/apk; chmod +x /bin/apk; touch /bin/git")
    shell.ask("provision", env={})
    assert shell.output == "apk add --no-cache ca-certificates bash curl sudo\n"
    shell.ask("account", name="second", directories=[["/made", "user"]])
    assert shell.run("id; stat -c %U ~ /made; echo $HOME", user="second").split() == [
        *("uid=1001(second)", "gid=1001(second)", "groups=1001(second)"),
        *("second", "user", "/home/second"),
    ]
    assert shell.run("cat /etc/sudoers.d/user") == "user ALL=(ALL:ALL) NOPASSWD: ALL\n"
