"""Reads a tar archive as it streams past, compressed or not, within limits."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import subprocess
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, cast

from .channel import CHUNK, MIB, Failure, tool

# An archive may unpack to so much, and so many times its own size.
FREE_BYTES, RATIO_MAX = 512 * MIB, 200
ENTRIES_MAX = 1_000_000
HEADER_MAX = MIB

Read = Callable[[int], bytes]
DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)


def shown(name: str) -> str:
    return repr(name if len(name) <= 200 else name[:200] + "...")


@contextmanager
def _through_zstd(source: io.BufferedReader) -> Iterator[Read]:
    pipe = subprocess.PIPE
    with subprocess.Popen([tool("zstd"), "-dcq"], stdin=pipe, stdout=pipe, stderr=pipe) as zstd:
        packed, unpacked, complaint = zstd.stdin, zstd.stdout, zstd.stderr
        assert packed and unpacked and complaint

        def feed() -> None:
            with suppress(BrokenPipeError), packed:
                while data := source.read(CHUNK):
                    packed.write(data)

        def read(size: int) -> bytes:
            data = unpacked.read(size)
            if len(data) < size and zstd.wait():
                raise EOFError(complaint.read().decode(errors="replace").strip())
            return data

        feeder = threading.Thread(target=feed)
        feeder.start()
        try:
            yield read
        finally:
            zstd.kill()
            feeder.join()


@contextmanager
def _decompressed(source: io.BufferedReader) -> Iterator[Read]:
    start = source.peek(tarfile.BLOCKSIZE)
    # A zstd stream may start with a frame that is to be skipped.
    if start.startswith(b"\x28\xb5\x2f\xfd") or start[1:4] == b"\x2a\x4d\x18":
        with _through_zstd(source) as read:
            yield read
    elif start.startswith(b"\x1f\x8b"):
        yield gzip.GzipFile(fileobj=source).read
    elif start.startswith(b"\xfd7zXZ\0"):
        yield lzma.LZMAFile(source).read
    elif start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        yield bz2.BZ2File(source).read
    else:
        yield source.read


class _StrictEntry(tarfile.TarInfo):
    """tarfile would take a damaged header for the end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise EOFError(error) from None


class Archive:
    """To tarfile, it is a file that can only go forward."""

    def __init__(self, read: Read, packed_bytes: int, room_bytes: int) -> None:
        self._read = read
        self._packed_bytes, self._room_bytes = packed_bytes, room_bytes
        self._position = self._contents_bytes = 0
        self._hash = hashlib.sha256()

    def _check(self, size: int) -> None:
        if size > FREE_BYTES + RATIO_MAX * self._packed_bytes:
            raise Failure(
                f"its {self._packed_bytes} bytes unpack to more than the limit of "
                f"{FREE_BYTES // MIB} MiB plus {RATIO_MAX} times as many: a decompression bomb?"
            )

    def read(self, size: int) -> bytes:
        if not 0 <= size <= HEADER_MAX:
            raise Failure(f"it has a header of over {HEADER_MAX // MIB} MiB")
        data = self._read(size)
        self._hash.update(data)
        self._position += len(data)
        self._check(self._position)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise EOFError("an entry has a wrong size")
        while self._position < position:
            if not self.read(min(position - self._position, CHUNK)):
                raise EOFError("it ends too soon")

    def entries(self) -> Iterator[tarfile.TarInfo]:
        try:
            file = cast(Any, self)
            self._tar = tarfile.TarFile(fileobj=file, tarinfo=_StrictEntry, encoding="utf-8")
        except tarfile.ReadError:
            if self._position == 0:
                return
            raise
        for _ in range(ENTRIES_MAX + 1):
            entry = self._tar.next()
            if entry is None:
                return
            cast(Any, self._tar).members.clear()
            self._contents_bytes += max(entry.size, 0)
            self._check(self._contents_bytes)
            if self._contents_bytes > self._room_bytes:
                raise Failure(
                    f"it unpacks to more than the {self._room_bytes // MIB} MiB that the node's "
                    "disk has room for"
                )
            yield entry
        raise Failure(f"it has more than {ENTRIES_MAX} entries")

    def save(self, entry: tarfile.TarInfo, fd: int) -> None:
        """Writes the contents of the entry that came last."""
        # Its type says bytes, but it is a list of offsets and lengths.
        pieces = cast(Any, entry.sparse)
        for offset, length in [(0, entry.size)] if pieces is None else pieces:
            end = offset + length
            if end > entry.size:
                raise EOFError("a sparse file has data past its end")
            while offset < end:
                data = self.read(min(end - offset, CHUNK))
                if not data:
                    raise EOFError("it ends too soon")
                while data:
                    written = os.pwrite(fd, data, offset)
                    offset, data = offset + written, data[written:]
        if pieces is not None:
            os.ftruncate(fd, entry.size)

    def digest(self) -> str:
        """Of all of it, uncompressed. This reads what is left."""
        while self.read(CHUNK):
            pass
        return "sha256:" + self._hash.hexdigest()


@contextmanager
def open_archive(source: io.RawIOBase, size: int, room_bytes: int) -> Iterator[Archive]:
    try:
        with _decompressed(io.BufferedReader(source, CHUNK)) as read:
            yield Archive(read, size, room_bytes)
    except (*DAMAGE, OverflowError, RecursionError) as error:
        raise Failure(f"it is not a tar archive, or is damaged ({error})") from None
