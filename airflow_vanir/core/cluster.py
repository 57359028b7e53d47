"""A cluster is some number of one instance type for each tier."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from airflow_vanir.core import checks
from airflow_vanir.core.catalogue import InstanceType, lookup, shared

MAX_NODES = 1_000_000


@dataclass(frozen=True, init=False)
class Nodes:
    """One tier's machines, by a catalogue name or an ``InstanceType``. Totals are over all of them.

    Nodes that come from Vanir carry their type's ``spec``, so that a stored run keeps its meaning after a
    price changes or a type is withdrawn. It plays no part in comparisons.
    """

    instance_type: str
    count: int
    spec: InstanceType | None = field(default=None, compare=False, repr=False)

    def __init__(
        self, instance_type: str | InstanceType, count: int, spec: InstanceType | None = None
    ) -> None:
        if isinstance(instance_type, InstanceType):
            spec = instance_type
            instance_type = spec.name
        checks.assign(self, instance_type=instance_type, count=count, spec=spec)
        self.__post_init__()

    def __post_init__(self) -> None:
        """msgspec calls this without ``__init__``."""
        spec, name, count = self.spec, self.instance_type, self.count
        # A journal holds thousands, whose name was checked with their spec.
        plain = type(spec) is InstanceType and type(name) is str and name == spec.name
        if not (plain and type(count) is int and 0 < count <= MAX_NODES):
            name, count = checks.name("instance_type", name), checks.whole("count", count, 1, MAX_NODES)
            if spec is not None:
                checks.instance("spec", spec, InstanceType, "leave it out, or give an InstanceType")
            checks.assign(self, instance_type=name, count=count)
        # After dataclasses.replace, the spec may be another type's.
        object.__setattr__(self, "spec", shared(spec) if spec and spec.name == name else None)

    @property
    def machine(self) -> InstanceType:
        return self.spec or lookup(self.instance_type)

    @property
    def vcpus(self) -> int:
        return self.count * self.machine.vcpus

    @property
    def memory_gib(self) -> float:
        return self.count * self.machine.memory_gib

    @property
    def usd_per_hour(self) -> float:
        return self.count * self.machine.usd_per_hour

    def __str__(self) -> str:
        return f"{self.count} × {self.instance_type}"


Cluster: TypeAlias = Mapping[str, Nodes]
ClusterKey: TypeAlias = frozenset[tuple[str, str, int]]


def checked_cluster(setting: str, value: object) -> dict[str, Nodes]:
    return checks.by_name(setting, value, Nodes, "{'spark': Nodes('m5.xlarge', 12)}")


def cluster_key(cluster: Cluster) -> ClusterKey:
    """A cluster as something to put in a set, or to group runs by."""
    return frozenset([(tier, nodes.instance_type, nodes.count) for tier, nodes in cluster.items()])


def cost_usd(cluster: Cluster, seconds: float, fixed_usd_per_hour: float = 0.0) -> float:
    """Every tier is billed for the whole run."""
    return seconds / 3600 * (fixed_usd_per_hour + sum([nodes.usd_per_hour for nodes in cluster.values()]))


def describe(cluster: Cluster) -> str:
    return ", ".join(f"{tier} {nodes}" for tier, nodes in cluster.items())
