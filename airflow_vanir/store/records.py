"""The stored format: versioned JSON. A change here that old stores can't satisfy needs a migration."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Generic, TypeAlias, TypeVar

import msgspec

from airflow_vanir.core.control import Control
from airflow_vanir.core.decision import Decision, RunKey
from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.run import Report
from airflow_vanir.core.space import Space
from airflow_vanir.store.base import FORMAT, check_format

T = TypeVar("T")


class Asked(msgspec.Struct, tag="asked"):
    decision: Decision


class Reported(msgspec.Struct, tag="reported"):
    key: RunKey
    report: Report
    at: datetime


class Steered(msgspec.Struct, tag="steered"):
    control: Control


class Span(msgspec.Struct):
    start: int
    stop: int
    step: Annotated[int, msgspec.Meta(ge=1)]


class Bounded(msgspec.Struct, tag="bounded"):
    """The counts allowed, by tier and type, so that a pin can be checked without the DAG's code."""

    counts: dict[str, dict[str, Span | tuple[int, ...]]]

    @classmethod
    def of(cls, space: Space) -> "Bounded":
        def stored(counts: Sequence[int]) -> Span | tuple[int, ...]:
            return (
                Span(counts.start, counts.stop, counts.step) if isinstance(counts, range) else tuple(counts)
            )

        return cls({name: {t: stored(c) for t, c in tier.counts.items()} for name, tier in space.items()})

    def tier(self, name: str) -> Mapping[str, Sequence[int]]:
        counts = self.counts[name].items()
        return {t: range(c.start, c.stop, c.step) if isinstance(c, Span) else c for t, c in counts}


Entry: TypeAlias = Asked | Reported | Steered | Bounded


class _Envelope(msgspec.Struct, Generic[T]):
    format: int
    record: T


def encode(record: object) -> str:
    return msgspec.json.encode({"format": FORMAT, "record": record}).decode()


def decode(text: str, kind: type[T]) -> T:
    record: T = _decode(text, kind)
    return record


def decode_entry(text: str) -> Entry:
    entry: Entry = _decode(text, Entry)
    return entry


def _decode(text: str, kind: Any) -> Any:
    try:
        try:
            envelope = _decoder(kind).decode(text)
        except msgspec.ValidationError:
            check_format(_decoder(msgspec.Raw).decode(text).format)
            raise
    except (msgspec.DecodeError, RecursionError) as error:
        raise StoreError(f"the store holds a damaged record ({error}): restore it from a backup") from None
    check_format(envelope.format)
    return envelope.record


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[_Envelope[Any]]":
    return msgspec.json.Decoder(_Envelope[kind])
