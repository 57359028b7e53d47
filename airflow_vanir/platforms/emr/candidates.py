"""The types and counts on which a job can start, and why each of the others is ruled out."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from airflow_vanir.core.catalogue import InstanceType, catalogue, parse_family
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.space import MAX_LISTED, Tier, resolve, siblings
from airflow_vanir.platforms.emr import disks
from airflow_vanir.platforms.emr.aws import Json
from airflow_vanir.platforms.emr.demand import Application, yarn_mib
from airflow_vanir.platforms.emr.offers import Hardware
from airflow_vanir.platforms.emr.request import Group, Member, UnsizableError, properties
from airflow_vanir.platforms.emr.tariff import Tariff

DISK_HEADROOM = 2  # times the most that was seen in use, which is sampled only every five minutes
_TIED_TO_SIZE = ("yarn.nodemanager.resource.memory-mb", "yarn.nodemanager.resource.cpu-vcores")


def considered(group: Group, bounds: Tier, allow_arm: bool) -> list[str]:
    """The types to look at, the request's own first. A fleet of several types keeps its list."""
    own = group.lead.name
    if len(group.members) > 1:
        return [own]
    listed = bounds.instance_types or (bounds.counts if isinstance(bounds.counts, Mapping) else ())
    if not listed and own in catalogue():
        base = catalogue()[own]
        listed = [*siblings(base), *(siblings(replace(base, arch="arm64")) if allow_arm else ())]
    return list(dict.fromkeys([own, *(t if isinstance(t, str) else t.name for t in listed)]))


@dataclass(frozen=True)
class Site:
    """A request, and all that is known about where it runs."""

    request: Json
    tiers: dict[str, Group]
    tariff: Tariff
    applications: dict[str, list[Application]]  # by tier, since a group can have settings of its own
    core_disk_used_gib: float | None = None

    def hardware(self, name: str) -> Hardware:
        if hardware := self.tariff.offers.hardware(name):
            return hardware
        raise UnsizableError(f"neither its release nor the catalogue lists {name}")

    def settings(self, group: Group, classification: str) -> dict[str, str]:
        own = group.lead.config.get("Configurations", ())
        return properties([*self.request.get("Configurations", ()), *own], classification)

    def usd_per_hour(self, group: Group, name: str) -> float:
        """A fleet of several types is priced at its cheapest by weight, which EMR prefers by default."""
        members = group.members if len(group.members) > 1 else [replace(group.lead, name=name)]
        prices = [
            usd / member.weight
            for member in members
            if (
                usd := self.tariff.node(
                    member.name, group.spot_share, disks.named_volumes(member.config), self.request
                )
            )
        ]
        if not prices:
            raise UnsizableError(
                f"{name} has no known price; allow pricing:GetProducts, or give it in prices"
            )
        return round(min(prices) * group.lead.weight, 6)

    def machine(self, group: Group, name: str) -> InstanceType:
        """EC2's figure for memory comes first: EMR's is 5% less for some types that have the same."""
        facts = catalogue().get(name) or self.hardware(name)
        return InstanceType(name, facts.vcpus, facts.memory_gib, self.usd_per_hour(group, name), facts.arch)

    def yarn(self, name: str) -> tuple[int, int]:
        """The MiB and vCPUs that YARN has on one node."""
        hbase = any(app.get("Name", "").lower() == "hbase" for app in self.request.get("Applications", ()))
        return yarn_mib(self.hardware(name).memory_gib, hbase), self.hardware(name).vcpus

    def volumes(self, member: Member, name: str) -> list[Json]:
        return self.tariff.volumes(name, disks.named_volumes(member.config), self.request["ReleaseLabel"])

    def core_volumes(self, member: Member, name: str, count: int) -> list[Json]:
        """The volumes that give ``count`` core nodes the baseline's disk, or ample for what was used."""
        local_gb = self.tariff.offers.local_gb
        per_node = local_gb(member.name) + disks.total_gib(self.volumes(member, member.name))
        total = per_node * self.tiers["core"].count
        if self.core_disk_used_gib is not None:
            total = min(
                total,
                DISK_HEADROOM * self.core_disk_used_gib * member.weight / self.tiers["core"].lead.weight,
            )
        return disks.grown(self.volumes(member, name), total / count - local_gb(name))

    @cached_property
    def replication(self) -> int:
        core = self.tiers["core"]
        given = self.settings(core, "hdfs-site").get("dfs.replication", "").strip()
        if re.fullmatch(r"[1-9]\d{0,2}", given):
            return int(given)
        return disks.default_replication(self.fewest_core_nodes(core.count))

    def fewest_core_nodes(self, count: int) -> int:
        """A fleet may fill its target with its heaviest type."""
        core = self.tiers["core"]
        return math.ceil(count * core.lead.weight / max(member.weight for member in core.members))


