"""What is stored, when the disk fills, a file is damaged, or the node changes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.base import MIB, wait_for
from harness.chores import (
    MARKS,
    assert_marked,
    digest,
    make_volume,
    mount,
    push,
    read,
    read_pushed,
    write,
)
from harness.disks import rot
from harness.node import TINY_ONLY, Node
from harness.sandbox import Sandbox, call
from harness.space import filled, free_bytes
from harness.stored import checkpoints, export, import_archive, remove_checkpoint

ITEMS = "/state/depot/items"
BULK = "cat $(yes /root/mark 2>/dev/null | head -80) >/dev/shm/bulk"  # 16 MB of memory
FULL = (507, "disk_full")


def items(node):
    return set(node.probe.sh(f"ls {ITEMS}").split())


def is_tidy(node):
    return not node.probe.sh("cd /state/depot; ls -A work; ls -A trash")


def pause(node, box):
    """Returns the save's directory."""
    before = items(node)
    box.pause()
    (new,) = items(node) - before
    return f"{ITEMS}/{new}"


# Once builds have left a cache, a full disk drops that, and the save may fit after all.
@pytest.mark.first
def test_save_that_does_not_fit_leaves_its_sandbox_running_and_the_next_is_complete(node, client):
    with Sandbox(node) as box:
        box.output(f"{write(1, *MARKS)}; {BULK}")
        client.settle(busy=1)
        before = items(node)
        # There is room to begin, so the guest has been stopped by the time that the save fails.
        with filled(node, 266 * MIB):
            refused = box.call("POST", "/pause", {})
            assert refused.error == FULL
            assert "256 MiB must stay free" in refused.message
            assert (box.state(), items(node)) == ("running", before)
            assert_marked(box, 1)
            box.output(write(2, *MARKS))
        box.pause()
        box.resume()
        assert_marked(box, 2)
        assert box.output("md5sum </dev/shm/bulk").split()[0] == digest(1, 80)


def test_truncated_or_altered_snapshot_is_refused_by_name_until_it_is_mended(node):
    alter = "printf '????????' | dd of={0} bs=1 seek=100 conv=notrunc"
    covertly = alter + "; touch -r /state/kept {0}"

    def assert_refused(words, **fields):
        refused = box.call("POST", "/resume", fields)
        assert refused.error == (500, "damaged")
        assert words in refused.message
        assert box.state() == "paused"

    with Sandbox(node) as box:
        box.output(write(1, *MARKS))
        save = pause(node, box)
        for name, harm, words in [
            ("memory", "truncate -s 4096 {0}", "has 4096 bytes instead of"),
            ("memory", covertly, "does not match its checksum"),
            ("state", covertly, "does not match its checksum"),
            ("manifest", covertly, "does not match its checksum"),
        ]:
            path = f"{save}/{name}"
            node.probe.sh(f"cp -p {path} /state/kept; {harm.format(path)}")
            assert_refused(f'"{name}" {words}')
            node.probe.sh(f"mv /state/kept {path}")
        box.resume()
        assert_marked(box, 1)
        node.probe.sh(alter.format(f"{pause(node, box)}/disk"))
        for from_disk in (False, True):
            assert_refused('"disk" was changed after it was stored', from_disk=from_disk)


@pytest.mark.slow
def test_children_outlive_their_parents_and_all_goes_with_the_last(node, client):
    before = items(node)
    with Sandbox(node) as parent:
        parent.output(write(1, *MARKS))
        parent.checkpoint(name="parent")
    with Sandbox(node, template="parent") as child:
        remove_checkpoint(client, "parent")
        child.pause()
        (grandchild,) = child.fork()
    with grandchild:
        wait_for(lambda: items(node) == before and is_tidy(node), "the parents to be deleted")
        grandchild.pause()
        node.probe.sh("sync; echo 3 >/proc/sys/vm/drop_caches")
        grandchild.resume()
        assert_marked(grandchild, 1)
    wait_for(lambda: items(node) == before and is_tidy(node), "the saves to be deleted")


