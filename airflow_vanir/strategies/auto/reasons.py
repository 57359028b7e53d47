"""Names the phase of a choice, and says why in one sentence."""

import numpy as np

from airflow_vanir.core.cluster import Cluster
from airflow_vanir.core.decision import Phase
from airflow_vanir.strategies.auto.payback import Ranking
from airflow_vanir.strategies.auto.samples import Samples
from airflow_vanir.strategies.base import Context

INERTIA = 0.012  # a job keeps its cluster unless another is this much better
SETTLED_AFTER = 3  # runs in a row on one cluster
NEWS_RUNS = 3  # drift is mentioned until the new era has more runs than this
WORTH_TUNING = 0.03  # the least gain over the baseline


def explain(
    context: Context, samples: Samples, ranking: Ranking, place: int, cluster: Cluster
) -> tuple[Phase, str]:
    drifted = samples.runs_since_drift is not None and samples.runs_since_drift <= NEWS_RUNS
    steady = [run.cluster for run in context.runs[-SETTLED_AFTER:]] == [cluster] * SETTLED_AFTER
    phase, why = _why(context, ranking, place, settled=context.out_of_trials or (steady and not drifted))
    sentence = f"the job's run time has shifted; {why}" if drifted else why
    return phase, f"{sentence[0].upper()}{sentence[1:]}."


def _why(context: Context, ranking: Ranking, place: int, settled: bool) -> tuple[Phase, str]:
    job, risk, new = context.job, ranking.outlook.risk, place >= ranking.known
    gain = 1 - float(np.median(ranking.outlook.value[:, place] / ranking.outlook.value[:, 0]))
    better, worse = ("cheaper", "dearer") if job.objective == "cost" else ("faster", "slower")
    against = f"about {abs(gain):.0%} {better if gain >= 0 else worse} than the baseline"
    if abs(gain) < 0.005:
        against = "about level with the baseline"
    if risk.min() > 0.5:
        limits = [f"{name}={value}" for name in ("deadline", "max_cost_usd") if (value := getattr(job, name))]
        way_out = f"meet {' and '.join(limits)}: raise the limit or" if limits else "finish:"
        return Phase.TRIAL if new else Phase.BEST, f"no cluster is likely to {way_out} widen the tiers"
    if new and risk[: ranking.known].min() > 0.5:
        return Phase.TRIAL, f"no cluster run so far is likely to meet the limits, and this one is {against}"
    if new:
        aim = "should be" if gain > 0 else f"may prove {better}, though the best guess is"
        return Phase.TRIAL, f"this trial {aim} {against}, with a {max(risk[place], 0.01):.0%} risk of a miss"
    if ranking.tonight[place] > (1 + INERTIA) * ranking.tonight[: ranking.known].min():
        if place == 0:
            return Phase.BASELINE, "the baseline runs again, to be surer how other clusters compare with it"
        return Phase.TRIAL, f"this cluster runs again, to be surer that it is {against}"
    if not settled:
        return (
            Phase.BEST,
            f"this is the best known cluster, {against}" if place else "the baseline is the best known",
        )
    end = (
        f"max_trials={job.max_trials} is reached"
        if context.out_of_trials
        else "no trial is likely to pay back"
    )
    if abs(gain) < WORTH_TUNING and not context.out_of_trials:
        return Phase.SETTLED, f"this job is not worth tuning: its baseline is about as good as any, and {end}"
    return Phase.SETTLED, f"settled on {f'a cluster {against}' if place else 'the baseline'}, as {end}"
