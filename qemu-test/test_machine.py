"""Inside, a sandbox is an ordinary Linux machine."""

import pytest

from harness.base import GIB, MIB

# A script, and all that it prints. Each runs as `user`.
EVERYWHERE = {
    "devices": (
        "echo x >/dev/null; head -c 4 /dev/zero /dev/random /dev/urandom >/dev/null\n"
        "echo x 2>/dev/null >/dev/full || stat -c %a /dev/tty /dev/ptmx",
        "666\n666\n",
    ),
    "standard streams": ("cat /dev/stdin >/dev/stdout; echo by fd >/dev/fd/1", "input\nby fd\n"),
    "descriptors": ("ls /proc/$$/fd; true", "0\n1\n2\n"),
    "proc and sys": ("cat /proc/self/comm /sys/class/net/lo/mtu", "cat\n65536\n"),
    "temporary files": (
        "for d in /tmp /var/tmp /dev/shm; do cp /etc/passwd $d; stat -c %a $d; done",
        "1777\n" * 3,
    ),
    "home": (
        'touch "$HOME/mine"; echo "$HOME $USER"; id -u; umask',
        "/home/user user\n1000\n0022\n",
    ),
    "not root": ("touch /etc/mine 2>/dev/null || echo refused", "refused\n"),
    "signals": ("yes | head -n 1; grep SigBlk /proc/self/status", f"y\nSigBlk:\t{0:016}\n"),
    "host name": ('[ "$(cat /etc/hostname)" = "$(hostname)" ]; hostname -i', "127.0.1.1\n"),
    "interfaces": ("ls /sys/class/net; cat /etc/resolv.conf", "eth0\nlo\nnameserver 192.0.0.1\n"),
    "orphans are reaped": (
        "pid=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.1; done",
        "",
    ),
}

PYTHON = """\
import locale, multiprocessing, os, socket, sqlite3, ssl, sys

master, slave = os.openpty()
os.write(slave, b"pty")
print(os.read(master, 3).decode(), os.ttyname(slave))
for family, host in (socket.AF_INET, "localhost"), (socket.AF_INET6, "::1"):
    server = socket.create_server((host, 0), family=family)
    socket.create_connection(server.getsockname()[:2]).send(b"loopback")
    print(server.accept()[0].recv(8).decode())
with multiprocessing.Pool(1) as pool:
    print(pool.map(abs, [-1]))
print(locale.setlocale(locale.LC_ALL, ""), sys.stdout.encoding)
print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 100)
"""

# pip makes no wheel without setuptools, and there is no network to fetch one from.
WHEEL = {
    "wheel/demo.py": "word = 'installed'",
    "wheel/demo-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1\n",
    "wheel/demo-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "wheel/demo-1.dist-info/RECORD": "",
}

IN_BASE = {
    "bash": ("bash -lc 'cat <(echo ${BASH_VERSION:+bash})'", "bash\n"),
    "sudo": ("sudo id -u", "0\n"),
    "locale": ("locale charmap; printf é | wc -m", "UTF-8\n1\n"),
    "pip": ("pip --version | cut -d' ' -f1", "pip\n"),
    "venv": ("python3 -m venv --without-pip v; v/bin/python -c 'print(1)'", "1\n"),
    "git": (
        "git init -qb main r; cd r; touch a; git add a\n"
        "git -c user.name=test -c user.email=test@example.org commit -qm first\n"
        "git log --format=%s",
        "first\n",
    ),
    "node and curl": (
        "mkfifo up\n"
        "node -e \"require('http').createServer((_, r) => r.end('served'))"
        ".listen(8000, () => console.log('up'))\" >up &\n"
        "read -r _ <up; curl -sS http://localhost:8000/",
        "served",
    ),
}
SLOW_TOOLS = {"pip", "node and curl"}


