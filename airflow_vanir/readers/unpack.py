"""Opens a stored file as plain bytes, within limits that no real log comes near."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TypeAlias

import zstandard

from airflow_vanir.core.errors import ReadError

MAX_BYTES = 256 * 2**30
MAX_RATIO = 400  # real logs shrink 10 to 50 times
ANY_RATIO_BYTES = 64 * 2**20
MAX_PADDING = 2 * 2**20  # gzip's is read a byte at a time
MAX_LAYERS = 2
MAX_LINE = 32 * 2**20
BUFFER = 2**18

Stream: TypeAlias = io.BufferedReader
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, zstandard.ZstdError)

_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda packed: gzip.GzipFile(fileobj=packed),
    b"\x28\xb5\x2f\xfd": lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}
_OTHER_CODECS = {
    b"LZ4Block": "lz4",
    b"\x04\x22\x4d\x18": "lz4",
    b"\x82SNAPPY": "snappy",
    b"\xff\x06\x00\x00sNaPpY": "snappy",
    b"ZV\x00": "lzf",
    b"ZV\x01": "lzf",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
}


class Meter:
    """Compares what comes out of one stored file with what has been read of it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._stored = self._unpacked = 0
        self._innermost: Any = None  # the layer whose bytes are being parsed
        self._last_output = 0  # all the bytes that had passed when it last gave some

    def stored(self, file: Any) -> Stream:
        def count(size: int) -> None:
            self._stored += size
            self._check()

        return io.BufferedReader(_Tap(file, file.readinto, count), BUFFER)

    def unpacked(self, file: Any) -> Stream:
        def count(size: int) -> None:
            self._unpacked += size
            if file is self._innermost:
                self._last_output = self._stored + self._unpacked
            self._check()

        self._innermost = file
        count(0)
        # readinto1 hands over all that comes before a cut, where readinto would lose the last piece.
        return io.BufferedReader(_Tap(file, file.readinto1, count), BUFFER)

    def _check(self) -> None:
        if self._innermost and self._stored + self._unpacked - self._last_output > MAX_PADDING:
            raise ReadError(f"{self._name} is damaged: {MAX_PADDING >> 20} MiB of it unpack to nothing")
        if max(self._stored, self._unpacked) > MAX_BYTES:
            raise ReadError(f"{self._name} is over the limit of {MAX_BYTES >> 30} GiB for a log")
        if self._unpacked > max(ANY_RATIO_BYTES, MAX_RATIO * self._stored):
            raise ReadError(
                f"{self._name} unpacks to over {MAX_RATIO} times its size, which is the limit; "
                "if it really is a log, unpack it first"
            )


class _Tap(io.RawIOBase):
    def __init__(self, file: Any, read: Callable[[Any], int], count: Callable[[int], None]) -> None:
        self._file, self._read, self._count = file, read, count

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._read(buffer)
        except EOFError:  # cut short: the log's missing end will show it
            return 0
        self._count(size)
        return size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def plain(name: str, stream: Stream, meter: Meter) -> Iterator[Stream]:
    """The stream with its compression undone. The codec is told by the content, not by the name."""
    with ExitStack() as layers:
        try:
            for _ in range(MAX_LAYERS + 1):
                start = stream.peek(16)
                _refuse_other_formats(name, start)
                codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
                if codec is None:
                    yield stream
                    return
                stream = layers.enter_context(meter.unpacked(codec(stream)))
        except DAMAGE as error:
            raise ReadError(f"{name} is damaged ({error}); copy it again") from None
        raise ReadError(f"{name} is compressed more than {MAX_LAYERS} times over; unpack it first")


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _refuse_other_formats(name: str, start: bytes) -> None:
    for magic, codec in _OTHER_CODECS.items():
        if start.startswith(magic):
            raise ReadError(
                f"{name} is compressed with {codec}, which Vanir can't read; "
                "set spark.eventLog.compression.codec=zstd, or decompress it first"
            )
    if is_zip(start) or start[257:262] == b"ustar":
        raise ReadError(f"{name} is a tar file, or a zip file inside another archive; unpack it first")
