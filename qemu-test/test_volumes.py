"""Volumes that are mounted in runs and in long-lived sandboxes."""

import secrets
from contextlib import ExitStack

import pytest

from harness import tree
from harness.base import GIB, MIB, wait_for
from harness.sandbox import Sandbox, call

# Root does all that it can to change the volume on /v, and says which ways worked.
TAMPER = """
device=$(awk '$2 == "/v" { print $1 }' /proc/mounts)
set +e
exec 2>/dev/null
blockdev --setrw $device
mount -o remount,rw /v
echo changed >/v/file && sync /v/file && echo file
dd if=/dev/urandom of=$device bs=4096 seek=30000 count=1 conv=fsync && echo device
true
"""
# With no write-back, only the sandbox's end can bring a write to the disk.
LAZY = "echo 0 >/proc/sys/vm/dirty_writeback_centisecs; "


@pytest.fixture
def make(node):
    """Makes volumes, which are gone after the test."""
    names = []
    with node.client() as client:

        def make(size_bytes=128 * MIB):
            fields = {"name": f"v-{secrets.token_hex(4)}", "size_bytes": size_bytes}
            names.append(call(client, "POST", "/v1/volumes", fields).ok(201)["name"])
            return names[-1]

        yield make
        for name in names:
            call(client, "DELETE", f"/v1/volumes/{name}").ok(204)


def on(name, mode="writable", path="/v"):
    return [{"name": name, "path": path, "mode": mode}]


def push(client, name, text):
    return tree.push(client, name, tree.file("file", text.encode()))


def test_writes_are_kept_after_a_run_and_a_kill_and_there_is_one_writer(node, client, make):
    name = make()
    client.settle()
    first = client.sh("ls -A /v; echo run >/v/log", volumes=on(name), user="user")
    assert (first["exit_code"], first["stdout"], first["start"]) == (0, "", "warm")

    with Sandbox(node, volumes=on(name)) as box:
        refused = client.post(argv=["true"], volumes=on(name))
        assert refused.error == (409, "conflict")
        assert box.id in refused.message
        assert call(client, "DELETE", f"/v1/volumes/{name}").error == (409, "conflict")
        box.output(LAZY + "echo box >>/v/log", user="root")
    assert client.output("cat /v/log", volumes=on(name, "read-only")) == "run\nbox\n"


def test_reader_keeps_its_generation_and_root_cannot_change_it(node, client, make):
    name = make()
    generation = push(client, name, "one").ok()["generation"]
    volumes = on(name, "read-only") + on(name, "layered", "/home/user/a/b")
    with Sandbox(node, volumes=volumes) as box:
        assert box.info["volumes"][0]["generation"] == generation
        push(client, name, "two").ok()
        assert box.output(TAMPER, user="root") == ""
        script = "cd /home/user/a; : >own; echo +layer >>b/file; cat /v/file b/file; ls $0/upper"
        layered = box.exec(argv=["sh", "-ec", script, "/run/kiln-layers/1"], user="user")
        assert (layered["stdout"], layered["stderr"]) == ("oneone+layer\nfile\n", "")
    control = client.sh(f"cat /v/file; {TAMPER}", volumes=on(name), user="root")
    assert control["stdout"] == "twofile\ndevice\n"


def test_bad_mounts_are_refused(client, make):
    name = make()
    assert client.post(argv=["true"], volumes=on("missing")).error == (404, "volume_not_found")
    for volumes, words in [
        (on(name, path="/proc/v"), "needs /proc"),
        (on(name) + on(name, "read-only", "/w"), "only once"),
        (on(name, path="/etc/passwd/v"), "/etc/passwd is not a directory"),
    ]:
        refused = client.post(argv=["true"], volumes=volumes)
        assert refused.status == 400
        assert words in refused.message


@pytest.mark.slow
def test_reader_of_a_live_volume_sees_what_was_synced_and_cannot_change_it(node, client, make):
    name = make()
    with Sandbox(node, volumes=on(name)) as writer:
        writer.output("printf one >/v/file; sync /v/file; exec 3>/v/orphan; rm /v/orphan; sync")
        seen = client.sh(f"cat /v/file; {TAMPER}", volumes=on(name, "read-only"), user="root")
        assert seen["stdout"] == "one"


