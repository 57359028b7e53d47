"""A Gaussian process for all that no scaling curve knows, such as how fast each processor is for this job.

Time is the work done over the cores kept busy, so each tier has one process for its work, and one for how
idle it is. A time holds each tier's share of both. A tier's busy cores hold the same, less that tier's work.
"""

from typing import NamedTuple

import numpy as np

from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.frame import Frame
from airflow_vanir.strategies.auto.points import (
    CORES,
    FAMILY,
    MEMORY,
    NODE,
    NODES,
    PROCESSOR,
    TONIGHT,
    Points,
)

# Standard deviations in log time. A slope is for one unit of log size.
WORK_CORES_SLOPE = 0.09
WORK_MEMORY_SLOPE = 0.045
WORK_NODE_SLOPE = 0.03
WORK_FAMILY = 0.05
WORK_PROCESSOR = 0.12
INPUT_SLOPE = 0.3
LEVEL = 2.0
ERA_LEVEL = 0.4
ERA_SHAPE = 1.3  # how far another era's quirks differ from this one's, as a share of their size
# These are multiples of the job's scatter: how far single clusters' idleness lies from a smooth trend.
WORK_SCATTER = 0.4
IDLE_CORES_SLOPE = 0.6
IDLE_NODE_SLOPE = 0.8
IDLE_WIGGLE = 0.55  # a smooth bump, about one unit of log size wide
TIER_OVERLAP = 0.2  # tiers hold one another up, so their quirks add to more than their shares would

TIME = -1  # the kind of a reading that is not of some tier's busy cores


class Covariance(NamedTuple):
    steady: Array
    scattered: Array  # for a scatter of 1

    def at(self, scatter: float) -> Array:
        return np.asarray(self.steady + scatter**2 * self.scattered)


class Traits(NamedTuple):
    """Readings as the process sees them. Two readings covary by the products of their slopes, by how near
    their places are, and by the labels that they share."""

    steady_slopes: Array
    scattered_slopes: Array
    places: Array  # tier × 3 × reading
    labels: Array  # 3 × tier × reading
    loads: Array  # tier × reading: how much of each tier's work the reading holds
    eras: Array
    kinds: Array


class Quirks:
    def __init__(self, frame: Frame) -> None:
        self._reference = frame.reference
        self._weights = frame.shares * len(frame.shares) ** TIER_OVERLAP

    def traits(self, points: Points, kinds: Array | None = None) -> Traits:
        """Of the time on each cluster, or of the busy cores of the tier that ``kinds`` gives for it."""
        kinds = np.full(len(points), TIME) if kinds is None else kinds
        data = (points.data - self._reference.data)[:, None]
        cores, memory, node = (
            points.tiers[..., c] - self._reference.tiers[..., c] for c in (CORES, MEMORY, NODE)
        )
        cores, memory = cores - data, memory - cores  # for each unit of input, and for each core
        loads = self._weights - (kinds[:, None] == np.arange(len(self._weights)))
        work = (WORK_CORES_SLOPE * cores, WORK_MEMORY_SLOPE * memory, WORK_NODE_SLOPE * node)
        idle = (IDLE_CORES_SLOPE * cores, IDLE_NODE_SLOPE * node)
        return Traits(
            steady_slopes=np.hstack([*(loads * slope for slope in work), INPUT_SLOPE * data]),
            scattered_slopes=np.hstack([self._weights * slope for slope in idle]),
            places=np.array([cores.T, memory.T, node.T]).swapaxes(0, 1),
            labels=np.ascontiguousarray(points.tiers[..., [FAMILY, PROCESSOR, NODES]].T),
            loads=loads.T,
            eras=points.era,
            kinds=kinds,
        )

    def between(self, these: Traits, those: Traits) -> Covariance:
        steady = these.steady_slopes @ those.steady_slopes.T
        scattered = these.scattered_slopes @ those.scattered_slopes.T
        for tier, weight in enumerate(self._weights):
            family, processor, nodes = these.labels[:, tier, :, None] == those.labels[:, tier, None]
            loads, a, b = (
                np.outer(these.loads[tier], those.loads[tier]),
                these.places[tier],
                those.places[tier],
            )
            apart = (a * a).sum(0)[:, None] + (b * b).sum(0) - 2 * a.T @ b
            steady += loads * (WORK_FAMILY**2 * family + WORK_PROCESSOR**2 * processor)
            scattered += (WORK_SCATTER**2 * loads + weight**2) * nodes
            scattered += (weight * IDLE_WIGGLE) ** 2 * np.exp(-0.4 * apart)
        same_kind = these.kinds[:, None] == those.kinds
        if (these.eras != TONIGHT).any():
            elsewhen = (these.eras[:, None] == those.eras) & (those.eras != TONIGHT)
            steady += elsewhen * (ERA_SHAPE**2 * steady + ERA_LEVEL**2 * same_kind)
            scattered += elsewhen * ERA_SHAPE**2 * scattered
        return Covariance(steady + LEVEL**2 * same_kind, scattered)

    def within(self, times: Traits) -> Covariance:
        """The diagonal of ``between``, for tonight's times."""
        weight = float(np.square(self._weights).sum())
        return Covariance(
            np.square(times.steady_slopes).sum(1) + weight * (WORK_FAMILY**2 + WORK_PROCESSOR**2) + LEVEL**2,
            np.square(times.scattered_slopes).sum(1) + weight * (WORK_SCATTER**2 + 1 + IDLE_WIGGLE**2),
        )
