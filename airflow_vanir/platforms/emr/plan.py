"""A request as a ``Job``: its groups are the baseline, and the types that it can start on are the tiers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from airflow_vanir.core.cluster import Cluster
from airflow_vanir.core.ec2 import PRICED_ON
from airflow_vanir.core.job import Job
from airflow_vanir.core.space import Tier
from airflow_vanir.platforms.emr.aws import Aws, Json
from airflow_vanir.platforms.emr.candidates import Candidates, Site, considered
from airflow_vanir.platforms.emr.demand import Application, applications
from airflow_vanir.platforms.emr.edits import Edit, edits_for
from airflow_vanir.platforms.emr.notes import Needs, recall, remember
from airflow_vanir.platforms.emr.offers import Offers, Shopper
from airflow_vanir.platforms.emr.request import Group, UnsizableError, check, groups_of, tiers_of
from airflow_vanir.platforms.emr.sizing import Sizing
from airflow_vanir.platforms.emr.tariff import Tariff
from airflow_vanir.store.base import Store

_WITHOUT = {
    "supported": "Only counts are tuned, as the release's types are unknown",
    "in_zones": "Only counts are tuned, as the zone's types are unknown",
    "on_demand": f"Prices are the built-in list prices (us-east-1, {PRICED_ON})",
    "fees": "The EMR fee is taken as a quarter of the on-demand price",
    "ebs": "EBS is at the built-in list prices",
    "spot": "Spot nodes are priced as on-demand",
}


@dataclass(frozen=True)
class Plan:
    job: Job
    site: Site
    ruled_out: dict[str, dict[str, str]]  # by tier and type, the reason
    notes: list[str]
    store: Store | None = None  # where it was made from, and where a run's needs go

    def edits(self, cluster: Cluster) -> list[Edit]:
        if cluster.keys() != self.site.tiers.keys():
            raise UnsizableError("its groups have changed since the cluster was chosen")
        return edits_for(self.site, cluster)


def plan(
    job_name: str,
    request: Json,
    sizing: Sizing,
    aws: Aws,
    store: Store,
    later_steps: Sequence[Json] = (),
    *,
    keep_prices: bool = True,
) -> Plan:
    """Raises ``UnsizableError`` with the reason, if the request has to run as it is.

    :param later_steps: steps that other tasks will add to the cluster.
    :param keep_prices: False if the caller will keep them after the run, in one write with its needs.
    """
    tiers = _checked_tiers(request, sizing)
    spot_types = {m.name for group in groups_of(request) if group.spot_share for m in group.members}
    for tier, group in tiers.items():
        if group.spot_share:
            spot_types.update(considered(group, sizing.tiers.get(tier, Tier()), sizing.allow_arm))
    known = recall(store, job_name)
    needs, shopper = known.needs, Shopper(aws, known.offers, request)
    tariff = Tariff(shopper.offers(spot_types), sizing.discount, sizing.prices)
    if keep_prices:
        remember(store, job_name, tariff.offers)
    steps = [step.get("HadoopJarStep", {}) for step in (*request.get("Steps", ()), *later_steps)]
    demands = {tier: _demands(request, group, steps, needs) for tier, group in tiers.items()}
    notes = [f"{_WITHOUT[part]}: {why}." for part, why in shopper.trouble.items()]
    site = Site(request, tiers, tariff, demands, needs.core_disk_gib)
    return replace(_planned(job_name, site, sizing, notes), store=store)


def baseline_job(job_name: str, request: Json, sizing: Sizing) -> Job:
    """The request's own cluster at list prices, with no call to AWS or the store."""
    tiers = _checked_tiers(request, sizing)
    demands = {tier: [Application()] for tier in tiers}
    site = Site(request, tiers, Tariff(Offers(), sizing.discount, sizing.prices), demands)
    return _planned(job_name, site, sizing, []).job


def _checked_tiers(request: Json, sizing: Sizing) -> dict[str, Group]:
    check(request)
    if not request.get("ReleaseLabel"):
        raise UnsizableError("it has no ReleaseLabel")
    tiers = tiers_of(groups_of(request))
    if strays := sorted(sizing.tiers.keys() - tiers.keys()):
        raise UnsizableError(f"tiers names {', '.join(strays)}, and the request has only {', '.join(tiers)}")
    return tiers


def _demands(request: Json, group: Group, steps: list[Json], needs: Needs) -> list[Application]:
    settings = [*request.get("Configurations", ()), *group.lead.config.get("Configurations", ())]
    seen = applications(settings, steps)
    if needs.applications and not steps:  # only the steps that ran can say if more executors would be used
        seen = [replace(application, executors=application.executors or 1) for application in seen]
    return [*seen, *needs.applications]


def _planned(job_name: str, site: Site, sizing: Sizing, notes: list[str]) -> Plan:
    choices = {
        tier: Candidates(site, tier, sizing.tiers.get(tier, Tier()), sizing.allow_arm) for tier in site.tiers
    }
    primaries = [group for group in groups_of(site.request) if group.role == "MASTER"]
    job = Job(
        job_name,
        baseline={tier: choice.baseline for tier, choice in choices.items()},
        tiers={tier: choice.tier for tier, choice in choices.items()},
        fixed_usd_per_hour=sum(
            group.count * site.usd_per_hour(group, group.lead.name) for group in primaries
        ),
        **sizing.limits,
    )
    return Plan(
        job, site, {tier: c.ruled_out for tier, c in choices.items()}, [*notes, *_remarks(site.tiers)]
    )


def _remarks(tiers: dict[str, Group]) -> Iterator[str]:
    for tier, group in tiers.items():
        if group.scales:
            yield f"A scaling policy sets the size of {tier}, so its count stays as it is."
        elif group.short:
            yield "The short form can't add disk, which limits how far core shrinks; InstanceGroups can."
        if len(group.members) > 1:
            yield f"The {tier} fleet keeps its types, and is counted in nodes of {group.lead.name}."
