"""What every strategy is given, and what it gives back."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from airflow_vanir.core.cluster import Cluster, ClusterKey, Nodes
from airflow_vanir.core.decision import Estimate, Limits, Option, Phase
from airflow_vanir.core.job import Job
from airflow_vanir.core.limits import growth, limits_of, typical_seconds
from airflow_vanir.core.run import Run, Usage
from airflow_vanir.core.space import Space

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Profile:
    """A job's first successful run: enough to tell whether the rest of its history is worth reading."""

    cluster: dict[str, Nodes]
    seconds: float
    usage: Mapping[str, Usage]
    input_bytes: int | None
    clusters_tried: int


@dataclass(frozen=True)
class Peer:
    """Another job in the store. Reading its ``runs`` costs a request, so read only a few peers'."""

    name: str
    profile: Profile
    runs: Callable[[], Sequence[Run]]


@dataclass(frozen=True)
class Proposal:
    cluster: Cluster
    phase: Phase
    reason: str  # one plain sentence
    seconds: Estimate | None = None
    baseline_seconds: float | None = None  # where the strategy knows better than the baseline's own runs
    runners_up: tuple[Option, ...] = ()
    learned_from: str | None = None
    step: str | None = None  # kept on the decision, for the strategy to find its place again


@dataclass(frozen=True, kw_only=True)
class Context:
    """All that a decision may depend on.

    :param space: the job's space, less the types that lately failed to launch. It holds the baseline.
    :param runs: the runs that are evidence about size, oldest first, on today's tiers and at today's
        prices. One of them is on the baseline, and some may lie outside ``space``. One that did not succeed
        ran out of memory, timed out, or failed for an unknown cause on a cluster that has never worked.
    :param trials: how many trials have been handed out, reported or not.
    :param hold: propose the best known cluster, and nothing that explores.
    :param can_retry: False where a failed trial costs the night.
    """

    job: Job
    space: Space
    runs: Sequence[Run]
    input_bytes: int | None = None
    seed: int = 0
    trials: int = 0
    hold: bool = False
    can_retry: bool = True
    peers: Callable[[], Sequence[Peer]] = tuple

    def rng(self, *purpose: int) -> "Generator":
        """The same stream for the same seed, job and purpose."""
        from numpy.random import default_rng  # here, so that what only reads a store starts faster

        return default_rng([self.seed, zlib.crc32(f"{self.job.name}".encode()), *purpose])

    @property
    def out_of_trials(self) -> bool:
        return self.job.max_trials is not None and self.trials >= self.job.max_trials

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.job, typical_seconds(self.runs, self.job.baseline, self.input_bytes))

    @cached_property
    def growth(self) -> float:
        """The power of the input's size that time grows with, as ``limits`` takes it."""
        return growth(self.runs)

    @cached_property
    def by_cluster(self) -> dict[ClusterKey, list[Run]]:
        grouped: dict[ClusterKey, list[Run]] = {}
        for run in self.runs:
            grouped.setdefault(run.cluster_key, []).append(run)
        return grouped
