"""A cluster that has run, as a ``Report``."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from airflow_vanir.core.cluster import Cluster, Nodes
from airflow_vanir.core.job import MINIMUM_BILLED_SECONDS
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.platforms.emr import bounded, disks, event_logs, metrics, outcome
from airflow_vanir.platforms.emr.aws import Json, optional
from airflow_vanir.platforms.emr.demand import applications
from airflow_vanir.platforms.emr.launched import Launched, when
from airflow_vanir.platforms.emr.notes import Needs
from airflow_vanir.platforms.emr.request import Group
from airflow_vanir.platforms.emr.tariff import Tariff

MAX_LISTED_INSTANCES = 2000
MAX_EVENT_LOGS = 50


@dataclass(frozen=True)
class Measured:
    report: Report
    needs: Needs | None  # from a run that succeeded


def measure(
    launched: Launched,
    expected: Sequence[Cluster],
    tariff: Tariff | None,
    limit_seconds: float | None = None,
    read_logs: bool = True,
) -> Measured:
    """
    :param expected: the clusters that may have been asked for: the likeliest first, the baseline last.
    :param tariff: without one, the bill is left to be worked out from the job's prices.
    """
    verdict, detail = outcome.judge(launched, limit_seconds)
    tiers = match_tiers(launched, expected)
    seconds = max((launched.work_ended - launched.began).total_seconds(), 1.0)
    report = Report(
        outcome=verdict,
        seconds=seconds,
        startup_seconds=min(max((launched.work_began - launched.began).total_seconds(), 0), seconds),
        cost_usd=_bill(launched, tariff) if tariff else None,
        cluster={t: _what_ran(launched, i, [c[t] for c in expected]) for t, i in tiers.items()} or None,
        detail=" ".join(filter(None, [f"Cluster {launched.id}.", detail, *_mixes(launched, tiers)])),
    )
    if verdict is not Outcome.LAUNCH_FAILED:
        with optional("CloudWatch's metrics"):
            report = replace(report, usage=bounded.from_aws(lambda: metrics.usage(launched, tiers)))
        if read_logs:
            with optional("the Spark event log"):
                report = _with_event_logs(launched, report, list(tiers))
    needs = _needs(launched, tariff) if verdict is Outcome.SUCCEEDED else None
    return Measured(report, needs)


def match_tiers(launched: Launched, expected: Sequence[Cluster]) -> dict[str, str]:
    """Each tier's group id, or nothing if a tier has no group. EMR lists groups in no promised order."""

    def likeness(pair: tuple[str, str]) -> tuple[bool, ...]:
        tier, group = pair[0], launched.groups[pair[1]]
        wanted = [cluster[tier] for cluster in expected]
        return (
            (tier == "core") == (group.role == "CORE"),
            any((n.instance_type, n.count) == (group.lead.name, group.count) for n in wanted),
            any(n.instance_type == group.lead.name for n in wanted),
            group.count > 0,
        )

    workers = [group_id for group_id, group in launched.groups.items() if group.role != "MASTER"]
    matched: dict[str, str] = {}
    for tier, group_id in sorted(((t, g) for t in expected[0] for g in workers), key=likeness, reverse=True):
        if tier not in matched and group_id not in matched.values():
            matched[tier] = group_id
    return {tier: matched[tier] for tier in expected[0]} if len(matched) == len(expected[0]) else {}


def _what_ran(launched: Launched, group_id: str, expected: list[Nodes]) -> Nodes:
    """One tier, in nodes of its lead type. The last of ``expected`` is the baseline."""
    group = launched.groups[group_id]
    alike = [nodes for nodes in expected if nodes.instance_type == group.lead.name]
    counts = [nodes.count for nodes in alike]
    at_start, midway = (_size(launched, group_id, share) for share in (0, 0.5))
    count = at_start
    if group.count in counts:
        # A fleet that fell short of its target, or passed it by more than a node, is taken as it was.
        slack = max(member.weight for member in group.members) / group.lead.weight
        off_target = len(group.members) > 1 and not 0 <= midway - group.count < slack
        count = midway if off_target and Nodes(group.lead.name, group.count) != expected[-1] else group.count
    elif at_start != group.count and at_start not in counts and counts:  # a scaling policy was at work
        count = counts[0]
    return Nodes(group.lead.name, max(count, 1), alike[0].spec if alike else None)


