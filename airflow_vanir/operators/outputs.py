"""A sizing task's XComs, as arguments for other tasks."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import attrs
from airflow.sdk.definitions.xcom_arg import PlainXComArg

from airflow_vanir.core import checks
from airflow_vanir.core.errors import SettingError


@attrs.define(repr=False)
class Output(PlainXComArg):
    """It takes ``[…]``, ``**`` and ``|`` as a dict does. On a stock XComArg, ``[…]`` names another XCom.

    :param example: a value with the same keys, if they are known when the DAG is parsed.
    :param path: the keys that lead to this part of the XCom.
    """

    example: Any = None
    path: tuple[str, ...] = ()

    def __getitem__(self, item: str) -> "Output":
        if self.example is not None:
            checks.one_of(f"{self._name}[…]", item, self.keys())
        return attrs.evolve(self, example=self.example and self.example[item], path=(*self.path, item))

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def __str__(self) -> str:
        """A template, so that it can stand in an f-string."""
        return super().__str__().removesuffix(" }}") + "".join(f"[{item!r}]" for item in self.path) + " }}"

    def keys(self) -> list[str]:
        if not isinstance(self.example, Mapping):
            raise SettingError(f"{self._name} has no keys that are known yet: pass it to a task whole")
        return list(self.example)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return reduce(getitem, self.path, super().resolve(context))

    @property
    def _name(self) -> str:
        return self.key + "".join(f"[{item!r}]" for item in self.path)
