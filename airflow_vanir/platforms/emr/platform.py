"""Runs a job on a cluster of its own: never two of them, and none left behind."""

import hashlib
import json
import logging
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from airflow_vanir.core.decision import Decision, RunKey
from airflow_vanir.core.errors import PlatformError
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.platforms.emr import POLL_SECONDS
from airflow_vanir.platforms.emr.aws import Aws, AwsError, Json
from airflow_vanir.platforms.emr.edits import applied
from airflow_vanir.platforms.emr.launched import LIVE, Launched, Watch, backing_off, clusters_since
from airflow_vanir.platforms.emr.measure import measure
from airflow_vanir.platforms.emr.notes import remember
from airflow_vanir.platforms.emr.outcome import completed
from airflow_vanir.platforms.emr.plan import Plan
from airflow_vanir.platforms.emr.request import UnsizableError

log = logging.getLogger(__name__)

MARK = re.compile(r" \[vanir (\w{16}) (\d+)\]$")
MAX_NAME = 256
CLOCK_SKEW = timedelta(minutes=15)  # AWS refuses a caller whose clock is further out
LAUNCH_TRIES = 6
LOOKS_AFTER_DOUBT = 5  # a new cluster takes a moment to be listed
_THROTTLED = ("ThrottlingException", "Throttling", "RequestLimitExceeded")
_NEVER_SENT = ("ParamValidationError", "NoCredentialsError")
_QUOTED_VALUE = re.compile(r"Value '.*?' at '", re.DOTALL)


class LaunchError(PlatformError):
    """No cluster came of the request."""

    @property
    def report(self) -> Report:
        return Report(outcome=Outcome.LAUNCH_FAILED, cost_usd=0.0, detail=f"{self}.")