class Candidates:
    """One tier's choices."""

    def __init__(self, site: Site, tier: str, bounds: Tier, allow_arm: bool) -> None:
        self._site, self._name, self._bounds = site, tier, bounds
        self._group, self._applications = site.tiers[tier], site.applications[tier]
        self._own = self._group.lead.name
        self.baseline = Nodes(site.machine(self._group, self._own), self._group.count)
        self.ruled_out: dict[str, str] = {}
        counts = {}
        for name in considered(self._group, bounds, allow_arm):
            reason = next(self._objections(name), None) if name != self._own else None
            if not reason and (allowed := self._counts(name)):
                counts[name] = allowed
            else:
                self.ruled_out[name] = (
                    reason or "no count of it suits the job's disk, replication and executors"
                )
        self.tier = Tier([site.machine(self._group, name) for name in counts], counts, pool="yarn")

    def _objections(self, name: str) -> Iterator[str]:
        yield from self._unavailable(name)
        yield from self._unlike_the_original(name)
        room, own_room = self._site.yarn(name), self._site.yarn(self._own)
        for application in self._applications:
            if misfit := application.misfit(*room):
                yield misfit
            if application.unread and (room[0] < own_room[0] or room[1] < own_room[1]):
                yield f"a step's memory settings can't be read, and it is smaller than {self._own}"

    def _unavailable(self, name: str) -> Iterator[str]:
        offers = self._site.tariff.offers
        if not offers.supported or not offers.in_zones:
            yield "AWS would not say whether the release and zone have it"
        if name not in offers.supported:
            yield f"{self._site.request['ReleaseLabel']} does not support it in this region"
        if name not in offers.in_zones:
            yield "the cluster's zone does not offer it"
        if self._site.tariff.on_demand(name) is None:
            yield "it has no known price"

    def _unlike_the_original(self, name: str) -> Iterator[str]:
        site, group = self._site, self._group
        machine, own = site.machine(group, name), self.baseline.machine
        if site.request.get("CustomAmiId") or group.lead.config.get("CustomAmiId"):
            generations = {
                family and family.generation for family in map(parse_family, (machine.family, own.family))
            }
            if machine.arch != own.arch or len(generations) > 1:
                yield f"the custom AMI may boot only on the architecture and generation of {self._own}"
        if group.scales and machine.vcpus != own.vcpus:
            yield f"the scaling policy's bounds were set for nodes of {own.vcpus} vCPUs"
        same_size = (machine.vcpus, machine.memory_gib) == (own.vcpus, own.memory_gib)
        if not same_size and (tied := site.settings(group, "yarn-site").keys() & _TIED_TO_SIZE):
            yield f"{min(tied)} is set for the size of {self._own}"
        maximized = site.settings(group, "spark").get("maximizeResourceAllocation", "").lower() == "true"
        if maximized and len(site.tiers) > 1 and site.yarn(name) != site.yarn(self._own):
            yield "maximizeResourceAllocation sizes every executor for a core node, so the groups must match"
        bid = group.lead.config.get("BidPrice", "")
        if bid.replace(".", "", 1).isdecimal() and (site.tariff.on_demand(name) or 0) > max(
            float(bid), site.tariff.on_demand(self._own) or 0
        ):
            yield "its spot price could pass the request's BidPrice"

    def _counts(self, name: str) -> Sequence[int]:
        group, own = self._group, name == self._own
        if group.scales:  # the policy sets the size, from the user's own starting point
            return [group.count]
        counts = self._wished(name)
        counts = counts[bisect_left(counts, True, key=lambda count: self._enough(name, count)) :]
        counts = counts[: bisect_left(counts, self._most(name) + 1)]
        if own and group.count not in counts:
            return sorted({*counts[: MAX_LISTED - 1], group.count})
        return counts

    def _wished(self, name: str) -> Sequence[int]:
        """The user's counts, or else the default reach around the baseline."""
        counts = self._bounds.counts
        if counts is not None:
            return counts.get(name, ()) if isinstance(counts, Mapping) else counts
        pair = Tier([self.baseline.machine, self._site.machine(self._group, name)])
        return resolve(self._name, pair, self.baseline, {}).counts.get(name, ())

    def _enough(self, name: str, count: int) -> bool:
        site, group = self._site, self._group
        if count * group.lead.weight < len(group.units):  # a unit for each market
            return False
        if group.role != "CORE":
            return True
        least = max(application.least_nodes(site.yarn(name)[0]) for application in self._applications)
        if site.fewest_core_nodes(count) < max(site.replication, least):
            return False
        for member in group.members:
            its_name = name if member is group.lead else member.name
            volumes = site.core_volumes(member, its_name, count)
            if not disks.attachable(volumes) or (group.short and volumes != site.volumes(member, its_name)):
                return False
        return True

    def _most(self, name: str) -> float:
        """With a fixed number of executors, nodes past this tier's share of them would idle."""
        if not self._executors:
            return math.inf
        room = self._site.yarn(name)
        filled = max(
            math.ceil(share / app.executors_per_node(*room)) for app, share in self._executors.items()
        )
        # Up to the baseline's own size is allowed too, so that there are small steps down from it.
        return max(filled, self.baseline.vcpus // room[1], self._site.replication)

    @cached_property
    def _executors(self) -> dict[Application, float]:
        """This tier's share of each application's containers. Empty if any would use all that it can get."""
        rooms = {
            tier: (group.count, self._site.yarn(group.lead.name)) for tier, group in self._site.tiers.items()
        }
        shares = {}
        for app in self._applications:
            if app.executors is None:
                return {}
            slots = {tier: count * app.executors_per_node(*room) for tier, (count, room) in rooms.items()}
            shares[app] = (app.executors + bool(app.driver_mib)) * slots[self._name] / sum(slots.values())
        return shares
