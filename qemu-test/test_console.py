"""What an operator sees on the screen and the serial port, in the log and in a support bundle."""

import base64
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.base import DEADLINE_S, wait_for
from harness.machine import QUICK, Machine

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z "
CTRL_C, CTRL_S = b"\x03", b"\x13"


def attach(machine):
    """Returns the far end of its serial port. What it sends is still recorded."""
    address = {"type": "unix", "data": {"path": "tty.sock"}}
    data = {"addr": address, "server": False, "logfile": "console.log", "logappend": True}
    with socket.create_server(str(machine.dir / "tty.sock"), family=socket.AF_UNIX) as server:
        machine.qmp("chardev-change", id="serial0", backend={"type": "socket", "data": data})
        port = server.accept()[0]
    port.settimeout(DEADLINE_S)
    return port


@contextmanager
def reading(port):
    """The port is stuck unless this is going on."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(port.makefile("rb").read)
        try:
            yield
        finally:
            port.shutdown(socket.SHUT_RDWR)


def screen(probe):
    return probe.sh("fold -w 80 /dev/vcs1")


def last_panel(machine):
    return ["", *re.findall(r"^---- kiln .*\n(?: .*\n)+----$", machine.console(), re.M)][-1]


def say(probe, *lines):
    """As a program of the node would."""
    text = base64.b64encode("".join(f"{line}\n" for line in lines).encode()).decode()
    probe.sh(f"echo {text} | base64 -d >/proc/1/fd/2")


def read_log(client, boot="current", after=0):
    lines = []
    while page := client.request("GET", f"/v1/node/logs?boot={boot}&after={after}").ok():
        if not page["lines"]:
            break
        lines += page["lines"]
        after = page["next"]
    return lines, after


def await_line(client, ending, after):
    """Returns the lines from the cursor on, once one ends so."""

    def found():
        lines = read_log(client, after=after)[0]
        return any(line.endswith(ending) for line in lines) and lines

    return wait_for(found, f"the log to hold {ending!r}")


def await_copy(probe, line):
    script = f"cat /state/log/latest/* | grep -x '.*Z {line}' || :"
    wait_for(lambda: probe.sh(script), f"{line!r} to reach the state disk")


def start_until_it_answers(machine):
    """Logs need the state disk and the broker, but no bake."""
    machine.start()
    for line in ("has the address", "has a pool"):
        machine.await_console(line)
    with machine.client() as client:
        wait_for(lambda: client.request("GET", "/v1/node").status == 200, "the broker")


def test_configured_node_shows_its_address_and_health(node, client, probe):
    wanted = ["node shared", "10.0.2.15:8443", client.status()["identity"]["fingerprint"]]
    for shown in (lambda: last_panel(node), lambda: screen(probe)):
        wait_for(lambda shown=shown: re.search(r"Health  ready *$", shown(), re.M), "the panel")
        assert [each for each in wanted if each not in shown()] == []


def test_log_has_times_and_the_kernel_and_can_be_followed(client, probe):
    lines, end = read_log(client)
    assert [line for line in lines if not re.match(TIME, line)] == []
    assert "Z kernel: Linux version" in lines[0]
    assert any("Z kiln: ready after" in line for line in lines)
    probe.sh("echo '<6>a word from the kernel' >/dev/kmsg")
    news = await_line(client, "Z kernel: a word from the kernel", end)
    assert not set(news) & set(lines)


def test_raw_output_reaches_neither_terminal_nor_log(node, client, probe):
    end = read_log(client)[1]
    say(probe, "udhcpc: \x1b[2J\rkiln: x")
    plain = r"udhcpc: \x1b[2J\x0dkiln: x"
    await_line(client, plain, end)
    wait_for(lambda: plain in node.console() and plain in screen(probe), "both terminals")


def test_bad_query_is_named_and_a_first_boot_has_no_previous_log(client):
    reply = client.request("GET", "/v1/node/logs?lines=5")
    assert reply.error == (400, "invalid_request") and '"lines" is unknown' in reply.message
    reply = client.request("GET", "/v1/node/logs?boot=previous")
    assert reply.error == (409, "conflict") and "no log of an earlier boot" in reply.message


def test_support_bundle_describes_the_machine(client):
    files = client.request("GET", "/v1/node/support").ok()["files"]
    wanted = {
        "log.txt": "kiln: ready after",
        "cmdline.txt": "console=ttyS0",
        "version.txt": "Linux version",
        "cpuinfo.txt": "model name",
        "meminfo.txt": "MemAvailable",
        "interrupts.txt": "virtio",
        "mounts.txt": "/state btrfs rw",
        "machine.txt": "sys_vendor: QEMU",
        "cpu.txt": "vulnerabilities/spectre_v2: ",
        "clock.txt": "current_clocksource: ",
        "kvm.txt": "parameters/nested: ",
        "pci.txt": "driver: virtio-pci",
        "block.txt": "vda2/size: ",
        "btrfs.txt": "corruption_errs 0",
        "network.txt": "operstate: up",
        "routes.txt": "10.0.2.15",
        "cgroups.txt": "oom_kill 0",
    }
    assert {name: files[name] for name in wanted if wanted[name] not in files[name]} == {}


def test_support_bundle_holds_no_key_and_nothing_of_a_tenant(node, client, probe):
    assert client.output("echo tenants-own-words | tee /dev/console") == "tenants-own-words\n"
    record = probe.sh("tail -n 1 /state/audit/log").strip()
    keys = [key.read_text().splitlines()[1] for key in node.dir.glob("*.key")]
    secrets = ["PRIVATE KEY", "tenants-own-words", record, *keys]

    def found():
        text = "".join(client.request("GET", "/v1/node/support").ok()["files"].values())
        return [secret for secret in secrets if secret in text]

    assert record and keys and found() == []
    # The control: a leak would be seen. Nothing real goes into the log.
    secrets.append("stand-in-for-a-secret")
    say(probe, secrets[-1])
    assert wait_for(found, "the stand-in") == secrets[-1:]


def test_console_is_confined_and_cannot_climb_out_of_its_directory(probe):
    pid = probe.pid("kiln-console")
    threads = probe.sh(f"grep -hE '^(Seccomp|CapEff):' /proc/{pid}/task/*/status").split()
    assert threads == ["CapEff:", "0" * 16, "Seccomp:", "2"] * 4
    above = probe.sh(f"for fd in /proc/{pid}/fd/*; do ls $fd/.. 2>/dev/null || :; done").split()
    assert "latest" in above and "audit" not in above
    assert "audit" in probe.sh("ls /state/log/..").split()


@pytest.fixture(scope="module")
def bare(lab):
    """No network card and no configuration."""
    with Machine(lab) as machine:
        machine.options = ["-device", "VGA"]
        machine.network = []
        machine.kernel_words = "console=tty0 console=ttyS0"
        machine.start()
        machine.await_console("Warning no CA")
        yield machine


@pytest.mark.slow
def test_bare_node_shows_key_pool_health_and_the_next_step(bare):
    key = bare.await_console(r"kiln: the node's key is (\S+)\n")[1]
    wanted = [f"Key     {key}", r"Pool    \d+ MiB", "Health  (baking|ready)", "Address no network"]
    wanted += ["Config  none", "Warning no CA", "Next    Run `kiln pki init`"]
    for shown in (lambda: last_panel(bare), lambda: screen(bare.probe)):
        wait_for(lambda shown=shown: all(re.search(each, shown()) for each in wanted), "the panel")
    assert "kiln: the node's key is" in screen(bare.probe)


@pytest.mark.slow
def test_panel_stays_put_under_the_kernels_messages(bare):
    bare.probe.sh('for i in $(seq 30); do echo "<2>alarm $i" >/dev/kmsg; done')
    wait_for(
        lambda: re.match(r" kiln .*kernel: alarm 30", screen(bare.probe), re.S), "the panel again"
    )


@pytest.mark.slow
def test_typing_gets_nothing(bare):
    def type_and_await(port, keys):
        def received():
            return int(re.findall(r"rx:(\d+)", bare.probe.sh("cat /proc/tty/driver/serial"))[0])

        expected = received() + len(keys)
        port.sendall(keys)
        wait_for(lambda: received() >= expected, "the keys to arrive")

    started = bare.probe.pid("kiln-console")
    for keys in ("q", "ctrl-s", "scroll_lock", "ctrl-alt-delete"):
        bare.qmp("send-key", keys=[{"type": "qcode", "data": key} for key in keys.split("-")])
    with attach(bare) as port, reading(port):
        type_and_await(port, b"knock\r" + CTRL_C + CTRL_S)
        say(bare.probe, "still talking")
        bare.await_console("still talking")
        wait_for(lambda: "still talking" in screen(bare.probe), "the screen to go on")
        assert "knock" not in bare.console() and bare.probe.pid("kiln-console") == started
        # The control: a port as the kernel sets it up does echo.
        modes = bare.probe.sh("stty -g </dev/ttyS0; stty cread echo </dev/ttyS0").strip()
        type_and_await(port, b"hello")
        bare.await_console("hello")
        bare.probe.sh(f"stty {modes} </dev/ttyS0")


@pytest.mark.slow
def test_log_outlasts_a_restart_of_the_console_and_a_power_cut(bare):
    old = bare.probe.pid("kiln-console")
    bare.probe.sh(f"kill -KILL {old}")
    wait_for(lambda: bare.probe.pids("kiln-console") - {old}, "a new console")
    # Once the second line is being copied, the first has been synced.
    for line in ("last words", "and later ones"):
        say(bare.probe, line)
        await_copy(bare.probe, line)
    bare.cut_power()
    bare.network = bare.user_network()
    bare.fw_cfg["config"] = QUICK
    bare.give_identity()
    start_until_it_answers(bare)
    with bare.client() as client:
        previous = "\n".join(read_log(client, "previous")[0])
        for once in ("kernel: Linux version", "the console was killed", "last words"):
            assert previous.count(once) == 1, once
        assert "last words" not in "\n".join(read_log(client)[0])
        files = client.request("GET", "/v1/node/support").ok()["files"]
        assert files["previous-log.txt"] == previous + "\n"
    bare.power_button()
    assert re.search("kiln: powering off\n(.*\n)*kiln: the state disk is unmounted", bare.console())


@pytest.fixture(scope="module")
def quick(lab):
    with Machine(lab) as machine:
        machine.options = ["-device", "VGA"]
        machine.fw_cfg["config"] = QUICK
        machine.give_identity()
        start_until_it_answers(machine)
        yield machine


@pytest.mark.slow
def test_state_disk_that_takes_no_writes_does_not_stop_the_log(quick):
    quick.probe.sh("chattr +i /state/log/latest/0")
    say(quick.probe, "in memory only")
    quick.await_console("kiln-console: the log cannot be copied to the state disk")
    with quick.client() as client:
        await_line(client, "in memory only", 0)
    quick.probe.sh("chattr -i /state/log/latest/0")
    await_copy(quick.probe, "in memory only")


@pytest.mark.slow
def test_only_so_many_bundles_are_made_at_once(quick):
    """A frozen cgroup keeps them running for as long as the test needs."""

    def bundle():
        with quick.client() as client:
            return client.request("GET", "/v1/node/support")

    probe, freeze = quick.probe, "/sys/fs/cgroup/node/reports/cgroup.freeze"
    bundle().ok()
    wait_for(lambda: not probe.pids("kiln-report"), "the report to end")
    probe.sh(f"echo 1 >{freeze}")
    with ThreadPoolExecutor(2) as threads:
        held = [threads.submit(bundle) for _ in range(2)]
        try:
            procs = "cat /sys/fs/cgroup/node/reports/cgroup.procs"
            wait_for(lambda: len(probe.sh(procs).split()) == 2, "two reports to start")
            refusal = bundle()
        finally:
            probe.sh(f"echo 0 >{freeze}")
        assert refusal.status == 503 and "at most 2" in refusal.message
        assert [each.result().status for each in held] == [200, 200]


@pytest.mark.slow
def test_stuck_serial_port_holds_up_nothing_else(quick):
    with attach(quick), quick.client() as client:
        for _ in range(4):
            quick.probe.sh("yes $(seq 200) | head -n 1000 >/proc/1/fd/2")
        say(quick.probe, "after the flood")
        await_line(client, "after the flood", 0)
        await_copy(quick.probe, "after the flood")
        wait_for(lambda: "after the flood" in screen(quick.probe), "the screen to go on")
        assert "after the flood" not in quick.console()
        quick.power_button()
    start_until_it_answers(quick)
    with quick.client() as client:
        previous = read_log(client, "previous")[0]
    assert any("lines were dropped here" in line for line in previous)
    assert "Z kernel: Linux version" in previous[0]
    assert previous[-1].endswith("Z kiln: powering off")