@pytest.mark.slow
@pytest.mark.parametrize("late", [False, True], ids=["streaming", "stored"])
@pytest.mark.parametrize("victim", ["kiln-depot", "kiln-broker", "kiln-vmm"])
def test_death_in_the_middle_of_a_pause_leaves_one_sandbox_or_none(node, client, victim, late):
    before = items(node)
    count = f"set -- {ITEMS}/*/manifest; [ -e $1 ] && [ $# -gt {len(before)} ]"
    seen = (
        count if late else f"{{ set -- /state/depot/work/*/memory; [ -e $1 ]; }} || {{ {count}; }}"
    )
    client.settle()
    warm = node.probe.pids("kiln-vmm")
    with Sandbox(node, template="ondemand") as box, ThreadPoolExecutor() as threads:
        box.output(f"{write(1, *MARKS)}; {BULK}")
        (pid,) = node.probe.pids(victim) - warm
        killing = threads.submit(node.probe.sh, f"until {seen}; do :; done; kill -KILL {pid} || :")
        answer = box.call("POST", "/pause", {})
        killing.result()

        def settled():
            info = box.call("GET")
            paused = info.status == 200 and info.json["state"] == "paused"
            known = info.status in (200, 404) and len(items(node) - before) == paused
            return known and is_tidy(node) and (info.json.get("state") or "gone")

        state = wait_for(settled, "the outcome")
        print(answer.status, state)
        assert state == "paused" or answer.status != 200
        assert state != "gone" or victim == "kiln-vmm"
        if state != "gone":
            box.resume()
            assert_marked(box, 1)
            box.pause()
            box.resume()
            assert_marked(box, 1)
    wait_for(lambda: items(node) == before and is_tidy(node), "the saves to be deleted")


@pytest.mark.slow
def test_archives_move_to_a_node_that_lacks_their_template(lab):
    with (
        Node(lab, TINY_ONLY + "  roomy: {from: tiny, disk: 21G}\n") as node,
        node.client() as client,
    ):
        make_volume(client, "project")
        push(client, "project", 7)
        with Sandbox(node, template="roomy", volumes=mount("project", "read-only")) as box:
            box.output(write(1, *MARKS))
            box.checkpoint(name="mark")
            box.output(write(2, *MARKS))
            box.pause()
            sandbox = export(client, "sandboxes", box.id)
        checkpoint = export(client, "checkpoints", "mark")
        volume = export(client, "volumes", "project")

    with Node(lab, TINY_ONLY + "storage: {quota: 1G}\n") as node:
        with node.client() as client:
            refused = import_archive(client, sandbox)
            assert refused.error == (507, "over_quota")
            assert "a disk of 21504 MiB" in refused.message
            wait_for(lambda: not items(node) and is_tidy(node), "the import to be deleted")
        node.config = TINY_ONLY + "  other: {from: tiny, disk: 21G}\nstorage: {quota: 1G}\n"
        node.down()
        node.up()
        with node.client() as client:
            for archive in (sandbox, checkpoint):
                import_archive(client, archive).ok(201)
            # The root is the node's own, byte for byte. The base was baked elsewhere.
            assert node.probe.sh("stat -c %h /state/templates/tiny/root.erofs") == "3\n"
            assert node.probe.sh(f"stat -c '%h %a' {ITEMS}/*/base") == "1 600\n" * 2
            with Sandbox.existing(node, box.id) as box:
                for _ in range(2):
                    box.resume()
                    assert_marked(box, 2)
                    assert digest(7) in box.output("md5sum /v/a")
                    box.pause()
            assert digest(1, len(MARKS)) in client.output(read(MARKS), template="mark")
            import_archive(client, volume).ok(201)
            assert read_pushed(client, "project") == digest(7, 2)


@pytest.mark.slow
def test_bytes_that_rot_under_the_file_system_are_never_served(lab):
    with Node(lab) as node:
        box = Sandbox(node)
        with box.client:
            box.output(f"{write(987654321, *MARKS)}; {write(1, '/root/sound')}")
            box.pause()
        node.down()
        rot(node.dir / "state.img", b"987654321\n" * 10)
        node.up()
        with Sandbox.existing(node, box.id) as box:
            refused = box.call("POST", "/resume", {})
            assert refused.error == (500, "damaged")
            assert '"memory" cannot be read' in refused.message
            box.resume(from_disk=True)
            assert_marked(box, 1, ["/root/sound"])
            rotten = box.sh("cat /root/mark")
            assert (rotten["stdout"], "I/O error" in rotten["stderr"]) == ("", True)


