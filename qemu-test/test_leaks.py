"""Many runs leave the node as they found it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.base import KIB, MIB
from harness.holdings import SERVICES, counts, sizes

AT_ONCE = 4
# How much each measure may grow: less than one page, or one slot's worth, a run would add.
SLACK = dict.fromkeys(SERVICES, 128 * KIB) | {"kernel": 2 * MIB, "anonymous": 16 * MIB, "disk": MIB}


def use_one_sandbox(node, client, number):
    """A fifth of them are killed, in one of four ways, and a tenth get an egress."""
    kind = number % 20
    if kind == 0:
        assert client.run(argv=["sleep", "1000"], timeout_ms=50)["timed_out"]
    elif kind == 5:
        with node.client() as leaver:
            leaver.stream(argv=["yes"], timeout_ms=1_000_000).read_line()
    elif kind == 10:
        assert client.post(argv=["reboot", "-f"]).error == (502, "sandbox_failed")
    elif kind == 15:
        assert client.sh("head -c 1000000 /dev/zero >big; sync; kill -KILL $$")["signal"] == 9
    elif kind in (3, 13):
        wish = {"network": {"allow": ["other.test"]}} if kind == 3 else {}
        assert client.run(argv=["nslookup", "refused.test"], **wish)["denied"]
    else:
        result = client.run(argv=["echo", str(number)], files={"a": "b"}, collect=["a"])
        assert (result["stdout"], result["files"]) == (f"{number}\n", {"a": "b"})


def use_sandboxes(node, count, at_once):
    def work(first):
        with node.client() as client:
            for number in range(first, count, at_once):
                use_one_sandbox(node, client, number)

    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(work, range(at_once)))


@pytest.mark.parametrize(
    ("together", "alone"), [(25, 10), pytest.param(460, 40, marks=pytest.mark.slow)]
)
def test_runs_leave_nothing_behind(node, client, probe, together, alone):
    # Heaps and caches reach their working size first.
    use_sandboxes(node, 20, AT_ONCE)
    client.settle()
    counts_before, sizes_before = counts(client, probe), sizes(probe)

    use_sandboxes(node, together, AT_ONCE)
    use_sandboxes(node, alone, 1)
    client.settle()
    growth = {name: size - sizes_before[name] for name, size in sizes(probe).items()}
    print("growth in bytes:", growth)
    assert counts(client, probe) == counts_before
    assert {name: size for name, size in growth.items() if size > SLACK[name]} == {}


@pytest.mark.slow
def test_one_sandbox_that_stayed_would_be_noticed(client, other, probe):
    client.settle()
    counts_before, sizes_before = counts(client, probe), sizes(probe)
    other.shell(template="ondemand").ask("head -c 30000000 /dev/zero >big; sync; echo")
    counts_now, sizes_now = counts(client, probe), sizes(probe)
    for name in ("slots", "pool", "processes", "descriptors"):
        assert counts_now[name] != counts_before[name], name
    for name in ("anonymous", "disk"):
        assert sizes_now[name] - sizes_before[name] > SLACK[name], name
