"""Checks of users' arguments. Each returns the value as a plain Python type, or says what to give."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeVar

from airflow_vanir.core.errors import SettingError

T = TypeVar("T")
Text = TypeVar("Text", bound=str)

HUGE = 1e18
MAX_NAME = 512
MAX_LINE = 2000
_is_name = lru_cache(maxsize=1024)(re.compile(rf"(?!\.+$)[\w.-]{{1,{MAX_NAME}}}").fullmatch)


def number(setting: str, value: Any, low: float = 0, high: float = HUGE) -> float:
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not real or not low <= value <= high:
        span = f"of {low:g} or more" if high == HUGE else f"from {low:g} to {high:g}"
        raise SettingError.of(setting, value, f"give a finite number {span}")
    return float(value)


def numbers(setting: str, values: Iterable[Any]) -> tuple[float, ...]:
    """Plain floats skip the call, since a journal holds millions."""
    return tuple([v if type(v) is float and 0 <= v <= HUGE else number(setting, v) for v in values])


def positive(setting: str, value: Any, high: float = HUGE) -> float:
    if number(setting, value, 0, high) == 0:
        raise SettingError.of(setting, value, "give a number above 0")
    return float(value)


def whole(setting: str, value: Any, low: int = 0, high: float = HUGE) -> int:
    exact = (
        type(value) is int or isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    )
    if isinstance(value, bool) or not exact or not low <= int(value) <= high:
        span = f"of {low} or more" if high == HUGE else f"from {low} to {high:,.0f}"
        raise SettingError.of(setting, value, f"give a whole number {span}")
    return int(value)


def name(setting: str, value: object) -> str:
    """A name is safe in a path, a URL and a log line. Airflow's own ids all pass."""
    if not isinstance(value, str) or not _is_name(value):
        raise SettingError.of(setting, value, f"use 1 to {MAX_NAME} letters, digits, '.', '_' or '-'")
    return str(value)


def line(value: object) -> str:
    """Free text, cut to a length and an encoding that can be stored."""
    return str(value)[:MAX_LINE].encode(errors="replace").decode()


def one_of(setting: str, value: object, choices: Iterable[Text]) -> Text:
    allowed = list(choices)
    for choice in allowed:
        if isinstance(value, str) and choice == value:
            return choice
    raise SettingError.of(setting, value, f"use one of {', '.join(allowed)}")


def instance(setting: str, value: object, kind: type[T], way_out: str) -> T:
    if not isinstance(value, kind):
        raise SettingError.of(setting, value, way_out)
    return value


def by_name(setting: str, value: object, kind: type[T], example: str) -> dict[str, T]:
    if not isinstance(value, Mapping) or not all(isinstance(item, kind) for item in value.values()):
        raise SettingError.of(setting, value, f"give a mapping such as {example}")
    keys = f"{setting} key"
    return {name(keys, key): item for key, item in value.items()}


def assign(frozen: object, **fields: object) -> None:
    """Replaces a frozen dataclass's fields with their checked values, from its ``__post_init__``."""
    vars(frozen).update(fields)
