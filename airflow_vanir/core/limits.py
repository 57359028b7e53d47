"""The limits in force for a run, and the typical run that the default ones are measured from."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from airflow_vanir.core.cluster import Cluster, ClusterKey, cluster_key
from airflow_vanir.core.decision import Limits
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import MAX_SECONDS, Run

ALLOWANCE = 1.1  # a default limit is this many times the baseline's typical run
FAILURE_SHARE = 0.1  # of the miss budget may be spent on failures
RECENT = 9  # a typical run is the median of this many
NOISE = 0.05  # of one night's time
STRAGGLER = 1.15  # a cluster's first night was one, if it took this many times as long as its second


def growth(runs: Iterable[Run]) -> float:
    """The power of the input's size that time grows with: 1, unless clusters that ran on inputs of several
    sizes show that it is less, by more than a standard error."""
    points: dict[ClusterKey, list[tuple[float, float]]] = defaultdict(list)
    for run in runs:
        if run.succeeded and run.input_bytes and (work := run.seconds - run.startup_seconds) > 0:
            points[run.cluster_key].append((math.log(run.input_bytes), math.log(work)))
    together = spread = 0.0
    for group in (group for group in points.values() if len(group) > 1):
        middle = fmean([size for size, _ in group])
        together += sum((size - middle) * time for size, time in group)
        spread += sum((size - middle) ** 2 for size, _ in group)
    if spread < NOISE**2:
        return 1.0
    return min(1.0, max(0.0, together / spread) + NOISE / math.sqrt(spread))


def seconds_at(run: Run, input_bytes: int | None, power: float) -> float:
    """The run's time, had its work grown with this power of the input. Start-up does not grow."""
    if not input_bytes or not run.input_bytes:
        return run.seconds
    work = run.seconds - run.startup_seconds
    return min(MAX_SECONDS, run.startup_seconds + work * math.pow(input_bytes / run.input_bytes, power))


def straggled(seconds: Sequence[float]) -> bool:
    """Whether the first of a cluster's two runs was a straggler, which the other can't outvote.

    A slow second one may be growth.
    """
    return len(seconds) == 2 and seconds[0] > STRAGGLER * seconds[1]


def median_seconds(runs: Iterable[Run], input_bytes: int | None, power: float) -> float:
    """The median of the recent successes among one cluster's runs, at this input size."""
    recent = [run for run in runs if run.succeeded][-RECENT:]
    times = [seconds_at(run, input_bytes, power) for run in recent]
    return times[1] if straggled(times) else median(times)


def typical_seconds(runs: Sequence[Run], cluster: Cluster, input_bytes: int | None) -> float | None:
    """The cluster's typical run at this input size, if it has worked. All the runs show how time grows."""
    key = cluster_key(cluster)
    worked = [run for run in runs if run.succeeded and run.cluster_key == key]
    return median_seconds(worked, input_bytes, growth(runs)) if worked else None


def limits_of(job: Job, baseline_seconds: float | None) -> Limits:
    """The user's limits, with the default for the one that the objective needs."""
    seconds = job.deadline.total_seconds() if job.deadline else None
    allowed = baseline_seconds and ALLOWANCE * baseline_seconds
    if job.objective == "cost" and seconds is None:
        return Limits(allowed, job.max_cost_usd, implied="seconds")
    if job.objective == "time" and job.max_cost_usd is None:
        return Limits(seconds, allowed and job.cost_usd(job.baseline, allowed), implied="cost_usd")
    return Limits(seconds, job.max_cost_usd)