@pytest.fixture(scope="module")
def own(lab):
    """For tests that follow one another, and would disturb the shared node."""
    with Node(lab) as node:
        yield node


@pytest.mark.slow
def test_full_disk_refuses_new_work_harms_nothing_and_lets_things_be_deleted(own):
    node = own
    with node.client() as client, Sandbox(node) as box, Sandbox(node) as paused:
        for name in ("kept", "spare"):
            make_volume(client, name)
            box.checkpoint(name=name)
        push(client, "kept", 1)
        paused.output(write(1, *MARKS))
        paused.pause()
        archive = export(client, "volumes", "kept")
        box.output(f"{write(2, *MARKS)}; sync")
        with filled(node, 24 * MIB):
            wait_for(lambda: client.post(argv=["true"]).error == FULL, "runs to be refused")
            for refused in (
                call(client, "POST", "/v1/sandboxes", {"template": "tiny"}),
                call(client, "POST", "/v1/volumes", {"name": "more"}),
                box.call("POST", "/pause", {}),
                box.call("POST", "/checkpoints", {}),
            ):
                assert refused.error == FULL
                assert "state disk is full" in refused.message
            assert export(client, "volumes", "kept") == archive
            assert "No space" in node.probe.sh("cat /dev/zero >>/state/filler || sync")
            remove_checkpoint(client, "spare")
            call(client, "DELETE", "/v1/volumes/spare").ok(204)
        assert_marked(box, 2)
        paused.resume()
        assert_marked(paused, 1)
        assert [each["name"] for each in checkpoints(client)] == ["kept"]
        import_archive(client, archive, name="again").ok(201)
        for name in ("kept", "again"):
            assert read_pushed(client, name) == digest(1, 2)
            call(client, "DELETE", f"/v1/volumes/{name}").ok(204)
        remove_checkpoint(client, "kept")


@pytest.mark.slow
def test_deleting_frees_the_disk_without_a_sync(own):
    node = own
    with node.client() as client:
        make_volume(client, "bulk")
        client.output(
            "dd if=/dev/zero of=/v/file bs=1M count=32 status=none",
            volumes=mount("bulk", "writable"),
        )
        node.probe.sh("mount -o remount,commit=300 /state")
        before = free_bytes(node)
        call(client, "DELETE", "/v1/volumes/bulk").ok(204)
        wait_for(
            lambda: call(client, "GET", "/v1/storage").ok()["disk_free_bytes"] > before + 28 * MIB,
            "the space",
        )


@pytest.mark.slow
def test_saves_outlast_their_bake_and_their_volumes_generation(lab):
    with Node(lab) as node:
        with node.client() as client:
            make_volume(client, "project")
            push(client, "project", 7)
            box = Sandbox(node, volumes=mount("project", "read-only"))
            box.output(write(1, *MARKS))
            box.checkpoint(name="mark")
            box.output(write(2, *MARKS))
            save = pause(node, box)
            charged = call(client, "GET", "/v1/storage").ok()["tenants"][0]["paused"][
                "stored_bytes"
            ]
            push(client, "project", 8)
            box.client.close()
        nodes = node.probe.sh("stat -c %i /state/bakes/*/memory /state/templates/tiny/root.erofs")
        assert node.probe.sh(f"stat -c %i {save}/base {save}/root") == nodes

        node.config = TINY_ONLY.replace("warm: 2", "warm: 2, memory: 96M")
        node.down()
        node.up()
        wait_for(lambda: node.probe.sh(f"stat -c %h {save}/base") == "2\n", "the old bake to go")

        with node.client() as client:
            assert client.output(read(MARKS), template="mark").split()[0] == digest(1, len(MARKS))
            remove_checkpoint(client, "mark")
            # The second save is of a sandbox whose base and bay have lost all of their names.
            with Sandbox.existing(node, box.id) as box:
                for _ in range(2):
                    box.resume()
                    assert_marked(box, 2)
                    assert digest(7) in box.output("md5sum /v/a")
                    wait_for(lambda: is_tidy(node), "the deletion")
                    box.pause()
                again = call(client, "GET", "/v1/storage").ok()["tenants"][0]["paused"]
                assert again["stored_bytes"] < charged + 8 * MIB
