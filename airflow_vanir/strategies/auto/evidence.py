"""A job's measurements, and how well a scaling curve explains them once its quirks are integrated out.

CPU use is a second measurement: work changes little from cluster to cluster, so the busy cores show how time
changes with less of the night's luck in it, and which tier a change came from.
"""

import numpy as np

from airflow_vanir.models.scaling import FULL_MEMORY, Array, Curves
from airflow_vanir.strategies.auto.frame import Frame
from airflow_vanir.strategies.auto.points import SPEED
from airflow_vanir.strategies.auto.quirks import TIME, Quirks
from airflow_vanir.strategies.auto.samples import Samples

WATCHED_TIERS = 3  # the busiest few, whose CPU use is taken as a measurement
WATCHED_SAMPLES = 7
SCATTER = (0.03, 0.1)  # of single clusters, for a job whose CPUs are always busy and one whose never are
SCATTER_FACTORS = np.array([0.45, 1.0, 2.0])  # jobs differ, so the runs choose among these multiples
USUAL_CPU = 0.65
CPU_NOISE = 0.03
CPU_ROUNDING = 0.005
SURELY = 0.03  # a node's memory is surely spare, or full, this far beyond where a full heap may lie
SPILL_EVIDENCE = 3.0  # the log odds against a run having spilled while it had memory to spare
FIT_EVIDENCE = 3.0  # and against its data having fitted with ease while its memory was full
EASE = 0.3  # in log memory above the cliff


class Evidence:
    """The ``readings`` are each sample's time, and then the idleness of the watched tiers."""

    def __init__(self, samples: Samples, frame: Frame, quirks: Quirks) -> None:
        self._sizes, level = frame.sizes(samples.points), frame.level(samples.points)[:, 0]
        tiers, self._seen, firsts = _watched(samples, frame)
        self._pools, everyone = np.array(frame.pool_of)[tiers], np.arange(len(samples.points))
        kinds = np.append(np.full(len(everyone), TIME), tiers)
        self.readings = quirks.traits(samples.points[np.append(everyone, self._seen)], kinds)
        busy = np.log(samples.cpu.clip(CPU_ROUNDING)) + self._sizes.cores[frame.pool_of, :, 0].T
        busy += samples.points.tiers[..., SPEED] - self._sizes.data
        idle = busy[firsts, tiers] - busy[self._seen, tiers] + level[0] - level[self._seen]
        self._measured = np.append(samples.log_seconds - level, idle).astype(np.float32)[:, None]

        cpu_errors = CPU_NOISE**2 + (CPU_ROUNDING / samples.cpu[self._seen, tiers]) ** 2
        self._errors = np.diag(np.append(samples.noise**2 / samples.counts, cpu_errors))
        self._covariance = quirks.between(self.readings, self.readings)
        cpu = np.nan_to_num(frame.clues.cpu.sum(), nan=USUAL_CPU)
        self._scatters = np.interp(cpu, (0.1, 0.95), SCATTER[::-1]) * SCATTER_FACTORS
        roots = np.linalg.cholesky([self.covariance(scatter) for scatter in self._scatters])
        self._whiteners = np.linalg.inv(roots).astype(np.float32)
        self._log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1, keepdims=True)

        spare, full = (
            (in_tiers @ frame.pools).T[..., None] > 0
            for in_tiers in (
                samples.memory < FULL_MEMORY[0] + SURELY,
                samples.memory > FULL_MEMORY[1] + SURELY,
            )
        )
        room = self._sizes.memory - self._sizes.data
        self._least_spare = room.min(1, keepdims=True, where=spare, initial=30)
        self._most_full = room.max(1, keepdims=True, where=full, initial=-30)

    def covariance(self, scatter: float) -> Array:
        return np.asarray(self._covariance.at(scatter) + self._errors)

    def residuals(self, curves: Curves) -> Array:
        """For each reading (rows) and curve (columns)."""
        strain = curves.log_strain(self._sizes)
        times = curves.log_seconds(self._sizes, strain)
        work = strain[self._pools, self._seen] * curves.strain_shows[self._pools, 0]
        return np.asarray(self._measured - np.vstack([times, times[self._seen] - work]))

    def log_likelihood(self, curves: Curves) -> Array:
        odd = SPILL_EVIDENCE * curves.spilling(self._least_spare)
        odd += np.float32(FIT_EVIDENCE) * (self._most_full > curves.cliff_at + EASE)
        return np.asarray(
            _log_sum(self._fits(self.residuals(curves))) - (odd * (curves.cliff_depth > 0)).sum((0, 1))
        )

    def scatter(self, residuals: Array) -> float:
        """The typical one, for curves that leave these residuals."""
        fits = self._fits(residuals)
        return float(np.exp(np.log(self._scatters) @ np.exp(fits - _log_sum(fits)).mean(1)))

    def _fits(self, residuals: Array) -> Array:
        """Log likelihoods, for each scatter (rows) and curve (columns)."""
        white = self._whiteners @ residuals
        return np.asarray(-0.5 * np.einsum("src,src->sc", white, white) - self._log_volumes)


def _watched(samples: Samples, frame: Frame) -> Array:
    """A column for each reading of CPU use: its tier, its sample, and the first sample read on that tier."""
    readings = []
    for tier in np.argsort(-frame.shares)[:WATCHED_TIERS]:
        seen = np.flatnonzero(samples.cpu[:, tier] > CPU_ROUNDING)[:WATCHED_SAMPLES]
        readings += [(tier, sample, seen[0]) for sample in seen if len(seen) > 1]
    return np.array(readings, int).reshape(-1, 3).T


def _log_sum(logs: Array) -> Array:
    """``np.logaddexp.reduce``, which is several times slower."""
    most = logs.max(0)
    return np.asarray(most + np.log(np.exp(logs - most).sum(0)))
