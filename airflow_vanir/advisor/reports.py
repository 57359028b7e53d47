"""Checks what a caller says about runs, and turns it into entries."""

from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import UTC, datetime

from airflow_vanir.advisor.rules import Question
from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.decision import Decision, Phase, RunKey
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import Report
from airflow_vanir.store.history import History
from airflow_vanir.store.records import Asked, Entry, Reported
from airflow_vanir.strategies.base import Proposal

_PAST = "give each run as (run_id, datetime, Report)"


def checked_decision(decision: object) -> Decision:
    """As it would come back from the store, so that a NaN or an edit can't leave an unreadable record."""
    way_out = "give what ask returned; Decision.from_json reads it from JSON"
    try:
        stored = Decision.from_json(checks.instance("decision", decision, Decision, way_out).to_json())
    except (TypeError, UnicodeError):
        raise SettingError.of("decision", decision, way_out) from None
    checks.name("job_name", stored.job_name)
    return stored


def recorded(decision: Decision, report: Report, at: datetime, history: History) -> list[Entry]:
    if decision.key in history.runs:
        return []
    entry = Reported(decision.key, report, at)
    # A fallback that the store never heard of, or heard of too late, is what really ran.
    return [entry] if history.decisions.get(decision.key) == decision else [Asked(decision), entry]


def imported(job: Job, past: Iterable[tuple[str, datetime, Report]]) -> dict[RunKey, list[Entry]]:
    """Each run's decision and report, oldest first."""
    if not isinstance(past, Iterable):
        raise SettingError.of("past", past, _PAST)
    entries: dict[RunKey, list[Entry]] = {}
    for run_id, at, report in sorted(map(_checked_past, past), key=lambda run: run[1]):
        question = Question.checked(job, RunKey(run_id, 1, None), at, report.input_bytes)
        cluster = {
            t: job.space[t].priced(n) if t in job.space else n for t, n in (report.cluster or {}).items()
        }
        decision = question.answer(Proposal(job.baseline, Phase.IMPORTED, "This run was imported."))
        report = matched(decision, replace(report, cluster=cluster or None))
        decision = replace(decision, cluster=report.cluster or decision.cluster)
        entries[question.key] = [Asked(decision), Reported(question.key, report, at)]
    return entries


def matched(decision: Decision, report: Report) -> Report:
    """Checks that a report is about the decision's tiers, and describes the types that really launched."""
    report, tiers = _plain(report), ", ".join(decision.cluster)
    if strays := sorted(report.usage.keys() - decision.cluster.keys()):
        raise SettingError.of("usage", strays, f"the job has no such tier; it has {tiers}")
    if report.cluster is None:
        return report
    if report.cluster.keys() != decision.cluster.keys():
        raise SettingError.of("cluster", list(report.cluster), f"give exactly the job's tiers: {tiers}")

    def described(tier: str, nodes: Nodes) -> Nodes:
        known = (nodes, decision.cluster[tier], decision.last_good[tier], decision.baseline[tier])
        match = next((n for n in known if n.spec and n.instance_type == nodes.instance_type), nodes)
        return Nodes(match.machine, nodes.count)

    return replace(report, cluster={tier: described(tier, report.cluster[tier]) for tier in decision.cluster})


def _checked_past(run: object) -> tuple[str, datetime, Report]:
    match run:
        case (str(run_id), datetime() as at, Report() as report):
            # A subclass, such as pandas's Timestamp, can't be stored.
            return run_id, datetime.fromtimestamp(at.timestamp(), UTC), _plain(report)
    raise SettingError.of("past", run, _PAST)


def _plain(report: object) -> Report:
    """A Run is a Report too, but only its measurements are stored."""
    checked = checks.instance("report", report, Report, "give Report(outcome=…, seconds=…)")
    if type(checked) is Report:
        return checked
    return Report(**{field.name: getattr(checked, field.name) for field in fields(Report)})
