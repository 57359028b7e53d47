"""What repeats on one cluster show: a job's noise, and the moments when the job itself changed."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import median

NOISE = 0.07  # between repeats, in log time, until the job's own runs say otherwise
NOISE_WEIGHT = 3  # that guess counts as this many repeats
LEAST_NOISE = 0.02  # a shift smaller than this is not worth calling drift
# A cumulative sum test, in units of noise. Two runs far out raise the alarm, and one never does.
DRIFT_CLIP, DRIFT_SLACK, DRIFT_ALARM = 3.2, 0.8, 4.6
DRIFT_SUSPICION = 3.4  # enough to act on, unless the next run repeats a cluster and clears it

Timed = tuple[Hashable, float]  # a cluster, and a log time on it


def typical(log_times: Sequence[float]) -> float:
    """A mean that one straggler can't drag."""
    middle = median(log_times)
    return sum(max(middle - 3 * NOISE, min(middle + 3 * NOISE, time)) for time in log_times) / len(log_times)


def noise(misfits: Sequence[float], freedom: int, guess: float = NOISE) -> float:
    """Their standard deviation, drawn towards the guess, with outliers pulled in to three times itself."""
    spread = guess
    for _ in range(3):
        squares = sum(min(misfit * misfit, 9 * spread * spread) for misfit in misfits)
        spread = math.sqrt((NOISE_WEIGHT * guess**2 + squares) / (NOISE_WEIGHT + freedom))
    return spread


def eras(runs: Sequence[Timed]) -> list[int]:
    """Each run's era, counted back from the present one, which is 0. A new era starts wherever repeats stop
    agreeing with their cluster's earlier runs."""
    by_cluster: dict[Hashable, list[float]] = {}
    for cluster, time in runs:
        by_cluster.setdefault(cluster, []).append(time)
    steps = [(b - a) / math.sqrt(2) for times in by_cluster.values() for a, b in pairwise(times)]
    spread, lengths = max(noise(steps, len(steps)), LEAST_NOISE), []
    while runs:
        lengths.append(_steady_for(runs, spread))
        runs = runs[lengths[-1] :]
    return [len(lengths) - 1 - era for era, length in enumerate(lengths) for _ in range(length)]


def _steady_for(runs: Sequence[Timed], spread: float) -> int:
    """How many runs come before the first shift."""
    seen: dict[Hashable, tuple[float, int]] = {}
    sums, since = {1: 0.0, -1: 0.0}, {1: 0, -1: 0}
    for position, (cluster, time) in enumerate(runs):
        if cluster not in seen and max(sums.values()) > DRIFT_SUSPICION:
            break
        mean, count = seen.get(cluster, (time, 0))
        surprise = (time - mean) / (spread * math.sqrt(1 + 1 / max(count, 1)))
        if abs(surprise) < DRIFT_CLIP:
            seen[cluster] = (mean + (time - mean) / (count + 1), count + 1)
        for side in sums if count else ():
            since[side] = since[side] if sums[side] else position
            sums[side] = max(0.0, sums[side] + min(side * surprise, DRIFT_CLIP) - DRIFT_SLACK)
            if sums[side] > DRIFT_ALARM:
                return since[side]
    return next((since[side] for side in sums if sums[side] > DRIFT_SUSPICION), len(runs))
