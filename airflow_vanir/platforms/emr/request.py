"""Reads a ``RunJobFlow`` request: its types as botocore wants them, and its groups of nodes."""

import ast
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

from airflow_vanir.core.errors import VanirError
from airflow_vanir.platforms.emr.aws import Json

Path: TypeAlias = tuple[str | int, ...]
MAX_DEPTH = 50  # of Configurations within Configurations
_SCALARS: dict[str, Any] = {"integer": int, "long": int, "double": float, "float": float}


class UnsizableError(VanirError):
    """The request must run as it is. The message quotes nothing from it but field and type names."""


@dataclass(frozen=True)
class Member:
    """One instance type of a group or fleet. ``path`` leads to the field that names it."""

    name: str
    weight: int
    path: Path
    config: Json


@dataclass(frozen=True)
class Group:
    """An instance group, a fleet, or one half of the short form.

    A fleet is counted in nodes of its ``lead``, the type of least weight.
    """

    role: str
    members: tuple[Member, ...]
    units: dict[Path, int]  # the fields that hold its size: a count, or a fleet's two targets
    spot_share: float = 0.0
    scales: bool = False  # EMR resizes it while the job runs
    short: bool = False  # so its count includes the primary node, and it can't name volumes

    @property
    def lead(self) -> Member:
        return min(self.members, key=lambda member: member.weight)

    @property
    def count(self) -> int:
        return math.ceil(sum(self.units.values()) / self.lead.weight)


def typed(value: Any, shape: Any = None, depth: int = 0) -> Any:
    """A copy in which each value has the type that botocore's model gives its field.

    Templates render counts as text, and XComs may hold a tag's value as a number. Whatever can't be converted
    stays as it is, for botocore to refuse in its own words.
    """
    shape = shape or _model()
    kind, inner = shape.type_name, partial(typed, depth=depth + 1)
    if depth > MAX_DEPTH:
        return value
    if isinstance(value, str) and kind in ("structure", "list", "map"):
        value = _literal(value)
    if isinstance(value, Mapping) and kind == "map":
        return {key: inner(item, shape.value) for key, item in value.items()}
    if isinstance(value, Mapping) and kind == "structure":
        known = shape.members
        return {key: inner(item, known[key]) if key in known else item for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str) and kind == "list":
        return [inner(item, shape.member) for item in value]
    return _scalar(value, kind)


def check(request: object) -> None:
    from botocore.validate import ParamValidator

    try:
        errors = ParamValidator().validate(request, _model())
    except RecursionError:
        raise UnsizableError("its Configurations are nested too deeply") from None
    if errors.has_errors():
        # The rest of each line quotes the value.
        faults = [re.split(r", value:|, must be", line)[0] for line in errors.generate_report().splitlines()]
        raise UnsizableError(f"it is not a valid RunJobFlow request ({'; '.join(faults[:3])})")


def groups_of(request: Json) -> list[Group]:
    instances = request["Instances"]
    managed = "ManagedScalingPolicy" in request
    groups, fleets = instances.get("InstanceGroups", ()), instances.get("InstanceFleets", ())
    if sum(map(bool, (groups, fleets, instances.get("MasterInstanceType")))) != 1:
        raise UnsizableError(
            "Instances needs exactly one of InstanceGroups, InstanceFleets and MasterInstanceType"
        )
    if groups:
        return [_group(("Instances", "InstanceGroups", i), g, managed) for i, g in enumerate(groups)]
    if fleets:
        return [_fleet(("Instances", "InstanceFleets", i), f, managed) for i, f in enumerate(fleets)]
    counts = {
        "MASTER": ("MasterInstanceType", 1),
        "CORE": ("SlaveInstanceType", instances.get("InstanceCount", 1) - 1),
    }
    return [
        Group(
            role,
            (Member(instances[field], 1, ("Instances", field), {}),),
            {("Instances", "InstanceCount"): count},
            scales=managed,
            short=True,
        )
        for role, (field, count) in counts.items()
        if field in instances
    ]


def tiers_of(groups: Sequence[Group]) -> dict[str, Group]:
    """The groups that we size: core, task, task2 and so on. One that starts empty is left alone."""
    cores = [group for group in groups if group.role == "CORE" and group.count > 0]
    tasks = [group for group in groups if group.role == "TASK" and group.count > 0]
    if len(cores) != 1:
        raise UnsizableError("it needs one core group with at least one node")
    return {"core": cores[0]} | {f"task{n if n > 1 else ''}": group for n, group in enumerate(tasks, 1)}


def properties(configurations: Sequence[Json], classification: str) -> dict[str, str]:
    return {
        key: value
        for configuration in configurations
        if configuration.get("Classification") == classification
        for key, value in configuration.get("Properties", {}).items()
    }


def release_of(label: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", label)[:2]))


def _group(path: Path, group: Json, managed: bool) -> Group:
    return Group(
        group["InstanceRole"],
        (Member(group["InstanceType"], 1, (*path, "InstanceType"), group),),
        {(*path, "InstanceCount"): group["InstanceCount"]},
        spot_share=float(group.get("Market") == "SPOT"),
        scales=managed or "AutoScalingPolicy" in group,
    )


def _fleet(path: Path, fleet: Json, managed: bool) -> Group:
    members = tuple(
        Member(
            c["InstanceType"],
            c.get("WeightedCapacity") or 1,
            (*path, "InstanceTypeConfigs", i, "InstanceType"),
            c,
        )
        for i, c in enumerate(fleet.get("InstanceTypeConfigs", ()))
    )
    if not members:
        raise UnsizableError("one of its fleets has no InstanceTypeConfigs")
    units = {
        (*path, key): fleet[key] for key in ("TargetOnDemandCapacity", "TargetSpotCapacity") if fleet.get(key)
    }
    spot_share = fleet.get("TargetSpotCapacity", 0) / (sum(units.values()) or 1)
    return Group(fleet["InstanceFleetType"], members, units, spot_share, managed)


def _scalar(value: Any, kind: str) -> Any:
    if kind == "string" and isinstance(value, int | float):
        return json.dumps(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    if kind in _SCALARS and (isinstance(value, str) or (isinstance(value, float) and value.is_integer())):
        with suppress(ValueError):
            value = _SCALARS[kind](value)
    # The API's integers have 32 bits, which botocore doesn't check. It does refuse a float.
    return math.inf if kind == "integer" and isinstance(value, int) and abs(value) >= 2**31 else value


def _literal(text: str) -> Any:
    """JSON, or a Python literal, which is what Jinja makes of a list or a dict."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            return parse(text.strip())
    return text


@cache
def _model() -> Any:
    from botocore.session import Session

    return Session().get_service_model("emr").operation_model("RunJobFlow").input_shape
