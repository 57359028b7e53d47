"""What a night on a cluster may bring: its cost or time, a broken limit, or a failure."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from airflow_vanir.core.limits import ALLOWANCE, limits_of
from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.failure import Failures
from airflow_vanir.strategies.auto.points import USD_PER_HOUR
from airflow_vanir.strategies.auto.samples import Samples
from airflow_vanir.strategies.base import Context

SHARPNESS = 0.02  # in log time, of the default limit


@dataclass(frozen=True)
class Outlook:
    """Draws (rows) for some clusters (columns), of which the first is the baseline."""

    value: Array  # cost or time, as a multiple of the baseline's
    miss: Array  # the chance that a night breaks a limit
    overshoot: Array  # how far a typical night lies past the limit, in logs
    failure: Array  # one chance for each cluster

    @cached_property
    def credited(self) -> Array:
        """``value``, given that a night that misses saves nothing over the baseline."""
        return np.asarray(self.value + self.miss * np.maximum(1 - self.value, 0))

    @cached_property
    def risk(self) -> Array:
        return np.asarray(self.failure + (1 - self.failure) * self.miss.mean(0))


class Stakes:
    def __init__(self, context: Context, samples: Samples) -> None:
        self._job, self._samples = context.job, samples
        self._failures = Failures(samples, context.runs, context.input_bytes)
        self.implied = limits_of(context.job, None).implied is not None

    def log_seconds(self, draws: Array) -> Array:
        """Adds the start-up, which is billed and counts against the deadline."""
        startup = self._samples.startup_seconds
        return np.log(np.exp(draws) + np.float32(startup)) if startup else draws

    def outlook(self, clusters: Array, draws: Array) -> Outlook:
        job, seconds = self._job, self.log_seconds(draws)
        rate = (clusters[..., USD_PER_HOUR].sum(1) + job.fixed_usd_per_hour) / 3600
        cost = seconds + np.log(rate).astype(np.float32)
        value, limited = (cost, seconds) if job.objective == "cost" else (seconds, cost)
        noise = self._samples.noise * float(np.exp(draws[0, 0] - seconds[0, 0]))
        deadline = job.deadline and job.deadline.total_seconds()
        excesses = [
            (x - math.log(most), noise) for x, most in ((seconds, deadline), (cost, job.max_cost_usd)) if most
        ]
        if self.implied:  # it binds the typical run, so a night's luck plays no part
            excesses.append((limited - limited[:, :1] - math.log(ALLOWANCE), SHARPNESS))
        miss = reduce(np.maximum, (_normal_cdf(excess / max(spread, 0.005)) for excess, spread in excesses))
        overshoot = reduce(np.maximum, (excess for excess, _ in excesses)).clip(0)
        failure = self._failures.chance(clusters)
        failure += (1 - failure) * (seconds > math.log(self._failures.timeout_seconds)).mean(0)
        return Outlook(np.exp((value - value[:, 0].mean()).clip(-30, 30)), miss, overshoot, failure)


def _normal_cdf(z: Array) -> Array:
    """Its logistic likeness, whose heavier tails suit real runs."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.85 * z))