@dataclass
class EmrPlatform:
    """RunJobFlow has no idempotency token, so a cluster's name ends in a mark of its run and attempt.

    The cluster is set to end with its steps, in case no task is left to end it.

    :param plan: without one, the request runs at its own size.
    """

    aws: Aws
    request: Json = field(repr=False)
    plan: Plan | None = field(default=None, repr=False)
    poll_seconds: float = POLL_SECONDS
    cluster_id: str | None = None
    completed: bool = False  # the last run's steps did, whatever its outcome says of its time
    _stopped: bool = field(default=False, init=False)
    _sure: RunKey | None = field(default=None, init=False)  # a run that can have no cluster unknown to us

    def run(self, decision: Decision) -> Report:
        try:
            launched = Watch(self.aws, self.start(decision)).wait(self.poll_seconds)
        except LaunchError as error:
            return error.report
        self.completed = completed(launched)
        return self.report(decision, launched)

    def start(self, decision: Decision) -> str:
        """The id of the run's cluster: one that is already there, or else a new one."""
        self.completed = False
        if not self.cluster_id and decision.attempt > 1:
            self.cluster_id = next(iter(self._live(decision)), None)
        if self.cluster_id:
            log.info("Reattached to cluster %s.", self.cluster_id)
        else:
            self._stopped = False
            self.cluster_id = self._launch(decision)
            self._sure = decision.key if decision.attempt == 1 else None
            log.info("Launched cluster %s.", self.cluster_id)
            if self._stopped:  # by a signal, while EMR had yet to answer
                terminate(self.aws, self.cluster_id)
        return self.cluster_id

    def find(self, decision: Decision) -> Launched | None:
        """The cluster of this very attempt, live or ended."""
        since = clusters_since(self.aws, decision.decided_at - CLOCK_SKEW)
        found = self._marked(decision, since, decision.attempt)
        return Launched(self.aws, found[-1]) if found else None

    def report(self, decision: Decision, launched: Launched, read_logs: bool = True) -> Report:
        """A fault in measuring must not fail a job that worked."""
        expected = [decision.cluster, decision.last_good, decision.baseline]
        tariff = self.plan.site.tariff if self.plan else None
        try:
            measured = measure(launched, expected, tariff, decision.limits.seconds, read_logs)
        except Exception as error:
            log.error(
                "Cluster %s could not be measured: %s",
                launched.id,
                error,
                exc_info=not isinstance(error, AwsError),
            )
            seconds = max((launched.work_ended - launched.began).total_seconds(), 1.0)
            outcome = Outcome.SUCCEEDED if completed(launched) else Outcome.FAILED
            return Report(
                outcome=outcome, seconds=seconds, detail=f"Cluster {launched.id}. Only its time is known."
            )
        if self.plan and self.plan.store:
            remember(self.plan.store, decision.job_name, self.plan.site.tariff.offers, measured.needs)
        return measured.report

    def terminate(self, decision: Decision) -> None:
        """It goes by name only if it must: a copy of the DAG in another Airflow makes the same names."""
        known, self._stopped = self.cluster_id, True
        if known:
            terminate(self.aws, known)
            self.cluster_id = None
        if self._sure != decision.key:
            for cluster_id in set(self._live(decision)) - {known}:
                terminate(self.aws, cluster_id)

    def _launch(self, decision: Decision) -> str:
        """botocore would repeat a call that timed out, and so could launch twice."""
        request, pauses = self._sized(decision), backing_off(self.poll_seconds)
        for tries_left in reversed(range(LAUNCH_TRIES)):
            try:
                return str(self.aws.call("emr", "run_job_flow", attempts=1, **request)["JobFlowId"])
            except AwsError as error:
                failure = error
            if failure.code not in _THROTTLED or not tries_left:
                break
            time.sleep(next(pauses))
        refused = failure.code in _NEVER_SENT or (failure.status or 500) < 500
        for _ in range(0 if refused else LOOKS_AFTER_DOUBT):
            time.sleep(next(pauses))
            if launched := self.find(decision):
                return launched.id
        # Both botocore's message and EMR's would quote the field's value.
        said = failure if failure.code in _NEVER_SENT else failure.__cause__
        log.error("%s", _QUOTED_VALUE.sub("Value at '", f"{said}"))
        self._sure = decision.key if refused and decision.attempt == 1 else None
        raise LaunchError(str(failure))

    def _sized(self, decision: Decision) -> Json:
        request = self.request
        if self.plan and decision.cluster:
            try:
                request = applied(request, self.plan.edits(decision.cluster))
            except UnsizableError as error:
                log.error("The request runs unchanged because %s.", error)
        mark = f" [vanir {self._token(decision)} {decision.attempt}]"
        return request | {
            "Name": f"{request.get('Name', '')}"[: MAX_NAME - len(mark)] + mark,
            "Instances": request.get("Instances", {}) | {"KeepJobFlowAliveWhenNoSteps": False},
        }

    def _live(self, decision: Decision) -> list[str]:
        return self._marked(
            decision, self.aws.each("emr", "list_clusters", "Clusters", ClusterStates=list(LIVE))
        )

    def _marked(self, decision: Decision, summaries: Iterable[Json], attempt: int | None = None) -> list[str]:
        token = self._token(decision)
        marks = ((summary["Id"], MARK.search(summary.get("Name", ""))) for summary in summaries)
        return [
            found for found, mark in marks if mark and mark[1] == token and attempt in (None, int(mark[2]))
        ]

    def _token(self, decision: Decision) -> str:
        """The roles and subnets tell apart two deployments that run the same DAG in one account."""
        instances = self.request.get("Instances", {})
        place = [self.request.get("JobFlowRole"), instances.get("Ec2SubnetId"), instances.get("Ec2SubnetIds")]
        run = [vars(decision.origin) if decision.origin else decision.job_name, decision.run_id]
        return hashlib.sha256(json.dumps([run, place], default=str).encode()).hexdigest()[:16]


def terminate(aws: Aws, cluster_id: str) -> None:
    """For a cluster that we launched, even one that its request protects."""
    try:
        aws.call("emr", "terminate_job_flows", JobFlowIds=[cluster_id])
    except AwsError as error:
        if error.code != "ValidationException":
            raise
        aws.call("emr", "set_termination_protection", JobFlowIds=[cluster_id], TerminationProtected=False)
        aws.call("emr", "terminate_job_flows", JobFlowIds=[cluster_id])
