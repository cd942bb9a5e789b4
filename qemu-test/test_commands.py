"""Commands in a long-lived sandbox, over /v1 and over E2B's Connect service."""

import base64
import json
import signal

import pytest

from harness.base import MIB, wait_for
from harness.client import chunk, joined
from harness.process import Events, attach, background, encoded, exec_stream, rpc, start
from harness.sandbox import Sandbox

# Children that a signal to the process group would miss, or that would ignore it.
FAMILY = "setsid sleep 7001 & (trap '' HUP; sleep 7001 &); echo up; sleep 7001"
SIZE = {"cols": 100, "rows": 30}


@pytest.fixture(scope="module")
def shared_box(node):
    with Sandbox(node, env={"FROM": "create"}) as box:
        yield box


@pytest.fixture
def box(shared_box):
    shared_box.reconnect()
    return shared_box


def sleepers(box, seconds=7001):
    return int(box.output(f"ps -o args | grep -c '^sleep {seconds}' || true"))


def listed(box):
    return {item["pid"]: item for item in box.call("GET", "/processes").ok()["processes"]}


def send_signal(box, pid, number=signal.SIGKILL):
    return box.call("POST", f"/processes/{pid}/signal", {"signal": number})


def test_exec_is_a_run_that_leaves_its_files_behind(box, client):
    fields = {
        "argv": ["sh", "-c", "cat in - >out; echo $FROM $A $$; echo e >&2; exit 3"],
        "files": {"in": "file "},
        "stdin": "input",
        "env": {"A": "request"},
        "cwd": "/tmp/made",
        "collect": ["out"],
    }
    result = box.exec(**fields)
    assert result.keys() - {"pid"} == client.run(**fields).keys()
    assert (result["exit_code"], result["stderr"], result["oom_killed"]) == (3, "e\n", False)
    assert result["stdout"] == f"create request {result['pid']}\n"
    assert result["files"] == {"out": "file input"}
    assert box.output("cat /tmp/made/out") == "file input"


def test_command_inherits_nothing_of_the_agents(box):
    script = """
        ulimit -n; umask; cat /proc/self/oom_score_adj; cut -d' ' -f19 /proc/self/stat
        ls /proc/self/fd
    """
    assert box.exec(argv=["grep", "-cE", r"^Sig(Blk|Ign):.0+$", "/proc/self/status"])["stdout"] == (
        "2\n"
    )
    assert box.output(script).split() == ["1024", "0022", "0", "0", "0", "1", "2", "3"]


def test_refusals_come_before_the_stream(box, client):
    unknown = {"argv": ["true"], "user": "absent"}
    answer = box.call("POST", "/exec", unknown, {"Accept": "application/x-ndjson"})
    assert answer.error == (400, "unknown_user")
    assert box.call("GET", "/processes/999999/output").error == (404, "missing")
    assert rpc(box, "SendSignal", process={"pid": 999999}, signal="SIGNAL_SIGKILL").error == (
        404,
        "not_found",
    )
    as_absent = {"Authorization": "Basic " + encoded(b"absent:")}
    error = start(client, box, "true", as_absent).finish().trailer["error"]
    assert error["code"] == "unauthenticated"
    error = start(client, box, "pwd", config={"cwd": "/tmp/absent"}).finish().trailer["error"]
    assert error == {"code": "invalid_argument", "message": "cwd '/tmp/absent' does not exist"}
    assert start(client, box, "pwd", config={"cwd": "/tmp"}).finish().output["stdout"] == b"/tmp\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_kill_ends_all_children(box, client, number):
    stream = exec_stream(client, box, argv=["sh", "-c", FAMILY])
    wait_for(lambda: sleepers(box) == 3, "the children to start")
    send_signal(box, stream.start["pid"], number).ok(204)
    assert list(stream)[-1]["signal"] == number
    if number == signal.SIGKILL:
        assert sleepers(box) == 0
    wait_for(lambda: sleepers(box) == 0, "the children to end")
    assert send_signal(box, stream.start["pid"]).error == (404, "missing")


def test_timeout_ends_all_children(box, client):
    events = start(client, box, FAMILY, {"Connect-Timeout-Ms": "1000"})
    result = box.sh(FAMILY, timeout_ms=1000, files={"kept": "x"}, collect=["kept"])
    assert (result["timed_out"], result["signal"], result["files"]) == (True, 9, {})
    assert events.finish().trailer["error"]["code"] == "deadline_exceeded"
    assert sleepers(box) == 0
    assert len(box.output("ls -d /sys/fs/cgroup/commands/*/").split()) == 1


