"""`kiln create`, `ls`, `exec`, `shell`, `cp`, `logs`, `timeout` and `kill`."""

import hashlib
import json
import os
import random
import select
import signal
import subprocess
import termios
from contextlib import contextmanager
from functools import partial

import pytest

from harness.base import DEADLINE_S, MIB
from harness.sandbox import Sandbox


@pytest.fixture(scope="module")
def variables(node):
    return node.variables()


@pytest.fixture(scope="module")
def box(node):
    with Sandbox(node, timeout_ms=3_600_000) as box:
        yield box


@pytest.fixture
def kiln(lab, variables, tmp_path):
    def kiln(*words, status=0, **options):
        done = lab.cli(*words, env=variables, cwd=tmp_path, **options)
        assert done.returncode == status, done.stderr
        return done

    return kiln


@pytest.fixture
def start(lab, variables, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return partial(lab.started, env=variables | {"TERM": "xterm"}, cwd=tmp_path, bufsize=0, **pipes)


@pytest.fixture
def on_terminal(start):
    """As a user's shell starts it. Gives the process, and the end that has the keys and screen."""

    @contextmanager
    def on_terminal(*words):
        screen, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (30, 100))
        usual = termios.tcgetattr(terminal)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        try:
            with start(*words, before=("setsid", "--ctty"), **streams) as process:
                yield process, screen
            assert termios.tcgetattr(terminal) == usual
        finally:
            os.close(screen)
            os.close(terminal)

    return on_terminal


def read_until(fd, mark):
    seen = b""
    while mark not in seen:
        assert select.select([fd], [], [], DEADLINE_S)[0], seen
        more = os.read(fd, 65536)
        assert more, seen
        seen += more
    return seen


def test_life_of_a_sandbox(lab, variables, kiln, start):
    label = "cli=a b&\x1b[2J"
    made = kiln("create", "-t", "tiny", "-e", "A=b", "-m", label, "--private", "--timeout", "1h")
    id_ = made.stdout.strip()
    assert made.stdout == id_ + "\n"
    try:
        (listed,) = json.loads(kiln("ls", "--json", "-t", "tiny", "-m", label).stdout)
        assert (listed["id"], listed["private"]) == (id_, True)
        assert kiln("ls", "-m", label).stdout.endswith("  cli=a b&\\x1b[2J\n")
        changed = json.loads(kiln("timeout", "--json", id_, "2h").stdout)
        assert changed["ends_at"] > listed["ends_at"]
        pid = int(kiln("exec", "-d", id_, "sh", "-c", r"printf '%s\033\n' $A").stdout)
        with start("logs", "--follow", id_) as logs:
            read_until(logs.stdout.fileno(), b" %d stdout  b\\x1b\n" % pid)
            assert "nonesuch" in kiln("kill", "nonesuch", id_, status=1).stderr
            assert logs.wait(DEADLINE_S) == 0
    finally:
        lab.cli("kill", id_, env=variables)
    assert "not found" in kiln("exec", id_, "true", status=125).stderr


def test_exec_has_the_streams_files_and_status_of_a_run(kiln, box, tmp_path):
    (tmp_path / "a").write_text("put")
    data = random.Random(1).randbytes(200_000)
    words = ("--cwd", "/tmp/exec", "--put", "a", "--get", "b", "sh", "-c")
    script = "cat; cp a b; echo err >&2; exit 42"
    done = kiln("exec", box.id, *words, script, input=data, text=False, status=42)
    assert (done.stdout, done.stderr, (tmp_path / "b").read_text()) == (data, b"err\n", "put")
    result = json.loads(kiln("exec", "--json", box.id, "cat", "/tmp/exec/b").stdout)
    assert (result["exit_code"], result["stdout"]) == (0, "put")


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_signal_ends_the_command_and_its_children(start, box, number):
    child = "(trap '' INT TERM; echo ready; exec sleep 4242) >&2 &"
    script = f"trap 'echo bye; exit' INT TERM; {child} wait"
    count = "ps -o args | grep -c '^sleep 4242' || true"
    with start("exec", box.id, "sh", "-c", script, stderr=subprocess.STDOUT) as process:
        read_until(process.stdout.fileno(), b"ready\n")
        assert box.output(f"until [ $({count}) = 1 ]; do :; done; echo runs") == "runs\n"
        process.send_signal(number)
        assert process.wait(DEADLINE_S) == -number
        assert process.stdout.read() == b"bye\n"
    assert box.output(count) == "0\n"


