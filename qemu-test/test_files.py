"""A long-lived sandbox's files, over /v1 and as the E2B SDKs ask for them."""

import base64
import gzip
import hashlib
import json
import os
import random
import time
from urllib.parse import quote, urlencode

import pytest

from harness.base import KIB, MIB, wait_for
from harness.client import chunk
from harness.sandbox import Sandbox, call

NAMES = ["a b", "line\nend", 'say "hi"', "100%", "a%20b", "c++", "grüße-日本", "back\\slash", "~x"]
FORM = {"Content-Type": "multipart/form-data; boundary=XyZ"}

# The agent may close one between the listing and the look at it.
AGENTS_FILES = "(ls -l /proc/1/fd 2>/dev/null || true)"


@pytest.fixture(scope="module")
def shared_box(node):
    with Sandbox(node) as box:
        yield box


@pytest.fixture
def box(shared_box):
    """A refused upload closes its connection."""
    shared_box.reconnect()
    return shared_box


@pytest.fixture
def top(box, request):
    path = f"/tmp/{request.node.originalname[5:25]}-{os.urandom(3).hex()}"
    box.call("POST", "/files/mkdir", {"path": path}).ok()
    return path


def put(box, path, data=b"x", **query):
    return box.call("PUT", "/files", data, path=path, **query).ok()


def get(box, path):
    answer = box.call("GET", "/files", path=path)
    assert answer.status == 200, answer.body
    return answer.body


def listing(box, path, depth=1):
    entries = box.call("GET", "/files/list", path=path, depth=depth).ok()["entries"]
    return [entry["path"].removeprefix(path + "/") for entry in entries]


def envd(box, method, body=b"", headers=None, **query):
    return call(box.client, method, "/files", body, box.envd_headers() | (headers or {}), **query)


def rpc(box, method, **fields):
    return call(box.client, "POST", f"/filesystem.Filesystem/{method}", fields, box.envd_headers())


def form(files, backslash="\\"):
    """Escaped as Node does it. httpx also doubles a backslash."""
    escapes = str.maketrans({'"': "%22", "\n": "%0A", "\r": "%0D", "\\": backslash})
    head = '--XyZ\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    parts = [
        head.format(name.translate(escapes)).encode() + data + b"\r\n"
        for name, data in files.items()
    ]
    return b"".join(parts) + b"--XyZ--\r\n"


def begin_upload(box, client, path, headers):
    client.send("PUT", f"{box.path}/files?path={quote(path)}", headers)


def test_entries_belong_to_the_named_account(box):
    entry = put(box, "new/deep/f", b"hello", user="user")
    assert entry | {"modified_at": ""} == {
        "name": "f",
        "path": "/home/user/new/deep/f",
        "type": "file",
        "size": 5,
        "mode": 0o644,
        "owner": "user",
        "group": "user",
        "modified_at": "",
    }
    assert box.call("GET", "/files/stat", path="~/new", user="user").ok()["owner"] == "user"
    assert box.call("GET", "/files/stat", path="~/new").error == (404, "missing")
    assert box.call("GET", "/files/stat", path="a", user="who").error == (400, "unknown_user")
    assert rpc(box, "MakeDir", path="/home/user/new").error == (409, "already_exists")
    assert rpc(box, "Stat", path="/home/user/new/deep/f/g").error == (404, "not_found")
    box.call("DELETE", "/files", path="new", user="user").ok(204)
    assert box.call("DELETE", "/files", path="new", user="user").error == (404, "missing")
    assert rpc(box, "Remove", path="/home/user/new").ok() == {}


def test_awkward_names_go_through_every_route(box, top):
    for label, backslash in (("js", "\\"), ("py", "\\\\")):
        files = {f"{top}/{label}/{name}": name.encode() for name in NAMES}
        written = envd(box, "POST", form(files, backslash), FORM).ok()
        assert [entry["path"] for entry in written] == list(files)
    assert listing(box, f"{top}/py") == sorted(NAMES, key=str.encode)
    for name in NAMES:
        path, moved = f"{top}/js/{name}", f"{top}/{name}/{name}"
        assert rpc(box, "Move", source=path, destination=moved).ok()["entry"]["name"] == name
        answer = envd(box, "GET", path=moved)
        assert answer.body == name.encode()
        assert answer.headers["Content-Disposition"].endswith("''" + quote(name))
    assert put(box, top.encode() + b"/\xff")["raw_name"] == {"base64": "/w=="}