def test_background_child_neither_holds_the_call_nor_dies(box):
    """It writes more than a pipe holds, after the call and the call's timeout have passed."""
    script = """
        (read -r _ <gate; dd if=/dev/zero bs=100K count=1 status=none && echo late &&
            exec sleep 7002) &
        echo early
    """
    box.output("mkfifo gate")
    result = box.sh(script, timeout_ms=2000)
    assert (result["stdout"], result["timed_out"]) == ("early\n", False)
    assert result["pid"] not in listed(box)
    box.output("sleep 2; echo >gate")
    wait_for(lambda: sleepers(box, 7002) == 1, "the child to get past its writes")
    entries = box.call("GET", "/logs").ok()["entries"]
    assert "".join(e["text"] for e in entries if e["pid"] == result["pid"]).endswith("late\n")
    send_signal(box, result["pid"]).ok(204)
    assert sleepers(box, 7002) == 0


def test_character_split_between_writes_arrives_whole(box, client):
    stream = exec_stream(client, box, argv=["sh", "-c", r"printf 'a\342\202'; cat"])
    assert next(stream)["data"] == "a"
    stream.write({"base64": encoded(b"\xac\n")})
    assert stream.read_line() == "€"
    assert stream.finish()["exit_code"] == 0


def test_background_command_is_listed_fed_and_attached_to(box, client):
    pid = background(box, "echo first; cat; echo end >&2", tag="feeder", env={"A": "b"})
    item = listed(box)[pid]
    assert (item["tag"], item["env"], item["user"]) == ("feeder", {"A": "b"}, "root")
    twin = {"argv": ["true"], "tag": "feeder"}
    assert box.call("POST", "/exec", twin).error == (409, "exists")
    stream = attach(client, box, pid)
    assert stream.read_line() == "first"
    box.call("POST", f"/processes/{pid}/input", {"stdin": "second\n", "close": True}).ok(204)
    *events, result = stream
    assert (joined(events), joined(events, "stderr"), result["exit_code"]) == (
        "second\n",
        "end\n",
        0,
    )
    assert joined(list(attach(client, box, pid, "stdout_offset=6"))) == "second\n"
    assert box.exec(**twin)["exit_code"] == 0


def test_client_that_leaves_closes_the_input_and_kills_nothing(box, client, other):
    pid = exec_stream(client, box, argv=["sh", "-c", "cat; echo went on"]).start["pid"]
    client.close()
    *events, result = attach(other, box, pid)
    assert (joined(events), result["exit_code"]) == ("went on\n", 0)


def test_terminal_over_v1(box, client, other):
    script = """
        test -O $(tty) && echo $TERM $(stty size) >/dev/tty
        read -r _; stty size; exec cat
    """
    stream = exec_stream(client, box, argv=["sh", "-c", script], terminal=SIZE)
    assert stream.read_line() == "xterm-256color 30 100\r"
    client.socket.sendall(chunk(json.dumps({"resize": {"cols": 7, "rows": 5}}).encode() + b"\n"))
    assert (stream.ask(""), stream.read_line()) == ("\r", "5 7\r")
    client.close()
    assert list(attach(other, box, stream.start["pid"]))[-1]["signal"] == signal.SIGHUP
    whole = box.exec(argv=["seq", "5000"], terminal=SIZE)["stdout"]
    assert whole.split("\r\n") == [*map(str, range(1, 5001)), ""]


def test_terminal_over_connect(box, client):
    events = start(client, box, "read -r _; stty size; exec cat", pty={"size": SIZE}, tag="tty")
    which = {"tag": "tty"}
    events.pid()
    rpc(box, "Update", process=which, pty={"size": {"cols": 7, "rows": 5}}).ok()
    rpc(box, "SendInput", process=which, input={"pty": encoded(b"\nx\n")}).ok()
    events.until(b"5 7\r\nx\r\n", "pty")
    assert rpc(box, "CloseStdin", process=which).error == (400, "invalid_argument")
    rpc(box, "SendInput", process=which, input={"pty": encoded(b"\x03")}).ok()
    assert events.finish().end == {
        "exitCode": -1,
        "exited": False,
        "status": "signal: interrupt",
        "error": "signal: interrupt",
    }


def test_connect_gives_what_no_reader_was_given(box, client, other):
    script = "echo seen; read -r a; echo $a; touch /tmp/said; cat; exit 4"
    headers = {"Keepalive-Ping-Interval": "1"}
    first = start(client, box, script, headers, config={"envs": {"A": "b"}, "cwd": "/"})
    which = {"pid": first.pid()}
    first.until(b"seen\n")
    assert next(first) == {"keepalive": {}}
    client.close()
    config = {"cmd": "sh", "args": ["-c", script], "envs": {"A": "b"}, "cwd": "/"}
    assert which | {"config": config} in rpc(box, "List").ok()["processes"]
    rpc(box, "SendInput", process=which, input={"stdin": encoded(b"missed\n")}).ok()
    box.output("until test -e /tmp/said; do sleep 0.05; done")

    second = Events(other, box, "Connect", {"process": which})
    assert second.pid() == which["pid"]
    data = [{"data": {"input": {"stdin": encoded(text)}}} for text in (b"a", b"b")]
    messages = [{"start": {"process": which}}, data[0], {"keepalive": {}}, data[1]]
    assert list(Events(box.client, box, "StreamInput", *messages)) == [{}]
    rpc(box, "CloseStdin", process=which).ok()
    assert (second.finish().output["stdout"], second.trailer) == (b"missed\nab", {})
    assert (second.end["exitCode"], second.end["error"]) == (4, "exit status 4")
    third = Events(other, box, "Connect", {"process": which}).finish()
    assert (third.output["stdout"], third.end) == (b"", second.end)


