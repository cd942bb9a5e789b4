"""Long output keeps its head and its tail."""

import base64
import re

import pytest

from harness.base import MIB
from harness.client import joined, packed


def split(text):
    head, omitted, tail = re.split(r"\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", text)
    return head, int(omitted), tail


def test_output_at_the_limit_is_whole_and_one_byte_more_is_cut(client):
    whole = client.run(argv=["cat"], stdin="0123456789", max_output_bytes=10)
    assert (whole["stdout"], whole["truncated"]) == ("0123456789", False)
    cut = client.run(argv=["cat"], stdin="0123456789X", max_output_bytes=10)
    assert split(cut["stdout"]) == ("01234", 1, "6789X")
    assert (cut["truncated"], cut["stdout_omitted_bytes"]) == (True, 1)


def test_each_output_has_its_own_limit(client):
    result = client.sh("echo short; seq 1000 >&2", max_output_bytes=20)
    assert (result["stdout"], result["stdout_omitted_bytes"]) == ("short\n", 0)
    assert split(result["stderr"]) == ("1\n2\n3\n4\n5\n", 3873, "\n999\n1000\n")
    assert (result["truncated"], result["stderr_omitted_bytes"]) == (True, 3873)


@pytest.mark.parametrize("limit", [16, 19, 21, 23])
def test_cuts_fall_between_characters(client, limit):
    result = client.run(argv=["cat"], stdin="🔥" * 100, max_output_bytes=limit)
    head, omitted, tail = split(result["stdout"])
    assert (head, tail) == ("🔥" * ((limit + 1) // 2 // 4), "🔥" * (limit // 2 // 4))
    assert omitted == result["stdout_omitted_bytes"] == 400 - len((head + tail).encode())


@pytest.mark.slow
def test_default_limit_is_one_mib_and_the_command_runs_to_its_end(client):
    result = client.sh(f"echo first; head -c {3 * MIB} /dev/zero; echo last; exit 3")
    head, omitted, tail = split(result["stdout"])
    assert (len(head), omitted, len(tail)) == (MIB // 2, 2 * MIB + 11, MIB // 2)
    assert (head[:6], tail[-5:], result["exit_code"]) == ("first\n", "last\n", 3)


@pytest.mark.slow
def test_largest_limit_is_honoured(client):
    result = client.sh(
        f"head -c {16 * MIB} /dev/zero", max_output_bytes=16 * MIB, output_encoding="base64"
    )
    assert (len(base64.b64decode(result["stdout"])), result["truncated"]) == (16 * MIB, False)


def test_exact_bytes_are_cut_with_no_marker(client):
    data = bytes(range(256))
    result = client.run(
        argv=["cat"], stdin=packed(data), max_output_bytes=9, output_encoding="base64"
    )
    assert base64.b64decode(result["stdout"]) == data[:5] + data[-4:]
    assert (result["truncated"], result["stdout_omitted_bytes"]) == (True, 247)


def test_stream_is_cut_only_if_asked(client):
    text = "x" * MIB + "y" * MIB
    events = list(client.stream(argv=["cat"], stdin=text))
    assert (joined(events) == text, events[-1]["truncated"]) == (True, False)
    events = list(client.stream(argv=["cat"], stdin=text, max_output_bytes=4))
    assert split(joined(events)) == ("xx", 2 * MIB - 4, "yy")
    assert events[-1]["truncated"] is True