def test_some_megabytes_in_each_encoding(box, top):
    data = random.Random(1).randbytes(MIB) + bytes(MIB)
    headers = {"Content-Encoding": "gzip", "X-Metadata-Who": "me"}
    (entry,) = envd(box, "POST", gzip.compress(data), headers, path=f"{top}/f").ok()
    assert entry == {"name": "f", "path": f"{top}/f", "type": "file", "metadata": {"who": "me"}}
    packed = envd(box, "GET", b"", {"Accept-Encoding": "gzip"}, path=f"{top}/f")
    assert gzip.decompress(packed.body) == data
    part = envd(box, "GET", b"", {"Range": "bytes=5-9"}, path=f"{top}/f")
    assert (part.status, part.body) == (206, data[5:10])

    begin_upload(box, box.client, f"{top}/f", {"Transfer-Encoding": "chunked"})
    box.client.socket.sendall(chunk(data[:7]) + chunk(data[7:MIB]) + chunk(b""))
    assert "metadata" not in box.client.receive().ok()
    assert get(box, f"{top}/f") == data[:MIB]


def test_stopped_reader_stalls_only_itself(node, box, top):
    box.output(f"truncate -s 200M {top}/big")
    with node.client() as reader:
        reader.send("GET", f"{box.path}/files?path={top}/big", {})
        response = reader.begin_response()
        position = f"cat /proc/1/fdinfo/$( {AGENTS_FILES} | awk '/big$/ {{ print $9 }}')"
        seen = [""]

        def stalled():
            seen.append(box.output(position))
            return seen[-1] == seen[-2]

        wait_for(stalled, "the agent to stop reading the file")
        put(box, f"{top}/small", b"served")
        assert get(box, f"{top}/small") == b"served"
        assert response.read(KIB) == bytes(KIB)


def test_full_disk_keeps_the_old_contents(box, top):
    put(box, f"{top}/old", b"precious")
    # All but a little of the disk, which takes no time and no room on the node.
    box.output(f"fallocate -l $(df -k / | awk 'NR == 2 {{ print $2 - $3 - 40000 }}')K {top}/fill")
    box.sh(f"i=0; while fallocate -l 1M {top}/fill$i; do i=$((i + 1)); done; rm {top}/fill0")
    try:
        before = listing(box, top)
        for path in ("old", "new/dir/file"):
            body = gzip.compress(bytes(4 * MIB))
            answer = envd(box, "POST", body, {"Content-Encoding": "gzip"}, path=f"{top}/{path}")
            assert answer.error == (507, 507), answer.body
            box.reconnect()
        command = {"argv": ["true"], "files": {f"{top}/brought": "x" * 2 * MIB}}
        assert box.call("POST", "/exec", command).error == (507, "no_space")
        assert (get(box, f"{top}/old"), listing(box, top)) == (b"precious", before)
    finally:
        box.reconnect()
        box.output(f"rm {top}/fill*")
    envd(box, "POST", body, {"Content-Encoding": "gzip"}, path=f"{top}/old").ok()


def test_abandoned_upload_leaves_nothing(node, box, top):
    def uploads():
        return box.output(AGENTS_FILES).count("(deleted)")

    put(box, f"{top}/old", b"precious")
    with node.client() as leaver:
        begin_upload(box, leaver, f"{top}/old", {"Content-Length": str(MIB)})
        leaver.socket.sendall(bytes(300 * KIB))
        wait_for(uploads, "the upload to begin")
        assert listing(box, top) == ["old"]
    wait_for(lambda: not uploads(), "the upload to be dropped")
    assert (get(box, f"{top}/old"), listing(box, top)) == (b"precious", ["old"])


def test_files_of_the_image_and_of_the_kernel(box, top):
    group = get(box, "/etc/group") + b"extra:x:7:\n"
    assert put(box, "/etc/group", group, user="user")["owner"] == "root"
    assert get(box, "/etc/group") == group
    assert get(box, "/proc/version").startswith(b"Linux")
    assert get(box, "/sys/class/net/lo/mtu") == b"65536\n"
    put(box, "/proc/sys/kernel/domainname", b"written")
    assert get(box, "/proc/sys/kernel/domainname") == b"written\n"
    assert (put(box, "/dev/null")["type"], get(box, "/dev/null")) == ("other", b"")
    box.output(f"mkfifo {top}/fifo; mkdir {top}/m; mount -t tmpfs t {top}/m; touch {top}/m/kept")
    assert "is a pipe" in box.call("GET", "/files", path=f"{top}/fifo").message
    assert "busy" in box.call("DELETE", "/files", path=top).message
    assert listing(box, f"{top}/m") == ["kept"]