def test_out_of_memory_kill_is_reported_as_one(lab, box, client):
    fits = box.exec(argv=["/tmp/fill", "4"], cwd="/tmp", files=lab.program("fill"))
    assert (fits["exit_code"], fits["oom_killed"]) == (0, False)
    hog = box.sh("/tmp/fill 128; exit $?")
    assert (hog["exit_code"], hog["oom_killed"]) == (137, True)
    assert not box.sh("kill -9 $$")["oom_killed"]
    end = start(client, box, "exec /tmp/fill 128").finish().end
    assert end["error"] == "signal: killed (out of memory)"
    warnings = [e for e in box.call("GET", "/logs").ok()["entries"] if e["kind"] == "warning"]
    assert any(e["pid"] == hog["pid"] and "out of memory" in e["text"] for e in warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "for i in $(seq 60); do (while :; do :; done) & done; echo up; wait",
        # A shell gives up when a fork fails, so each generation has its own.
        "b() { while :; do (b &); done; }; b 2>/dev/null & echo up; exec sleep 1000",
        "echo up; while :; do ./fill 128 2>/dev/null; done",
        "echo up; yes >&2",
    ],
    ids=["cpu", "forks", "memory", "output"],
)
def test_hog_leaves_the_agent_answering_and_able_to_kill(lab, node, client, script):
    with Sandbox(node) as box:
        pid = background(box, script, files=lab.program("fill"))
        assert box.exec(argv=["sleep", "3"])["timed_out"] is False
        assert any(e["pid"] == pid for e in box.call("GET", "/logs").ok()["entries"])
        box.call("GET", "/metrics").ok()
        listed(box)
        send_signal(box, pid).ok(204)
        assert list(attach(client, box, pid))[-1]["signal"] == 9
        assert len(box.output("ls -d /sys/fs/cgroup/commands/*/").split()) == 1


@pytest.mark.slow
def test_dead_reader_holds_up_no_other(box, client, other):
    """More is written than all the buffers on the way to the first reader hold."""
    pid = background(box, "read -r _; dd if=/dev/zero bs=1M count=24 status=none")
    dead = attach(client, box, pid, "output_encoding=base64")
    live = attach(other, box, pid, "output_encoding=base64")
    box.call("POST", f"/processes/{pid}/input", {"close": True}).ok(204)
    *events, result = live
    assert sum(len(base64.b64decode(event["data"])) for event in events) == 24 * MIB
    assert result["exit_code"] == 0
    assert list(dead)[-1]["code"] == "sandbox_busy"


@pytest.mark.slow
def test_kill_reaches_children_under_sudo(node):
    with Sandbox(node, template="base") as box:
        count = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^sleep$' || true"
        pid = background(box, "sudo setsid sleep 1000 & sudo sleep 1000")
        wait_for(lambda: box.output(count) == "2\n", "both to start")
        send_signal(box, pid).ok(204)
        assert box.output(count) == "0\n"
        assert box.output("test -O $(tty); id -un", terminal=SIZE) == "user\r\n"


@pytest.mark.last
def test_command_outlives_the_gateway_and_the_broker(node, probe):
    script = "i=0; until test -e stop; do echo $((i += 1)); sleep 0.05; done; echo end"
    with Sandbox(node) as box:
        events = start(box.client, box, script)
        pid = events.pid()
        events.until(b"1\n")
        probe.sh("kill -9 " + " ".join(map(str, probe.pids("kiln-gateway"))))
        probe.sh("kill -9 " + " ".join(map(str, probe.pids("kiln-broker"))))
        box.reconnect()
        wait_for(lambda: box.call("GET", "/processes").status == 200, "the broker to return")
        assert pid in listed(box)
        box.output("touch stop")
        resumed = Events(box.client, box, "Connect", {"process": {"pid": pid}}).finish()
        whole = joined(list(attach(box.client, box, pid)))
        *numbers, last = whole.split()
        assert (numbers, last) == ([str(i + 1) for i in range(len(numbers))], "end")
        assert whole.encode().endswith(resumed.output["stdout"])
        assert resumed.output["stdout"].endswith(b"end\n")
        assert resumed.end["exitCode"] == 0
