"""E2B's Python SDK and the commands, on two nodes behind HAProxy, of which one is killed."""

import json
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import CommandExitException, Sandbox, Template, Volume
from e2b.exceptions import ServiceBusyException

from harness.base import DEADLINE_S, MIB, wait_for
from harness.fleet import Fleet
from harness.sdk import LIFE_S, fetch, pointed_at
from harness.tunnel import Front

pytestmark = pytest.mark.slow

# Room for four sandboxes on each. One that waits for room waits for longer than a test would.
CONFIG = """\
default_template: tiny
pool: {memory: 330M, extra_warm: 0, queue_timeout: 50s}
templates: {tiny: {warm: 1}}
"""
ROOM = 4
OCTETS = {"Content-Type": "application/octet-stream"}


@pytest.fixture(scope="module")
def fleet(lab):
    with Fleet(lab, CONFIG) as fleet:
        yield fleet


@pytest.fixture
def tunnel(lab, fleet):
    with pointed_at(Front(lab, fleet.env)) as tunnel:
        yield tunnel
        print(tunnel.log())
        for sandbox_id in fleet.cli("ls", "-q").stdout.split():
            fleet.cli("kill", sandbox_id, check=True)


def create(template="tiny", node=None, **options):
    headers = {"Kiln-Node": node} if node else None
    return Sandbox.create(template, timeout=LIFE_S, headers=headers, **options)


def node_of(sandbox):
    return sandbox.sandbox_id[:3]


def output(sandbox, script):
    return sandbox.commands.run(script, user="root").stdout


def await_create_on(name):
    def lands_there():
        with create() as sandbox:
            return node_of(sandbox) == name

    wait_for(lands_there, f"a create on {name}")


def all_pages(paginator):
    items = []
    while paginator.has_next:
        items += paginator.next_items()
    return items


def test_creates_fill_both_nodes_before_any_waits(fleet, tunnel):
    first = [create(node="ann") for _ in range(ROOM)]
    fleet.haproxy.await_room("bob")
    with fleet.nodes["ann"].client() as client:
        hasty = client.request("POST", "/v1/run", b'{"argv":["true"]}', {"Prefer": "no-queue"})
        assert hasty.error == (429, "pool_full")
        assert "would rather not wait" in hasty.message
    assert json.loads(fleet.cli("run", "--json", "--", "true").stdout)["sandbox_id"][:3] == "bob"
    second = [create() for _ in range(ROOM)]
    assert {node_of(sandbox) for sandbox in second} == {"bob"}
    newest_first = [sandbox.sandbox_id for sandbox in reversed(first + second)]
    assert [info.sandbox_id for info in all_pages(Sandbox.list(limit=3))] == newest_first

    def queues():
        states = {name: fleet.cli("status", "--json", "--node", name) for name in fleet.nodes}
        return [name for name, state in states.items() if json.loads(state.stdout)["queued"]]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(create)
        (name,) = wait_for(queues, "the create to wait")
        (first if name == "ann" else second)[0].kill()
        assert node_of(waiting.result(DEADLINE_S)) == name


def test_later_calls_find_their_node(fleet, tunnel):
    for name in fleet.nodes:
        sandbox = create(node=name)
        url = sandbox.upload_url("/tmp/f", user="root")
        assert fetch(url, OCTETS, bytes(2 * MIB))[0] == 200
        assert fetch(sandbox.download_url("/tmp/f", user="root")) == (200, bytes(2 * MIB))
        assert fetch(url.replace("=root", "=other"), OCTETS, b"x")[0] == 401
        sandbox.commands.run("mkdir /w; hostname >/w/i; httpd -p 80 -h /w", user="root")
        headers = {
            "Host": sandbox.get_host(80),
            "E2B-Traffic-Access-Token": sandbox.traffic_access_token,
        }
        assert tunnel.ask("GET", "/i", headers).body.decode().strip() == sandbox.sandbox_id

        command = ["forward", sandbox.sandbox_id, "0:80"]
        with fleet.lab.started(*command, env=fleet.env, stdout=subprocess.PIPE) as forward:
            assert select.select([forward.stdout], [], [], DEADLINE_S)[0]
            port = int(forward.stdout.readline().split()[0].rsplit(b":", 1)[1])
            with socket.create_connection(("127.0.0.1", port), DEADLINE_S) as connection:
                connection.sendall(b"GET /i HTTP/1.0\r\n\r\n")
                assert sandbox.sandbox_id.encode() in connection.makefile("rb").read()
        copied = fleet.cli("cp", f"{sandbox.sandbox_id}:/w/i", "-")
        assert copied.stdout.strip() == sandbox.sandbox_id, copied.stderr


