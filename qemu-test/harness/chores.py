"""Endless work for a power cut to interrupt. Each chore knows what the node has promised it."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator

from harness import tree
from harness.base import KIB, MIB, Json
from harness.client import Client
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.stored import export, import_archive

FILE_BYTES = 200 * KIB
# One is only in memory, and the other is on the sandbox's disk and was never synced.
MARKS = ["/dev/shm/mark", "/root/mark"]
EVIDENCE = "ls -l /state/depot/*; dmesg | grep BTRFS"


def contents(number: int) -> bytes:
    line = b"%d\n" % number
    return (line * (FILE_BYTES // len(line) + 1))[:FILE_BYTES]


def digest(number: int, copies: int = 1) -> str:
    return hashlib.md5(contents(number) * copies).hexdigest()


def write(number: int, *paths: str) -> str:
    """A script that gives each file contents(number)."""
    return f"yes {number} 2>/dev/null | head -c {FILE_BYTES} | tee {' '.join(paths)} >/dev/null"


def read(paths: list[str]) -> str:
    """A script that gives the digest of those files as the guest's disks have them."""
    return f"sync; echo 1 >/proc/sys/vm/drop_caches; cat {' '.join(paths)} | md5sum"


def assert_marked(box: Sandbox, number: int, marks: list[str] = MARKS) -> None:
    assert box.output(read(marks)).split()[0] == digest(number, len(marks))


def mount(name: str, mode: str) -> list[Json]:
    return [{"name": name, "path": "/v", "mode": mode}]


def make_volume(client: Client, name: str) -> None:
    call(client, "POST", "/v1/volumes", {"name": name, "size_bytes": 128 * MIB}).ok(201)


def push(client: Client, name: str, number: int) -> Json:
    """Gives contents(number) to the files a and b."""
    files = (tree.file(path, contents(number)) for path in ("a", "b"))
    return dict(tree.push(client, name, *files).ok())


def read_pushed(client: Client, name: str) -> str:
    return client.output("cat /v/a /v/b | md5sum", volumes=mount(name, "read-only")).split()[0]


class Chore:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.numbers = itertools.count(1)
        self.acknowledged = 0
        self.interrupted = 0
        # Set from just before the request that matters until its answer.
        self.asking = False
        self.before_asking: Callable[[], object] = lambda: None
        self.asked_s = self.last_s = 0.0

    def ask(self) -> None:
        self.before_asking()
        self.asked_s = time.monotonic()
        self.asking = True

    def answered(self) -> None:
        self.asking = False
        self.last_s = time.monotonic() - self.asked_s
        self.acknowledged += 1

    def steps(self, client: Client) -> Iterator[None]:
        """Yields the moment that the request that matters has been acknowledged."""
        raise NotImplementedError

    def verify(self, client: Client) -> None:
        """After the next boot. It leaves little behind."""
        raise NotImplementedError