@pytest.mark.slow
def test_writes_of_a_run_that_times_out_and_of_a_sandbox_that_expires_are_kept(node, client, make):
    name = make()
    script = LAZY + "echo run >/v/log; echo written; sleep 100"
    late = client.sh(script, volumes=on(name), user="root", timeout_ms=10_000)
    assert (late["timed_out"], late["stdout"]) == (True, "written\n")
    with Sandbox(node, volumes=on(name)) as box:
        box.output(LAZY + "echo box >>/v/log", user="root")
        box.call("POST", "/timeout", {"timeout_ms": 1000})
        wait_for(lambda: box.call("GET").status == 404, "the sandbox to expire")
    assert client.output("cat /v/log", volumes=on(name)) == "run\nbox\n"


@pytest.mark.slow
def test_writes_of_a_run_whose_client_leaves_are_kept(node, client, make):
    name = make()
    with node.client() as leaver:
        shell = leaver.shell(volumes=on(name), user="root")
        assert shell.ask(LAZY + "echo left >/v/log; echo written") == "written"
        assert client.post(argv=["true"], volumes=on(name)).error == (409, "conflict")
    client.settle()
    assert client.output("cat /v/log", volumes=on(name)) == "left\n"


@pytest.mark.slow
def test_what_was_synced_outlives_a_vmm_that_dies_in_the_middle_of_writing(node, client, make):
    name = make()
    client.settle()
    with Sandbox(node, volumes=on(name)) as box:
        box.output("seq 50000 >/v/synced; sync /v/synced; mkdir /v/d")
        box.output("while :; do for i in $(seq 99); do seq 999 >/v/d/$i; done; done >&- 2>&- &")
        wait_for(lambda: box.sh("test -e /v/d/99")["exit_code"] == 0, "the writing to be under way")
        holders = "grep -l '^lock:.*FLOCK' /proc/[0-9]*/fdinfo/* 2>/dev/null | cut -d/ -f3"
        (vmm,) = {int(pid) for pid in node.probe.sh(holders).split()} & node.probe.pids("kiln-vmm")
        node.probe.sh(f"kill -KILL {vmm}")
        wait_for(lambda: box.call("GET").status == 404, "the sandbox to end")
    check = "seq 50000 | cmp - /v/synced; find /v -type f | xargs cat >/dev/null"
    client.output(check, volumes=on(name, "read-only"))
    client.output(check + "; rm -r /v/d", volumes=on(name))


@pytest.mark.slow
def test_many_sandboxes_share_one_and_each_layer_is_thrown_away(node, client, make):
    name = make()
    push(client, name, "shared").ok()
    with ExitStack() as stack:
        modes = ["layered", "read-only"] * 3
        boxes = [stack.enter_context(Sandbox(node, volumes=on(name, mode))) for mode in modes]
        for box in boxes[::2]:
            box.output(f"printf {box.id} >>/v/file")
        for box, mode in zip(boxes, modes, strict=True):
            assert box.output("cat /v/file") == "shared" + box.id * (mode == "layered")
    assert client.output("cat /v/file", volumes=on(name, "layered")) == "shared"


@pytest.mark.slow
@pytest.mark.parametrize("disk_only", [True, False])
def test_paused_sandbox_keeps_its_volumes_and_stays_the_writer(node, client, make, disk_only):
    project, state = make(), make()
    push(client, project, "one").ok()
    with Sandbox(node, volumes=on(project, "layered", "/l") + on(state)) as box:
        box.output("printf +layer >>/l/file; printf before >/v/log")
        box.pause(disk_only=disk_only)
        push(client, project, "two").ok()
        refused = client.post(argv=["true"], volumes=on(state))
        assert f"paused sandbox {box.id}" in refused.message
        assert tree.pull(client, state)[0]["log"]["data"] == b"before"
        box.resume()
        script = "printf +after >>/v/log; cat /l/file /run/kiln-layers/0/lower/file"
        assert box.output(script) == "one+layerone"
    assert client.output("cat /v/log", volumes=on(state)) == "before+after"


