"""The manual and the source tree tell the same story."""

import re

from harness.manual import ROOT, pages

TOPS = ("cli", "guest", "image", "init", "kernel", "lib", "qemu-test", "supervisor", "tests")
SOURCE_PATH = re.compile(rf"(?<![\w/.-])(?:{'|'.join(TOPS)})/[\w/.-]+\.(?:[ch]|py|mk|sh|js)\b")


def described_folders():
    """Those of the tables of programs, and of each table that is headed "in `FOLDER/`"."""
    within = ""
    for line in (ROOT / "docs/architecture.md").read_text().splitlines():
        if heading := re.match(r"\| in `(.+)` \|", line):
            within = heading[1]
            yield ROOT / within
        elif not line.startswith("|"):
            within = ""
        else:
            cell = line.split("|")[1 if within else 2]
            names = re.findall(r"`([\w/]+/)`", cell)
            yield from (ROOT / within / name for name in names if within or name.startswith(TOPS))


def test_architecture_describes_each_folder_of_c_and_no_other():
    tops = ("cli", "guest/agent", "init", "lib", "supervisor")
    with_c = {path.parent for top in tops for path in (ROOT / top).rglob("*.[ch]")}
    described = {*described_folders()}
    assert with_c - described == set()
    assert [folder for folder in described if not folder.is_dir()] == []


def test_each_source_file_that_the_manual_or_a_comment_names_is_there():
    files = [page.path for page in pages()]
    files += [path for top in TOPS if top != "tests" for path in (ROOT / top).rglob("*.[ch]")]
    named = {(path, name) for path in files for name in SOURCE_PATH.findall(path.read_text())}
    assert len(named) > 1000
    assert [f"{path}: {name}" for path, name in named if not (ROOT / name).exists()] == []
