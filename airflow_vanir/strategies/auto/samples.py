"""A job's successful runs, boiled down to one sample for each cluster, input size and era."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from airflow_vanir.core.cluster import Cluster, ClusterKey
from airflow_vanir.core.limits import straggled
from airflow_vanir.core.run import Run
from airflow_vanir.models.scaling import Array
from airflow_vanir.models.tasks import Staged, Tasks
from airflow_vanir.strategies.auto import repeats
from airflow_vanir.strategies.auto.points import TONIGHT, Points, describe_clusters

RECENT_RUNS = 400
MAX_SAMPLES = 20
SAME_INPUT = 0.1  # input sizes within this log step make one sample
FARTHEST = 7.0  # a log ratio of times or inputs past this is taken to be this
USUAL_GROWTH = 0.8  # the power of the input that time roughly grows with


@dataclass(frozen=True)
class Samples:
    """The first sample is the reference, which is on the baseline if that has ever worked."""

    clusters: list[Cluster]
    points: Points
    log_seconds: Array  # without start-up
    counts: Array
    cpu: Array  # sample × tier, NaN where unknown
    memory: Array
    misfits: list[float]  # of each run from its sample
    startup_seconds: float
    tasks: Tasks | None  # of the reference
    runs_since_drift: int | None
    guessed_noise: float = repeats.NOISE

    @cached_property
    def noise(self) -> float:
        return repeats.noise(self.misfits, len(self.misfits) - len(self.clusters), self.guessed_noise)


@dataclass(slots=True)
class _Success:
    run: Run
    data: float
    log_seconds: float
    era: int = 0

    @property
    def adjusted(self) -> float:
        return self.log_seconds - USUAL_GROWTH * self.data

    @property
    def staged(self) -> Staged:
        cores = sum(nodes.vcpus for nodes in self.run.cluster.values())
        return Staged(cores, math.exp(self.log_seconds), self.run.stages)


def collect(runs: Sequence[Run], baseline: Cluster, input_bytes: int | None) -> Samples:
    """At least one of the runs must have succeeded."""
    worked = [run for run in runs if run.succeeded]
    # A settled job repeats one cluster for years, and must not forget what the others were like.
    old = {run.cluster_key: run for run in worked[:-RECENT_RUNS]}
    worked = [*old.values(), *worked[-RECENT_RUNS:]]
    reference = next((i for i, run in enumerate(worked) if run.cluster == baseline), 0)
    successes = [
        _Success(run, data, math.log(max(run.seconds - run.startup_seconds, 1e-3)))
        for run, data in zip(worked, relative_inputs(worked, input_bytes), strict=True)
    ]
    eras = repeats.eras([(success.run.cluster_key, success.adjusted) for success in successes])
    for success, era in zip(successes, eras, strict=True):
        success.era = era
    groups = _grouped(successes, successes[reference])
    if straggled([math.exp(success.adjusted) for success in groups[0]]):
        del groups[0][0]  # it would loosen the default limit for good
    typical = [repeats.typical([s.adjusted for s in group]) for group in groups]
    misfits = [s.adjusted - middle for group, middle in zip(groups, typical, strict=True) for s in group]
    data = np.array([group[-1].data for group in groups])
    log_seconds = np.array(typical) + USUAL_GROWTH * data
    clusters: list[Cluster] = [group[0].run.cluster for group in groups]
    staged = [max(group, key=lambda s: bool(s.run.stages)).staged for group in groups]
    return Samples(
        clusters=clusters,
        points=Points(describe_clusters(clusters), data, np.array([group[0].era for group in groups])),
        log_seconds=log_seconds.clip(log_seconds[0] - FARTHEST, log_seconds[0] + FARTHEST),
        counts=np.array([len(group) for group in groups]),
        cpu=_usage(groups, "cpu"),
        memory=_usage(groups, "memory"),
        misfits=misfits,
        startup_seconds=median(run.startup_seconds for run in worked[-9:]),
        tasks=Tasks.of(staged[0], staged),
        runs_since_drift=eras.count(TONIGHT) if eras[0] != TONIGHT else None,
    )


def relative_inputs(runs: Sequence[Run], input_bytes: int | None) -> list[float]:
    """Each run's log input over tonight's. An input that is unknown is taken to be the one before it."""
    last = next((run.input_bytes for run in runs if run.input_bytes), input_bytes or 1)
    sizes = [last := run.input_bytes or last for run in runs]
    return [max(-FARTHEST, min(FARTHEST, math.log(size / (input_bytes or last)))) for size in sizes]


def _grouped(successes: list[_Success], reference: _Success) -> list[list[_Success]]:
    """The reference's group, then each cluster's latest, and then the rest, newest first."""
    groups: dict[tuple[ClusterKey, int, int], list[_Success]] = {}
    for success in reversed(successes):
        step = round((success.data - reference.data) / SAME_INPUT)
        groups.setdefault((success.run.cluster_key, step, success.era), []).append(success)
    latest = {key[0]: key for key in reversed(groups)}
    order = dict.fromkeys(
        [(reference.run.cluster_key, 0, reference.era), *(k for k in groups if latest[k[0]] == k), *groups]
    )
    return [groups[key][::-1] for key in order][:MAX_SAMPLES]


def _usage(groups: list[list[_Success]], resource: str) -> Array:
    def typical(group: list[_Success], tier: str) -> float:
        shares = [getattr(success.run.usage.get(tier), resource, None) for success in group[-5:]]
        return float(median([share for share in shares if share is not None] or [math.nan]))

    return np.array([[typical(group, tier) for tier in group[0].run.cluster] for group in groups])
