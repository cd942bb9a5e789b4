"""`kiln volume`, `--volume`, `--project` and `kiln diff`."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.base import MIB


@pytest.fixture
def kiln(lab, node, tmp_path):
    """It removes the sandboxes and volumes that a test has made."""
    variables = node.variables() | {"PATH": os.environ["PATH"]}

    def kiln(*words, status=0):
        done = lab.cli(*words, env=variables, cwd=tmp_path, text=False)
        assert done.returncode == status, done.stderr
        return done

    def names(*command):
        return set(kiln(*command, "-q").stdout.decode().split())

    sandboxes, volumes = names("ls"), names("volume", "ls")
    yield kiln
    for sandbox in names("ls") - sandboxes:
        kiln("kill", sandbox)
    for volume in names("volume", "ls") - volumes:
        kiln("volume", "rm", volume)


def shell(directory, script):
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True)


def described(root):
    """Each file and link, with what a patch keeps of it."""
    return {
        str(path.relative_to(root)): (
            path.readlink()
            if path.is_symlink()
            else (path.read_bytes(), path.stat().st_mode & 0o100)
        )
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.fixture
def app(tmp_path):
    shell(
        tmp_path,
        r"""mkdir -p app/src app/old app/.git app/build; cd app
        printf 'build/\r\n' >.gitignore; echo token >.git/config; echo junk >build/junk
        echo one >src/a; echo two >src/b; echo three >old/c; ln -s src/a link""",
    )
    return tmp_path / "app"


def test_project_is_pushed_by_its_changes_and_gives_back_a_patch(kiln, app):
    made = kiln("create", "-t", "tiny", "--project", "app", "--layer")
    box = made.stdout.decode().strip()
    assert b"pushed 4 files (22 B), 2 directories and 1 link" in made.stderr

    shell(app, "cp -a . ../first; echo newer >src/a; rm src/b")
    script = "pwd; ls -A . src; cat link; touch x"
    run = kiln("run", "-t", "tiny", "--project", "app", "--", "sh", "-c", script, status=1)
    assert b"pushed 1 file (6 B), 0 directories and 0 links, and removed 1" in run.stderr
    assert run.stdout.split() == b"/project .: .gitignore link old src src: a newer".split()
    assert b"/project is read-only; `kiln run --project DIR --layer`" in run.stderr

    edit = r"""echo more >>src/a; chmod +x src/b; mv old moved; ln -sf /etc link
        printf '\0\1' >"$(printf 'odd\n\377')" """
    left_out = "mkdir build .git; touch build/x .git/config"
    seen = kiln("exec", box, "--", "sh", "-ec", f"cat src/*; {edit}; {left_out}")
    assert seen.stdout == b"one\ntwo\n"
    (app.parent / "patch").write_bytes(kiln("diff", box).stdout)
    shell(app.parent, f"rm -r first/.git first/build; cp -a first wanted; cd wanted; {edit}")
    shell(app.parent / "first", "git apply ../patch")
    assert described(app.parent / "first") == described(app.parent / "wanted")


def test_state_lasts_and_a_pull_stays_in_its_target(kiln, tmp_path):
    shell(tmp_path, "mkdir outside to; echo mine >outside/f; ln -s ../outside to/planted")
    kiln("volume", "create", "cli-state", "--size", "128M")
    script = r"""cd /state; mkdir planted; echo theirs | tee planted/f >"$(printf '..\n\033')"
        ln -s ../outside out; mkfifo pipe; touch tool; chmod 6755 tool"""
    kiln("run", "-t", "tiny", "--volume", "cli-state:/state", "--", "sh", "-ec", script)

    refused = kiln("volume", "pull", "cli-state", "to", status=1)
    assert b"planted here is a link" in refused.stderr
    assert b"leaving out pipe" in refused.stderr
    assert described(tmp_path / "outside") == {"f": (b"mine\n", 0)}
    assert (tmp_path / "to/..\n\033").read_bytes() == b"theirs\n"
    assert (tmp_path / "to/tool").stat().st_mode & 0o7100 == 0o100
    assert str((tmp_path / "to/out").readlink()) == "../outside"

    kiln("volume", "pull", "cli-state", "fresh")
    assert (tmp_path / "fresh/planted/f").read_bytes() == b"theirs\n"


@pytest.fixture
def makeable(app):
    rules = (
        "test: ; @id -un; cat private\nfix: ; sudo sh -c 'umask 77; mkdir by; echo root >by/f'\n"
    )
    (app / "Makefile").write_text(rules)
    shell(app, "umask 77; echo mine >private")
    return app


def test_make_runs_in_a_project(kiln, makeable):
    assert kiln("run", "--project", "app", "--", "make", "test").stdout == b"user\nmine\n"


@pytest.mark.slow
def test_patch_has_what_only_root_can_read(kiln, makeable):
    kiln("run", "--project", "app", "--diff", "patch", "--", "make", "fix")
    shell(makeable, "rm -r .git; git apply ../patch")
    assert (makeable / "by/f").read_text() == "root\n"


@pytest.mark.slow
def test_second_copy_does_not_follow_the_links_of_the_first(kiln, tmp_path):
    shell(tmp_path, "mkdir outside to; echo mine >outside/f")
    box = kiln("create", "-t", "tiny").stdout.decode().strip()
    links = f"mkdir /out; cd /out; ln -s {tmp_path}/outside d; ln -s ../outside/f f"
    files = "cd /out; rm d f; mkdir d; echo theirs | tee d/f >f"
    kiln("exec", box, "--", "sh", "-ec", links)
    kiln("cp", f"{box}:/out/.", "to")
    assert [(tmp_path / "to" / name).read_text() for name in ("d/f", "f")] == ["mine\n"] * 2

    kiln("exec", box, "--", "sh", "-ec", files)
    assert b"not replacing the link to/d" in kiln("cp", f"{box}:/out/.", "to", status=1).stderr
    assert (tmp_path / "to/f").read_text() == "theirs\n"
    assert described(tmp_path / "outside") == {"f": (b"mine\n", 0)}


@pytest.mark.slow
def test_layer_goes_with_a_pause_and_a_fork_after_its_volume_has_gone(kiln, app):
    box = kiln("create", "-t", "tiny", "--project", "app", "--layer").stdout.strip()
    kiln("exec", box, "--", "sh", "-c", "echo more >>src/a")
    patch = kiln("diff", box).stdout
    assert b"\n one\n+more\n" in patch
    kiln("pause", box)
    assert b"`kiln resume ID`" in kiln("diff", box, status=1).stderr
    kiln("volume", "rm", json.loads(kiln("ls", "--json").stdout)[0]["volumes"][0]["name"])
    copy = kiln("fork", box).stdout.strip()
    kiln("resume", box)
    assert [kiln("diff", each).stdout for each in (box, copy)] == [patch, patch]


@pytest.mark.slow
def test_run_hands_back_its_patch_and_leaves_no_sandbox(kiln, app):
    before = kiln("ls", "-q").stdout
    script = "rm -r src; mkdir src; echo new >src/b; exit 3"
    words = "run", "-t", "tiny", "--project", "app", "--diff", "patch", "--", "sh", "-c", script
    kiln(*words, status=3)
    assert kiln("ls", "-q").stdout == before
    shell(app, "rm -r .git; git apply ../patch")
    assert described(app / "src") == {"b": (b"new\n", 0)}


@pytest.mark.slow
def test_pushes_at_once_leave_one_whole_tree(kiln, tmp_path):
    shell(tmp_path, "mkdir a b; for n in 1 2 3; do echo a >a/a$n; echo b >b/b$n; done")
    kiln("volume", "create", "cli-race", "--size", "128M")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: kiln("volume", "push", "cli-race", name), "ab"))
    kiln("volume", "pull", "cli-race", "got")
    assert described(tmp_path / "got") in [described(tmp_path / name) for name in "ab"]

    generation = json.loads(kiln("volume", "ls", "--json").stdout)[0]["generation"]
    again = json.loads(kiln("volume", "push", "cli-race", "got", "--json").stdout)
    assert (again["files"], again["generation"]) == (0, generation)


@pytest.mark.slow
def test_project_outgrows_its_first_volume(kiln, app):
    words = "run", "-t", "tiny", "--project", "app", "--", "df", "-m", "."
    first, again = kiln(*words), kiln(*words)
    assert again.stderr == b""
    (app / "large").write_bytes(bytes(33 * MIB))
    sizes = [int(run.stdout.split()[-5]) for run in (first, kiln(*words))]
    assert sizes[0] <= 128 < sizes[1]


@pytest.mark.slow
def test_push_names_the_writer_and_a_full_volume_its_cure(kiln, app):
    kiln("volume", "create", "cli-small", "--size", "128M")
    box = kiln("create", "-t", "tiny", "--volume", "cli-small:/v").stdout.strip()
    assert box in kiln("volume", "push", "cli-small", "app", status=1).stderr
    kiln("kill", box)
    (app / "large").write_bytes(bytes(120 * MIB))
    assert b"--size 512" in kiln("volume", "push", "cli-small", "app", status=1).stderr
    kiln("volume", "push", "cli-small", "app", "--size", "512M")