def _size(launched: Launched, group_id: str, share: float) -> int:
    group = launched.groups[group_id]
    weights = {member.name: member.weight for member in group.members}
    units = sum(weights.get(name, 1) for name in _running(launched, group_id, share))
    return round(units / group.lead.weight) or group.count


def _running(launched: Launched, group_id: str, share: float) -> list[str]:
    """The type of each node that the group had when this share of the steps' time had passed."""
    moment = launched.work_began + share * (launched.work_ended - launched.work_began)
    return [
        instance.get("InstanceType", "")
        for instance in launched.instances_of(group_id)
        if (when(instance, "Creation") or moment) <= moment <= (when(instance, "End") or moment)
    ]


def _mixes(launched: Launched, tiers: dict[str, str]) -> Iterator[str]:
    for tier, group_id in tiers.items():
        types = Counter(_running(launched, group_id, 0.5)).most_common()
        if len(launched.groups[group_id].members) > 1 and types:
            yield f"Its {tier} fleet had {', '.join(f'{n} × {name}' for name, n in types)}."


def _bill(launched: Launched, tariff: Tariff) -> float | None:
    """None where EMR no longer lists every instance. One that has yet to end is billed until now."""
    if not 0 < len(launched.instances) < MAX_LISTED_INSTANCES:
        return None
    last = max(when(launched.cluster, "End") or datetime.now(UTC), launched.work_ended)
    usd = 0.0
    for group_id, group in launched.groups.items():
        for instance in launched.instances_of(group_id):
            if not instance.get("Ec2InstanceId"):  # it was asked for, and never came
                continue
            name = instance.get("InstanceType", group.lead.name)
            rate = tariff.node(
                name, float(instance.get("Market") == "SPOT"), _volumes(group, name), launched.cluster
            )
            if rate is None:
                return None
            life = (when(instance, "End") or last) - (when(instance, "Creation") or launched.began)
            usd += rate * max(life.total_seconds(), MINIMUM_BILLED_SECONDS) / 3600
    return usd


def _volumes(group: Group, name: str) -> list[Json]:
    return next((disks.named_volumes(member.config) for member in group.members if member.name == name), [])


def _with_event_logs(launched: Launched, report: Report, tiers: list[str]) -> Report:
    from airflow_vanir.platforms.event_log import with_logs
    from airflow_vanir.readers import read_log

    found = event_logs.addresses(launched)
    if len(found) > MAX_EVENT_LOGS:
        return report
    return with_logs(report, [read_log(address, launched.aws.client("s3")) for address in found], tiers)


def _needs(launched: Launched, tariff: Tariff | None) -> Needs:
    steps = [step["Config"] for step in launched.steps]
    needs = Needs(tuple(applications(launched.cluster.get("Configurations", ()), steps)))
    with optional("the core nodes' disk use"):
        if tariff and (free := bounded.from_aws(lambda: metrics.least_free_disk_gib(launched))) is not None:
            total = sum(
                _disk_gib(launched, tariff, i) for i, group in launched.groups.items() if group.role == "CORE"
            )
            needs = replace(needs, core_disk_gib=total - free if total > free else None)
    return needs


def _disk_gib(launched: Launched, tariff: Tariff, group_id: str) -> float:
    """Of every node that the group ever had, so that its use is overstated if it was resized."""
    group, release = launched.groups[group_id], launched.cluster.get("ReleaseLabel", "")
    names = [instance.get("InstanceType", group.lead.name) for instance in launched.instances_of(group_id)]
    return sum(
        tariff.offers.local_gb(name) + disks.total_gib(tariff.volumes(name, _volumes(group, name), release))
        for name in names
    )
