"""Building templates, through both SDKs as they come from PyPI and npm."""

import traceback
import uuid

import e2b
import pytest
from e2b import Sandbox, Template

from harness import oci
from harness.base import BOOT_DEADLINE_S, wait_for
from harness.node import Node
from harness.sdk import LIFE_S, pointed_at, run_javascript
from harness.templates import FOR_BUILDS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    opened = whole_internet.config.replace("egress:\n", 'egress:\n  build: ["*.test"]\n')
    with Node(lab, FOR_BUILDS + opened, memory="3G") as node:
        yield node


@pytest.fixture(scope="module", autouse=True)
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture
def name():
    name = f"sdk-{uuid.uuid4().hex[:8]}"
    yield name
    Template.delete(name)


def build(template, name, memory_mb=64, **options):
    """Returns the build and the lines of its log."""
    lines = []

    def note(entry):
        print(entry)
        lines.append(entry.message)

    return Template.build(template, name, memory_mb=memory_mb, on_build_logs=note, **options), lines


def output_in(template, script):
    with Sandbox.create(template, timeout=LIFE_S) as sandbox:
        return sandbox.commands.run(script).stdout.splitlines()


def test_each_kind_of_step_holds_and_is_cached(name, tmp_path):
    (tmp_path / "site/deep").mkdir(parents=True)
    (tmp_path / "site/deep/page.txt").write_text("served\n")
    (tmp_path / "site/left.out").write_text("")
    (tmp_path / "site/link.txt").symlink_to("nowhere")
    (tmp_path / "$tool").write_text("#!/bin/sh\necho tool\n")

    def template(last):
        return (
            Template(tmp_path)
            .from_base_image()
            .set_envs({"ODD": r"a\\b 'c' $(d)", "PATH": "/opt/tools:$PATH"})
            .copy("site/**/*.txt", "site")
            .copy("$tool", "/opt/tools/tool", user="root", mode=0o755)
            .run_cmd('echo "$(whoami) in $PWD"; echo drew $RANDOM$RANDOM$RANDOM | tee drawn')
            .set_user("worker")
            .set_workdir("/work")
            .run_cmd(f"echo {last} | tee last")
            .set_start_cmd("python3 -m http.server -d /tmp", e2b.wait_for_port(8000))
        )

    _, lines = build(template("one"), name, memory_mb=256)
    assert "user in /home/user" in lines
    script = """whoami; pwd; printenv ODD; tool; cat last
        echo served >/tmp/a; curl -s localhost:8000/a
        stat -c '%U %a' /opt/tools/tool"""
    expected = ["worker", "/work", r"a\\b 'c' $(d)", "tool", "one", "served", "root 755"]
    assert output_in(name, script) == expected

    with Sandbox.create(name, timeout=LIFE_S) as old:
        home = old.commands.run("cd; find site -printf '%P %y %u\n' | sort", user="user").stdout
        assert home == " d user\ndeep d user\ndeep/page.txt f user\nlink.txt l user\n"
        drawn = old.files.read("/home/user/drawn")
        assert drawn.strip() in lines

        _, lines = build(template("two"), name, memory_mb=256)
        assert "two" in lines and "user in /home/user" not in lines
        assert sum(line.startswith("Skipping upload") for line in lines) == 2
        assert old.files.read("/work/last") == "one\n"
    with Sandbox.create(name, timeout=LIFE_S) as new:
        assert new.files.read("/work/last") == "two\n"
        assert new.files.read("/home/user/drawn") == drawn


def test_skipping_the_cache_runs_a_step_again(name):
    def draws(**options):
        template = Template().from_template("tiny").run_cmd("cat /proc/sys/kernel/random/uuid >u")
        return output_in(f"{name}:{build(template, name, **options)[0].build_id}", "cat u")

    first = draws()
    assert draws() == first
    assert draws(skip_cache=True) != first


def test_failure_points_at_its_step_and_names_nothing(name):
    def failure(template):
        with pytest.raises(e2b.BuildException) as raised:
            build(template, name)
        assert not Template.exists(name)
        return str(raised.value), traceback.extract_tb(raised.tb)[-1].line

    template = Template().from_template("tiny")
    template.set_envs({"A": "b"})
    template.run_cmd("exit 7")
    template.run_cmd("true")
    message, line = failure(template)
    assert "7" in message and line == 'template.run_cmd("exit 7")'

    message, line = failure(Template().from_template("absent").set_envs({"A": "b"}))
    assert "absent" in message and "from_template" in line

    template = Template().from_template("tiny").set_envs({"A": "b"})
    message, line = failure(template.set_start_cmd("exit 9", "false"))
    assert "9" in message and "set_start_cmd" in line


def test_log_comes_while_a_step_runs(name, internet):
    gate, opened = internet.host(), []
    gate.http(lambda request: request.ok() if opened else request.reply(status=503))
    script = f"echo waiting; until wget -qO /dev/null http://{gate.name}; do sleep 1; done 2>&-"
    template = Template().from_template("tiny").run_cmd(f"{script}; echo through")
    started = Template.build_in_background(template, name, memory_mb=64)

    def lines(offset=0):
        status = Template.get_build_status(started, offset)
        assert status.status != "error", status.reason
        return [entry.message for entry in status.log_entries]

    wait_for(lambda: "waiting" in lines(), "the first line", BOOT_DEADLINE_S)
    assert Template.get_build_status(started).status == "building"
    assert not Template.exists(name)
    offset = lines().index("waiting") + 1
    opened.append(True)
    wait_for(lambda: Template.get_build_status(started).status == "ready", "it", BOOT_DEADLINE_S)
    assert "through" in lines(offset) and lines(offset) == lines()[offset:]


def test_dockerfile_and_registry_login(name, internet, node):
    registry = oci.Registry(internet, login=True)
    image = registry.push("team/app:1", oci.Image([oci.busybox_layer()], {"Env": ["FROM=image"]}))
    with pytest.raises(e2b.BuildException) as raised:
        build(Template().from_image(image, oci.USERNAME, "wrong password"), name)
    assert "wrong password" not in str(raised.value)

    _, lines = build(Template().from_image(image, oci.USERNAME, oci.PASSWORD), name)
    assert output_in(name, "whoami; echo $FROM") == ["user", "image"]
    records = node.probe.sh("cat /state/audit/log")
    assert name in records and oci.PASSWORD not in "\n".join([*lines, records, node.console()])

    dockerfile = f"FROM {oci.Registry(internet).push('app:1', oci.Image([oci.busybox_layer()]))}\n"
    dockerfile += "ARG WHO=world\nRUN echo hello $WHO from $(whoami) >/greeting\n"
    build(Template().from_dockerfile(dockerfile), name)
    assert output_in(name, "cat /greeting; pwd") == ["hello world from root", "/home/user"]


def test_javascript_sdk_builds(node):
    run_javascript(node, "templates.test.js", 2 * BOOT_DEADLINE_S)
