"""Checks a person's order to a job, and turns it into an entry."""

from datetime import datetime
from difflib import get_close_matches

from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Cluster, checked_cluster
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.store.history import History
from airflow_vanir.store.records import Bounded, Entry, Steered

ALL_JOBS = "*"  # no job can have this name


def control(job_name: str, action: Action | str, who: str, at: datetime, cluster: Cluster | None) -> Control:
    action = checks.one_of(
        "action", action, (Action.PAUSE, Action.RESUME) if job_name == ALL_JOBS else Action
    )
    pinned = checked_cluster("cluster", cluster) if action is Action.PIN else None
    return Control(action, checks.line(who), at, pinned)


def recorded(job_name: str, control: Control, history: History) -> list[Entry]:
    if job_name != ALL_JOBS and not history.decisions:
        raise SettingError.of("job", job_name, "the store has no such job; `vanir jobs` lists them")
    if control.cluster is not None:
        _check_pin(control.cluster, history.bounds)
    return [Steered(control)]


def _check_pin(cluster: Cluster, bounds: Bounded | None) -> None:
    if bounds is None:
        raise VanirError("the job's tiers are not known yet: pin it after its first run with Vanir")
    if cluster.keys() != bounds.counts.keys():
        raise SettingError.of(
            "cluster", list(cluster), f"give exactly the job's tiers: {', '.join(bounds.counts)}"
        )
    for tier, nodes in cluster.items():
        types = bounds.tier(tier)
        if not (counts := types.get(nodes.instance_type)):
            closest = get_close_matches(nodes.instance_type.lower(), types, cutoff=0)
            allowed = f"other types only, such as {', '.join(closest)}"
        elif nodes.count not in counts:
            allowed = f"counts from {counts[0]} to {counts[-1]} of it"
        else:
            continue
        raise SettingError.of(
            tier, str(nodes), f"the job allows {allowed}; pin within its tiers, or widen them"
        )
