"""Prices misses and failures so as to keep within the job's budget of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

import numpy as np

from airflow_vanir.core.cluster import ClusterKey, cluster_key
from airflow_vanir.core.limits import FAILURE_SHARE
from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.samples import Samples
from airflow_vanir.strategies.auto.stakes import Outlook
from airflow_vanir.strategies.base import Context

# Prices are in nights on the best known cluster, at the default budget with the spending on course.
DEADLINE_PRICE = 0.3
CAP_PRICE = 2.1  # the fastest clusters within a cap lie nearer to it
IMPLIED_PRICE = 2.2  # a night's result doesn't show this kind of miss, so it goes on for longer
UNRETRIED_PRICE = 0.9  # in its place with no retry, where dear failures already make trials few
BLIND = 1.4  # with no CPU figures it takes more trials to learn as much, so a miss is this much dearer
OVERSHOOT = 0.6  # of a miss's price, for each unit of log time past the limit
FAILURE_PRICE = 9.0
LOST_NIGHT = 7.0  # how much worse a failure is when no retry will save the night
LEAP_IN_INPUT = 1.25  # over any input seen. Such a run teaches enough without gambling,
FIRST_LARGER_RUN = 40  # so a miss is this many times dearer
USUAL_BUDGET, LEAST_BUDGET = 0.05, 0.003
USUAL_FAILURE = 0.01
FAILURE_FEEDBACK = 3.4
BUDGET_POWER = 1.2  # caution grows faster than the budget shrinks, as small risks are judged less well
BUDGET_RUNS = 60  # the budget may be overdrawn by about this many runs' worth
WINDOW = 100  # misses older than this many runs are forgotten
MOST_RISK = 0.9  # on one night, at the default budget
ALL_BUT_CERTAIN = 0.02


@dataclass(frozen=True)
class Prices:
    miss: float
    added_miss: float  # on top, for a miss that the baseline would not have made
    failure: float
    most_risk: float  # on one night, beyond the safest cluster's
    most_failure: float
    surcharge: float  # the factor in the prices of misses that will pass

    def later(self) -> "Prices":
        return replace(self, miss=self.miss / self.surcharge, added_miss=self.added_miss / self.surcharge)

    def of_finishing(self, outlook: Outlook) -> Array:
        """If all must miss, nearer is better."""
        loss = outlook.credited + self.miss * (outlook.miss + OVERSHOOT * outlook.overshoot)
        if self.added_miss:
            loss += self.added_miss * (outlook.miss - outlook.miss[:, :1]).clip(0)
        return np.asarray(loss)

    def of_failing(self, outlook: Outlook) -> Array:
        return np.asarray(outlook.value.mean(0) + 1 + self.miss + self.added_miss + self.failure)

    def tonight(self, outlook: Outlook, finishing: Array) -> Array:
        return np.asarray(
            (1 - outlook.failure) * finishing.mean(0) + outlook.failure * self.of_failing(outlook)
        )

    def forbid(self, outlook: Outlook, known: int) -> Array:
        """Whatever it may gain, no cluster runs at more than a set risk beyond the safest known one's."""
        safest = outlook.risk[:known].argmin()
        risky = outlook.risk > outlook.risk[safest] + self.most_risk
        return np.asarray(risky | (outlook.failure > outlook.failure[safest] + self.most_failure))


class Budget:
    """Prices fall while the budget goes unspent, and climb steeply once it is overdrawn."""

    def __init__(self, context: Context, samples: Samples, implied: bool) -> None:
        self._context, self._implied = context, implied
        self._share, recent = max(context.job.miss_budget, LEAST_BUDGET), context.runs[-WINDOW:]
        self._runs, baseline = len(recent), cluster_key(context.job.baseline)
        # Until a run succeeded, the baseline would have failed as well.
        self._ours = [r for r in dropwhile(lambda r: not r.succeeded, recent) if r.cluster_key != baseline]
        self._failures = sum(not run.succeeded for run in self._ours)
        self._blind = np.isnan(samples.cpu).all()
        self._leap = samples.points.data.max() < -math.log(LEAP_IN_INPUT)

    def prices(self, known: Outlook, clusters: Sequence[ClusterKey]) -> Prices:
        """``known`` is the outlook of ``clusters``: the baseline and those that have worked."""
        job, night = self._context.job, float(known.credited.mean(0).min())
        overdrawn = self._failures + self._broken(known, clusters) - self._share * self._runs
        feedback = math.exp(np.clip(overdrawn / max(self._share * BUDGET_RUNS, 0.5), -2, 5))
        feedback *= FIRST_LARGER_RUN if self._leap else 1
        miss, tighter = night * self._usual_price() * feedback, USUAL_BUDGET / self._share
        most_risk = max(ALL_BUT_CERTAIN, MOST_RISK * math.pow(job.miss_budget / USUAL_BUDGET, BUDGET_POWER))
        return Prices(
            miss=miss * min(tighter, 1),
            # A tight budget must not frighten a job off its own baseline, so it prices only the added misses.
            added_miss=miss * max(math.pow(tighter, BUDGET_POWER) - 1, 0),
            failure=night * self._failure_price() / math.sqrt(max(tighter, 1)),  # its feedback is steeper
            most_risk=most_risk,
            most_failure=most_risk if self._context.can_retry else 2 * ALL_BUT_CERTAIN,
            surcharge=max(feedback, 1),
        )

    def _usual_price(self) -> float:
        if self._implied and not self._context.can_retry:
            return UNRETRIED_PRICE
        stated = DEADLINE_PRICE if self._context.job.objective == "cost" else CAP_PRICE
        return (IMPLIED_PRICE if self._implied else stated) * (BLIND if self._blind else 1)

    def _broken(self, known: Outlook, clusters: Sequence[ClusterKey]) -> float:
        """The nights that broke a limit through our choice. No one night shows that of the default limit."""
        finished = [run for run in self._ours if run.succeeded]
        if self._implied:
            runs_on = Counter(run.cluster_key for run in finished)
            return float(known.miss.mean(0) @ [runs_on[cluster] for cluster in clusters])
        broken = sum(run.decision.limits.load(run.seconds, run.cost_usd) > 1 for run in finished)
        return broken * (1 - float(known.miss[:, 0].mean()))

    def _failure_price(self) -> float:
        """Failures are too rare to steer by, so each new choice of nodes is charged a share of one."""
        chanced = USUAL_FAILURE * len(frozenset().union(*(run.cluster_key for run in self._ours)))
        spent = chanced / (FAILURE_SHARE * self._share * (BUDGET_RUNS + self._runs))
        price = FAILURE_PRICE * math.exp(min(FAILURE_FEEDBACK * spent, 5))
        return price if self._context.can_retry else price * LOST_NIGHT
