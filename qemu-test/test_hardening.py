"""How the node's programs are built, and how its kernel is set."""

import re
import subprocess

from harness.node import BUILD

PROGRAMS = [*sorted((BUILD / "bin").glob("kiln*")), BUILD / "deps/udhcpc/busybox"]
LIBRARIES = [
    BUILD / "deps/musl/lib/libc.a",
    *sorted(BUILD.glob("deps/libs-musl/lib/*.a")),
    *sorted(BUILD.glob("deps/blockdev-musl/lib/*.a")),
]
SYSCTLS = {
    "kernel/yama/ptrace_scope": 2,
    "kernel/kptr_restrict": 2,
    "kernel/dmesg_restrict": 1,
    "kernel/perf_event_paranoid": 3,
    "kernel/randomize_va_space": 2,
    "kernel/panic_on_oops": 1,
    "fs/protected_symlinks": 1,
    "fs/protected_fifos": 2,
    "fs/protected_regular": 2,
    "fs/suid_dumpable": 0,
    "vm/mmap_min_addr": 65536,
}
# A function that has a canary loads it from here.
CANARY = re.compile(rb"\x64[\x48\x4c]\x8b.\x25\x28\x00\x00\x00", re.S)
# So has the C library, in any program. Debugging information has the flags of the rest.
FLAGS = re.compile(rb"GNU C17 [^\0]*")


def flaws(program):
    elf = subprocess.run(["readelf", "-lrdW", program], capture_output=True, text=True, check=True)
    data = program.read_bytes()
    unprotected = [each for each in FLAGS.findall(data) if b"-fstack-protector-strong" not in each]
    return {
        flaw
        for flaw, found in {
            "not PIE": not re.search(r"Flags:.* PIE", elf.stdout),
            "not static": re.search("INTERP|NEEDED", elf.stdout),
            "no RELRO": "GNU_RELRO" not in elf.stdout,
            "lazy binding": "JUMP_SLOT" in elf.stdout and "BIND_NOW" not in elf.stdout,
            "executable stack": not re.search(r"GNU_STACK.* RW ", elf.stdout),
            "writable code": re.search(r"LOAD.* RWE |TEXTREL", elf.stdout),
            "no stack protector": unprotected or not CANARY.search(data),
        }.items()
        if found
    }


def test_every_program_is_hardened():
    assert {"kiln", "kiln-core", "kiln-vmm", "kiln-agent"} < {program.name for program in PROGRAMS}
    assert {program.name: flaws(program) for program in PROGRAMS if flaws(program)} == {}


def test_program_built_without_hardening_shows_each_flaw(tmp_path):
    source = b'#include <stdio.h>\nint main(void) { return puts(""); }\n'
    flags = ["-no-pie", "-fno-stack-protector", "-Wl,-z,norelro,-z,lazy,-z,execstack"]
    subprocess.run(["gcc", *flags, "-xc", "-", "-o", tmp_path / "soft"], input=source, check=True)
    assert flaws(tmp_path / "soft") == {
        "not PIE",
        "not static",
        "no RELRO",
        "lazy binding",
        "executable stack",
        "no stack protector",
    }


def test_libraries_have_a_stack_protector():
    """llhttp is built with the others' flags, and has nothing on its stack to protect."""
    without = {library.name for library in LIBRARIES if not CANARY.search(library.read_bytes())}
    assert len(LIBRARIES) > 10 and without <= {"libllhttp.a"}


def test_kernel_is_set_to_be_hard(probe):
    values = probe.sh(f"cd /proc/sys; cat {' '.join(SYSCTLS)}").split()
    assert dict(zip(SYSCTLS, map(int, values), strict=True)) == SYSCTLS
    assert "Kernel is locked down" in probe.sh("dmesg | grep -i 'locked down'")
    assert probe.sh("head -n 3 /proc/kallsyms | cut -c 1-16 | uniq") == "0" * 16 + "\n"


def test_kernel_can_neither_swap_nor_merge_pages(probe):
    assert {"meminfo", "swaps"} & set(probe.sh("ls /proc").split()) == {"meminfo"}
    features = set(probe.sh("ls /sys/kernel/mm").split())
    assert {"transparent_hugepage", "ksm", "swap"} & features == {"transparent_hugepage"}
