"""A store in an S3 bucket, kept consistent by conditional writes."""

import gzip
import hashlib
import logging
import random
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from airflow_vanir.core.errors import SettingError, StoreError
from airflow_vanir.store.base import FORMAT_KEY, check_format

log = logging.getLogger(__name__)
T = TypeVar("T")

INDEX = "summaries.json.gz"
INDEX_PATIENCE_SECONDS = 10
REMEMBERED_OBJECTS = 32
MAX_OBJECT_BYTES = 2**29  # unpacked; some 100,000 runs of one job
_URL = re.compile(r"s3://([A-Za-z0-9._-]{3,255})(?:/([^?#]*))?")
# 412 if the object has changed, 409 if a write to it is under way, 404 if it has been deleted.
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")

Index = dict[str, tuple[int, str]]  # by journal: its length, and its summary at that length


class _Version(NamedTuple):
    etag: str | None = None  # None if there is no such object
    body: bytes = b""


class S3Store:
    """A journal is one object, so that reading or appending takes one request however long it is.

    Summaries are copied to one index after each append. If a writer dies in between, that job's summary is
    one append behind until the next. No decision about the job depends on it.

    :param client_factory: makes the boto3 S3 client, on first use. By default, from boto3's own settings.
    :param read_once: for a short task. An object is read again only if a write to it finds it changed.
    """

    def __init__(
        self, url: str, client_factory: Callable[[], Any] | None = None, *, read_once: bool = False
    ) -> None:
        if not (match := _URL.fullmatch(url)):
            shown = "s3://…" if "@" in url or "?" in url else url
            raise SettingError.of("store", shown, "give s3://BUCKET/PREFIX, with no keys or options in it")
        self._url, self._bucket = url, match[1]
        self._prefix = "".join(f"{part}/" for part in (match[2] or "").split("/") if part)
        self._factory, self._made = client_factory or _default_client, None
        self._lock = threading.Lock()
        self._read_once = read_once
        self._seen: dict[str, _Version] = {}
        self._format_checked = False

    def read(self, journal: str, start: int = 0) -> list[str]:
        with self._opened():
            return self._entries(journal)[start:]

    def append(self, journal: str, start: int, entries: Sequence[str], summary: str | None = None) -> bool:
        path = _path("journals", journal)
        with self._opened(writing=True):
            version = self._seen.get(path) or self._fetch(path)
            if len(kept := _unpack(version, list[str])) != start:
                version = self._fetch(path)
                kept = _unpack(version, list[str])
            if len(kept) != start or not self._replace(path, version, [*kept, *entries]):
                return False
        if summary is not None:
            try:
                self._index(journal, start + len(entries), summary)
            except StoreError as error:  # the entries are stored, so the append must not seem to have failed
                log.warning("The summary of %s stays out of date until its next run: %s", journal, error)
        return True

    def summaries(self) -> dict[str, str]:
        with self._opened():
            return {journal: text for journal, (_, text) in _unpack(self._fetch(INDEX), Index).items()}

    def get(self, key: str) -> str | None:
        with self._opened():
            return self._document(key)

    def put(self, key: str, document: str) -> None:
        path = _path("documents", key)
        with self._opened(writing=True):
            self._seen.pop(path, None)
            self._client.put_object(**self._address(path), Body=_pack(document))

    def _entries(self, journal: str) -> list[str]:
        return _unpack(self._fetch(_path("journals", journal)), list[str])

    def _document(self, key: str) -> str | None:
        version = self._fetch(_path("documents", key))
        return _unpack(version, str) if version.etag else None

    def _index(self, journal: str, length: int, summary: str) -> None:
        give_up, pause = time.monotonic() + INDEX_PATIENCE_SECONDS, 0.02
        with self._opened():
            # Any job's write changes it, so only a copy that was just read has a fair chance.
            while time.monotonic() < give_up:
                index = _unpack(version := self._fetch(INDEX), Index)
                if (indexed := index.get(journal, (0, ""))[0]) > length:
                    self._seen.pop(_path("journals", journal), None)
                    if indexed <= len(self._entries(journal)):  # else the journal was restored
                        return
                if self._replace(INDEX, version, index | {journal: (length, summary)}):
                    return
                time.sleep(random.uniform(0, pause))
                pause = min(2 * pause, 1.0)
        raise StoreError(f"other writers kept {INDEX} busy for {INDEX_PATIENCE_SECONDS} s")

    def _fetch(self, path: str) -> _Version:
        known = self._seen.get(path, _Version())
        if self._read_once and path in self._seen:
            return known
        unless = {"IfNoneMatch": known.etag} if known.etag else {}
        try:
            response = self._client.get_object(**self._address(path), **unless)
        except self._client.exceptions.ClientError as error:
            if (code := error.response["Error"]["Code"]) not in ("304", "NoSuchKey"):
                raise
            return known if code == "304" else self._remember(path, _Version())
        return self._remember(path, _Version(response["ETag"], response["Body"].read()))

    def _replace(self, path: str, version: _Version, content: object) -> bool:
        body = _pack(content)
        condition = {"IfMatch": version.etag} if version.etag else {"IfNoneMatch": "*"}
        try:
            response = self._client.put_object(**self._address(path), Body=body, **condition)
        except self._client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in _LOST_RACE:
                raise
            self._seen.pop(path, None)
            return False
        self._remember(path, _Version(response["ETag"], body))
        return True

    def _remember(self, path: str, version: _Version) -> _Version:
        self._seen = dict([*self._seen.items()][-REMEMBERED_OBJECTS:]) | {path: version}
        return version

    def _address(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + path}

    @property
    def _client(self) -> Any:
        with self._lock:  # a client is safe across threads, but making one is not
            self._made = self._made or self._factory()
            return self._made

    @contextmanager
    def _opened(self, writing: bool = False) -> Iterator[None]:
        try:
            if writing or not self._format_checked:
                check_format(self._document(FORMAT_KEY))
                self._format_checked = True
            yield
        except StoreError:
            raise
        except ImportError as error:
            raise StoreError(f"{self._url} needs boto3 ({error}): install airflow-vanir[amazon]") from None
        except (msgspec.DecodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise StoreError(f"{self._url} holds a damaged object ({error}): restore it") from None
        except Exception as error:  # botocore's errors share no base, and a factory may raise its own
            raise StoreError(f"the store at {self._url} failed: {error}") from None


def _default_client() -> Any:
    import boto3

    return boto3.Session().client("s3")


def _path(folder: str, name: str) -> str:
    """A key holds 1,024 bytes, so a name is cut short and its digest tells it from others."""
    digest = hashlib.sha256(name.encode()).hexdigest()[:16]
    return f"{folder}/{quote(name, safe='')[:200]}.{digest}.json.gz"


def _pack(content: object) -> bytes:
    return gzip.compress(msgspec.json.encode(content), compresslevel=3)


def _unpack(version: _Version, kind: type[T]) -> T:
    if not version.etag:
        return kind()
    with gzip.open(BytesIO(version.body)) as packed:
        text = b"".join(islice(iter(partial(packed.read, 2**20), b""), MAX_OBJECT_BYTES // 2**20))
        if packed.read(1):
            raise StoreError(
                f"an object in the store unpacks to over {MAX_OBJECT_BYTES >> 20} MiB: restore it"
            )
    return msgspec.json.decode(text, type=kind)