@pytest.mark.parametrize("template", ["tiny", "base"])
def test_what_programs_expect(client, template):
    """One sandbox serves all the checks, which spares a refill for each."""
    files = {f"/tmp/checks/{name}": script for name, (script, _) in EVERYWHERE.items()}
    result = client.sh(
        'for f in /tmp/checks/*; do echo input | sh -ec "$(cat "$f")" 2>&1 || echo failed; '
        "printf '\\0'; done",
        template=template,
        user="user",
        files=files,
        env={"LC_COLLATE": "C"},
    )
    outputs = dict(zip(sorted(EVERYWHERE), result["stdout"].split("\0")[:-1], strict=True))
    assert outputs == {name: expected for name, (_, expected) in EVERYWHERE.items()}


@pytest.mark.parametrize("template", ["tiny", "base"])
def test_user_may_open_its_own_output_by_name(client, template):
    script = "cat /dev/stdin >/dev/stdout; echo err >/dev/stderr"
    result = client.sh(script, template=template, user="user", stdin="in")
    assert (result["stdout"], result["stderr"]) == ("in", "err\n")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n in SLOW_TOOLS else n for n in IN_BASE]
)
def test_tools_of_base(client, name):
    script, expected = IN_BASE[name]
    assert client.output(script, template="base") == expected


def test_python_finds_what_it_needs(client):
    result = client.run(template="base", language="python", code=PYTHON)
    assert result["stderr"] == ""
    assert result["stdout"] == "pty /dev/pts/0\nloopback\nloopback\n[1]\nC.UTF-8 utf-8\nTrue\n"


def test_loopback_and_terminals_in_tiny(client):
    script = (
        "echo served >page; httpd -p 8000 -h .; wget -qO- http://localhost:8000/page\n"
        "script -qc tty /dev/null"
    )
    assert client.output(script, user="user").split() == ["served", "/dev/pts/0"]


@pytest.mark.slow
def test_pip_installs_into_a_venv(client):
    script = """python3 -m venv v
        python3 -m zipfile -c demo-1-py3-none-any.whl wheel/*
        v/bin/pip install -q --no-index demo-1-py3-none-any.whl
        v/bin/python -c 'import demo; print(demo.word)'"""
    client.socket.settimeout(600)
    assert client.output(script, template="base", files=WHEEL, timeout_ms=600_000) == "installed\n"


@pytest.mark.parametrize("template", ["tiny", "base"])
def test_root_is_mapped_with_dax(client, template):
    """erofs marks a mapping "hg" only under DAX. A copy on the sandbox's disk is the control."""
    script = (
        "flags() { \"$1\" -c 'grep -m 1 VmFlags /proc/$$/smaps; true'; }\n"
        "cp /bin/sh /tmp/sh; flags /bin/sh; flags /tmp/sh"
    )
    shared, copied = map(str.split, client.output(script, template=template).splitlines())
    assert "hg" in shared and "hg" not in copied


@pytest.mark.parametrize(
    ("template", "memory", "disk"), [("tiny", 64 * MIB, GIB), ("base", 512 * MIB, 10 * GIB)]
)
def test_size_is_the_templates(client, template, memory, disk):
    script = "nproc; awk '/MemTotal/ { print $2 }' /proc/meminfo; stat -fc %b /"
    cpus, memory_kib, blocks = map(int, client.output(script, template=template).split())
    assert cpus == 1
    assert 0.6 * memory < memory_kib * 1024 <= memory
    assert 0.9 * disk < blocks * 4096 <= disk


def test_several_vcpus_all_run(client):
    script = "nproc; for cpu in 0 1; do taskset -c $cpu cut -d' ' -f39 /proc/self/stat; done"
    assert client.output(script, template="duo").split() == ["2", "0", "1"]


def test_programs_have_cmpxchg16b_also_where_the_kernels_avoid_it(lab, node, client):
    script = "./cx16; grep -qw cx16 /proc/cpuinfo && echo used || echo avoided"
    emulated = "emulation" in node.up_messages
    said = client.output(script, files=lab.program("cx16"))
    assert said == ("avoided\n" if emulated else "used\n")
