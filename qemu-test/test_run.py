"""POST /v1/run: what each field does."""

import base64
import hashlib
import random
import re

import pytest

from harness.base import MIB
from harness.client import packed

ALL_BYTES = bytes(range(256))


def test_print_1_plus_1_in_a_warm_slot_of_the_default_template(client):
    client.settle()
    result = client.run(template=None, code="print(1+1)", language="python")
    timings = result.pop("timings")
    assert re.fullmatch("shared[a-z0-9]+", result.pop("sandbox_id"))
    assert result == {
        "template": "base",
        "start": "warm",
        "exit_code": 0,
        "signal": None,
        "timed_out": False,
        "oom_killed": False,
        "stdout": "2\n",
        "stderr": "",
        "truncated": False,
        "stdout_omitted_bytes": 0,
        "stderr_omitted_bytes": 0,
        "files": {},
        "collect_errors": [],
        "denied": [],
        "denied_omitted": 0,
        "unreachable": [],
    }
    assert set(timings) == {"queue_ms", "run_ms", "total_ms"}
    assert 0 <= timings["queue_ms"] < timings["total_ms"]
    assert 0 < timings["run_ms"] <= timings["total_ms"]


@pytest.mark.parametrize(
    ("template", "start"), [("tiny", "warm"), ("ondemand", "restore"), ("cold", "boot")]
)
def test_reply_says_how_the_sandbox_started(client, template, start):
    client.settle()
    result = client.sh("hostname", template=template)
    assert (result["template"], result["start"]) == (template, start)
    assert result["stdout"] == result["sandbox_id"] + "\n"


@pytest.mark.parametrize(
    ("template", "language", "code"),
    [
        ("base", "python", "import lib; print(lib.word, input())"),
        (
            "base",
            "javascript",
            "console.log(require('./lib.js'), require('fs').readFileSync(0, 'utf8').trim())",
        ),
        ("tiny", "sh", '. ./lib.sh; read -r line; echo "$word $line"'),
    ],
    ids=["python", "javascript", "sh"],
)
def test_code_imports_its_files_and_keeps_stdin(client, template, language, code):
    files = {"lib.py": "word = 'é'", "lib.js": "module.exports = 'é'", "lib.sh": "word=é"}
    result = client.run(template=template, language=language, code=code, files=files, stdin="in\n")
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "é in\n", "")


@pytest.mark.slow
def test_code_may_be_far_longer_than_an_argument(client):
    code = f"text = '{'x' * 3 * MIB}'\nprint(len(text))"
    assert client.run(template="base", language="python", code=code)["stdout"] == f"{3 * MIB}\n"


def test_arguments_meet_no_shell(client):
    words = ["a b", "", "$HOME", "*", "`id`;'\"\\", "line\nbreak", "日本語"]
    result = client.run(argv=["printf", "[%s]", *words])
    assert result["stdout"] == "".join(f"[{word}]" for word in words)


def test_exit_code_and_both_outputs(client):
    result = client.sh("echo out; echo err >&2; exit 255")
    assert (result["exit_code"], result["signal"]) == (255, None)
    assert (result["stdout"], result["stderr"]) == ("out\n", "err\n")


def test_death_by_signal(client):
    result = client.sh("kill -TERM $$")
    assert (result["exit_code"], result["signal"], result["timed_out"]) == (None, 15, False)


@pytest.mark.parametrize(("command", "code"), [("no-such-command", 127), ("/etc/passwd", 126)])
def test_command_that_cannot_run_is_named(client, command, code):
    result = client.run(argv=[command])
    assert result["exit_code"] == code
    assert command in result["stderr"]


def test_absent_stdin_is_empty_and_closed(client):
    assert client.output("wc -c") == "0\n"


def test_large_binary_stdin_arrives_whole(client):
    data = random.Random(1).randbytes(2 * MIB)
    assert client.output("md5sum", stdin=packed(data)).split()[0] == hashlib.md5(data).hexdigest()


def test_unread_stdin_does_not_hold_the_run_up(client):
    assert client.output("echo done", stdin="x" * 4 * MIB) == "done\n"


def test_env_adds_and_overrides(client):
    result = client.run(argv=["env"], env={"WORDS": "a b=c é", "EMPTY": "", "HOME": "/else"})
    lines = result["stdout"].splitlines()
    assert {"WORDS=a b=c é", "EMPTY=", "HOME=/else", "USER=root"} <= set(lines)
    assert "HOME=/root" not in lines


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "root /root"),
        ({"template": "base"}, "user /home/user"),
        ({"user": "user"}, "user /home/user"),
        ({"cwd": "/tmp"}, "root /tmp"),
    ],
)
def test_user_and_cwd(client, fields, expected):
    script = 'echo "$(id -un) $(pwd)"; stat -c %U given'
    lines = client.output(script, files={"given": ""}, **fields).splitlines()
    assert lines == [expected, expected.split()[0]]


def test_null_is_an_absent_field(client):
    names = "code language stdin env files collect timeout_ms max_output_bytes user cwd"
    assert client.output("pwd", **dict.fromkeys(names.split())) == "/root\n"


def test_files_go_in_and_come_back(client):
    files = {
        "plain.txt": "héllo\r\n",
        "empty": "",
        "new/parents/a b.bin": packed(ALL_BYTES),
        "/tmp/absolute": {"text": "there"},
    }
    result = client.run(argv=["true"], files=files, collect=list(files))
    assert result["files"] == files | {"/tmp/absolute": "there"}
    assert result["collect_errors"] == []


def test_files_have_their_modes(client):
    files = {"script": {"text": "#!/bin/sh\nstat -c %a script plain", "mode": 0o750}, "plain": ""}
    assert client.run(argv=["./script"], files=files)["stdout"] == "750\n644\n"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", {"a.txt"}),
        ("out", {"out/b.txt", "out/deep/c.txt", "out/deep/d.log"}),
        ("**/*.txt", {"a.txt", "out/b.txt", "out/deep/c.txt"}),
        ("/root/out/?.txt", {"/root/out/b.txt"}),
    ],
)
def test_collect_takes_directories_and_globs(client, pattern, expected):
    script = "mkdir -p out/deep; touch a.txt out/b.txt out/deep/c.txt out/deep/d.log; exit 1"
    assert set(client.sh(script, collect=[pattern])["files"]) == expected


def test_what_cannot_be_collected_is_named_and_spoils_nothing(client):
    script = f"echo good >good; mkfifo pipe; truncate -s {64 * MIB + 1} huge"
    result = client.sh(script, collect=["missing", "pipe", "huge", "good"])
    errors = {error["path"]: error["message"] for error in result["collect_errors"]}
    assert result["files"] == {"good": "good\n"}
    assert set(errors) == {"missing", "pipe", "huge"}
    assert "64 MiB" in errors["huge"]


def test_bytes_that_are_not_utf8_are_replaced_or_given_exactly(client):
    fields = {"stdin": packed(b"a\0\xff\xc3\xa9"), "argv": ["tee", "/dev/stderr"]}
    text = client.run(**fields)
    assert text["stdout"] == text["stderr"] == "a\0\ufffdé"
    exact = client.run(**fields | {"stdin": packed(ALL_BYTES)}, output_encoding="base64")
    assert base64.b64decode(exact["stdout"]) == base64.b64decode(exact["stderr"]) == ALL_BYTES
