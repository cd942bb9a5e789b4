"""Output and input in lines of JSON, while the command runs."""

import base64
import hashlib
import random

import pytest

from harness.base import MIB, wait_for
from harness.client import NDJSON, chunk, joined, packed
from harness.vmm import shell_with_vmm


def test_events_and_their_order(client):
    script = "echo out; echo err >&2; printf '\\377' >made; chmod 700 made; exit 4"
    stream = client.stream(argv=["sh", "-c", script], collect=["made"])
    *output, file, result = stream
    assert set(stream.start) == {"type", "sandbox_id", "template", "start"}
    assert (joined(output), joined(output, "stderr")) == ("out\n", "err\n")
    assert file == {"type": "file", "path": "made", "mode": 0o700, "content": packed(b"\xff")}
    assert (result["type"], result["exit_code"]) == ("result", 4)
    assert result["sandbox_id"] == stream.start["sandbox_id"]
    assert set(result) - {"type"} == set(client.sh("")) - {"stdout", "stderr", "files"}


def test_output_arrives_while_the_command_runs(client):
    stream = client.stream(argv=["sh", "-c", "echo early; sleep 1000"], timeout_ms=1_000_000)
    assert stream.read_line() == "early"


def test_each_input_answers_an_earlier_output(client):
    script = 'echo 1; while read -r n; do echo $((n * 2)); done; echo "closed"'
    stream = client.duplex(argv=["sh", "-c", script])
    number = stream.read_line()
    for _ in range(10):
        number = stream.ask(number)
    assert number == "1024"
    stream.close_stdin()
    assert stream.read_line() == "closed"
    assert next(stream)["exit_code"] == 0


def test_python_does_not_hold_its_output_back(client):
    stream = client.duplex(template="base", language="python", code="print(1); open(0).read()")
    assert stream.read_line() == "1"
    assert stream.finish()["exit_code"] == 0


def test_half_a_character_waits_for_its_rest(client):
    stream = client.duplex(argv=["cat"])
    stream.write(packed(b"a\xf0\x9f"))
    assert next(stream) == {"type": "stdout", "data": "a"}
    stream.write(packed(b"\x94\xa5"))
    assert next(stream) == {"type": "stdout", "data": "🔥"}


def test_exact_bytes(client):
    data = random.Random(2).randbytes(MIB)
    *output, _ = client.stream(argv=["cat"], stdin=packed(data), output_encoding="base64")
    assert b"".join(base64.b64decode(event["data"]) for event in output) == data


@pytest.mark.slow
def test_input_in_many_lines_arrives_whole(client):
    pieces = [random.Random(seed).randbytes(MIB // 2) for seed in range(8)]
    stream = client.duplex(argv=["md5sum"])
    for piece in pieces:
        stream.write(packed(piece))
    stream.close_stdin()
    assert stream.read_line().split()[0] == hashlib.md5(b"".join(pieces)).hexdigest()


def test_run_may_end_before_its_input_does(client):
    events = list(client.duplex(argv=["echo", "done"]))
    assert (joined(events), events[-1]["exit_code"]) == ("done\n", 0)


def test_bad_line_of_input_ends_the_run_with_an_error(client):
    stream = client.duplex(argv=["cat"])
    client.socket.sendall(chunk(b'{"stdni": "x"}\n'))
    (error,) = stream
    assert (error["type"], error["code"]) == ("error", "unknown_field")
    assert "stdni" in error["message"]


def test_refusal_before_the_start_is_an_ordinary_error(client):
    client.submit({"Accept": NDJSON}, argv=["true"], template="nonesuch")
    assert client.receive().error == (404, "template_not_found")


def test_reader_that_stops_stops_the_command_and_loses_nothing(node, client, other, probe):
    """The command writes for as long as it can, so its vmm is idle only if it is held back."""

    def ticks_in_a_second():
        read = f"awk '{{ print $14 + $15 }}' /proc/{vmm}/stat"
        before, after = map(int, probe.sh(f"{read}; sleep 1; {read}").split())
        return after - before

    shell, vmm = shell_with_vmm(node, client, "ondemand")
    shell.write(
        "filler=$(printf %32000s); i=0\n"
        'while [ ! -e stop ]; do echo "$i$filler"; i=$((i + 1)); done &\n'
    )
    assert shell.read_line().rstrip() == "0"
    wait_for(lambda: ticks_in_a_second() < 5, "the command to be held back")
    assert other.output("echo unhindered") == "unhindered\n"

    shell.write("touch stop; wait; echo end\n")
    numbers = [int(line) for line in iter(shell.read_line, "end")]
    assert len(numbers) > 10 and numbers == list(range(1, len(numbers) + 1))
