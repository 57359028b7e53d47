"""Clusters that a stock create task launched and lost, as when its worker died or EMR's answer never came.

RunJobFlow takes no token and we add no tag, so such a cluster can be known only by its likeness.
"""

import hashlib
import logging
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from airflow_vanir.core.cluster import Cluster
from airflow_vanir.platforms.emr.aws import Aws, Json, optional
from airflow_vanir.platforms.emr.launched import LIVE, Launched, clusters_since, state, when
from airflow_vanir.platforms.emr.platform import terminate

log = logging.getLogger(__name__)

IDLE_SECONDS = 3600


class Likeness(NamedTuple):
    """Digests, so that they can go by XCom."""

    name: str  # with its digits left out, as a date would be
    kin: str  # likewise, with what tells a cluster from another team's of the same name
    exact: str

    @classmethod
    def of(cls, cluster: Json) -> "Likeness":
        """``cluster`` is a request, or what DescribeCluster says: tags in any order, and logs on s3n://."""
        tags = sorted((tag.get("Key", ""), tag.get("Value", "")) for tag in cluster.get("Tags", ()))
        logs = (cluster.get("LogUri") or "").partition("://")[2].rstrip("/")
        whole = [cluster.get("Name"), cluster.get("ReleaseLabel"), cluster.get("ServiceRole"), logs, tags]
        return cls(_undated(cluster.get("Name")), _undated(whole), _digest(repr(whole)))


def find(
    aws: Aws, likeness: Likeness, sizes: Iterable[Cluster], since: datetime, until: datetime
) -> list[Launched]:
    """The clusters of this likeness and one of these sizes that began between the two times, oldest first."""
    wanted = [sorted((nodes.instance_type, nodes.count) for nodes in size.values()) for size in sizes]
    named = (
        Launched(aws, summary["Id"])
        for summary in _namesakes(aws, likeness, since)
        if (when(summary, "Creation") or until) < until
    )
    return [found for found in named if Likeness.of(found.cluster) == likeness and _size(found) in wanted]


def outnumber(aws: Aws, likeness: Likeness, since: datetime, launches: int) -> bool:
    """Whether more such clusters have begun than a job launched, as when DAGs share a request."""
    named = [Launched(aws, summary["Id"]) for summary in _namesakes(aws, likeness, since)]
    kin = (found for found in named if Likeness.of(found.cluster).kin == likeness.kin)
    return len(named) > launches and any(islice(kin, launches, None))


def release(stray: Launched, *, contested: bool, outlasted: bool) -> None:
    """Ends it only if it is idle, in case it is someone else's after all.

    :param contested: another job, or an overlapping run of this one, may own it.
    :param outlasted: the whole job has since run on the cluster that replaced it.
    """
    if state(stray.cluster) not in LIVE:
        return
    log.warning("Cluster %s is still up, and may be from an earlier try.", stray.id)
    if contested or stray.cluster.get("TerminationProtected"):
        log.warning(
            "It is protected or may be another run's, so it is left. Terminate it if nothing uses it."
        )
        return
    with optional(f"ending cluster {stray.id}"):
        if outlasted and state(stray.cluster) == "WAITING" and not stray.steps:
            terminate(stray.aws, stray.id)
            log.warning("It never had a step, and is now terminated.")
        elif not _ends_when_idle(stray):
            policy = {"IdleTimeout": IDLE_SECONDS}
            stray.aws.call(
                "emr", "put_auto_termination_policy", ClusterId=stray.id, AutoTerminationPolicy=policy
            )
            log.warning("EMR will now terminate it once it has been idle for an hour.")


def _ends_when_idle(stray: Launched) -> bool:
    if stray.cluster.get("AutoTerminate"):
        return True
    found = stray.aws.call("emr", "get_auto_termination_policy", ClusterId=stray.id)
    return bool(found.get("AutoTerminationPolicy"))


def _size(launched: Launched) -> list[tuple[str, int]]:
    return sorted((g.lead.name, g.count) for g in launched.groups.values() if g.role != "MASTER" and g.count)


def _namesakes(aws: Aws, likeness: Likeness, since: datetime) -> list[Json]:
    return [found for found in clusters_since(aws, since) if _undated(found.get("Name")) == likeness.name]


def _undated(value: object) -> str:
    return _digest(re.sub(r"\d+", "", repr(value)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
