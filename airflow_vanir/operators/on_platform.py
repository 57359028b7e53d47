"""What the operators that run a job themselves share: one run, with nothing left running after it."""

import time
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_vanir.compat import AirflowTaskTimeout
from airflow_vanir.core import checks
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import PlatformError, SettingError
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.operators.sizing import SizingOperator
from airflow_vanir.platforms import Platform
from airflow_vanir.platforms.emr import POLL_SECONDS

if TYPE_CHECKING:
    from airflow.sdk import Context

TERMINATE_TRIES = 3


class PlatformOperator(SizingOperator):
    """
    :param platform: launches the cluster and runs the job. Its own ``template_fields`` are rendered. With
        ``job_flow_overrides`` in its place, the platform is EMR.
    :param poll_seconds: how often an EMR cluster is looked at.
    """

    # A timeout that was swallowed before the job began would leave the job with none.
    survives = (Exception,)

    def __init__(
        self, *, platform: Platform | None = None, poll_seconds: float = POLL_SECONDS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if self.emr and platform is not None:
            raise SettingError.of("platform", type(platform), "job_flow_overrides runs on EMR; give only one")
        if not self.emr and (isinstance(platform, type) or not isinstance(platform, Platform)):
            raise SettingError.of(
                "platform", platform, "give an object with run and terminate methods, or job_flow_overrides"
            )
        self.poll_seconds = checks.positive("poll_seconds", poll_seconds, 3600)
        # It is no templated field of ours, since Airflow would store and show it, secrets and all.
        self.platform: Any = platform
        if self.is_being_wired:
            XComArg.apply_upstream_relationship(self, _templated_values(platform))
        self._running: Decision | None = None
        self._killed = False

    def render_platform(self, context: "Context", *, will_defer: bool = False) -> None:
        if self.emr is None:
            self.platform = self.render_template(_copied(self.platform), context)
            return
        from airflow_vanir.platforms.emr.platform import EmrPlatform

        request = self.emr.whole(self, context)
        if not request.get("Steps"):
            raise SettingError.of("Steps", request.get("Steps"), "put the job's steps in job_flow_overrides")
        aws = self.emr.aws_access(self, context).open()
        plan = self.plan_request(context, self.emr, keep_prices=will_defer)
        self.platform = EmrPlatform(aws, request, plan, self.poll_seconds)

    def run_once(self, context: "Context", decision: Decision) -> tuple[Report, dict[str, Any]]:
        """Runs, terminates and records. It raises only what the platform raised, after recording that too."""
        began = time.monotonic()
        try:
            report = self._run_and_terminate(decision)
        except BaseException as error:
            seconds, detail = time.monotonic() - began, f"The task ended with {type(error).__name__}."
            self.record(
                context, decision, Report(outcome=self._outcome_of(error), seconds=seconds, detail=detail)
            )
            raise
        if self._killed and report.outcome is not Outcome.SUCCEEDED:
            report = replace(report, outcome=Outcome.INTERRUPTED, detail="The task was killed.")
        return report, self.record(context, decision, report)

    def terminate(self, decision: Decision) -> None:
        for tries_left in reversed(range(TERMINATE_TRIES)):
            with self.shielded(
                "Stopping the cluster failed" if tries_left else "The cluster may still be running"
            ):
                self.platform.terminate(decision)
                return
            time.sleep(bool(tries_left))

    def on_kill(self) -> None:
        self._killed = True
        if self._running:
            self.terminate(self._running)

    def refuse_if_killed(self) -> None:
        if self._killed:  # Airflow lets a killed task go on until it ends by itself
            raise PlatformError("the task was killed before its cluster was launched")

    def _run_and_terminate(self, decision: Decision) -> Report:
        self.refuse_if_killed()
        self._running = decision
        try:
            report: object = self.platform.run(decision)
        finally:
            self.terminate(decision)
            self._running = None
        if not isinstance(report, Report):
            raise PlatformError(
                f"the platform's run returned {type(report).__name__}; it must return a Report"
            )
        return report

    def _outcome_of(self, error: BaseException) -> Outcome:
        if isinstance(error, AirflowTaskTimeout):
            return Outcome.TIMED_OUT
        return Outcome.FAILED if isinstance(error, Exception) and not self._killed else Outcome.INTERRUPTED


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in getattr(value, "template_fields", ())}


def _templated_values(value: Any) -> Any:
    """Airflow renders an object's own ``template_fields``, but does not look there for upstream tasks."""
    return [_templated_values(field) for field in _fields(value).values()] or value


def _copied(value: Any) -> Any:
    """Rendering changes objects in place, and tasks may share them."""
    if not (fields := _fields(value)):
        return value
    twin = copy(value)
    vars(twin).update({name: _copied(field) for name, field in fields.items()})
    return twin
