"""A volume's contents: push and pull over /v1, and E2B's API through its Python SDK."""

import io
import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest

from harness.base import MIB
from harness.certs import issue
from harness.sandbox import Sandbox, call
from harness.sdk import ODD_NAMES, fetch, pointed_at
from harness.tree import file, line, pull, push, stream
from harness.tunnel import Tunnel

THEN_NS = 1_700_000_000_123_456_789


@pytest.fixture(scope="module")
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture
def made(node):
    fields = {"name": f"c-{secrets.token_hex(4)}", "size_bytes": 128 * MIB}
    with node.client() as client:
        volume = call(client, "POST", "/v1/volumes", fields).ok(201)
        yield volume
        call(client, "DELETE", f"/v1/volumes/{volume['id']}").ok(204)


@pytest.fixture
def name(made):
    return made["name"]


@pytest.fixture
def volume(tunnel, made):
    return e2b.Volume.connect(made["id"])


def texts(client, name):
    return {path: entry.get("data") for path, entry in pull(client, name)[0].items()}


def test_what_is_pushed_is_pulled_and_a_failed_push_changes_nothing(node, client, made, name):
    large = random.Random(1).randbytes(300_000)
    entries = [
        line(path="d", type="directory", mode=0o750, mtime_ns=THEN_NS),
        file(b"d/\xff\n", large, mode=0o755, mtime_ns=THEN_NS),
        line(path="link", type="symlink", target="/etc", mtime_ns=THEN_NS),
        file("gone/a", b""),
        line(path="gone", type="removed"),
    ]
    generation = push(client, name, *entries, generation=made["generation"]).ok()["generation"]
    assert generation > made["generation"]
    for body, query, error in [
        (stream(file("new", b"")), {"generation": made["generation"]}, (409, "conflict")),
        (file("new", b"a"), {}, (400, "invalid_request")),
        (stream(file("new", b""), file("link/passwd", b"")), {}, (400, "invalid_request")),
    ]:
        with node.client() as once:
            assert call(once, "PATCH", f"/v1/volumes/{name}/tree", body, **query).error == error

    found, end = pull(client, name)
    assert end["generation"] == generation
    assert {entry.pop("mtime_ns") for entry in found.values()} == {THEN_NS}
    assert found == {
        "d": {"type": "directory", "mode": 0o750},
        b"d/\xff\n": {"type": "file", "mode": 0o755, "size": len(large), "data": large},
        "link": {"type": "symlink", "target": "/etc"},
    }


def test_the_sdk_reaches_a_live_volume_and_no_link_leads_out(node, volume, client):
    volume.write_file("/d/a", "one", force=True)
    sandbox = e2b.Sandbox.create("tiny", volume_mounts={"/data": volume})
    with Sandbox.existing(node, sandbox.sandbox_id) as box:
        assert sandbox.get_info().volume_mounts == [{"name": volume.name, "path": "/data"}]
        script = """
            echo -n outside >/tmp/s; cd /data; ln -s /tmp absolute; ln -s ../tmp relative
            mkdir mounted; mount --bind /tmp mounted
            stat -c %u d/a; cat d/a absolute/s relative/s mounted/s
        """
        assert box.output(script, user="root") == "1000\none" + "outside" * 3
        for path in ("absolute/s", "relative/s", "../tmp/s"):
            with pytest.raises(e2b.VolumePathNotFoundException):
                volume.read_file(path)
            with pytest.raises(e2b.VolumePathNotFoundException):
                volume.remove(path)
        for use in (volume.read_file, volume.remove):
            with pytest.raises(e2b.VolumeException, match="has a mount there"):
                use("mounted/s")
        volume.make_dir("/tmp")
        volume.write_file("absolute/s", "inside")
        assert box.output("cat /tmp/s /data/tmp/s") == "outsideinside"
        found = texts(client, volume.name)
        assert {path for path in found if found[path]} == {"d/a", "tmp/s"}


