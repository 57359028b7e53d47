"""Clusters that a stock create task launched and lost, as when its worker died or EMR's answer never came.

RunJobFlow takes no token, a tag needs a permission that the user may lack, and the name is theirs.
So such a cluster is known only by its likeness. That is no proof, and it is never ended or altered.
"""

import hashlib
import logging
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from airflow_vanir.core.cluster import Cluster
from airflow_vanir.platforms.emr.aws import Aws, Json
from airflow_vanir.platforms.emr.launched import LIVE, Launched, clusters_since, state, when

log = logging.getLogger(__name__)


class Likeness(NamedTuple):
    """Digests, so that they can go by XCom."""

    name: str
    whole: str  # with what tells a cluster from another team's of the same name

    @classmethod
    def of(cls, cluster: Json) -> "Likeness":
        """``cluster`` is a request, or what DescribeCluster says: tags in any order, and logs on s3n://."""
        tags = sorted((tag.get("Key", ""), tag.get("Value", "")) for tag in cluster.get("Tags", ()))
        logs = (cluster.get("LogUri") or "").partition("://")[2].rstrip("/")
        whole = [cluster.get("Name"), cluster.get("ReleaseLabel"), cluster.get("ServiceRole"), logs, tags]
        return cls(_digest(cluster.get("Name")), _digest(whole))


def find(
    aws: Aws, likeness: Likeness, sizes: Iterable[Cluster], since: datetime, until: datetime
) -> list[Launched]:
    """The clusters of this likeness and one of these sizes that began between the two times, oldest first."""
    wanted = [sorted((nodes.instance_type, nodes.count) for nodes in size.values()) for size in sizes]
    named = (
        Launched(aws, summary["Id"])
        for summary in clusters_since(aws, since)
        if _digest(summary.get("Name")) == likeness.name and (when(summary, "Creation") or until) <= until
    )
    return [found for found in named if Likeness.of(found.cluster) == likeness and _size(found) in wanted]


def warn(stray: Launched) -> None:
    if state(stray.cluster) in LIVE:
        log.warning(
            "Cluster %s is still up. A failed try of the create task may have launched it, or it may be "
            "another run's. If nothing uses it, end it: "
            "aws emr terminate-clusters --region %s --cluster-ids %s",
            stray.id,
            stray.aws.region,
            stray.id,
        )


def _size(launched: Launched) -> list[tuple[str, int]]:
    return sorted((g.lead.name, g.count) for g in launched.groups.values() if g.role != "MASTER" and g.count)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
