"""Puts clusters in the terms of the scaling curves: by pool, and relative to the reference run."""

import numpy as np

from airflow_vanir.core.space import Space
from airflow_vanir.models.scaling import FULL_MEMORY, Array, Clues, Sizes
from airflow_vanir.strategies.auto.points import CORES, MEMORY, NODE, SPEED, Points
from airflow_vanir.strategies.auto.samples import Samples

CLIFF_ABOVE = (0.7, 3.0)  # a cliff is looked for within the memory on offer, between these log ratios
TASK_MEMORY = 0.4  # the share of a node that Spark lets tasks hold before they spill: 0.6 of the heap


class Frame:
    """``pool_of`` gives each tier's pool, and ``shares`` the part of the run time that each tier governs."""

    def __init__(self, samples: Samples, space: Space) -> None:
        names = [("pool", tier.pool) if tier.pool else ("tier", name) for name, tier in space.items()]
        self.pool_of = [list(dict.fromkeys(names)).index(name) for name in names]
        self.pools = np.eye(max(self.pool_of) + 1)[self.pool_of]  # tier × pool
        self._samples, self.reference = samples, samples.points[:1]
        self._cores, self._memory = self._totals(self.reference)

        cores = np.exp(self.reference.tiers[0, :, CORES])
        in_pool = self.pools * cores[:, None] / (cores @ self.pools)
        cpu, memory = (
            np.array([use[0][tiers > 0] @ tiers[tiers > 0] for tiers in in_pool.T])
            for use in (samples.cpu, samples.memory)
        )
        most = sum(
            max(t.memory_gib * tier.counts[n][-1] for n, t in tier.types.items()) for tier in space.values()
        )
        most_memory = float(np.clip(np.log(most / np.exp(self._memory).sum()), *CLIFF_ABOVE))
        tasks = samples.tasks if len(cpu) == 1 else None  # stages don't say which pool ran them
        if tasks and tasks.peak_gib and np.isnan(memory[0]):
            memory[0] = FULL_MEMORY[1] * tasks.peak_gib / TASK_MEMORY / np.exp(self._memory[0, 0])
        self.clues = Clues(cpu, memory, tasks, most_memory)
        busy = np.where(np.isnan(cpu), 0.6 / len(cpu), cpu)
        shares = in_pool @ (busy + max(0.85 - busy.sum(), 0.05) / len(cpu))
        self.shares: Array = shares / shares.sum()

    def sizes(self, points: Points) -> Sizes:
        cores, memory = self._totals(points)
        data, usable = points.data - self.reference.data, cores - self._cores
        if tasks := self.clues.tasks:  # more input makes more tasks
            usable = tasks.usable(cores - data[:, None]) + data[:, None] - tasks.usable(self._cores)
        return Sizes.of(cores - self._cores, usable, memory - self._memory, self._change(points, NODE), data)

    def level(self, points: Points) -> Array:
        """What to add to a curve for log seconds: the reference's time, less what faster processors save."""
        return np.asarray(self._samples.log_seconds[0] - self._change(points, SPEED), np.float32)[:, None]

    def _change(self, points: Points, column: int) -> Array:
        return np.asarray((points.tiers[..., column] - self.reference.tiers[..., column]) @ self.shares)

    def _totals(self, points: Points) -> tuple[Array, Array]:
        cores, memory = (np.log(np.exp(points.tiers[..., c]) @ self.pools) for c in (CORES, MEMORY))
        return cores, memory
