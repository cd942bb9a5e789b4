"""usage: python -m cover prepare PROGRAM... | report"""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from cover import profile
from cover.lines import Source
from harness.counters import COVER, FILE, blank_part, parts

TOP = COVER.parents[1]
ARCHIVES = TOP / "build/obj/cover-test"

Line = tuple[Path, int]


def prepare(programs: Sequence[str]) -> None:
    sizes = {name: len(profile.sections(COVER / name)["cnts"].data) for name in programs}
    FILE.write_bytes(b"".join(blank_part(name, size) for name, size in sizes.items()))


@cache
def source(path: Path) -> Source:
    return Source(path.read_bytes())


@cache
def joined(component: str) -> Path:
    """Its archive as one object, since llvm-cov misreads members that are not aligned."""
    archive = ARCHIVES / f"{component}.a"
    whole = archive.with_suffix(".joined")
    subprocess.run(["ld", "-r", "--whole-archive", archive, "-o", whole], check=True)
    return whole


def measure(counters: Mapping[Path, bytes], code: Sequence[Path]) -> tuple[set[Line], set[Line]]:
    """The lines of the code, and those of them that have run."""
    every, run = set(), set()
    for path, regions in profile.functions(counters, code):
        file = (TOP / path).resolve()
        if not file.is_relative_to(TOP) or file.is_relative_to(TOP / "build"):
            continue
        name = file.relative_to(TOP)
        for number, ran in source(file).judge(regions):
            every.add((name, number))
            if ran:
                run.add((name, number))
    return every, run


def row(name: str, lines: set[Line], *runs: set[Line]) -> str:
    shares = (f"{100 * len(lines & run) / len(lines):7.1f}%" for run in runs)
    return f"{name:<22}{len(lines):7}{''.join(shares)}"


def missed_in(name: Path, lines: Iterable[Line], run: set[Line]) -> str:
    stretches = [[*each] for ran, each in groupby(lines, run.__contains__) if not ran]
    ranges = (f"{s[0][1]}-{s[-1][1]}" if len(s) > 1 else f"{s[0][1]}" for s in stretches)
    return f"{name} ({sum(map(len, stretches))}): {' '.join(ranges)}\n" if stretches else ""


def report() -> None:
    # Apart by component, because two programs may each have a function of one name.
    groups: defaultdict[Path, dict[Path, bytes]] = defaultdict(dict)
    for name, _, data in parts(FILE.read_bytes()):
        program = COVER / name
        groups[program if name.startswith("bin/") else program.parent][program] = data
    lines: set[Line] = set()
    unit: set[Line] = set()
    booted: set[Line] = set()
    for group, counters in groups.items():
        if group.is_dir():
            unit |= measure(counters, [joined(name) for name in {group.name, "lib"}])[1]
        else:
            every, run = measure(counters, [group])
            lines |= every
            booted |= run

    both = unit | booted
    folders: defaultdict[str, set[Line]] = defaultdict(set)
    for line in lines:
        folders[str(line[0].parent)].add(line)
    table = [f"{'':<22}{'lines':>7}{'unit':>8}{'booted':>8}{'either':>8}"]
    table += [row(name, folders[name], unit, booted, both) for name in sorted(folders)]
    table.append(row("all", lines, unit, booted, both))
    (COVER / "summary.txt").write_text("\n".join(table) + "\n")
    by_file = groupby(sorted(lines), lambda line: line[0])
    (COVER / "missed.txt").write_text("".join(missed_in(*each, both) for each in by_file))
    print(*table, "The lines that never ran are in build/coverage/missed.txt.", sep="\n")


match sys.argv[1:]:
    case ["prepare", *names]:
        prepare(names)
    case ["report"]:
        report()
    case _:
        sys.exit(__doc__)
