"""Instance types: the built-in ones, and the user's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import NamedTuple

from airflow_vanir.core import checks, ec2
from airflow_vanir.core.errors import SettingError

_EC2_FAMILY = re.compile(r"([a-z]+)(\d+)([aig]?)(.*)")


@dataclass(frozen=True)
class InstanceType:
    """One kind of machine, and what an hour of it costs."""

    name: str
    vcpus: int
    memory_gib: float
    usd_per_hour: float
    arch: str = "x86_64"

    def __post_init__(self) -> None:
        facts = self.name, self.vcpus, self.memory_gib, self.usd_per_hour, self.arch
        try:
            checked = _checked(*facts)
        except TypeError:  # a value that can't be cached is no name or number, and the check says which
            checked = _checked.__wrapped__(*facts)
        if checked:
            checks.assign(self, **checked)

    @property
    def family(self) -> str:
        """Types of one family have the same processor and differ only in size."""
        return self.name.partition(".")[0]


@lru_cache(maxsize=4096, typed=True)
def _checked(name: str, vcpus: int, memory_gib: float, usd_per_hour: float, arch: str) -> dict[str, object]:
    """The facts that are not yet plain. Cached, since a journal describes a few types thousands of times."""
    plain = {
        "name": checks.name("InstanceType name", name),
        "vcpus": checks.whole("vcpus", vcpus, 1, 100_000),
        "memory_gib": checks.positive("memory_gib", memory_gib),
        "usd_per_hour": checks.positive("usd_per_hour", usd_per_hour),
        "arch": checks.one_of("arch", arch, ("x86_64", "arm64")),
    }
    given = name, vcpus, memory_gib, usd_per_hour, arch
    return {
        key: new for (key, new), old in zip(plain.items(), given, strict=True) if type(new) is not type(old)
    }


@lru_cache(maxsize=4096)
def shared(machine: InstanceType) -> InstanceType:
    """One object for equal types, so that a history holds few and they are quick to compare."""
    return machine


class Family(NamedTuple):
    """The parts of an EC2 family's name: m6gd is series m, generation 6, Graviton, with a local disk."""

    series: str
    generation: int
    processor: str
    extras: str


@lru_cache(maxsize=1024)
def parse_family(family: str) -> Family | None:
    match = _EC2_FAMILY.fullmatch(family)
    return match and Family(match[1], int(match[2]), match[3], match[4])


@cache
def catalogue() -> Mapping[str, InstanceType]:
    """The built-in types by name, at the list prices of ``ec2.PRICED_ON``."""
    types = [_built_in(name, *facts, "x86_64") for name, facts in ec2.IRREGULAR.items()]
    for sizes, rates in ec2.RATES.items():
        for family, rate in (entry.split("=") for entry in rates.split()):
            gib = ec2.GIB_PER_VCPU.get(family, ec2.GIB_PER_VCPU[family[0]])
            arch = "arm64" if family[2:3] == "g" else "x86_64"
            types += [
                _built_in(f"{family}.{_size(n)}", n, n * gib, round(n * float(rate), 5), arch) for n in sizes
            ]
    return {machine.name: machine for machine in reversed(types)}


def lookup(name: str, setting: str = "instance_type") -> InstanceType:
    if name not in catalogue():
        close = "".join(
            f"did you mean {c!r}? If not, " for c in get_close_matches(name.lower(), catalogue(), 1, 0.75)
        )
        raise SettingError.of(
            setting,
            name,
            f"not in the catalogue; {close}give "
            f"InstanceType({name!r}, vcpus=…, memory_gib=…, usd_per_hour=…) in place of the name",
        )
    return catalogue()[name]


def _built_in(*facts: object) -> InstanceType:
    """Unchecked, since the first DAG file that is parsed waits for all of them."""
    machine = object.__new__(InstanceType)
    vars(machine).update(zip(InstanceType.__dataclass_fields__, facts, strict=True))
    return machine


def _size(vcpus: int) -> str:
    return {1: "medium", 2: "large", 4: "xlarge"}.get(vcpus, f"{vcpus // 4}xlarge")