def test_shell_on_a_terminal(on_terminal, box):
    with on_terminal("shell", box.id) as (process, screen):
        read_until(screen, b"# ")
        os.write(screen, b"stty size\r")
        read_until(screen, b"30 100\r\n")
        termios.tcsetwinsize(screen, (40, 120))
        os.write(screen, b"sh -c 'stty size; exec sleep 1000'\r")
        read_until(screen, b"40 120\r\n")
        os.write(screen, b"\x03")
        read_until(screen, b"# ")
        os.write(screen, b"exit 7\r")
        assert process.wait(DEADLINE_S) == 7


@pytest.mark.slow
def test_shell_and_terminal_without_one_here(kiln, box):
    assert kiln("shell", box.id, input="echo $((6 * 7)); exit 3", status=3).stdout == "42\n"
    done = kiln("exec", "-t", box.id, "sh", "-c", "tty; wc -c", input="abc")
    assert "/dev/pts/" in done.stdout
    assert done.stdout.endswith("3\n")
    assert "--timeout" in kiln("exec", "--timeout", "1", box.id, "sleep", "99", status=124).stderr


def tree_of(top):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {p.relative_to(top): (p.lstat().st_mode, content(p)) for p in top.rglob("*")}


def test_tree_goes_in_and_comes_back(kiln, box, tmp_path):
    tree = tmp_path / "tree"
    (tree / "sub/empty").mkdir(0o700, parents=True)
    for name in ("sub/a b\n%41+é", os.fsdecode(b".\xff")):
        (tree / name).write_bytes(random.Random(1).randbytes(70_000))
        (tree / name).chmod(0o700)
    (tree / "none").touch(0o400)
    (tree / "link").symlink_to("../nowhere")

    totals = json.loads(kiln("cp", "--json", "tree", f"{box.id}:/tmp").stdout)
    assert totals == {"files": 3, "directories": 3, "links": 1, "bytes": 140_000}
    (tree / "link").unlink()
    (tree / "link").symlink_to("sub")
    kiln("cp", "tree/.", f"{box.id}:/tmp/tree")
    assert kiln("cp", f"{box.id}:/tmp/tree", "back").stderr == ""
    assert tree_of(tmp_path / "back") == tree_of(tree)


def test_cp_of_streams_shows_progress_on_a_terminal(kiln, on_terminal, box):
    kiln("cp", "-", f"{box.id}:new/\x1b", input="text")
    assert kiln("cp", f"{box.id}:~/new/\x1b", "-").stdout == "text"
    with on_terminal("cp", f"{box.id}:new", ".") as (process, screen):
        assert b"of new/\\x1b" in read_until(screen, b"copied 1 file, 4 B")
        assert process.wait(DEADLINE_S) == 0


@pytest.mark.slow
def test_large_file_needs_no_memory(start, box, tmp_path):
    data = random.Random(1).randbytes(MIB) * 48
    (tmp_path / "large").write_bytes(data)
    for words in (("large", f"{box.id}:/large"), (f"{box.id}:/large", "back")):
        with start("cp", *words, before=("prlimit", f"--as={16 * MIB}")) as process:
            assert process.wait(10 * DEADLINE_S) == 0
    back = (tmp_path / "back").read_bytes()
    assert hashlib.sha256(back).digest() == hashlib.sha256(data).digest()