def test_only_its_own_token_and_tenant_open_a_volume(node, tunnel, volume, tmp_path):
    def status(url, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return fetch(f"{url}/volumecontent/{volume.volume_id}/path?path=/", headers)[0]

    second = e2b.Volume.create(volume.name + "-2")
    assert [status(tunnel.url, token) for token in (None, "0", second.token)] == [401] * 3
    assert [e2b.Volume.destroy(second.volume_id) for _ in range(2)] == [True, False]
    assert fetch(f"{tunnel.url}/volumes", {"Authorization": f"Bearer {volume.token}"})[0] == 401

    stranger = issue(tmp_path, node.authority, "/O=elsewhere/OU=client/CN=a")
    with Tunnel(node, identity=stranger) as theirs, node.client(identity=stranger) as client:
        assert status(theirs.url, volume.token) == 404
        assert e2b.Volume.list(api_url=theirs.url, api_key=theirs.api_key) == []
        for known in (volume.volume_id, volume.name):
            path, mounts = f"/v1/volumes/{known}", [{"name": known, "path": "/v"}]
            for answer in (
                call(client, "GET", path),
                call(client, "GET", f"{path}/tree"),
                call(client, "DELETE", path),
                call(client, "POST", "/v1/sandboxes", {"template": "tiny", "volumes": mounts}),
                client.post(argv=["true"], volumes=mounts),
            ):
                assert answer.error == (404, "volume_not_found")
        assert push(client, volume.name).error == (404, "volume_not_found")
    assert volume.name in [each.name for each in e2b.Volume.list()]
    assert status(tunnel.url, volume.token) == 200


@pytest.mark.slow
def test_every_call_of_the_sdk_without_a_sandbox(volume):
    entry = volume.make_dir("/a/b", uid=7, gid=8, mode=0o700, force=True)
    assert (entry.name, entry.path, entry.type) == ("b", "/a/b", e2b.VolumeFileType.DIRECTORY)
    assert (entry.uid, entry.gid, entry.mode) == (7, 8, 0o700)
    with ThreadPoolExecutor(len(ODD_NAMES)) as pool:
        list(pool.map(lambda name: volume.write_file(f"/a/b/{name}", name), ODD_NAMES))
    assert [each.name for each in volume.list("/a", depth=2)] == ["b", *sorted(ODD_NAMES)]

    data = random.Random(2).randbytes(3 * MIB)
    assert volume.write_file("big", io.BytesIO(data)).size == len(data)
    with pytest.raises(e2b.VolumeException, match="exists"):
        volume.write_file("big", "", force=False)
    assert b"".join(volume.read_file("big", format="stream")) == data
    assert volume.update_metadata("big", uid=0, mode=0o400).gid == 1000
    volume.write_file("big", "")
    assert (volume.read_file("big"), volume.get_info("big").mode) == ("", 0o400)
    volume.remove("a")
    assert (volume.exists("a"), volume.exists("big")) == (False, True)


@pytest.mark.slow
def test_a_client_that_leaves_changes_nothing(node, client, name):
    push(client, name, file("f", b"old")).ok()
    with node.client() as leaver:
        body = stream(file("f", bytes(8 * MIB)))
        leaver.send("PATCH", f"/v1/volumes/{name}/tree", {"Content-Length": str(len(body) + 1)})
        leaver.socket.sendall(body)
    with Sandbox(node, volumes=[{"name": name, "path": "/v"}]) as box:
        with node.client() as leaver:
            target = f"/volumecontent/{name}/file?path=f&force=true"
            leaver.send("PUT", target, {"Content-Length": str(8 * MIB + 1)}, bytes(8 * MIB))
        with node.client() as refused:
            assert push(refused, name).error == (409, "conflict")
        assert box.output("ls -A /v; cat /v/f") == "f\nold"
    assert texts(client, name) == {"f": b"old"}


@pytest.mark.slow
def test_a_push_that_does_not_fit_changes_nothing_and_fits_once_it_grows(node, client, name):
    body = stream(file("f", bytes(140 * MIB)))
    with node.client() as once:
        assert call(once, "PATCH", f"/v1/volumes/{name}/tree", body).error == (507, "no_space")
    assert texts(client, name) == {}
    grown = call(client, "PATCH", f"/v1/volumes/{name}/tree", body, size_bytes=256 * MIB).ok()
    assert grown["size_bytes"] == 256 * MIB
    assert pull(client, name, contents=False)[0]["f"]["size"] == 140 * MIB


@pytest.mark.slow
def test_many_small_files(client, name):
    wanted = {f"d{i % 50}/f{i}": b"%d" % i for i in range(5000)}
    push(client, name, *(file(path, wanted[path]) for path in sorted(wanted))).ok()
    assert {path: data for path, data in texts(client, name).items() if data} == wanted
