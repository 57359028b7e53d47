"""The platform that ties hosts, services and a workload together."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from functools import partial
from typing import ClassVar, TypeVar

from airflow_vanir.core import checks
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import PlatformError, SettingError
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.platforms.deploy.deployment import Deployment
from airflow_vanir.platforms.deploy.diagnosis import JobFailed, diagnose
from airflow_vanir.platforms.deploy.hosts.base import Hosts, Order, cluster_id
from airflow_vanir.platforms.deploy.hosts.local import LocalHosts
from airflow_vanir.platforms.deploy.node import NodeLost, output
from airflow_vanir.platforms.deploy.services.base import Service
from airflow_vanir.platforms.deploy.services.cassandra import Cassandra
from airflow_vanir.platforms.deploy.services.hdfs import Hdfs
from airflow_vanir.platforms.deploy.services.spark import Spark
from airflow_vanir.platforms.deploy.workloads.base import Workload

log = logging.getLogger(__name__)
T = TypeVar("T")

BY_TIER_NAME: Mapping[str, Service] = {"hdfs": Hdfs(), "spark": Spark(), "cassandra": Cassandra()}
WATCH_SECONDS = 1.0
STOP_SECONDS = 60.0


@dataclass
class DeployPlatform:
    """Deploys a cluster for each run, runs the workload on it, and ends it.

    :param services: by tier. Tiers named hdfs, spark and cassandra need no entry.
    :param startup_timeout: how long the services may take to install and become ready.
    """

    template_fields: ClassVar = ("workload",)
    workload: Workload
    hosts: Hosts = field(default_factory=LocalHosts)
    _: KW_ONLY
    services: Mapping[str, Service] = field(default_factory=dict)
    startup_timeout: timedelta = timedelta(minutes=30)
    _live: dict[str, Deployment] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.workload, Workload):
            raise SettingError.of("workload", self.workload, "give SparkSubmit(…), PaperJob(…) or HiBench(…)")
        if not isinstance(self.hosts, Hosts):
            raise SettingError.of("hosts", self.hosts, "give LocalHosts(), SshHosts(…) or Ec2Hosts(…)")
        if not isinstance(self.startup_timeout, timedelta) or self.startup_timeout <= timedelta(0):
            raise SettingError.of("startup_timeout", self.startup_timeout, "give a timedelta above zero")
        checks.by_name("services", self.services, Service, "{'storage': Hdfs()}")  # type: ignore[type-abstract]

    def run(self, decision: Decision) -> Report:
        deployment = self._deployment(decision)
        if strays := sorted(decision.cluster.keys() - deployment.services.keys()):
            raise SettingError.of(
                "tiers", strays, f"say what runs there, as services={{{strays[0]!r}: Spark()}}"
            )
        self.workload.check(deployment)
        self._live[deployment.order.id] = deployment
        log.info("Deploying cluster %s.", deployment.order.id)
        try:
            report = self._measure(deployment)
            try:
                _watched(deployment.stop, lambda: None, STOP_SECONDS)
            except Exception as error:
                log.info("Not every service stopped when asked (%s), so the rest are killed.", error)
            return report
        finally:
            try:
                self._live.pop(deployment.order.id, None)
                deployment.end()
            except Exception:  # it must not hide how the job ended; the caller's own terminate tries again
                log.exception("Cluster %s may not have ended.", deployment.order.id)

    def terminate(self, decision: Decision) -> None:
        (self._live.pop(cluster_id(decision), None) or self._deployment(decision)).end()

    def _deployment(self, decision: Decision) -> Deployment:
        known = {**BY_TIER_NAME, **self.services}
        services = {tier: known[tier] for tier in decision.cluster if tier in known}
        packages = {tier: service.packages for tier, service in services.items()}
        order = Order(cluster_id(decision), decision.job_name, decision.cluster, packages)
        return Deployment(order, self.hosts, services)

    def _measure(self, deployment: Deployment) -> Report:
        launched, input_bytes = time.monotonic(), None
        try:
            deployment.launch()  # on this thread, the only one on which Airflow looks up a connection
            _watched(
                deployment.start, partial(deployment.check, strict=True), self.startup_timeout.total_seconds()
            )
            job = partial(self.workload.run, deployment)
            input_bytes = _watched(job, partial(deployment.check, strict=False))
            outcome, detail = Outcome.SUCCEEDED, "; ".join(map(str, deployment.down.values()))
        except (PlatformError, OSError) as error:
            log.error("%s\n%s", error, output(error))
            outcome, detail = _outcome(deployment, error), str(error)
        finished = time.monotonic()
        return Report(
            outcome=outcome,
            seconds=finished - launched,
            startup_seconds=min(deployment.began or finished, finished) - launched,
            usage=deployment.usage(),
            input_bytes=input_bytes,
            detail=detail,
        )


def _watched(work: Callable[[], T], check: Callable[[], None], seconds: float = math.inf) -> T:
    """Works on another thread, so that this one is free to watch the nodes and to take Airflow's signals."""
    give_up = time.monotonic() + seconds
    check()
    pool = ThreadPoolExecutor(1, "vanir")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    while not wait([future], WATCH_SECONDS).done:
        check()
        if time.monotonic() > give_up:
            raise PlatformError(f"the services took more than the {seconds:g} s allowed")
    return future.result()


def _outcome(deployment: Deployment, error: Exception) -> Outcome:
    if deployment.ended:
        return Outcome.INTERRUPTED
    diagnosis = error.outcome if isinstance(error, JobFailed) else None
    last_words = map(output, deployment.down.values())
    if Outcome.OUT_OF_MEMORY in (diagnosis, *map(diagnose, last_words)) or deployment.killed_for_memory():
        return Outcome.OUT_OF_MEMORY
    if not deployment.endpoints:
        return Outcome.LAUNCH_FAILED
    if deployment.down or isinstance(error, NodeLost):
        return Outcome.INTERRUPTED
    return diagnosis or Outcome.APPLICATION_ERROR
