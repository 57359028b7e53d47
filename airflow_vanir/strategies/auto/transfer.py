"""Learning from the other jobs in the store. They show how noisy a night is, and a similar one's runs count
as this job's, at another input size and in another era.

Two jobs are alike if, at the same cores for each unit of work, they use CPU and memory alike. The match is
judged afresh on every decision, so a wrong one is dropped as the job's own runs contradict it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from airflow_vanir.core.run import Usage
from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.belief import DRAWS, Belief
from airflow_vanir.strategies.auto.points import CORES, MEMORY, Points, describe_clusters
from airflow_vanir.strategies.auto.samples import Samples, collect
from airflow_vanir.strategies.base import Context, Profile

PEERS_READ = 2
ENOUGH_CLUSTERS, ENOUGH_RUNS = 8, 100  # after either, a job knows itself better than any other job does
ENOUGH_FOR_NOISE = 15
LEAST_GUESS = 0.04  # a noisy job may live among quiet ones
BORROWED_ERA = -1
MAX_BORROWED = 12
# How far the log use of CPU and of memory differs between alike jobs, and between any two.
ALIKE, UNLIKE = np.array([0.07, 0.12]), np.array([0.6, 0.45])
PER_GAP = 0.2  # added to the first for each unit of log size between the clusters compared
WORK_SPREAD = 1.2
EVEN_ODDS = 2.5  # the evidence, in log odds, at which a match is as likely right as wrong
MOST_CHANCE = 0.8
PEER_RUNS = 60  # a job does most of its exploring in its first runs


class _Use(NamedTuple):
    """Some runs' sizes and use, in logs."""

    sizes: Array  # run × tier × (cores, memory), for one unit of input
    shares: Array  # run × tier × (CPU, memory)
    work: Array  # CPU-seconds in all tiers, for one unit of input


class Match(NamedTuple):
    name: str
    chance: float  # that the jobs are really alike
    samples: Samples  # ours and theirs


