"""A node's EBS volumes: those that EMR attaches unasked, and those that keep a smaller cluster's room."""

import math

from airflow_vanir.platforms.emr.aws import Json
from airflow_vanir.platforms.emr.request import release_of

MAX_VOLUME_GIB = 1024
MAX_VOLUMES = 24  # of EMR's 25 for a node, one is the root volume


def volume(kind: str, gib: int, count: int = 1) -> Json:
    """An entry of ``EbsBlockDeviceConfigs``."""
    return {"VolumeSpecification": {"VolumeType": kind, "SizeInGB": gib}, "VolumesPerInstance": count}


def named_volumes(config: Json) -> list[Json]:
    return list(config.get("EbsConfiguration", {}).get("EbsBlockDeviceConfigs", ()))


def default_volumes(vcpus: int, local_gb: float, release: str) -> list[Json]:
    """From the Management Guide's "Instance storage": since 5.22, 16 GiB for each vCPU."""
    if local_gb:
        return []
    if release_of(release) < (5, 22):
        return [volume("gp2", 32)]
    count = min(4, max(1, vcpus // 2))
    return [volume("gp2", max(32, 16 * vcpus // count), count)]


def root_volume(cluster: Json) -> Json:
    """``cluster`` is a request, or what DescribeCluster says."""
    usual = 15 if release_of(cluster.get("ReleaseLabel", "")) >= (6, 10) else 10
    return volume("gp2", cluster.get("EbsRootVolumeSize") or usual)


def total_gib(volumes: list[Json]) -> int:
    return sum(v["VolumeSpecification"]["SizeInGB"] * v.get("VolumesPerInstance", 1) for v in volumes)


def grown(volumes: list[Json], gib: float) -> list[Json]:
    """Volumes of the same kinds that hold at least ``gib``: larger ones, and then more of them."""
    if gib <= total_gib(volumes):
        return volumes
    volumes = [entry for entry in volumes if total_gib([entry]) > 0] or [volume("gp2", 32)]
    factor = max(1.0, gib / total_gib(volumes))

    def larger(entry: Json) -> Json:
        size, count = entry["VolumeSpecification"]["SizeInGB"], entry.get("VolumesPerInstance", 1)
        wanted = size * count * factor
        count = max(count, math.ceil(wanted / max(size, MAX_VOLUME_GIB)))
        spec = entry["VolumeSpecification"] | {"SizeInGB": max(size, math.ceil(wanted / count))}
        return {"VolumeSpecification": spec, "VolumesPerInstance": count}

    return [larger(entry) for entry in volumes]


def attachable(volumes: list[Json]) -> bool:
    return sum(entry.get("VolumesPerInstance", 1) for entry in volumes) <= MAX_VOLUMES


def default_replication(core_nodes: int) -> int:
    return 1 if core_nodes < 4 else 2 if core_nodes < 10 else 3
