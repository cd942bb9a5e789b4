"""`kiln template`, as a user types it."""

import base64
import json
import shutil
import signal
import subprocess

import pytest

from harness import certs, oci
from harness.base import DEADLINE_S, MIB
from harness.node import BUILD, Node
from harness.templates import ADD_DEADLINE_S, FOR_BUILDS

SMALL = ("--memory", "64M", "--disk", "128M")


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    egress = whole_internet.config.replace("egress:\n", 'egress:\n  build: ["*.test:5000"]\n')
    with Node(lab, FOR_BUILDS + egress, memory="3G") as node:
        yield node


@pytest.fixture
def kiln(lab, node, tmp_path):
    """It removes the templates that a test has made."""
    variables = node.variables()

    def kiln(*words, status=0, env=None, **options):
        options |= {"cwd": tmp_path, "timeout": ADD_DEADLINE_S}
        done = lab.cli(*words, env=variables | (env or {}), **options)
        print("$ kiln", *words, f"\n{done.stdout}{done.stderr}")
        assert done.returncode == status, done.stderr
        return done

    def made():
        listed = json.loads(lab.cli("template", "ls", "--json", env=variables).stdout)
        return {(each["name"], each["owner"]) for each in listed}

    before = made()
    yield kiln
    for name, owner in made() - before:
        kiln("template", "rm", name, *(["--shared"] if owner == "shared" else []))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class TestOnTheSharedNode:
    @pytest.fixture
    def node(self, shared_node):
        return shared_node

    def test_template_is_built_run_by_its_tag_and_removed(self, kiln, tmp_path):
        write(tmp_path, {"Dockerfile": 'ARG T\nFROM $T\nARG A\nENV B="$A \\$A"\nCMD ["sh"]\n'})
        arguments = ("--build-arg", "T=tiny", "--build-arg", "A=it's $5")
        version = kiln("template", "build", "quick:v1", *arguments, *SMALL).stdout.strip()
        assert kiln("run", "-t", "quick:v1", "--", "printenv", "B").stdout == "it's $5 $A\n"
        assert kiln("template", "ls", "quick", "-q").stdout.split() == [version]

        kiln("template", "show", "quick", status=1)
        kiln("template", "tag", version, "default")
        kiln("template", "untag", "quick", "v1")
        shown = json.loads(kiln("template", "show", "quick", "--json").stdout)
        assert (shown["tags"], shown["memory_bytes"]) == (["default"], 64 * MIB)
        kiln("template", "rm", "quick")
        assert "quick" in kiln("run", "-t", "quick", "--", "true", status=125).stderr


@pytest.mark.slow
def test_shipped_template_is_sent_once_shared_and_resized(kiln, tmp_path):
    shutil.copytree(BUILD / "deps/template-tiny", tmp_path / "shipped")
    shutil.copy(BUILD.parent / "guest/templates/tiny/template.yaml", tmp_path / "shipped")
    add = ("template", "add", "shipped", "--from", "shipped", "--warm", "0")
    first, again = kiln(*add), kiln(*add)
    assert "sending root.erofs" in first.stderr and "sending" not in again.stderr
    assert first.stdout == again.stdout
    assert "node's own" in kiln("template", "add", "tiny", "--from", "shipped", status=1).stderr

    kiln("template", "set", "shipped", "--cpus", "2", status=1)
    kiln("template", "set", "shipped", "--cpus", "2", "--shared")
    figures = kiln("bench", "-t", "shipped:default", "--samples", "1", "--parallel", "1", "--json")
    assert json.loads(figures.stdout)["series"]["run_restore"]["samples"] == 1
    box = kiln("create", "-t", "shipped:default").stdout.strip()
    row = kiln("template", "ls", "shipped").stdout.splitlines()[1].split()
    assert row[2:7] == ["shared", "2", "64M", "1G", "0"]
    kiln("template", "rm", "shipped", "--shared")
    assert kiln("exec", box, "nproc").stdout == "2\n"
    kiln("kill", box)


@pytest.mark.slow
def test_add_in_a_checkout_runs_make(kiln, lab, tmp_path):
    tiny = (BUILD / "deps/template-tiny/root.erofs", BUILD.parent / "guest/templates/tiny/*.yaml")
    recipe = "mkdir -p build/templates/big; cp {} {} build/templates/big".format(*tiny)
    write(tmp_path, {"Makefile": f"template-big:\n\t{recipe}\n", "guest/templates/big/files/f": ""})
    (tmp_path / "build/bin").mkdir(parents=True)
    program = shutil.copy(lab.kiln, tmp_path / "build/bin")
    wrong = kiln("template", "add", "bog", executable=program, status=1)
    assert "which are big" in wrong.stderr
    added = kiln("template", "add", "big", "--warm", "0", executable=program)
    assert added.stdout == kiln("template", "ls", "big", "-q").stdout


