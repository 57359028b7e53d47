"""The chance that a job fails on a cluster.

A job may need some least memory in all, for each core, or on each node. Down to the least that has worked, a
new cluster has only a small chance of an accident. Below it the chance grows, and far faster towards a
cluster that has failed.
"""

from collections.abc import Sequence

import numpy as np

from airflow_vanir.core.cluster import ClusterKey
from airflow_vanir.core.run import Outcome, Run
from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.points import CORES, FAMILY, MEMORY, NODE, NODES, describe_clusters
from airflow_vanir.strategies.auto.samples import SAME_INPUT, Samples, relative_inputs

ACCIDENT = 0.01  # for a tier of eight nodes that it has never run on; more nodes, more accidents
HAZARDS = (0.02, 0.035, 0.01)  # for a unit of log memory below the least: in all, per core and per node
ROOMY = 0.8  # the memory that a run used would do, if it filled the nodes no more than this
RECURS = 0.8  # the chance that a cluster with as little memory as one that failed fails too
# A failure that names no cause is often an accident, and then says little of the clusters on the way to it.
MISHAP = 0.05  # for each new choice of nodes, set against the hazards in sharing out the blame
MISHAP_NEARNESS = 3
FRAGILE = 1.0  # what it adds to the chance of another accident, as a share
HEADROOM = 1.5  # over a cluster that ran out of memory with as much as had always been enough
MAX_FAILURES = 24


class Failures:
    def __init__(self, samples: Samples, runs: Sequence[Run], input_bytes: int | None) -> None:
        self._worked = samples.points.tiers
        tiers = self._worked.shape[1]
        self._hazards = np.repeat(HAZARDS, tiers)
        room = _room(self._worked, samples.points.data)
        used = np.log(np.nan_to_num(samples.memory, nan=1).clip(0.05, ROOMY) / ROOMY)
        self._least = (room + np.pad(used, ((0, 0), (0, 2 * tiers)))).min(0)

        failed = _standing(runs, input_bytes)
        self._failed = describe_clusters([run.cluster for run, _ in failed]) if failed else self._worked[:0]
        self._failed_data = np.array([data for _, data in failed])
        self._out_of_memory = np.array([run.outcome is Outcome.OUT_OF_MEMORY for run, _ in failed], bool)
        self._accident = ACCIDENT * (1 + FRAGILE * min(int((~self._out_of_memory).sum()), 3))
        self._failed_room = _room(self._failed, self._failed_data)
        for outgrown in self._failed_room[self._out_of_memory & (self._failed_room >= self._least).all(1)]:
            self._least[:tiers] = np.maximum(self._least[:tiers], outgrown[:tiers] + np.log(HEADROOM))

        timeouts = [run.seconds for run, _ in failed if run.outcome is Outcome.TIMED_OUT]
        longest = samples.startup_seconds + float(np.exp(samples.log_seconds.max()))
        self.timeout_seconds = max(min(timeouts, default=np.inf), 1.2 * longest)

    def chance(self, clusters: Array) -> Array:
        short = (self._least - _room(clusters, np.zeros(len(clusters)))).clip(0)
        crowding = np.sqrt(np.exp(clusters[..., CORES] - clusters[..., NODE]) / 8).clip(0.7, 1.5)
        chance = self._accident * (self._untried(clusters) * crowding).sum(1)
        chance += (short + short**2 / 2) @ self._hazards
        if len(self._failed):
            chance += self._like_failed(clusters, short).max(1)
        return np.asarray(chance.clip(0, 1))

    def _like_failed(self, clusters: Array, short: Array) -> Array:
        """The chance that each cluster (rows) fails for the same reason as each one that did (columns)."""
        ours, suspects = clusters[:, None], self._untried(self._failed)
        was_short = (self._least - self._failed_room).clip(0)
        blame = was_short * self._hazards
        mishap = np.where(self._out_of_memory, 1e-6, MISHAP * suspects.sum(1).clip(1))
        blame /= (blame.sum(1) + mishap)[:, None]
        nearness = (short[:, None] / was_short.clip(1e-3)).clip(0, 1)
        as_short = (nearness ** np.where(self._out_of_memory, 1, MISHAP_NEARNESS)[:, None] * blame).sum(2)
        # The same cores and memory in all, on one family, give a job the same partitions and memory.
        as_large = (np.abs(ours - self._failed)[..., [CORES, MEMORY]] < 0.01).all(3)
        same = as_large & (ours[..., FAMILY] == self._failed[..., FAMILY])
        same_nodes = np.maximum(
            (same & self._untried(clusters)[:, None] & suspects).sum(2) / suspects.sum(1).clip(1),
            (ours[..., NODES] == self._failed[..., NODES]).all(2),
        )
        return np.asarray(np.maximum(RECURS * as_short, same_nodes * (self._failed_data < SAME_INPUT)))

    def _untried(self, clusters: Array) -> Array:
        return np.asarray(~(clusters[:, None, :, NODES] == self._worked[..., NODES]).any(1))


def _standing(runs: Sequence[Run], input_bytes: int | None) -> list[tuple[Run, float]]:
    """The latest failures with their log inputs, less those whose cluster has since coped with as much."""
    coped: dict[ClusterKey, float] = {}
    failed = []
    for run, data in zip(reversed(runs), reversed(relative_inputs(runs, input_bytes)), strict=True):
        most = coped.get(key := run.cluster_key, -np.inf)
        if run.succeeded:
            coped[key] = max(most, data)
        elif data > most + SAME_INPUT:
            failed.append((run, data))
    return failed[:MAX_FAILURES]


def _room(clusters: Array, data: Array) -> Array:
    """Each tier's log memory in all for each unit of input, then for each core, and then on each node."""
    per_core = clusters[..., MEMORY] - clusters[..., CORES]
    return np.hstack([clusters[..., MEMORY] - data[:, None], per_core, per_core + clusters[..., NODE]])
