"""Turns a program's counters into what LLVM's tools read, and asks them which regions have run."""

import json
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_SECTION = struct.Struct("<IIQQQQIIQQ")
# LLVM 19's raw profile, with a byte for each counter.
_MAGIC, _VERSION, _RECORD_BYTES, _LAST_VALUE_KIND = 0xFF6C70726F667281, 1 << 60 | 10, 64, 2
_CODE = 0


@dataclass(frozen=True)
class Section:
    address: int
    data: bytes


@dataclass(frozen=True, order=True)
class Region:
    """Places are a line and a column, from 1. The end is outside it."""

    start: tuple[int, int]
    end: tuple[int, int]
    ran: bool


def sections(program: Path) -> dict[str, Section]:
    """Those of its sections that are LLVM's profile."""
    elf = program.read_bytes()
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    count, names_index = struct.unpack_from("<HH", elf, 0x3C)
    heads = list(_SECTION.iter_unpack(elf[table : table + count * _SECTION.size]))
    names, found = heads[names_index][4], {}
    for at, _, _, address, offset, size, *_ in heads:
        name = elf[names + at : elf.index(b"\0", names + at)].decode()
        if name.startswith("__llvm_prf_"):
            found[name.removeprefix("__llvm_prf_")] = Section(address, elf[offset : offset + size])
    return found


def _raw_profile(program: Path, counters: bytes) -> bytes:
    found = sections(program)
    data, names = found["data"], found["names"]
    head = struct.pack(
        "<10QqQ4Q",
        *(_MAGIC, _VERSION, 0, len(data.data) // _RECORD_BYTES, 0, len(counters), 0, 0, 0),
        *(len(names.data), found["cnts"].address - data.address, 0, names.address, 0, 0),
        _LAST_VALUE_KIND,
    )
    return head + data.data + counters + names.data + bytes(-len(names.data) % 8)


def functions(
    counters: Mapping[Path, bytes], code: Sequence[Path]
) -> Iterator[tuple[Path, list[Region]]]:
    """The file and regions of each function in the code, as these programs together have run it."""
    with tempfile.TemporaryDirectory() as directory:
        merged = Path(directory, "merged")
        raws = [Path(directory, str(number)) for number in range(len(counters))]
        for raw, (program, data) in zip(raws, counters.items(), strict=True):
            raw.write_bytes(_raw_profile(program, data))
        subprocess.run(["llvm-profdata-19", "merge", "-o", merged, *raws], check=True)
        export = ["llvm-cov-19", "export", "-skip-expansions", f"-instr-profile={merged}"]
        done = subprocess.run(
            [*export, *(f"-object={path}" for path in code)], stdout=subprocess.PIPE, check=True
        )
    for function in json.loads(done.stdout)["data"][0]["functions"]:
        yield (
            Path(function["filenames"][0]),
            [
                Region((line, column), (end_line, end_column), count > 0)
                for line, column, end_line, end_column, count, file, _, kind in function["regions"]
                if file == 0 and kind == _CODE
            ],
        )
