"""Clusters as arrays, for the model."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from airflow_vanir.core.catalogue import InstanceType, parse_family
from airflow_vanir.core.cluster import Cluster
from airflow_vanir.models.scaling import Array

# The columns that describe one tier's nodes. The first three are logs, and the last three are labels.
CORES, MEMORY, NODE, SPEED, USD_PER_HOUR, PROCESSOR, FAMILY, NODES = range(8)

COMPUTE_SPEED = 0.115  # compute-optimised types run at a higher clock
GENERATION_SPEED = 0.04
TONIGHT = 0


@dataclass(frozen=True)
class Points:
    """Clusters, each with the log of its input size relative to tonight's, and with its era: ``TONIGHT`` for
    the job as it is now, and another number for the job before some change, or for a similar job."""

    tiers: Array  # cluster × tier × column
    data: Array
    era: Array

    @classmethod
    def tonight(cls, tiers: Array) -> "Points":
        return cls(tiers, np.zeros(len(tiers)), np.full(len(tiers), TONIGHT))

    def __len__(self) -> int:
        return len(self.tiers)

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(self.tiers[rows], self.data[rows], self.era[rows])


def describe_clusters(clusters: Sequence[Cluster]) -> Array:
    nodes = [nodes for cluster in clusters for nodes in cluster.values()]
    columns = describe_nodes(
        [n.machine for n in nodes], np.arange(len(nodes)), np.array([n.count for n in nodes])
    )
    return columns.reshape(len(clusters), -1, columns.shape[1])


def describe_nodes(machines: Sequence[InstanceType], which: Array, counts: Array) -> Array:
    """A row for each of ``counts``, whose type is the one that ``which`` picks from ``machines``."""
    columns = np.array([_one_node(machine) for machine in machines])[which]
    columns[:, [CORES, MEMORY]] += np.log(counts)[:, None]
    columns[:, USD_PER_HOUR] *= counts
    columns[:, NODES] += counts * 2.0**32
    return columns


@lru_cache(maxsize=4096)
def _one_node(machine: InstanceType) -> tuple[float, ...]:
    speed, processor = 0.0, machine.family
    if family := parse_family(machine.family):
        speed = COMPUTE_SPEED * (family.series == "c") + GENERATION_SPEED * min(family.generation, 20)
        processor = f"{family.generation}{family.processor}"
    labels = (float(zlib.crc32(label.encode())) for label in (processor, machine.family, machine.name))
    cores = math.log(machine.vcpus)
    return cores, math.log(machine.memory_gib), cores, speed, machine.usd_per_hour, *labels