class Blend:
    """Takes some draws from the belief that borrows, and the rest from the job's own. So a wrong match can
    only thin out what the job would have tried alone, and never rule it out."""

    def __init__(self, own: Belief, borrowing: Belief, chance: float) -> None:
        self._beliefs = borrowing, own
        self._borrows = (np.diff(np.floor(np.arange(DRAWS // 2 + 1) * chance)) > 0).repeat(2)[:, None]

    def draw_each(self, points: Points, draws: int, relative: bool) -> Array:
        borrowed, own = (belief.draw_each(points, draws, relative) for belief in self._beliefs)
        return np.where(self._borrows[:draws], borrowed, own)

    def draw_together(self, points: Points) -> Array:
        borrowed, own = (belief.draw_together(points) for belief in self._beliefs)
        return np.where(self._borrows, borrowed, own)


def borrow(context: Context, samples: Samples) -> tuple[Samples, Match | None]:
    """The samples with a better guess at their noise, and the most similar job if one is similar enough."""
    own = _use(samples)
    matchable = len(own.work) and len(samples.clusters) < ENOUGH_CLUSTERS
    if len(context.runs) >= (ENOUGH_RUNS if matchable else ENOUGH_FOR_NOISE):
        return samples, None
    others = dict(_nearest(context, own))
    if others:
        samples = replace(samples, guessed_noise=max(median(o.noise for o in others.values()), LEAST_GUESS))
    matches = (_match(name, samples, own, theirs) for name, theirs in others.items() if matchable)
    return samples, max(filter(None, matches), key=lambda match: match.chance, default=None)


def _nearest(context: Context, own: _Use) -> Iterator[tuple[str, Samples]]:
    """Reads the few jobs whose first runs look most like ours."""
    tiers = list(context.space)
    peers = [
        p for p in context.peers() if p.profile.cluster.keys() == set(tiers) and p.profile.clusters_tried > 2
    ]
    if peers and len(own.work):
        theirs = _first_uses([peer.profile for peer in peers], tiers)
        odds = _odds(own, theirs, theirs.work - np.median(own.work))
        peers = [peers[place] for place in np.argsort(-np.where(np.isnan(theirs.work), -np.inf, odds))]
    for peer in peers[:PEERS_READ]:
        alike = [run for run in peer.runs() if run.succeeded and run.cluster.keys() == set(tiers)]
        if runs := [replace(run, cluster={t: run.cluster[t] for t in tiers}) for run in alike[:PEER_RUNS]]:
            yield peer.name, collect(runs, runs[0].cluster, None)


def _match(name: str, samples: Samples, own: _Use, other: Samples) -> Match | None:
    if not len((theirs := _use(other)).work):
        return None
    data = float(np.median(theirs.work) - np.median(own.work))
    gaps = np.abs(own.sizes[:, None] - theirs.sizes + data).sum((2, 3))
    nearest = _Use(*(field[gaps.argmin(1), None] for field in theirs))
    odds = _odds(own, nearest, np.array([data]))[0]
    chance = float(MOST_CHANCE * (1 + np.tanh((odds - EVEN_ODDS) / 2)) / 2)
    return Match(name, chance, _joined(samples, other, data)) if odds > EVEN_ODDS else None


def _odds(own: _Use, theirs: _Use, data: Array) -> Array:
    """The log odds that other jobs are like ours. ``data`` has each one's log work over ours, and ``theirs``
    has a run of each, or a row of them for each of our runs."""
    spread = ALIKE + PER_GAP * np.abs(own.sizes[:, None] - theirs.sizes + data[:, None, None])
    apart = own.shares[:, None] - theirs.shares
    odds = np.log(UNLIKE / spread) - 0.5 * ((apart / spread) ** 2 - (apart / (UNLIKE + spread)) ** 2)
    return np.asarray(
        np.nansum(odds, (0, 2, 3)) / np.sqrt(own.shares[..., 0].size) - 0.5 * (data / WORK_SPREAD) ** 2
    )


def _measured(tiers: Array, data: Array, log_seconds: Array, shares: Array) -> _Use:
    shares = np.log(shares.clip(0.01))
    work = np.log(np.exp(tiers[..., CORES] + shares[..., 0]).sum(1)) + log_seconds - data
    return _Use(tiers[..., [CORES, MEMORY]] - data[:, None, None], shares, work)


def _use(samples: Samples) -> _Use:
    """Of the samples with CPU figures."""
    shares = np.stack([samples.cpu, samples.memory], axis=2)
    use = _measured(samples.points.tiers, samples.points.data, samples.log_seconds, shares)
    return _Use(*(field[np.isfinite(use.work)] for field in use))


def _first_uses(profiles: Sequence[Profile], tiers: Sequence[str]) -> _Use:
    usages = ([profile.usage.get(tier, Usage()) for tier in tiers] for profile in profiles)
    shares = np.array([[(usage.cpu, usage.memory) for usage in of_tiers] for of_tiers in usages], float)
    clusters = describe_clusters([{tier: profile.cluster[tier] for tier in tiers} for profile in profiles])
    return _measured(clusters, np.zeros(len(profiles)), np.log([p.seconds for p in profiles]), shares)


def _joined(own: Samples, theirs: Samples, data: float) -> Samples:
    def both(ours: Array, others: Array) -> Array:
        return np.concatenate([ours, others[:MAX_BORROWED]])

    points = Points(
        both(own.points.tiers, theirs.points.tiers),
        both(own.points.data, theirs.points.data + data),
        both(own.points.era, BORROWED_ERA - theirs.points.era),
    )
    return replace(
        own,
        points=points,
        log_seconds=both(own.log_seconds, theirs.log_seconds),
        counts=both(own.counts, theirs.counts),
        cpu=both(own.cpu, theirs.cpu),
        memory=both(own.memory, theirs.memory),
    )
