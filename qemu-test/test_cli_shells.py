"""Completion, by pressing Tab in real shells, and the man page as groff sets it."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import certs
from harness.base import DEADLINE_S
from harness.mock_nodes import MockNode

pytestmark = pytest.mark.slow

PROMPT = "ready>"
# The words that start it, and what sets its prompt.
SHELLS = {
    "bash": ("bash --norc", "PS1=rea''dy\\>"),
    "zsh": ("zsh -f", "bindkey -e; PS1=rea''dy\\>"),
    "fish": ("fish --private", "function fish_prompt; echo rea''dy\\>; end"),
}
COMPLETED = {
    "kiln vol": "kiln volume",
    "kiln volume pus": "kiln volume push",
    "kiln help volume pus": "kiln help volume push",
    "kiln create --ti": "kiln create --timeout",
    "kiln ls --prof": "kiln ls --profile",
    "kiln ls --profile pr": "kiln ls --profile prod",
    "kiln profile use pr": "kiln profile use prod",
    "kiln shell --profile prod ": "kiln shell --profile prod box1",
    "kiln kill --profile=prod box1 b": "kiln kill --profile=prod box1 box1",
    "~/own/kiln vol": "~/own/kiln volume",
    # Where kiln has nothing to offer, the shell offers files.
    "kiln policy check bo": "kiln policy check both.yaml",
    "kiln run --policy=bo": "kiln run --policy=both.yaml",
    "kiln approve --profile prod bo": "kiln approve --profile prod both.yaml",
    "kiln exec --profile prod box1 cat bo": "kiln exec --profile prod box1 cat both.yaml",
    "kiln run -- ls --ti": "kiln run -- ls --ti",
}


@pytest.fixture
def env(lab, tmp_path):
    """Its profile `prod` leads to a node with one sandbox whose id is fit for a command line."""
    authority = certs.new_authority(lab.root, "/CN=CA")
    identity = certs.issue(lab.root, authority)
    (tmp_path / "both.yaml").touch()
    (tmp_path / "own").symlink_to(lab.kiln.parent)
    env = lab.env | {"HOME": str(tmp_path), "TERM": "dumb"}
    env["PATH"] = f"{lab.kiln.parent}:{env['PATH']}"
    with MockNode(lab.root, authority, "ann") as node:
        node.says["GET /v1/sandboxes"] = 200, {"sandboxes": [{"id": "box1"}, {"id": "b; id"}]}
        files = {"KILN_CA": authority.cert, "KILN_CERT": identity.cert, "KILN_KEY": identity.key}
        url = f"127.0.0.1:{node.port}"
        lab.cli("profile", "save", "prod", "--url", url, env=env | files, check=True)
        yield env


def after_tab(shell, setup, env):
    """Types each line and Tab, and then has the shell write the line down instead of running it."""
    words, prompt = SHELLS[shell]
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}

    def enter(keys):
        os.write(ours, f"{keys}; echo fini''shed\r".encode())
        screen = b""
        while not re.search(f"finished.*{PROMPT}".encode(), screen, re.DOTALL):
            assert select.select([ours], [], [], DEADLINE_S)[0], screen
            screen += os.read(ours, 4096)

    command = ["setsid", "--ctty", *words.split()]
    with subprocess.Popen(command, env=env, cwd=env["HOME"], **streams) as process:
        try:
            enter(f"{prompt}; {setup}")
            for line in COMPLETED:
                enter(f"{line}\t\x01echo '\x05' >>lines")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    with open(f"{env['HOME']}/lines") as lines:
        return dict(zip(COMPLETED, map(str.strip, lines), strict=True))


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash", "source <(kiln completion bash)"),
        ("zsh", "source <(kiln completion zsh)"),
        ("zsh", "kiln completion zsh >_kiln; fpath=(~ $fpath); autoload compinit; compinit -u"),
        ("fish", "kiln completion fish | source"),
        ("fish", "kiln completion fish >kiln.fish; set -p fish_complete_path ~"),
    ],
    ids=["bash", "zsh", "zsh-installed", "fish", "fish-installed"],
)
def test_tab_completes(shell, setup, env, tmp_path):
    # Or fish makes it, and fills it from all of this machine's man pages.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    (tmp_path / ".cache/fish/generated_completions").mkdir(parents=True)
    assert after_tab(shell, setup, env) == COMPLETED


def test_the_man_page_shows_help_as_it_is_written(lab):
    groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    done = subprocess.run(groff, input=lab.cli("man").stdout, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    shown = {line.strip() for line in done.stdout.splitlines()}
    for name in ("run", "mcp", "profile save"):
        written = lab.cli("help", *name.split()).stdout.splitlines()[3:]
        assert written and {line.strip() for line in written} <= shown
