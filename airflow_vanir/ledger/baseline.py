"""How long the baseline would have taken on nights when it did not run, and how well that is known."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from airflow_vanir.core.cluster import ClusterKey, cluster_key
from airflow_vanir.core.decision import Estimate
from airflow_vanir.core.limits import NOISE, RECENT, growth, median_seconds, seconds_at
from airflow_vanir.core.run import Run

# In standard errors. A job may leave its baseline more readily after a slow night on it than after a quick
# one, and the plain estimate then overstates savings on average.
CAUTION = 0.5
RANGE = 2.5
GUESSED_REPEATS = 3  # for the range, ``NOISE`` counts as this many of the job's own repeats
SLOW_NIGHT = math.log(1.3)  # however steady a job is, one night can be this slow,
OUTVOTED = 3  # which matters until the median is of this many
SLOWER_CORES = 1.5
GROWTH_DOUBT = 0.3  # in the power of the input that the baseline's time grows with
WILDEST = math.log(3)  # a larger step between two repeats counts as this


class Baseline(NamedTuple):
    """The baseline's time on one run's input."""

    expected: float  # as it seemed that night, which is what the run's limits came from
    credited: Estimate  # with hindsight and caution, which is what a saving is counted from


class _Noise(NamedTuple):
    """The standard deviation of a night's log time."""

    seen: float  # between repeats, on any cluster
    likely: float  # drawn towards what is usual


def baselines(runs: Sequence[Run]) -> Iterator[Baseline | None]:
    """One for each of the runs, which are in order and have no reset between them."""
    power = growth(runs)
    worked: dict[ClusterKey, list[Run]] = defaultdict(list)
    for run in runs:
        if run.succeeded:
            worked[run.cluster_key].append(run)
    noise = _noise(list(worked.values()), power)
    passed: Counter[ClusterKey] = Counter()
    for run in runs:
        key = cluster_key(run.decision.baseline)
        before = worked[key][max(0, passed[key] - RECENT) : passed[key]]
        after = worked[key][passed[key] : passed[key] + RECENT - len(before)]
        passed[run.cluster_key] += run.succeeded
        if not (expected := _expected(run, before, power)):
            yield None
            continue
        # Later runs can show that the first were slow. They can't raise a saving: the job may have grown.
        times = [expected] * max(1, len(before)) + [seconds_at(r, run.input_bytes, power) for r in after]
        seconds, leap = min(expected, median_low(times)), _leap(run, before + after)
        if leap > 1 and run.succeeded:
            seconds = min(seconds, max(seconds / leap, _slowest_plausible(run)))
        yield Baseline(expected, _credited(seconds, len(times), leap, noise))


def _leap(run: Run, measured: Sequence[Run]) -> float:
    """How many times larger this input is than any that the baseline ran on, or 1."""
    largest = max([other.input_bytes or 0 for other in measured], default=0)
    return max(1, run.input_bytes / largest) if run.input_bytes and largest else 1


def _slowest_plausible(run: Run) -> float:
    """The baseline's time, if it lacks cores where the run had more, and all its cores are slower."""
    baseline = run.decision.baseline
    return (
        run.seconds
        * SLOWER_CORES
        * max(1, *(run.cluster[tier].vcpus / baseline[tier].vcpus for tier in baseline))
    )


def _credited(seconds: float, measured: int, leap: float, noise: _Noise) -> Estimate:
    root = math.sqrt(measured)
    above = RANGE * max(noise) / root
    below = max(above, SLOW_NIGHT / measured if measured < OUTVOTED else 0) + GROWTH_DOUBT * math.log(leap)
    caution = CAUTION * noise.seen / root
    return Estimate(seconds * math.exp(-caution), seconds * math.exp(-below), seconds * math.exp(above))


def _noise(repeats: Sequence[Sequence[Run]], power: float) -> _Noise:
    """Slow nights count in full, since the baseline's may have been one."""
    steps = [
        min(WILDEST, abs(math.log(second.seconds / seconds_at(first, second.input_bytes, power))))
        for runs in repeats
        for first, second in pairwise(runs)
    ]
    squares = sum(step * step for step in steps) / 2
    drawn = (squares + GUESSED_REPEATS * NOISE**2) / (len(steps) + GUESSED_REPEATS)
    return _Noise(math.sqrt(squares / max(1, len(steps))), math.sqrt(drawn))


def _expected(run: Run, measured: Sequence[Run], power: float) -> float | None:
    forecast, size = run.decision.baseline_seconds, run.input_bytes
    same_input = size == run.decision.input_bytes
    if not measured or (forecast and same_input and power == 1):
        return forecast
    scaled = median_seconds(measured, size, power)
    if not forecast or (not same_input and measured[-1].input_bytes):
        return scaled
    # A forecast may have taken time to grow in step with the input, and a saving must not rest on a
    # slowdown that never came. So it moves towards the scaled runs, by no more than that mistake explains.
    return median([forecast, scaled, forecast * (scaled / median_seconds(measured, size, 1))])
