"""What a history says about today's job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import Outcome, Run
from airflow_vanir.core.space import Space, allows
from airflow_vanir.store.history import History

MIN_PATIENCE = timedelta(hours=12)  # an unreported trial expires in time for the next night
PATIENCE_IN_RUNS = 4  # or, for a long job, after this many times its expected length
REST_RUNS = 14  # how long a type is left out after it failed to launch


def unreported(history: History) -> list[Decision]:
    """The decisions with no report, less those that a later attempt of their run has replaced."""
    return list(history.waiting.values())


def expired(decision: Decision, now: datetime) -> bool:
    predicted = decision.predicted_seconds.high if decision.predicted_seconds else 0
    expected = max(predicted, decision.baseline_seconds or 0)
    age = now - decision.decided_at
    return age > MIN_PATIENCE and age.total_seconds() > PATIENCE_IN_RUNS * expected


def about_size(runs: Sequence[Run]) -> list[Run]:
    """The runs whose outcome may be due to their cluster's size."""
    worked = {run.cluster_key for run in runs if run.succeeded}
    return [run for run in runs if run.succeeded or run.failed_for_size(worked)]


def applicable(job: Job, history: History, now: datetime) -> Iterator[Run]:
    """The remembered runs on the job's present tiers, at its present prices.

    A trial that expired unreported counts as failed, cause unknown: it may be what killed the worker.
    """
    tiers, offers = list(job.space), [tier.types for tier in job.space.values()]
    remembered = list(history.decisions.items())[history.forgotten :]
    for key, decision in sorted(remembered, key=lambda pair: pair[1].decided_at):  # imports can come late
        run = history.runs.get(key) or _presumed_failed(decision, now)
        if run is None or run.cluster.keys() != job.space.keys():
            continue
        stored = [nodes.spec for nodes in run.cluster.values()]
        today = [
            types.get(n.instance_type, n.spec) for types, n in zip(offers, run.cluster.values(), strict=True)
        ]
        if stored == today and list(run.cluster) == tiers:
            yield run
        else:
            cluster = priced(job, run.cluster)
            yield replace(run, cluster=cluster, cost_usd=job.cost_usd(cluster, run.seconds))


def _presumed_failed(decision: Decision, now: datetime) -> Run | None:
    if not (decision.phase.explores and expired(decision, now)):
        return None
    return Run(
        outcome=Outcome.FAILED,
        cluster=decision.cluster,
        cost_usd=0.0,
        input_bytes=decision.input_bytes,
        decision=decision,
        reported_at=now,
    )


def priced(job: Job, cluster: dict[str, Nodes]) -> dict[str, Nodes]:
    return {name: tier.priced(cluster[name]) for name, tier in job.space.items()}


def launchable(job: Job, runs: Sequence[Run]) -> Space:
    """The job's space without the types that lately failed to launch. The baseline's never rest."""
    if not any(run.outcome is Outcome.LAUNCH_FAILED for run in runs[-REST_RUNS:]):
        return job.space
    resting: set[tuple[str, str]] = set()
    launched = {(tier, nodes.instance_type) for tier, nodes in job.baseline.items()}
    always = frozenset(launched)
    for age, run in zip(range(len(runs), 0, -1), runs, strict=True):
        types = {(tier, nodes.instance_type) for tier, nodes in run.cluster.items()}
        if run.outcome is not Outcome.LAUNCH_FAILED:
            launched |= types
            resting -= types
        elif age <= REST_RUNS:
            resting |= (types - launched) or (types - always)  # blame the newcomers, if there are any
    return {name: tier.without({t for n, t in resting if n == name}) for name, tier in job.space.items()}


def last_good(job: Job, space: Space, runs: Sequence[Run]) -> dict[str, Nodes]:
    """The last cluster that worked and has not proved too small since; else the baseline.

    A job that has just run out of memory where it used to work has grown, so more memory comes first.
    """
    latest = next(_still_good(job, space, runs))
    if runs and runs[-1].outcome is Outcome.OUT_OF_MEMORY:
        outgrown = runs[-1].cluster
        if any(run.succeeded and run.cluster == outgrown for run in runs):
            good = _still_good(job, space, runs)
            return next((c for c in good if any(c[t].memory_gib > outgrown[t].memory_gib for t in c)), latest)
    return latest


def _still_good(job: Job, space: Space, runs: Sequence[Run]) -> Iterator[dict[str, Nodes]]:
    too_small = set()
    for run in reversed(runs):
        if run.outcome.too_small:
            too_small.add(run.cluster_key)
        elif run.succeeded and run.cluster_key not in too_small and allows(space, run.cluster):
            yield run.cluster
    yield dict(job.baseline)