def test_what_is_stored_leads_a_create_to_its_node(fleet, tunnel):
    for name in fleet.nodes:
        source = create(node=name)
        output(source, f"echo {name} >/word")
        source.create_snapshot(name="saved")
        source.kill()
        for _ in range(2):
            with create("saved") as clone:
                assert (node_of(clone), output(clone, "cat /word")) == (name, f"{name}\n")
    assert len({info.snapshot_id for info in all_pages(Sandbox.list_snapshots(limit=1))}) == 2
    assert Sandbox.delete_snapshot("saved")
    assert fleet.cli("checkpoint", "ls", "-q", check=True).stdout == ""

    fleet.cli("volume", "create", "data", "--node", "bob", check=True)
    assert "(conflict)" in fleet.cli("volume", "create", "data", "--node", "ann").stderr
    (listed,) = Volume.list()
    Volume.connect(listed.volume_id).write_file("/note", "kept")
    for _ in range(2):
        with create(volume_mounts={"/data": "data"}) as sandbox:
            assert (node_of(sandbox), output(sandbox, "cat /data/note")) == ("bob", "kept")

    for word, headers in (("one", None), ("two", {"Kiln-Node": "bob"})):
        template = Template().from_template("tiny").set_envs({"WORD": word})
        Template.build(template, "app", memory_mb=64, headers=headers)
        for _ in range(2):
            with create("app") as sandbox:
                assert node_of(sandbox) == ("bob" if headers else "ann")
    versions = json.loads(fleet.cli("template", "ls", "--json", check=True).stdout)
    holders = [(version["name"], version["nodes"]) for version in versions]
    assert holders[:2] == [("app", ["bob"]), ("app", ["ann"])]
    assert ("tiny", ["ann", "bob"]) in holders

    keyed = {"X-API-Key": tunnel.ask("POST", "/v1/keys", tunnel.keyed, {"name": "n"}).json["key"]}
    paged, after = [], ""
    while after is not None:
        page = tunnel.ask("GET", f"/v1/templates?limit=1&after={after}", keyed).ok()
        paged, after = paged + page["templates"], page["next"]
    assert paged == versions
    assert [t["templateID"] for t in tunnel.ask("GET", "/v2/templates", keyed).ok()] == ["app"]


def test_a_sandbox_that_was_moved_is_found_by_its_id(fleet, tunnel, tmp_path):
    sandbox = create(node="ann")
    output(sandbox, "echo before >/word")
    sandbox.pause()
    fleet.cli("export", sandbox.sandbox_id, "-o", tmp_path / "saved", check=True)
    fleet.cli("kill", sandbox.sandbox_id, check=True)
    fleet.cli("import", tmp_path / "saved", "--node", "bob", check=True)
    assert output(Sandbox.connect(sandbox.sandbox_id), "cat /word") == "before\n"
    assert fleet.cli("exec", sandbox.sandbox_id, "--", "cat", "/word").stdout == "before\n"


def test_a_minted_key_works_on_both_until_it_is_revoked(fleet, tunnel):
    minted = tunnel.ask("POST", "/v1/keys", tunnel.keyed, {"name": "agent"}).ok(201)

    def runs():
        headers = [{"X-API-Key": minted["key"], "Kiln-Node": name} for name in fleet.nodes]
        return [tunnel.ask("POST", "/v1/run", h, {"argv": ["true"]}).status for h in headers]

    assert runs() == [200, 200]
    assert tunnel.ask("DELETE", f"/v1/keys/{minted['id']}", tunnel.keyed).status == 204
    assert runs() == [401, 401]


def test_losing_a_node_loses_only_its_own_sandboxes(fleet, tunnel):
    lost, kept = create(node="ann"), create(node="bob")
    script = "until [ -e /go ]; do sleep 0.2; done; echo through"
    doomed, going = (
        s.commands.run(script, user="root", background=True, timeout=0) for s in (lost, kept)
    )
    await_create_on("ann")
    fleet.nodes["ann"].cut_power()

    for _ in range(3):
        with create() as sandbox:
            assert output(sandbox, "hostname") == f"{sandbox.sandbox_id}\n"
        assert not sandbox.is_running()
    assert fleet.cli("run", "--", "echo", "still").stdout == "still\n"
    kept.files.write("/go", "", user="root")
    assert going.wait().stdout == "through\n"
    with pytest.raises(Exception) as cut:
        doomed.wait()
    assert not isinstance(cut.value, CommandExitException)
    with pytest.raises(ServiceBusyException, match="no answer from ann"):
        lost.get_info()

    assert [info.sandbox_id for info in all_pages(Sandbox.list())] == [kept.sandbox_id]
    assert "answering without ann" in tunnel.log()
    listed = fleet.cli("ls", "-q")
    assert (listed.returncode, listed.stdout.split()) == (3, [kept.sandbox_id])
    assert "leaves out ann" in listed.stderr
    fleet.haproxy.await_room("bob")

    fleet.nodes["ann"].up()
    fleet.haproxy.await_room("ann", "bob")
    await_create_on("ann")
    assert not lost.is_running()