class Pauses(Chore):
    """The first sandbox has a writable volume, and is paused once; each later one, twice."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        # By id: its marks, their number, and whether it must be paused, must not, or may (None).
        self.boxes: dict[str, tuple[list[str], int, bool | None]] = {}
        with node.client() as client:
            make_volume(client, "paused")

    def pause(self, box: Sandbox, marks: list[str]) -> None:
        self.boxes[box.id] = marks, 0, False
        number = next(self.numbers)
        box.output(write(number, *marks))
        self.boxes[box.id] = marks, number, None
        self.ask()
        box.pause()
        self.boxes[box.id] = marks, number, True

    def steps(self, client: Client) -> Iterator[None]:
        box = Sandbox(self.node, volumes=mount("paused", "writable"))
        with box.client:
            self.pause(box, [*MARKS, "/v/mark"])
        yield
        while True:
            box = Sandbox(self.node)
            with box.client:
                self.pause(box, MARKS)
                yield
                self.boxes[box.id] = *self.boxes[box.id][:2], None
                box.resume()
                self.pause(box, MARKS)
                yield

    def verify(self, client: Client) -> None:
        found = {each["id"] for each in call(client, "GET", "/v1/sandboxes").ok()["sandboxes"]}
        assert found <= set(self.boxes)
        for name, (marks, number, must) in self.boxes.items():
            assert must in (None, name in found), (name, self.boxes, self.node.probe.sh(EVIDENCE))
            if name in found:
                with Sandbox.existing(self.node, name) as box:
                    box.resume()
                    assert_marked(box, number, marks)
        self.boxes.clear()


class Series(Chore):
    """Items named n1, n2 and so on, of which only the last two are kept."""

    collection: str

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.must: dict[int, bool | None] = {}

    def remove(self, client: Client, number: int) -> None:
        call(client, "DELETE", f"/v1/{self.collection}/n{number}").ok(204)

    def add(self, client: Client, number: int, store: Callable[..., object]) -> Iterator[None]:
        self.must[number] = None
        self.ask()
        store(name=f"n{number}")
        self.must[number] = True
        yield
        if self.must.get(number - 2):
            self.must[number - 2] = None
            self.remove(client, number - 2)
            self.must[number - 2] = False

    def check(self, client: Client, number: int) -> None:
        raise NotImplementedError

    def verify(self, client: Client) -> None:
        listed = call(client, "GET", f"/v1/{self.collection}").ok()[self.collection]
        assert [each for each in listed if each["problem"]] == []
        found = {int(each["name"][1:]) for each in listed if each["name"].startswith("n")}
        assert found <= set(self.must)
        for number, must in self.must.items():
            assert must in (None, number in found), f"n{number} of the {self.collection}"
        for number in found:
            self.check(client, number)
            self.remove(client, number)
        self.must.clear()


class Checkpoints(Series):
    collection = "checkpoints"

    def steps(self, client: Client) -> Iterator[None]:
        box = Sandbox(self.node)
        with box.client:
            for number in self.numbers:
                box.output(write(number, *MARKS))
                yield from self.add(client, number, box.checkpoint)

    def check(self, client: Client, number: int) -> None:
        seen = client.output(read(MARKS), template=f"n{number}")
        assert seen.split()[0] == digest(number, len(MARKS))


class Imports(Series):
    collection = "volumes"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        with node.client() as client:
            make_volume(client, "exported")
            push(client, "exported", 0)
            self.archive = export(client, "volumes", "exported")
            call(client, "DELETE", "/v1/volumes/exported").ok(204)

    def steps(self, client: Client) -> Iterator[None]:
        def store(name: str) -> None:
            import_archive(client, self.archive, name=name).ok(201)

        for number in self.numbers:
            yield from self.add(client, number, store)

    def check(self, client: Client, number: int) -> None:
        assert read_pushed(client, f"n{number}") == digest(0, 2)


class Pushes(Chore):
    """Each replaces two files, which must never differ."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.possible = {0}
        with node.client() as client:
            make_volume(client, "pushed")
            self.generation = push(client, "pushed", 0)["generation"]

    def steps(self, client: Client) -> Iterator[None]:
        for number in self.numbers:
            self.possible.add(number)
            self.ask()
            self.generation = push(client, "pushed", number)["generation"]
            self.possible = {number}
            yield

    def verify(self, client: Client) -> None:
        assert call(client, "GET", "/v1/volumes/pushed").ok()["generation"] >= self.generation
        both = read_pushed(client, "pushed")
        self.possible = {n for n in self.possible if digest(n, 2) == both}
        assert len(self.possible) == 1


class Writes(Chore):
    """A sandbox replaces files of its volume with care: write, sync, rename, sync."""

    FILES = 8

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        # By a file's name: the numbers that it may hold; None if it may be absent.
        self.possible: dict[str, set[int | None]] = {str(n): {None} for n in range(self.FILES)}
        with node.client() as client:
            make_volume(client, "written")

    def steps(self, client: Client) -> Iterator[None]:
        box = Sandbox(self.node, volumes=mount("written", "writable"))
        with box.client:
            for number in self.numbers:
                name = str(number % self.FILES)
                self.possible[name].add(number)
                self.ask()
                box.output(
                    f"{write(number, '/v/new')}; fsync /v/new; mv /v/new /v/{name}; fsync /v"
                )
                self.possible[name] = {number}
                yield

    def verify(self, client: Client) -> None:
        script = "cd /v; for f in [0-9]; do [ ! -e $f ] || md5sum $f; done"
        lines = client.output(script, volumes=mount("written", "read-only")).splitlines()
        found = {name: md5 for md5, name in map(str.split, lines)}
        for name, numbers in self.possible.items():
            self.possible[name] = {n for n in numbers if (n and digest(n)) == found.get(name)}
            assert self.possible[name], f"the file {name} is none of {numbers}"
