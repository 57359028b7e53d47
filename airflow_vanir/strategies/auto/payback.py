"""Chooses by pay-back: tonight's expected loss, less what the runs to come gain from tonight's lesson."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.belief import MOST_TOGETHER, Belief
from airflow_vanir.strategies.auto.budget import WINDOW, Budget
from airflow_vanir.strategies.auto.lesson import knowledge_gradient
from airflow_vanir.strategies.auto.menu import Menu
from airflow_vanir.strategies.auto.points import Points
from airflow_vanir.strategies.auto.samples import Samples
from airflow_vanir.strategies.auto.stakes import Outlook, Stakes
from airflow_vanir.strategies.auto.transfer import Blend
from airflow_vanir.strategies.base import Context

RUNS_TO_COME = (24, 200)  # a job is expected to run as often again as it has, within these bounds
NEGLIGIBLE = 0.003  # a nightly gain below this share is not worth a trial
PATIENCE = 5  # the bar doubles after this many changes of cluster, and climbs on, so that a job settles
# One step ahead misses a lesson that takes several runs. So a run is taken to be less noisy than it is,
# and plain promise gets some credit: on a cluster that has run, and on a new one.
LESSON_NOISE = 0.75
CURIOSITY = (0.16, 0.2)
REGRET_POWER = 0.6  # waste is a share of the best, so a draw with a far better cluster in it counts for more
BROOD = 150  # the clusters looked at in one round of the search
LEAPS = (0.5, 0.2, 0.1)  # the chance in each round that a tier changes type
LEADERS = 14
RESIZES = (-0.7, -0.4, -0.2, 0.3, 0.7)  # in log size
ROUGH_DRAWS = 48


@dataclass(frozen=True)
class Ranking:
    """A shortlist of menu rows, starting with the baseline. Lower is better in ``tonight`` and ``score``."""

    rows: Array
    known: int  # this many of the first rows are the baseline or have worked
    log_seconds: Array  # draws of the typical time, without start-up
    outlook: Outlook
    finishing: Array  # draws of a night's loss, if the job finishes
    tonight: Array
    score: Array


class Chooser:
    def __init__(self, context: Context, samples: Samples, menu: Menu, belief: Belief | Blend) -> None:
        self._to_come = int(np.clip(len(context.runs), *RUNS_TO_COME))
        changes = sum(a.cluster_key != b.cluster_key for a, b in pairwise(context.runs[-WINDOW:]))
        self._bar = NEGLIGIBLE * (1 + (changes / PATIENCE) ** 2 / len(menu.lengths))
        self._menu, self._belief, self._noise, self.stakes = (
            menu,
            belief,
            samples.noise,
            Stakes(context, samples),
        )
        outlook = self.stakes.outlook(*self._draw(menu.known, together=False))
        self._prices = prices = Budget(context, samples, self.stakes.implied).prices(outlook, menu.keys)
        best = np.argsort(prices.tonight(outlook, prices.of_finishing(outlook)))[: MOST_TOGETHER // 4]
        self._best, self._known = menu.known[best], _distinct(menu.known[[0, *best]])

    def rank_known(self) -> Ranking:
        return self._judge(self._known, together=True)

    def rank(self, rng: np.random.Generator) -> Ranking:
        ranking = self._judge(self._shortlist(rng), together=True)
        outlook, later = ranking.outlook, self._prices.later()
        # A cluster that fails is not run again, so its failure is paid for once and not nightly.
        nightly = later.of_finishing(outlook) + 2 / self._to_come * outlook.failure * later.of_failing(
            outlook
        )
        weights = _regret_weights(nightly)
        nightly *= weights
        best = nightly.mean(0).argmin()
        promise = (nightly[:, best, None] - nightly).clip(0).mean(0)
        gain = knowledge_gradient(ranking.log_seconds, nightly, LESSON_NOISE * self._noise, rng)
        gain += np.where(np.arange(len(gain)) < ranking.known, *CURIOSITY) * promise
        gain = self._to_come * (gain - self._bar * ranking.tonight.min()).clip(0)
        tonight = ranking.tonight + (1 - outlook.failure) * ((weights - 1) * ranking.finishing).mean(0)
        return replace(ranking, tonight=tonight, score=tonight - (1 - outlook.failure) * gain)

    def _shortlist(self, rng: np.random.Generator) -> Array:
        """A small space is looked at whole. A large one is searched by crossing and varying the leaders."""
        menu, leaders = self._menu, self._best[:3]
        if np.prod(menu.lengths, dtype=float) <= BROOD:
            leaders = self._leaders(np.indices(menu.lengths.tolist()).reshape(len(menu.lengths), -1).T)
        else:
            for leap in LEAPS:
                leaders = self._leaders(np.vstack([leaders, menu.breed(leaders[:LEADERS], BROOD, leap, rng)]))
        # These may promise little, and yet teach how the job scales. Hundreds of types would crowd them out.
        resized = menu.resize(self._best[0], np.outer(RESIZES, np.ones(len(menu.lengths))))
        return _distinct(np.vstack([self._known, resized, leaders]))[:MOST_TOGETHER]

    def _leaders(self, rows: Array) -> Array:
        """By turns, the best for tonight and the best if one run told the whole truth about its cluster."""
        rough = self._judge(_distinct(np.vstack([self._known, rows])), together=False)
        gain = (rough.tonight[: rough.known].min() - rough.finishing).clip(0) * _regret_weights(
            rough.finishing
        )
        promising = np.argsort(rough.tonight - self._to_come * (1 - rough.outlook.failure) * gain.mean(0))
        by_turns = np.column_stack([promising, np.argsort(rough.tonight)])[: MOST_TOGETHER // 3].ravel()
        return _distinct(rough.rows[[*by_turns, *promising[:MOST_TOGETHER]]])

    def _judge(self, rows: Array, together: bool) -> Ranking:
        clusters, draws = self._draw(rows, together)
        outlook, known, prices = self.stakes.outlook(clusters, draws), len(self._known), self._prices
        finishing = prices.of_finishing(outlook)
        tonight = np.where(prices.forbid(outlook, known), np.inf, prices.tonight(outlook, finishing))
        return Ranking(rows, known, draws, outlook, finishing, tonight, score=tonight)

    def _draw(self, rows: Array, together: bool) -> tuple[Array, Array]:
        points = Points.tonight(self._menu.describe(rows))
        if together:
            return points.tiers, self._belief.draw_together(points)
        return points.tiers, self._belief.draw_each(points, ROUGH_DRAWS, relative=self.stakes.implied)


def _regret_weights(losses: Array) -> Array:
    """One for each draw (rows), with a mean of 1."""
    weights = losses.min(1, keepdims=True) ** -REGRET_POWER
    return np.asarray(weights / weights.mean())


def _distinct(rows: Array) -> Array:
    return np.array(list(dict.fromkeys(map(tuple, rows.tolist()))))
