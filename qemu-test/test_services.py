"""A template's services, in tiny's root."""

import shutil
from contextlib import ExitStack

import pytest

from harness.base import wait_for
from harness.node import BUILD, TINY_ONLY, Node
from harness.sandbox import Sandbox
from harness.templates import ADD_DEADLINE_S

HEAD = """\
format: 1
memory: 64M
cpus: 1
disk: 128M
user: root
cwd: /srv/app
env: {WHOSE: template}
rehearse: [["true"]]
"""
# Each notes the host name that it starts under, and a number that it draws.
NOTE = "echo $(hostname) $WHOSE $(cat /proc/sys/kernel/random/uuid)"
SERVED = f"""\
services:
  - run: [sh, -c, "{NOTE} >>early; httpd -p 8000"]
    ready: [wget, -qO-, "http://127.0.0.1:8000/early"]
  - run: [sh, -c, "{NOTE} >>late; echo $$ >pid; while echo tick; do echo >>ticks; sleep 0.2; done"]
    ready: [test, -s, ticks]
    start: clone
    restart: true
"""


def add(node, directory, name, services):
    shutil.copytree(BUILD / "deps/template-tiny", directory / name)
    (directory / name / "template.yaml").write_text(HEAD + services)
    words = ("template", "add", name, "--from", directory / name)
    return node.lab.cli(*words, env=node.variables(), timeout=ADD_DEADLINE_S)


@pytest.fixture
def served(node, tmp_path):
    done = add(node, tmp_path, "served", SERVED)
    assert done.returncode == 0, done.stderr
    yield "served"
    node.lab.cli("template", "rm", "served", "--shared", env=node.variables(), check=True)


def starts(box, name):
    """By way of the first service, which has left a daemon."""
    answer = box.call("GET", f"/ports/8000/{name}")
    assert answer.status == 200, answer.body
    return [line.split() for line in answer.body.decode().splitlines()]


def wait_for_a_tick(box):
    box.output("cd /srv/app; : >ticks; until [ -s ticks ]; do usleep 50000; done")


def test_a_snapshot_holds_one_service_and_each_clone_starts_the_other(node, client, served):
    with Sandbox(node, template=served) as box:
        ((early,), (late,)) = starts(box, "early"), starts(box, "late")
        assert early[0] != box.id and late[0] == box.id
        assert box.output("pwd", user="root") == "/srv/app\n"
        assert box.call("GET", "/processes").ok()["processes"] == []
        wait_for(lambda: "tick\n" in box.messages(), "its output to reach the log")

    seen = client.output("wget -qO- 127.0.0.1:8000/early; cat late", template=served).splitlines()
    assert seen[0].split() == early and seen[1].split()[2] != late[2]


@pytest.mark.slow
def test_services_go_on_after_a_save_and_start_again_after_a_boot(node, served):
    fields = {"cwd": "/tmp", "env": {"WHOSE": "sandbox"}, "timeout_ms": 600_000}
    with ExitStack() as stack:
        box = stack.enter_context(Sandbox(node, template=served, **fields))
        before = starts(box, "early"), starts(box, "late")
        box.pause()
        box.resume()
        copy = stack.enter_context(box.fork()[0])
        for each in box, copy:
            wait_for_a_tick(each)
            assert (starts(each, "early"), starts(each, "late")) == before

        for boots in 1, 2:
            box.pause(disk_only=True)
            box.resume()
            wait_for_a_tick(box)
            for name in "early", "late":
                assert [line[:2] for line in starts(box, name)[1:]] == [
                    [box.id, "template"]
                ] * boots

        box.output("kill -9 $(cat /srv/app/pid)")
        wait_for(lambda: len(starts(box, "late")) == 4, "the restart")
        assert any("is started again" in text for text in box.messages())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "words"),
    [
        ('run: [sh, -c, "echo no $((1 + 1)) >&2; exit 3"]', "status 3; its last output: no 2"),
        (
            'run: [sh, -c, "echo at $((1 + 1)); sleep 99"], ready: ["false"], timeout: 3s',
            "was not ready in 3 s; its last output: at 2",
        ),
        ('run: [absent], ready: ["false"], start: clone', "absent: No such file"),
    ],
    ids=["fails", "never-ready", "fails-in-a-clone"],
)
def test_a_service_that_does_not_get_ready_fails_the_template(node, tmp_path, service, words):
    done = add(node, tmp_path, "unserved", f"services: [{{{service}}}]")
    assert done.returncode == 1 and words in done.stderr, done.stderr


@pytest.mark.slow
def test_with_no_snapshot_each_sandbox_starts_them_all(lab):
    with Node(lab) as node:
        node.probe.sh(
            "cd /state/templates; cp -a tiny cold\n"
            f"cat >cold/template.yaml <<'EOF'\n{HEAD}{SERVED}EOF\nsync"
        )
        node.down()
        node.config = TINY_ONLY + "  cold: {snapshot: false}\n"
        node.up()
        with Sandbox(node, template="cold") as box:
            assert [line[0] for line in starts(box, "early") + starts(box, "late")] == [box.id] * 2
