"""Finds the logs at an address: a file, a folder or a zip file, on this machine or on S3."""

import io
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers.unpack import DAMAGE, Meter, Stream, is_zip, plain

MAX_FILES = 100_000
MAX_ZIP_LISTING = 16 * 2**20

_S3 = re.compile(r"s3[an]?://([^/]*)/?(.*)", re.DOTALL)
_ROLLED = re.compile(r"events_(?P<index>\d{1,9})_(?P<app>[^.]*).*?(?P<compact>\.compact)?")
_DATABRICKS = re.compile(r"eventlog(?P<time>-\d{4}-\d\d-\d\d--[\d-]+)?(\.gz)?")
_NO_LOG = re.compile(
    r"|[._].*|appstatus_.*|.*(_conf\.xml|\.summary|\.crc|_\$folder\$)"
    r"|APPLICATION_COMPLETE|SPARK_VERSION_.*|COMPRESSION_CODEC_.*"  # markers beside a log, up to Spark 1.2
)


@dataclass(frozen=True)
class File:
    name: str
    meter: Meter
    stored: Callable[[], Stream]

    @property
    def base_name(self) -> str:
        return self.name.rpartition("/")[2]

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with self.stored() as stored, plain(self.name, stored, self.meter) as stream:
            yield stream


@dataclass(frozen=True)
class Log:
    """One application's files, in order. They can be opened until the next log is asked for."""

    name: str
    files: list[File]
    has_gaps: bool = False


def find_logs(source: str, s3: Any) -> Iterator[Log]:
    """``s3`` is a boto3 client, or a function that makes one."""
    for log in _grouped(source, _on_s3(source, s3) if _S3.fullmatch(source) else _on_disk(source)):
        if len(log.files) > 1:
            yield log
            continue
        with log.files[0].stored() as stored:
            if is_zip(stored.peek(4)):
                yield from _grouped(log.name, _in_zip(log.files[0], stored))
            else:  # a pipe can't be opened twice
                file = log.files[0]
                yield Log(log.name, [File(file.name, file.meter, lambda: stored)], log.has_gaps)


def local_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for a name such as ~$runs.csv)


def _stored(name: str, opener: Callable[[], Any]) -> File:
    meter = Meter(name)
    return File(name, meter, lambda: meter.stored(opener()))


def _on_disk(source: str) -> Iterator[File]:
    if (scheme := re.match(r"(\w+)://", source)) and scheme[1] != "file":
        raise ReadError(f"Vanir can't read {scheme[0]} addresses; copy the log to this machine, or to s3://")
    path = local_path(re.sub(r"^file:(//)?", "", source))
    if not source or not path.exists():
        raise ReadError(f"{source!r} does not exist; give a log, a folder of logs, or an s3:// address")
    for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
        yield _stored(file.as_posix(), partial(io.FileIO, file))


def _on_s3(source: str, s3: Any) -> Iterator[File]:
    if re.match(r"\w+://[^/]*:.*@", source):
        raise ReadError("the log's address holds an access key; take it out, and set AWS credentials instead")
    if s3 is None or not find_spec("boto3"):
        raise ReadError(
            f"{source} is on S3; pip install 'airflow-vanir[amazon]' and, in Python, pass a client"
        )
    from airflow_vanir.readers.s3 import S3Object, explained, list_objects

    bucket, _, wanted = source.partition("://")[2].partition("/")
    with explained(bucket, wanted):
        client = s3() if callable(s3) else s3
    for key, size in list_objects(client, bucket, wanted):
        yield _stored(f"s3://{bucket}/{key}", partial(S3Object, client, bucket, key, size))


class _ZipSource:
    """``zipfile`` reads the list of files in one call, and builds all of it before it can be counted."""

    def __init__(self, name: str, stored: Stream) -> None:
        self._name, self._stored = name, stored
        self.seek, self.tell, self.seekable = stored.seek, stored.tell, stored.seekable

    def read(self, size: int = -1, /) -> bytes:
        if size > MAX_ZIP_LISTING:
            limit = MAX_ZIP_LISTING >> 20
            raise ReadError(f"{self._name} is over the limit of {limit} MiB for its list of files; zip fewer")
        return self._stored.read(size)


def _in_zip(file: File, stored: Stream) -> Iterator[File]:
    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except ReadError:
            raise
        except (*DAMAGE, RuntimeError, ValueError, OverflowError) as error:  # RuntimeError: encrypted
            raise ReadError(f"{file.name} is a damaged or locked zip file ({error!s:.200})") from None

    def member(info: zipfile.ZipInfo) -> Stream:
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others have no bound
            method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
            raise ReadError(f"{file.name} is zipped with {method}, which Vanir can't read; unzip it first")
        with explained():
            return file.meter.unpacked(archive.open(info))

    with explained():
        archive = zipfile.ZipFile(_ZipSource(file.name, stored))
        if sum(info.compress_size for info in archive.infolist()) > stored.seek(0, io.SEEK_END):
            raise zipfile.BadZipFile("its files overlap")
    for info in archive.infolist():
        yield File(f"{file.name}/{info.filename}", file.meter, partial(member, info))


def _grouped(source: str, found: Iterable[File]) -> Iterator[Log]:
    files = sorted(islice(found, MAX_FILES + 1), key=lambda file: file.name)
    if len(files) > MAX_FILES:
        raise ReadError(f"{source} holds over {MAX_FILES:,} files, which is the limit; name a folder in it")
    rolled: dict[tuple[str, str], list[tuple[int, bool, File]]] = defaultdict(list)
    databricks: dict[str, list[tuple[str, File]]] = defaultdict(list)
    for file in files:
        folder = file.name.rpartition("/")[0] or "."
        if part := _ROLLED.fullmatch(file.base_name):
            rolled[folder, part["app"]].append((int(part["index"]), bool(part["compact"]), file))
        elif part := _DATABRICKS.fullmatch(file.base_name):
            databricks[folder].append((part["time"] or "now", file))
        elif file.name == source or not _NO_LOG.fullmatch(file.base_name):
            yield Log(file.name, [file])
    for (folder, _), parts in rolled.items():
        yield _rolled(folder, sorted(parts, key=lambda part: part[:2]))
    for folder, dated in databricks.items():
        yield Log(folder, [file for _, file in sorted(dated, key=lambda part: part[0])])


def _rolled(folder: str, parts: list[tuple[int, bool, File]]) -> Log:
    """Compaction drops finished jobs' events, and its file stands for all the files up to its number."""
    compacted = max((at for at, (_, compact, _) in enumerate(parts) if compact), default=None)
    by_index = {index: file for index, _, file in parts[compacted:]}
    whole = compacted is None and list(by_index) == list(range(1, len(by_index) + 1))
    return Log(folder, list(by_index.values()), has_gaps=not whole)
