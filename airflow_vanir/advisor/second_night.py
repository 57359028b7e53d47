"""When to measure the baseline a second time.

Savings and the default limit are counted from the baseline, and no other run can show that its only night
was a slow one.
"""

import math
from collections.abc import Sequence
from itertools import dropwhile
from statistics import median

from airflow_vanir.core.cluster import cluster_key
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.limits import limits_of, seconds_at
from airflow_vanir.core.run import Run
from airflow_vanir.strategies.base import Context

AFTER_RUNS = 40  # so the night gives up about a fortieth of what has been saved
MOST_GROWTH = 1.25  # of the input
MOST_SLOWDOWN = 1.5  # beyond this the job has changed, and the baseline may no longer hold it
ROOM = 1.15  # the stated limits must allow a night this much slower than expected
FIRST_RUNS = 3  # of a cluster, which its latest is compared with


def due(context: Context, decisions: Sequence[Decision]) -> bool:
    """It goes by what was handed out, so a second night that never launches is not tried again."""
    key = cluster_key(context.job.baseline)
    first, *others = context.by_cluster[key]
    if others or not first.succeeded:
        return False
    since = list(dropwhile(lambda run: run is not first, context.runs))
    _, *later = dropwhile(lambda decision: decision.key != first.decision.key, decisions)
    if len(since) < AFTER_RUNS or any(cluster_key(decision.cluster) == key for decision in later):
        return False
    return not _outgrown(first, since) and _fits(context, first, since)


def _outgrown(first: Run, since: Sequence[Run]) -> bool:
    """Whether a cluster has proved too small that used to work, or that has the baseline's memory."""
    worked = {run.cluster_key for run in since if run.succeeded}
    return any(
        run.cluster_key in worked
        or all(run.cluster[tier].memory_gib >= nodes.memory_gib for tier, nodes in first.cluster.items())
        for run in since
        if run.outcome.too_small
    )


def _fits(context: Context, first: Run, since: Sequence[Run]) -> bool:
    job = context.job
    sizes = [size for size in (*(run.input_bytes for run in since), context.input_bytes) if size]
    growth = max(1, sizes[-1] / sizes[0]) if sizes else 1
    slowdown = math.prod(_slowdown(runs, context.growth) for runs in context.by_cluster.values())
    # A change can also hide in a move between clusters. The baseline is no quicker than its cores make it.
    last = since[-1]
    cores = min(1, *(last.cluster[tier].vcpus / nodes.vcpus for tier, nodes in job.baseline.items()))
    slowdown = max(slowdown, cores * last.seconds / (first.seconds * growth))
    seconds = ROOM * first.seconds * growth * slowdown
    within_limits = limits_of(job, None).load(seconds, job.cost_usd(job.baseline, seconds)) <= 1
    return within_limits and growth <= MOST_GROWTH and slowdown <= MOST_SLOWDOWN


def _slowdown(runs: Sequence[Run], power: float) -> float:
    """How much slower the job became while it ran on one cluster, input aside; at least 1."""
    worked = [run for run in runs if run.succeeded]
    if len(worked) < 2:
        return 1
    *earlier, last = worked
    return max(1, last.seconds / median(seconds_at(r, last.input_bytes, power) for r in earlier[:FIRST_RUNS]))
