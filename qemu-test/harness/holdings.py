"""What a node holds, to tell whether work leaves anything behind."""

import re
from collections import Counter

from harness.base import KIB, Json, wait_for
from harness.client import Client
from harness.probe import Probe

SERVICES = ("kiln-core", "kiln-broker", "kiln-gateway")
# They grow by design, each up to a bound of its own.
LOGS = ("audit", "log", "output")
# All that runs on a small dev node with no sandbox.
LASTING = [*SERVICES, "kiln-console", "kiln-depot", "kiln-keeper", "kiln-net", "udhcpc"]


def lasting_processes(probe: Probe) -> dict[str, int]:
    """
    Their ids, once nothing else runs but vmms. Core has brief jobs that no reply waits for:
    kiln-settings after a configuration is confirmed, and kiln-store when bakes may be dropped.
    """
    seen: list[tuple[str, int]] = []

    def alone() -> bool:
        seen[:] = sorted((p.name, p.pid) for p in probe.processes() if p.name != "kiln-vmm")
        return [name for name, _ in seen] == sorted(LASTING)

    try:
        wait_for(alone, "only the node's lasting processes to run")
    except TimeoutError as error:
        error.add_note(f"these run: {seen}")
        raise
    return dict(seen)


def count_descriptors(probe: Probe, pid: int) -> int:
    """Core keeps the namespaces of a few vmms for later ones. How many depends on timing."""
    links = probe.links(f"/proc/{pid}/fd").values()
    namespaces = sum(link.startswith(("mnt:", "net:")) for link in links)
    assert namespaces <= 16
    return len(links) - namespaces


def counts(client: Client, probe: Probe) -> Json:
    status = client.status()
    processes = probe.processes()
    services = {name: sorted(p.pid for p in processes if p.name == name) for name in SERVICES}
    unlisted = " ".join(f"-e ^/state/{name}/" for name in LOGS)
    return {
        "slots": status["slots"],
        "pool": status["pool"],
        "services": services,
        "processes": Counter(process.name for process in processes),
        "descriptors": {
            name: sum(count_descriptors(probe, pid) for pid in pids)
            for name, pids in services.items()
        },
        "files": probe.sh(f"find /state | grep -v {unlisted} | sort"),
        "mounts": probe.sh("cat /proc/1/mounts"),
    }


def log_bytes(probe: Probe) -> int:
    paths = " ".join(f"/state/{name}" for name in LOGS)
    return sum(map(int, probe.sh(f"find {paths} -type f | xargs stat -c %s").split()))


def sizes(probe: Probe) -> dict[str, int]:
    def size(table: dict[str, str], *names: str) -> int:
        return sum(int(table[name].split()[0]) * KIB for name in names)

    probe.sh("sync; echo 2 >/proc/sys/vm/drop_caches; sleep 1; sync")
    memory = probe.table("/proc/meminfo")
    data = int(probe.sh("cat /sys/fs/btrfs/*/allocation/data/bytes_used"))
    return {
        name: sum(size(probe.table(f"/proc/{pid}/status"), "RssAnon") for pid in probe.pids(name))
        for name in SERVICES
    } | {
        "kernel": size(memory, "SUnreclaim", "KernelStack", "PageTables", "Percpu", "VmallocUsed"),
        "anonymous": size(memory, "AnonPages", "Shmem"),
        "disk": data - log_bytes(probe),
    }


def cgroups(probe: Probe) -> Json:
    """A place in the pool keeps its cgroups for its next sandbox, so those count by place."""
    paths = probe.sh("cd /sys/fs/cgroup; find . -type d").split()
    places = {int(found[1]) for path in paths if (found := re.search(r"slot-(\d+)", path))}
    dying = probe.sh("grep nr_dying_descendants /sys/fs/cgroup/cgroup.stat").split()[1]
    kinds = {re.sub(r"slot-\d+", "slot-N", path) for path in paths}
    return {"places": max(places) + 1, "kinds": sorted(kinds), "dying": int(dying)}