@pytest.mark.slow
def test_volume_that_a_guest_has_wrecked_is_refused_by_name_and_harms_no_other(node, client, make):
    wrecked, sound = make(), make()
    with Sandbox(node, volumes=on(wrecked) + on(sound, path="/w")) as box:
        # Frozen, ext4 does not write its superblock again.
        wreck = "fsfreeze --freeze /v; dd if=/dev/zero of=/dev/vdb bs=4096 count=1 conv=fsync"
        box.output(f"{LAZY} echo kept >/w/log; {wreck} 2>/dev/null", user="root")
    for refused in [
        *(client.post(argv=["true"], volumes=on(wrecked, m)) for m in ("writable", "layered")),
        call(client, "POST", "/v1/sandboxes", {"template": "tiny", "volumes": on(wrecked)}),
        call(client, "GET", f"/v1/volumes/{wrecked}/tree"),
        push(client, wrecked, ""),
    ]:
        assert refused.error == (500, "damaged")
        assert f"the volume {wrecked} " in refused.message
    assert client.output("cat /w/log", volumes=on(sound, path="/w")) == "kept\n"


@pytest.mark.slow
def test_run_fails_if_its_volume_gave_up_and_the_rest_can_still_be_used(client, make):
    name = make(129 * MIB)  # ext4 leaves the last MiB out, so each mount tries to grow
    push(client, name, "old").ok()
    script = "mkdir /v/lost; echo test >/sys/fs/ext4/vdb/trigger_fs_error"
    failed = client.post(argv=["sh", "-ec", script], volumes=on(name), user="root")
    assert failed.error == (502, "sandbox_failed")
    assert f"write out the volume {name}" in failed.message
    client.output("printf +new >>/v/file", volumes=on(name))
    assert client.output("cat /v/file", volumes=on(name, "read-only")) == "old+new"


@pytest.mark.slow
def test_all_bays_work_and_volumes_have_their_size(client, make):
    sizes = [129 * MIB, 10 * GIB, 40 * GIB] + [128 * MIB] * 5
    volumes = [on(make(size), path=f"/v/{i}")[0] for i, size in enumerate(sizes)]
    script = "for v in /v/*; do echo $v >$v/name; stat -fc %b $v; done"
    blocks = client.output(script, volumes=volumes, timeout_ms=60_000).split()
    for size, count in zip(sizes, blocks, strict=True):
        assert 0.95 * size - 24 * MIB < int(count) * 4096 < size
    assert client.output("cat /v/*/name", volumes=volumes).split() == [v["path"] for v in volumes]


@pytest.mark.slow
def test_deleting_files_gives_the_node_its_space_back(client, make):
    name = make()

    def stored_after(script):
        client.output(script, volumes=on(name))
        client.output("true", volumes=on(name))
        return call(client, "GET", f"/v1/volumes/{name}").ok()["stored_bytes"]

    assert stored_after("head -c 32000000 /dev/zero >/v/big") > 30 * MIB
    assert stored_after("rm /v/big; sync") < 10 * MIB


@pytest.mark.slow
def test_account_user_can_use_all_modes_in_base(client, make):
    project, state = make(), make()
    push(client, project, "text").ok()
    volumes = on(project, "read-only", "/r") + on(project, "layered", "/l") + on(state)
    script = "id -un; cp /r/file /v/copy; mv /l/file /l/moved; cat /v/copy /l/moved"
    assert client.output(script, template="base", volumes=volumes) == "user\ntexttext"


@pytest.mark.slow
def test_memory_that_a_guest_frees_goes_back_to_the_node(node):
    """Linux reports nothing unless 128 MiB are free, so tiny never does."""

    def held_bytes():
        return max(node.probe.private_bytes(vmm)[1] for vmm in vmms)

    with Sandbox(node, template="base") as box:
        box.output("head -c 100000000 /dev/zero >/dev/shm/big")
        box.client.settle(busy=1)
        vmms = node.probe.pids("kiln-vmm")
        full = held_bytes()
        assert full > 90 * MIB
        box.output("rm /dev/shm/big")
        wait_for(lambda: held_bytes() < full - 32 * MIB, "free pages to go")