def signed(box, path, operation, expiry):
    text = f"{path}:{operation}::{box.info['access_token']}:{expiry}"
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return {"path": path, "signature": "v1_" + digest, "signature_expiration": expiry}


def test_signed_url_opens_one_path_for_one_purpose(box, top):
    def use(method, body, query):
        box.reconnect()
        return call(
            box.client, method, "/files", body, FORM | {"Kiln-Caller": "anonymous"}, **query
        )

    path, later = f"{top}/a +%", int(time.time()) + 3600
    body = form({f"{top}/ignored": b"<script>"})
    assert use("POST", body, signed(box, path, "read", later)).status == 401
    assert use("POST", body, signed(box, path, "write", later)).ok()[0]["path"] == path
    answer = use("GET", b"", signed(box, path, "read", later))
    assert (answer.body, answer.headers["X-Content-Type-Options"]) == (b"<script>", "nosniff")
    assert use("GET", b"", signed(box, path, "read", later) | {"path": "/etc/passwd"}).status == 401
    assert use("GET", b"", signed(box, path, "read", 1)).status == 401
    assert use("GET", b"", {"path": path}).status in (401, 502)


def polled(box, watcher):
    events = rpc(box, "GetWatcherEvents", watcherId=watcher).ok()["events"]
    return [(event["type"].removeprefix("EVENT_TYPE_"), event["name"]) for event in events]


def test_watchers_see_an_upload_as_a_write(box, top):
    watcher = rpc(box, "CreateWatcher", path=top, recursive=True).ok()["watcherId"]
    put(box, f"{top}/f")
    assert polled(box, watcher) == [("CREATE", "f"), ("WRITE", "f")]
    envd(box, "POST", b"again", {"X-Metadata-K": "v"}, path=f"{top}/f").ok()
    assert polled(box, watcher) == [("WRITE", "f")]
    box.output(f"cd {top}; mkdir -p a/b; echo 1 >a/b/g")
    assert {("CREATE", "a/b/g"), ("WRITE", "a/b/g")} <= set(polled(box, watcher))
    box.output(f"cd {top}; mv a z; rm z/b/g; mv z {top}-out; touch {top}-out/b/unseen")
    assert polled(box, watcher) == [
        ("RENAME", "a"),
        ("CREATE", "z"),
        ("REMOVE", "z/b/g"),
        ("RENAME", "z"),
    ]
    assert rpc(box, "RemoveWatcher", watcherId=watcher).ok() == {}
    assert rpc(box, "GetWatcherEvents", watcherId=watcher).error == (404, "not_found")


def test_watch_streams_lines_until_its_directory_goes(node, box, top):
    with node.client() as watching:
        watching.send("GET", f"{box.path}/files/watch?{urlencode({'path': top})}", {})
        lines = watching.begin_response()
        assert json.loads(lines.readline()) == {"type": "start"}
        put(box, f"{top}/a\nb")
        box.call("DELETE", "/files", path=top).ok(204)
        *events, end = (json.loads(line) for line in lines)
    assert [(event["type"], event["name"]) for event in events] == [
        ("create", "a\nb"),
        ("write", "a\nb"),
        ("remove", "a\nb"),
        ("remove", "."),
    ]
    assert (end["type"], end["code"]) == ("error", "missing")


@pytest.mark.slow
def test_polled_watcher_outlives_the_gateway(box, top, probe):
    def serving():
        try:
            box.reconnect()
            return box.call("GET").status == 200
        except OSError:
            return False

    watcher = rpc(box, "CreateWatcher", path=top).ok()["watcherId"]
    put(box, f"{top}/before")
    old = probe.pid("kiln-gateway")
    probe.sh(f"kill -KILL {old}")
    wait_for(lambda: probe.pids("kiln-gateway") - {old} and serving(), "another gateway")
    assert polled(box, watcher) == [("CREATE", "before"), ("WRITE", "before")]