DOCKERFILE = """\
\ufeff# syntax=docker/dockerfile:1
from tiny
ARG PART=src
WORKDIR /app
COPY --chown=7:8 --chmod=750 $PART/*.sh lock* linked ./
COPY ["src", "a b/"]
RUN <<END cat >note && \\
    printf 'made\\033[2J\\n'
from $PART
END
RUN <<END
#!/bin/sh -e
ls "a b" >listing
END
LABEL what=test
ENTRYPOINT ["sh", "-c"]
CMD ["sleep 1; echo up >/tmp/up; exec sleep 1000"]
HEALTHCHECK --interval=1s CMD test -e /tmp/up
""".replace("\n", "\r\n")


@pytest.mark.slow
def test_dockerfile_copies_runs_starts_and_is_cached(kiln, tmp_path):
    files = {"Dockerfile": DOCKERFILE, ".dockerignore": "**/*.o\n", "real": "real\n"}
    write(tmp_path, files | {"src/$x.sh": "", "src/x.o": ""})
    (tmp_path / "linked").symlink_to("real")
    first = kiln("template", "build", "app", *SMALL)
    assert "\nmade" in first.stderr and "\033" not in first.stderr

    script = "stat -c '%n %u:%g %a' *.sh; cat linked note listing /tmp/up; pidof sleep | wc -w"
    run = kiln("run", "-t", "app", "--", "sh", "-c", script)
    assert run.stdout == "$x.sh 7:8 750\nreal\nfrom src\n$x.sh\nup\n1\n"

    (tmp_path / "real").touch()
    again = kiln("template", "build", "app")
    assert again.stdout == first.stdout
    assert "sending" not in again.stderr and "\nmade" not in again.stderr

    write(tmp_path, {"Dockerfile": DOCKERFILE + "\nRUN echo why; exit 3\n"})
    last = kiln("template", "build", "app", status=1).stderr.splitlines()[-1]
    assert last.startswith("kiln: Dockerfile, line 20: RUN echo why") and "3" in last
    assert kiln("template", "ls", "app", "-q").stdout == first.stdout


@pytest.mark.slow
def test_start_command_that_fails_can_be_left_out(kiln):
    build = ("template", "build", "tool", "-f", "-", *SMALL)
    text = "FROM tiny\nCMD echo usage; exit 2\n"
    failed = kiln(*build, input=text, status=1).stderr
    assert "usage" in failed and "standard input, line 2; --start replaces it" in failed
    kiln(*build, "--no-start", input=text)


@pytest.mark.slow
def test_ctrl_c_cancels_a_build_whose_log_streams(kiln, lab, node, tmp_path):
    write(tmp_path, {"Dockerfile": "FROM tiny\nRUN echo begun; sleep 1000\n"})
    words = ["template", "build", "endless", tmp_path, *SMALL]
    with lab.started(*words, env=node.variables(), stderr=subprocess.PIPE, text=True) as build:
        assert "begun\n" in build.stderr
        build.send_signal(signal.SIGINT)
        assert build.stderr.read() == "kiln: the build is cancelled\n"
        assert build.wait(DEADLINE_S) == -signal.SIGINT
    kiln("template", "show", "endless", status=1)


def image_with(text):
    layers = [oci.busybox_layer(), oci.tar(oci.file("srv/note", text))]
    return oci.Image(layers, {"WorkingDir": "/srv", "Cmd": ["false"]})


@pytest.mark.slow
def test_import_takes_a_layout_and_a_piped_archive(kiln, tmp_path):
    kiln("template", "import", "local:a", oci.write_layout(tmp_path, image_with("a")), *SMALL)
    saved = oci.compress(oci.docker_archive(tmp_path, image_with("b")).read_bytes(), "gzip")
    kiln("template", "import", "local:b", "-", *SMALL, input=saved, text=False)
    for tag in "ab":
        assert kiln("run", "-t", f"local:{tag}", "--", "cat", "note").stdout == tag


@pytest.mark.slow
def test_registry_takes_a_piped_password_or_dockers(kiln, internet, tmp_path):
    authority = certs.new_authority(tmp_path, "/CN=private")
    registry = oci.Registry(internet, login=True, authority=authority)
    image = registry.push("app:1", image_with("pulled"))
    options = ("--ca", authority.cert, *SMALL)
    words = ("template", "import", "pulled", image, "--username", oci.USERNAME, *options)
    assert "password" in kiln(*words, input="wrong\n", status=1).stderr
    assert oci.PASSWORD not in kiln(*words, input=oci.PASSWORD + "\n").stderr

    login = base64.b64encode(f"{oci.USERNAME}:{oci.PASSWORD}".encode()).decode()
    auths = json.dumps({"auths": {registry.name: {"auth": login}}})
    write(tmp_path, {"config.json": auths, "Dockerfile": f"FROM {image}\n"})
    kiln("template", "build", "derived", "--pull", *options, env={"DOCKER_CONFIG": str(tmp_path)})
    assert kiln("run", "-t", "derived", "--", "cat", "note").stdout == "pulled"
