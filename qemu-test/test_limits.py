"""Each row of docs/limits.md names its tests, and they exist. It needs no VM."""

import re

import pytest

from harness.node import BUILD

ROOT = BUILD.parent
HEAD = "| what | limit | past it | test |\n|---|---|---|---|\n"
TEST = r"`([\w/]+):(\w+)`"


def exists(file, name):
    if file.startswith("test_"):
        path, pattern = ROOT / f"qemu-test/{file}.py", rf"^def test_{name}\("
    else:
        # In main()'s list, so that it runs.
        path, pattern = ROOT / f"tests/{file}_test.c", rf"(?s)^int main\(.*\(\s*{name}[,)]"
    return path.exists() and re.search(pattern, path.read_text(), re.MULTILINE)


def fault_of(row):
    cells = [cell.strip() for cell in row.strip("|").split("|")]
    if len(cells) != 4 or not re.fullmatch(rf"{TEST}( {TEST})*", cells[3]):
        return "its last cell is not a list of tests"
    missing = [test for test in re.findall(TEST, cells[3]) if not exists(*test)]
    return f"there is no {':'.join(missing[0])}" if missing else None


def test_each_row_names_tests_that_exist():
    _, *sections = (ROOT / "docs/limits.md").read_text().split("\n## ")
    assert sections and all(HEAD in section for section in sections)
    lines = "\n".join(sections).replace(HEAD, "").splitlines()
    faults = {row: fault_of(row) for row in lines if row.startswith("|")}
    assert not {row: fault for row, fault in faults.items() if fault}


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("`gateway/limits:runs` `test_errors:limit_of_argv`", None),
        ("`gateway/limits:runs` †", "its last cell is not a list of tests"),
        ("", "its last cell is not a list of tests"),
        ("not tested", "its last cell is not a list of tests"),
        ("`gateway/limits:runs` `gateway/limits:run`", "there is no gateway/limits:run"),
        ("`gateway/limits:expand_into`", "there is no gateway/limits:expand_into"),
        ("`gateway/none:runs`", "there is no gateway/none:runs"),
        ("`test_errors:limit`", "there is no test_errors:limit"),
    ],
)
def test_row_without_its_test_is_found(cell, fault):
    assert fault_of(f"| a | 1 | 400 | {cell} |") == fault
