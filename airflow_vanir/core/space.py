"""The clusters that a job may run on. A space is kept tier by tier, and is never enumerated."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from airflow_vanir.core import checks
from airflow_vanir.core.catalogue import InstanceType, catalogue, lookup, parse_family, shared
from airflow_vanir.core.cluster import MAX_NODES, Cluster, Nodes
from airflow_vanir.core.errors import SettingError

REACH = 4  # by default a tier has from a quarter to four times the baseline's vCPUs and memory
FEWEST = 2  # and it never becomes a single node, which could not hold a replica or a quorum
MAX_LISTED = 10_000


def at_least(count: int, step: int = 1) -> range:
    """Counts with no upper bound, for ``Tier(counts=…)``."""
    return range(checks.whole("count", count, 1, MAX_NODES), MAX_NODES + 1, checks.whole("step", step, 1))


@dataclass(frozen=True)
class Tier:
    """The user's bounds on one tier. What is left out is chosen around the baseline.

    Tiers with the same ``pool`` share one workload, as EMR's core and task groups do.
    """

    instance_types: Sequence[str | InstanceType] | None = None
    counts: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    pool: str | None = None

    def __post_init__(self) -> None:
        if self.instance_types is not None:
            checks.assign(self, instance_types=_checked_types(self.instance_types))
        if isinstance(self.counts, Mapping):
            by_type = checks.by_name("counts", self.counts, object, "{'m5.xlarge': [4, 8, 16]}")
            counts = {name: _checked_counts(f"counts[{name!r}]", c) for name, c in by_type.items()}
            checks.assign(self, counts=counts)
        elif self.counts is not None:
            checks.assign(self, counts=_checked_counts("counts", self.counts))
        if self.pool is not None:
            checks.name("pool", self.pool)


@dataclass(frozen=True)
class TierSpace:
    """A tier with nothing left out. Each type's counts are sorted, and may be a very long range."""

    types: Mapping[str, InstanceType]
    counts: Mapping[str, Sequence[int]]
    pool: str | None = None

    def __contains__(self, nodes: Nodes) -> bool:
        return nodes.count in self.counts.get(nodes.instance_type, ())

    def nodes(self, instance_type: str, count: int) -> Nodes:
        return Nodes(self.types[instance_type], count)

    def between(self, instance_type: str, low: float, high: float) -> Sequence[int]:
        """The allowed counts from ``low`` to ``high``, both included."""
        counts = self.counts[instance_type]
        return counts[bisect_left(counts, low) : bisect_right(counts, high)]

    def nearest(self, instance_type: str, count: float) -> Nodes:
        """The allowed count closest to ``count``; the larger one on a tie."""
        counts = self.counts[instance_type]
        above = bisect_left(counts, count)
        around = counts[max(above - 1, 0) : above + 1]
        return self.nodes(instance_type, min(reversed(around), key=lambda c: abs(c - count)))

    def priced(self, nodes: Nodes) -> Nodes:
        """The same nodes at today's price, if their type is still on offer."""
        machine = self.types.get(nodes.instance_type)
        return nodes if machine is None or machine == nodes.spec else Nodes(machine, nodes.count)

    def without(self, instance_types: Collection[str]) -> "TierSpace":
        kept = [name for name in self.types if name not in instance_types]
        return replace(self, types={n: self.types[n] for n in kept}, counts={n: self.counts[n] for n in kept})


Space = Mapping[str, TierSpace]


def allows(space: Space, cluster: Cluster) -> bool:
    return space.keys() == cluster.keys() and all(nodes in space[tier] for tier, nodes in cluster.items())


def resolve(name: str, tier: Tier, baseline: Nodes, prices: Mapping[str, float]) -> TierSpace:
    """Fills in what a tier leaves out, and checks that the baseline lies within it."""
    given = tier.instance_types or (tier.counts if isinstance(tier.counts, Mapping) else ())
    listed = [lookup(t, f"tiers[{name!r}]") if isinstance(t, str) else t for t in given]
    base = next((t for t in listed if t.name == baseline.instance_type), baseline.spec)
    base = base or lookup(baseline.instance_type, f"baseline[{name!r}]")
    types = {t.name: t for t in listed or siblings(base)}
    if isinstance(tier.counts, Mapping) and tier.counts.keys() != types.keys():
        raise SettingError.of(
            f"tiers[{name!r}].counts", list(tier.counts), f"give counts for exactly {', '.join(types)}"
        )
    described = Nodes(base, baseline.count)
    counts = {t: c for t in types if (c := _counts(tier, types[t], described))}
    priced = {
        t: shared(replace(types[t], usd_per_hour=prices[t]) if t in prices else types[t]) for t in counts
    }
    space = TierSpace(priced, counts, tier.pool)
    if baseline not in space:
        missing = f"{baseline.count} to its counts" if base.name in types else f"{base.name} to its types"
        raise SettingError.of(
            f"baseline[{name!r}]", str(baseline), f"it lies outside its tier; change it, or add {missing}"
        )
    return space


@lru_cache(maxsize=256)
def siblings(base: InstanceType) -> tuple[InstanceType, ...]:
    """The types that can stand in for ``base``: its architecture and extras (such as a local disk), from
    its generation on, and no more than ``REACH`` times larger or smaller."""
    family = parse_family(base.family)

    def fits(other: InstanceType) -> bool:
        its = parse_family(other.family)
        return (
            family is not None
            and its is not None
            and (other.arch, its.extras) == (base.arch, family.extras)
            and its.generation >= family.generation
            and max(2, base.vcpus / REACH) <= other.vcpus <= base.vcpus * REACH
        )

    if base.name not in catalogue():
        return (base,)
    others = (other for other in catalogue().values() if other.name != base.name and fits(other))
    return (base, *sorted(others, key=lambda other: (other.family, other.vcpus)))


def _counts(tier: Tier, machine: InstanceType, baseline: Nodes) -> Sequence[int]:
    if isinstance(tier.counts, Mapping):
        return tier.counts[machine.name]
    if tier.counts is not None:
        return tier.counts
    equal = (baseline.vcpus / machine.vcpus, baseline.memory_gib / machine.memory_gib)
    most = min(MAX_NODES, math.floor(min(equal) * REACH + 1e-9))
    return range(max(min(baseline.count, FEWEST), math.ceil(max(equal) / REACH - 1e-9)), most + 1)


def _listed(setting: str, values: object, example: str) -> list[object]:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else ()
    items = list(islice(listed, MAX_LISTED + 1))
    if not 0 < len(items) <= MAX_LISTED:
        raise SettingError.of(setting, values, f"list 1 to {MAX_LISTED:,} of them, such as {example}")
    return items


def _checked_types(types: object) -> tuple[InstanceType, ...]:
    listed = _listed("instance_types", types, "['m5.xlarge', 'r5.xlarge']")
    machines = [
        t if isinstance(t, InstanceType) else lookup(checks.name("instance_types", t), "instance_types")
        for t in listed
    ]
    named: dict[str, InstanceType] = {}
    for machine in machines:
        if named.setdefault(machine.name, machine) != machine:
            raise SettingError.of("instance_types", machine.name, "it is described twice; keep one")
    return tuple(named.values())


def _checked_counts(setting: str, counts: object) -> Sequence[int]:
    if isinstance(counts, range) and counts and counts.step > 0:
        for end in (counts[0], counts[-1]):
            checks.whole(setting, end, 1, MAX_NODES)
        return counts
    listed = _listed(setting, counts, "[4, 8, 16], or give range(2, 33, 2) or at_least(2)")
    return tuple(sorted({checks.whole(setting, count, 1, MAX_NODES) for count in listed}))
