"""The manual's links lead somewhere, its commands exist, and its examples work."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness.base import DEADLINE_S
from harness.examples import FIRST_PAGES, FIRST_SETTING, SETTINGS, script_of
from harness.manual import ROOT, Page, pages
from harness.node import BUILD

# Completion does not offer these, which every command takes.
COMMON_OPTIONS = {"--task", "--fleet", "--node", "--profile"}
# Any other language, such as bash, would escape the tests. A console block is a transcript.
FENCE = re.compile(r"(sh|python)( not run: .+)?|console|dockerfile|ini|json|yaml|")
TOKEN = "a-token-that-no-guest-sees"
EXAMPLES_DEADLINE_S = 900


def broken_links(page):
    for link in page.links():
        name, _, anchor = unquote(link).partition("#")
        target = (page.path.parent / name).resolve() if name else page.path
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@cache
def anchors_of(path):
    return {*Page(path).anchors()}


@cache
def completions(*words):
    command = [BUILD / "bin/kiln", "completion", "--of", "--", *words]
    return {*subprocess.check_output(command, env={}, text=True, timeout=DEADLINE_S).split()}


def unknown_words(page):
    for words in page.kiln_commands():
        # Asking with an empty word would have it look for a node, to offer sandboxes' ids.
        second = "".join(words[1:2])
        is_pair = second[:1].isalpha() and second in completions(words[0], second[0])
        name = words[: 2 if is_pair else 1]
        known = completions(*name, "--")
        if not known:
            yield shlex.join(words)
            continue
        for option in (word.partition("=")[0] for word in words if word.startswith("--")):
            if option not in known | COMMON_OPTIONS:
                yield shlex.join([*name, option])


def unaccounted_blocks(page, is_followed):
    for info, text in page.fences():
        if not FENCE.fullmatch(info) or (info in ("sh", "python") and not is_followed):
            yield f"{info}: {text.splitlines()[0]}"


def in_all_pages(find):
    return [f"{page.path.relative_to(ROOT)}: {found}" for page in pages() for found in find(page)]


def test_every_link_and_anchor_resolves():
    assert in_all_pages(broken_links) == []


def test_every_command_and_option_exists():
    assert in_all_pages(unknown_words) == []


def test_the_index_has_every_page():
    index = Page(ROOT / "docs/README.md")
    listed = {index.path.parent / link for link in index.links()}
    assert {*index.path.parent.rglob("*.md")} - listed == {index.path}


def test_every_block_is_run_or_says_why_not():
    followed = {ROOT / name for name in (*FIRST_PAGES, *SETTINGS)}
    assert in_all_pages(lambda page: unaccounted_blocks(page, page.path in followed)) == []


def test_each_setting_fits_its_page(tmp_path):
    for name, setting in SETTINGS.items():
        page = Page(ROOT / name)
        assert page.examples("sh"), name
        script = script_of([page], setting, tmp_path)
        assert "kiln dev down" not in script, name
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_a_block_that_would_not_be_run_is_found(tmp_path):
    path = tmp_path / "page.md"
    blocks = {"sh": "a", "sh not run: why": "b", "sh not run": "c", "bash": "d", "yaml": "e"}
    path.write_text("".join(f"```{info}\n{text}\n```\n" for info, text in blocks.items()))
    page = Page(path)
    assert (page.examples("sh"), page.blocks("sh")) == (["a\n"], ["a\n", "b\n", "c\n"])
    assert [*unaccounted_blocks(page, True)] == ["sh not run: c", "bash: d"]
    assert [*unaccounted_blocks(page, False)] == ["sh: a", "sh not run: c", "bash: d"]


def test_mistakes_in_a_page_are_found(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(
        "# A `kiln run [--x]` b\n\n"
        "[a](#a-kiln-run---x-b) [b](#lost) [c](page.md) ![d](lost.png) [e](https://a.test/x)\n\n"
        "```sh\n"
        "id=$(kiln create --timout=1h \\\n  --lost) && kiln volume list  # kiln lost\n"
        "kiln volume ls --json --task 'a --b' | kiln run --json -- ls --all; kiln lost\n"
        "```\n"
    )
    assert [*broken_links(Page(path))] == ["#lost", "lost.png"]
    found = [*unknown_words(Page(path))]
    assert found == ["create --timout", "create --lost", "volume list", "lost"]


@pytest.fixture
def tidied(lab, node):
    """The examples are the dev node's operator's, whose tenant other tests use too."""
    variables = node.variables()

    def kiln(*words):
        return lab.cli(*words, env=variables, check=True).stdout.split()

    kinds = {(): "kill", ("checkpoint",): "rm", ("template",): "rm", ("volume",): "rm"}
    before = {kind: {*kiln(*kind, "ls", "-q")} for kind in kinds}
    yield
    for kind, removal in kinds.items():
        for name in {*kiln(*kind, "ls", "-q")} - before[kind]:
            kiln(*kind, removal, name)


@pytest.fixture
def work(tmp_path):
    """Where the examples run. It can be a project, so the log is not in it."""
    (tmp_path / "work").mkdir(mode=0o700)
    return tmp_path / "work"


@pytest.fixture
def follow(lab, node, tidied, work, tmp_path):
    def follow(names, setting, *path):
        """Returns the output, once all has succeeded."""
        script, log, faults = (tmp_path / name for name in ("script", "log", "faults"))
        script.write_text(script_of([Page(ROOT / name) for name in names], setting, work))
        faults.touch()
        # So that the node's refusal is curl's failure.
        (tmp_path / ".curlrc").write_text("fail\n")
        env = lab.env | {
            "PATH": ":".join(map(str, [*path, Path(sys.executable).parent, lab.env["PATH"]])),
            "HOME": node.home,
            "CURL_HOME": tmp_path,
            "TMPDIR": tmp_path,
            "GITHUB_TOKEN": TOKEN,
            "FAULTS": faults,
        }
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["bash", script],
                cwd=work,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as shell,
        ):
            try:
                shell.wait(EXAMPLES_DEADLINE_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                print(said := log.read_text(errors="replace"))

        assert (faults.read_text(), shell.returncode) == ("", 0)
        assert TOKEN not in said
        return said

    return follow


@pytest.mark.slow
def test_the_readme_and_the_tour_run(lab, internet, follow, work):
    github = internet.host("api.github.com").https()
    (work / "build").mkdir()
    (work / "build/bin").symlink_to(lab.kiln.parent)
    said = follow(FIRST_PAGES, FIRST_SETTING)
    sent = [(request.target, request.headers["Authorization"]) for request in github.requests]
    assert sent == [("/zen", None), ("/user", f"Bearer {TOKEN}")]
    assert re.search(r"^task t1\n(.*\n)*.*-- .* rollback", said, re.MULTILINE)
    assert re.search(r'"stdout": ?"2\\n"', said)


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS, ids=lambda name: Path(name).stem)
def test_the_examples_of_a_page_run(lab, internet, follow, name):
    setting = SETTINGS[name]
    servers = {host: internet.host(host).https() for host in setting.hosts}
    said = follow([name], setting, lab.kiln.parent)
    assert {host: len(server.requests) for host, server in servers.items()} == setting.hosts
    assert re.search(setting.says, said, re.MULTILINE)
