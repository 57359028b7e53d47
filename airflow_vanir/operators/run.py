"""Ask, run and tell, in one task."""

from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import PlatformError, VanirError
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.operators import tasks, wording, xcoms
from airflow_vanir.operators.base import FAILED_WAIT, is_deferrable, timed_out
from airflow_vanir.operators.on_platform import PlatformOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class VanirRunOperator(PlatformOperator):
    """Chooses a cluster, runs the job on it once, records the result and returns it.

    The task fails if the job does. A retry runs on the last cluster that worked, so with ``retries`` Vanir
    can try bolder clusters.

    :param deferrable: on EMR, wait in the triggerer. By default, as ``[operators] default_deferrable`` says.
    """

    def __init__(self, *, deferrable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deferrable = is_deferrable(deferrable)

    def execute(self, context: "Context") -> dict[str, Any]:
        self.render_platform(context, will_defer=self.deferrable)
        ti = context["ti"]
        decision = self._inherited(context) if self.emr else None
        decision = decision or self.ask(context, self.job, can_retry=ti.try_number <= ti.max_tries)
        if self.emr and self.deferrable:
            from airflow_vanir.triggers.emr import VanirEmrTrigger  # it is slow to load at parse time

            access = vars(self.emr.aws_access(self, context))
            cluster_id = self._start(context, decision)
            self.defer(
                trigger=VanirEmrTrigger(cluster_id, access, self.poll_seconds, owned=True),
                method_name="execute_complete",
                kwargs={"decision": decision.to_json()},
                timeout=self.execution_timeout,
            )
        return self._finish(context, decision)

    def execute_complete(
        self, context: "Context", event: dict[str, Any], decision: Any = None
    ) -> dict[str, Any]:
        """``dag.test()`` on Airflow 3.1 leaves out the decision."""
        self.render_platform(context)
        self.platform.cluster_id = event["cluster_id"]
        return self._finish(context, Decision.from_json(decision or self._pushed_decision(context)))

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: "Context"
    ) -> Any:
        """A wait that timed out or broke fails the task, so its cluster must end."""
        if next_method == FAILED_WAIT:
            with self.shielded("The cluster may still be running"):
                decision = Decision.from_json(self._pushed_decision(context))
                self.render_platform(context)
                self._abandon(context, decision, timed_out(next_kwargs))
        return super().resume_execution(next_method, next_kwargs, context)

    def recover(self, context: "Context", decision: Decision) -> Report | None:
        if (decision.run_id, decision.origin) == (context["ti"].run_id, self.origin(context)):
            # An earlier try of this very task. Airflow has cleared its XCom.
            report = Report(outcome=Outcome.INTERRUPTED, detail="The try ended without a report.")
        elif pushed := tasks.pull(context, self.task_id, xcoms.RESULT, decision):
            return xcoms.report_in(pushed, decision)
        elif tasks.ended(context, self.task_id, decision):
            report = Report(outcome=Outcome.FAILED, detail="The task ended without a report.")
        else:
            return None
        self.terminate(decision)  # its worker may have died
        if self.emr and (launched := self.platform.find(decision)):
            report = self.platform.report(decision, launched, read_logs=False)  # tonight's job is waiting
        return report

    def _pushed_decision(self, context: "Context") -> Any:
        return context["ti"].xcom_pull(
            self.task_id, key="decision", map_indexes=self.origin(context).map_index
        )

    def _finish(self, context: "Context", decision: Decision) -> dict[str, Any]:
        report, result = self.run_once(context, decision)
        if report.outcome is not Outcome.SUCCEEDED and not (self.emr and self.platform.completed):
            raise PlatformError(wording.result(decision, report))
        return result

    def _start(self, context: "Context", decision: Decision) -> str:
        from airflow_vanir.platforms.emr.platform import LaunchError

        self._running = decision
        try:
            self.refuse_if_killed()
            return str(self.platform.start(decision))
        except LaunchError as error:
            self.record(context, decision, error.report)
            raise
        except BaseException:
            self.terminate(decision)
            raise

    def _abandon(self, context: "Context", decision: Decision, late: bool) -> None:
        self.terminate(decision)
        outcome = Outcome.TIMED_OUT if late else Outcome.INTERRUPTED
        seconds = (datetime.now(UTC) - decision.decided_at).total_seconds()
        self.record(
            context, decision, Report(outcome=outcome, seconds=seconds, detail="The wait ended early.")
        )

    def _inherited(self, context: "Context") -> Decision | None:
        """The decision of an earlier try whose worker died, if its cluster is still at work or did the job.

        After a clear, which Airflow marks by raising ``max_tries``, the job is meant to run again.
        """
        from airflow_vanir.advisor.evidence import unreported
        from airflow_vanir.platforms.emr.bounded import promptly
        from airflow_vanir.platforms.emr.outcome import completed

        ti, plan = context["ti"], self.platform.plan
        if ti.try_number == 1 or plan is None:
            return None
        try:
            history = promptly(partial(self.advisor.history, plan.job.name))
        except VanirError:  # the platform still finds a live cluster by its name
            return None
        for earlier in unreported(history):
            ours = (earlier.run_id, earlier.origin) == (ti.run_id, self.origin(context))
            if ours and (launched := self.platform.find(earlier)):
                retried = earlier.attempt > ti.max_tries - (self.retries or 0)
                if not launched.settled or (retried and completed(launched)):
                    self.platform.cluster_id = launched.id
                    self.announce(context, earlier)
                    return earlier
        return None
