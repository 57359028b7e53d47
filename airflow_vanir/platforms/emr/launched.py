"""A cluster as EMR describes it, and how far its steps have got."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from airflow_vanir.core.errors import PlatformError
from airflow_vanir.platforms.emr.aws import Aws, AwsError, Json
from airflow_vanir.platforms.emr.request import Group, groups_of

STARTING = ("STARTING", "BOOTSTRAPPING")
LIVE = (*STARTING, "RUNNING", "WAITING")
PENDING_STEP = ("PENDING", "CANCEL_PENDING", "RUNNING")
FAILED_POLLS = 20  # in a row, before a wait gives up
_LASTING = ("AccessDeniedException", "AccessDenied")


def when(described: Json, event: str) -> datetime | None:
    """``event`` is Creation, Ready, Start or End."""
    moment: datetime | None = described["Status"].get("Timeline", {}).get(f"{event}DateTime")
    return moment


def state(described: Json) -> str:
    return str(described["Status"]["State"])


@dataclass(frozen=True)
class Launched:
    """Each part is asked for once, when it is first needed."""

    aws: Aws
    id: str

    @cached_property
    def cluster(self) -> Json:
        described: Json = self.aws.call("emr", "describe_cluster", ClusterId=self.id)["Cluster"]
        return described

    @cached_property
    def steps(self) -> list[Json]:
        """Oldest first; EMR lists them newest first."""
        return list(self.aws.each("emr", "list_steps", "Steps", ClusterId=self.id))[::-1]

    @cached_property
    def instances(self) -> list[Json]:
        return list(self.aws.each("emr", "list_instances", "Instances", ClusterId=self.id))

    @property
    def settled(self) -> bool:
        """Whether nothing more will run on it."""
        now = state(self.cluster)
        return now not in LIVE or not (now in STARTING or any(state(s) in PENDING_STEP for s in self.steps))

    @cached_property
    def began(self) -> datetime:
        return when(self.cluster, "Creation") or datetime.now(UTC)

    @cached_property
    def work_began(self) -> datetime:
        starts = [start for step in self.steps if (start := when(step, "Start"))]
        return min(starts, default=self.work_ended)

    @cached_property
    def work_ended(self) -> datetime:
        """The last step's end or, if a step was cut short, the cluster's."""
        ends = [when(step, "End") for step in self.steps if when(step, "Start") or when(step, "End")]
        last = when(self.cluster, "End") or datetime.now(UTC)
        return max((end or last for end in ends), default=last)

    @cached_property
    def request(self) -> Json:
        """As much of its request as sizing needs."""
        kept = ("Name", "ReleaseLabel", "Configurations", "CustomAmiId", "EbsRootVolumeSize")
        fleets = self.cluster.get("InstanceCollectionType") == "INSTANCE_FLEET"
        instances: Json = {"InstanceFleets" if fleets else "InstanceGroups": list(self._pools.values())}
        if subnet := self.cluster.get("Ec2InstanceAttributes", {}).get("Ec2SubnetId"):
            instances["Ec2SubnetId"] = subnet
        return {key: self.cluster[key] for key in kept if self.cluster.get(key)} | {"Instances": instances}

    @cached_property
    def groups(self) -> dict[str, Group]:
        """By EMR's id for the group or fleet."""
        return dict(zip(self._pools, groups_of(self.request), strict=True)) if self._pools else {}

    def instances_of(self, group_id: str) -> list[Json]:
        return [i for i in self.instances if group_id in (i.get("InstanceGroupId"), i.get("InstanceFleetId"))]

    @cached_property
    def _pools(self) -> dict[str, Json]:
        if self.cluster.get("InstanceCollectionType") == "INSTANCE_FLEET":
            fleets = self.aws.each("emr", "list_instance_fleets", "InstanceFleets", ClusterId=self.id)
            return {fleet["Id"]: _as_requested_fleet(fleet) for fleet in fleets}
        groups = self.aws.each("emr", "list_instance_groups", "InstanceGroups", ClusterId=self.id)
        return {group["Id"]: _as_requested_group(group) for group in groups}


class Watch:
    """Polls a cluster. A spell of throttling or a network fault does not end the wait."""

    def __init__(self, aws: Aws, cluster_id: str) -> None:
        self._aws, self._id, self._failures = aws, cluster_id, 0

    def settled(self) -> Launched | None:
        launched = Launched(self._aws, self._id)
        try:
            done = launched.settled
        except AwsError as error:
            self._failures += 1
            # Just after a launch, EMR may not yet know the id.
            patience = 3 if error.code == "InvalidRequestException" else FAILED_POLLS
            if error.code in _LASTING or self._failures >= patience:
                raise
            return None
        self._failures = 0
        return launched if done else None

    def wait(self, poll_seconds: float, patience_seconds: float = math.inf) -> Launched:
        pauses, give_up = backing_off(poll_seconds), time.monotonic() + patience_seconds
        while not (launched := self.settled()):
            if time.monotonic() >= give_up:
                raise PlatformError(f"cluster {self._id} is still at work; the job's next run measures it")
            time.sleep(next(pauses))
        return launched


def backing_off(most: float) -> Iterator[float]:
    """Short pauses at first, for a wait that is almost over."""
    pause = min(1.0, most)
    while True:
        yield pause
        pause = min(2 * pause, most)


def clusters_since(aws: Aws, moment: datetime) -> list[Json]:
    """Their summaries, oldest first. EMR keeps them for two months."""
    found = aws.each("emr", "list_clusters", "Clusters", CreatedAfter=moment)
    return sorted(found, key=lambda summary: when(summary, "Creation") or moment)


def _as_requested_group(group: Json) -> Json:
    return _machine(group) | {
        "InstanceRole": group["InstanceGroupType"],
        "InstanceCount": group.get("RequestedInstanceCount", 0),
        "Market": group.get("Market", "ON_DEMAND"),
    }


def _as_requested_fleet(fleet: Json) -> Json:
    kept = ("InstanceFleetType", "TargetOnDemandCapacity", "TargetSpotCapacity")
    types = fleet.get("InstanceTypeSpecifications", ())
    return {key: fleet[key] for key in kept if key in fleet} | {
        "InstanceTypeConfigs": list(map(_machine, types))
    }


def _machine(described: Json) -> Json:
    volumes = [
        {"VolumeSpecification": d["VolumeSpecification"]} for d in described.get("EbsBlockDevices", ())
    ]
    kept = ("InstanceType", "WeightedCapacity", "Configurations")
    return {key: described[key] for key in kept if described.get(key)} | {
        "EbsConfiguration": {"EbsBlockDeviceConfigs": volumes}
    }
