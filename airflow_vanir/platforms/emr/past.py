"""Seeds a job's history from the clusters that EMR still remembers."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

from airflow_vanir.advisor import Advisor
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.errors import PlatformError, VanirError
from airflow_vanir.core.run import Report
from airflow_vanir.platforms.emr.aws import Aws
from airflow_vanir.platforms.emr.launched import LIVE, Launched, clusters_since, state
from airflow_vanir.platforms.emr.measure import match_tiers, measure
from airflow_vanir.platforms.emr.notes import remember
from airflow_vanir.platforms.emr.outcome import completed
from airflow_vanir.platforms.emr.plan import Plan, plan
from airflow_vanir.platforms.emr.platform import MARK
from airflow_vanir.platforms.emr.request import tiers_of
from airflow_vanir.platforms.emr.sizing import Sizing


@dataclass(frozen=True)
class Imported:
    new: int
    known: int
    skipped: dict[str, str]  # by cluster id, the reason
    notes: list[str]


def import_clusters(
    advisor: Advisor, aws: Aws, job_name: str, name: str, days: int, sizing: Sizing
) -> Imported:
    """``name`` may hold ``*``. The newest cluster that completed its steps sets the job's tiers."""

    def named(found: str) -> bool:
        return any(plain == name or fnmatchcase(plain, name) for plain in (found, MARK.sub("", found)))

    summaries = clusters_since(aws, datetime.now(UTC) - timedelta(days=days))
    ended = [Launched(aws, s["Id"]) for s in summaries if named(s.get("Name", "")) and state(s) not in LIVE]
    newest = next(filter(completed, reversed(ended)), None)
    if newest is None:
        raise PlatformError(
            f"no cluster named {name!r} completed its steps and ended in {aws.region} within {days} days; "
            "check --region, and put * for a part of the name that changes"
        )
    planned = plan(job_name, newest.request, sizing, aws, advisor.store)
    recorded = " ".join(run.detail for run in advisor.runs(job_name))
    fresh = [launched for launched in ended if f"Cluster {launched.id}." not in recorded]
    past, skipped = [], {}
    for launched in fresh:
        try:
            past.append(
                (launched.id, launched.work_ended, _report(launched, planned, advisor, launched is newest))
            )
        except VanirError as error:
            skipped[launched.id] = str(error)
    new = advisor.import_runs(planned.job, past)
    return Imported(new, len(ended) - len(skipped) - new, skipped, planned.notes)


def _report(launched: Launched, planned: Plan, advisor: Advisor, newest: bool) -> Report:
    job = planned.job
    if tiers_of(list(launched.groups.values())).keys() != job.baseline.keys():
        raise PlatformError("its groups are not those of the newest cluster")
    measured = measure(launched, [job.baseline], planned.site.tariff, read_logs=False)
    if newest:
        remember(advisor.store, f"{job.name}", needs=measured.needs)
    groups = {tier: launched.groups[i] for tier, i in match_tiers(launched, [job.baseline]).items()}
    cluster = {
        tier: Nodes(planned.site.machine(groups[tier], nodes.instance_type), nodes.count)
        for tier, nodes in (measured.report.cluster or {}).items()
    }
    return replace(measured.report, cluster=cluster)
