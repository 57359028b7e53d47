"""The default strategy. Scaling curves say how a job probably behaves, and each real run corrects them."""

import math
from functools import partial
from itertools import starmap

import numpy as np

from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.decision import Estimate, Option, Phase
from airflow_vanir.core.space import TierSpace
from airflow_vanir.strategies.auto.belief import Belief
from airflow_vanir.strategies.auto.menu import Menu
from airflow_vanir.strategies.auto.payback import Chooser
from airflow_vanir.strategies.auto.reasons import INERTIA, explain
from airflow_vanir.strategies.auto.samples import collect
from airflow_vanir.strategies.auto.transfer import Blend, borrow
from airflow_vanir.strategies.base import Context, Proposal

RUNNERS_UP = 3
RANGE = np.array([0.5, 0.05, 0.95])  # the quantiles of an estimate
LOGISTIC_SCALE = 0.57  # of a night's luck, in noises: its 90% range is then a normal's, with heavier tails


def propose(context: Context) -> Proposal:
    if not any(run.succeeded for run in context.runs):
        return _rescue(context)
    job, last = context.job, context.runs[-1].cluster_key
    samples, match = borrow(context, collect(context.runs, job.baseline, context.input_bytes))
    own = Belief(samples, context.space, context.rng())
    belief = Blend(own, Belief(match.samples, context.space, context.rng()), match.chance) if match else own
    menu = Menu(context.space, (job.baseline, *samples.clusters), math.exp(-np.median(samples.points.data)))
    chooser = Chooser(context, samples, menu, belief)
    explore = not (context.hold or context.out_of_trials)
    ranking = chooser.rank(context.rng(len(context.runs))) if explore else chooser.rank_known()
    stays = last in menu.keys and (ranking.rows == menu.known[menu.keys.index(last)]).all(1)
    chosen, *others = np.argsort(ranking.score - stays * INERTIA * ranking.tonight.min()).tolist()

    luck = samples.noise * context.rng().logistic(0, LOGISTIC_SCALE, len(ranking.log_seconds))
    shown = [chosen, *others[:RUNNERS_UP]]
    nights = np.sort(chooser.stakes.log_seconds(ranking.log_seconds[:, shown] + luck[:, None]), axis=0)
    ranges = np.exp(nights[(RANGE * len(nights)).astype(int)]).T.tolist()
    clusters = [menu.cluster(rows) for rows in ranking.rows[shown]]
    choice, *runners_up = (
        Option(cluster, seconds, seconds.times(job.cost_usd(cluster, 1)))
        for cluster, seconds in zip(clusters, starmap(Estimate, ranges), strict=True)
    )
    return Proposal(
        choice.cluster,
        *explain(context, samples, ranking, chosen, choice.cluster),
        seconds=choice.seconds,
        baseline_seconds=math.exp(np.median(chooser.stakes.log_seconds(ranking.log_seconds[:, 0]))),
        runners_up=tuple(runners_up),
        learned_from=match.name if match else None,
    )


def _rescue(context: Context) -> Proposal:
    """With nothing to model yet, double the largest cluster that proved too small."""
    too_small = [run.cluster for run in context.runs if run.outcome.too_small]
    if not too_small or context.hold or context.out_of_trials:
        return Proposal(context.job.baseline, Phase.BASELINE, "The baseline runs, as no run has succeeded.")
    largest = partial(max, key=lambda nodes: nodes.memory_gib)
    doubled = {t: _doubled(tier, largest(c[t] for c in too_small)) for t, tier in context.space.items()}
    if doubled in too_small:
        return Proposal(doubled, Phase.BEST, "Even the largest cluster was too small: widen the tiers.")
    return Proposal(doubled, Phase.TRIAL, "No cluster has been large enough yet, so this has more memory.")


def _doubled(tier: TierSpace, nodes: Nodes) -> Nodes:
    """The cheapest with twice the memory, or as near as the tier allows, and nothing less of anything."""
    wanted = 2 * nodes.memory_gib

    def rank(other: Nodes) -> tuple[float, bool, float]:
        smaller = other.machine.memory_gib < nodes.machine.memory_gib or other.vcpus < nodes.vcpus
        return -min(other.memory_gib, wanted), smaller, other.usd_per_hour

    return min((tier.nearest(t, math.ceil(wanted / m.memory_gib)) for t, m in tier.types.items()), key=rank)
