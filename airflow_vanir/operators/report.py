"""Tell, for a job that other tasks ran."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_vanir.compat import AirflowFailException, AirflowSkipException
from airflow_vanir.core import checks
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.hooks.aws import DEFAULT_AWS_CONN_ID, AwsAccess
from airflow_vanir.hooks.vanir import DEFAULT_CONN_ID
from airflow_vanir.operators import job_flow, xcoms
from airflow_vanir.operators import tasks as airflow_tasks
from airflow_vanir.operators.base import FAILED_WAIT, TROUBLE, VanirOperator, is_deferrable, timed_out
from airflow_vanir.operators.outputs import Output
from airflow_vanir.platforms.emr import POLL_SECONDS

if TYPE_CHECKING:
    from airflow.sdk import Context

# A step that hangs must not keep its DAG run from ending. What is not waited for, the next run measures.
LEAST_WAIT_SECONDS, WAITED_LIMITS, FIRST_WAIT_SECONDS = 3600, 4, 12 * 3600


class VanirReportOperator(VanirOperator):
    """Records how the job went, whether or not it succeeded, and returns the result.

    :param decision: the output of ``VanirOptimizeOperator``.
    :param tasks: the tasks that are the job. By default, all between the decision and this task.
    :param metrics: a mapping with fields of ``Report``, usually an XCom. It overrides the tasks' timing.
    :param cluster_id: the EMR cluster to measure, in place of timing tasks. Its steps are waited for.
    :param event_log: the job's Spark event log or MapReduce history, as a path or on S3.
    :param deferrable: wait for the steps in the triggerer.
    :param aws_conn_id: with ``region_name``, for a decision that was not made for an EMR request.
    :param teardown: as a teardown, this task has no say in the DAG run's state.
    :param vanir_conn_id: by default, that of the task that made the decision.
    """

    template_fields: Sequence[str] = ("decision", "metrics", "cluster_id", "event_log")
    forgiving_fields: Sequence[str] = ("decision", "metrics", "cluster_id", "event_log")

    def __init__(
        self,
        *,
        decision: Any,
        tasks: Sequence[Any] = (),
        metrics: Any = None,
        cluster_id: Any = None,
        event_log: Any = None,
        deferrable: bool | None = None,
        poll_seconds: float = POLL_SECONDS,
        aws_conn_id: str | None = DEFAULT_AWS_CONN_ID,
        region_name: str | None = None,
        teardown: bool = True,
        vanir_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        if teardown:  # from the start, as a fail_fast DAG refuses all_done
            kwargs["trigger_rule"] = "all_done_setup_success"
        super().__init__(vanir_conn_id=vanir_conn_id or "", **{"trigger_rule": "all_done"} | kwargs)
        if isinstance(decision, Output | job_flow.JobFlowArg):
            raise SettingError.of("decision", decision.key, f"give {decision.operator.task_id}.output")
        self.decision = _output(decision)
        self.metrics = _output(metrics)
        self.cluster_id = _output(cluster_id)
        self.event_log = event_log
        self.deferrable = is_deferrable(deferrable)
        self.poll_seconds = checks.positive("poll_seconds", poll_seconds, 3600)
        self.aws_conn_id = aws_conn_id
        self.region_name = region_name
        self._names_cluster = cluster_id is not None
        self._waited_out = False
        self.tasks = airflow_tasks.task_ids(tasks)
        if teardown:
            self.as_teardown()
        if self.is_being_wired:
            for name in self.tasks:
                if name not in self.dag.task_dict:
                    raise SettingError.of("tasks", name, "the DAG has no such task; define it above this one")
                self.set_upstream(self.dag.get_task(name))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """The scheduler reads a mapped task's trigger rule before any constructor has run."""
        if "tasks" in kwargs:
            kwargs["tasks"] = airflow_tasks.task_ids(kwargs["tasks"])
        return super().partial(**{"trigger_rule": "all_done"} | kwargs)

    def execute(self, context: "Context", event: object = None) -> dict[str, Any] | None:
        self.deferrable = self.deferrable and event is None
        result = None
        with self.shielded("The run was not recorded"):
            if self.decision is None:
                self.log.info("No cluster was chosen in this run, so there is nothing to report.")
            else:
                result = self._report(context, Decision.from_json(self.decision))
        self._pass_on_state(context)
        return result

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: "Context"
    ) -> Any:
        """If the trigger broke, the worker takes over the wait."""
        if next_method == FAILED_WAIT:
            self._waited_out = timed_out(next_kwargs)
            return self.execute(context, event=next_method)
        return super().resume_execution(next_method, next_kwargs, context)

    def _report(self, context: "Context", decision: Decision) -> dict[str, Any]:
        asker = self._asker(decision)
        inherited = asker and airflow_tasks.argument(asker, "vanir_conn_id")
        self.vanir_conn_id = self.vanir_conn_id or inherited or DEFAULT_CONN_ID
        try:
            if not decision.cluster:
                raise VanirError("its request could not be sized")
            measured: Report | None
            if self._names_cluster or (asker and job_flow.create_task(asker)):
                decision, measured = self._measure_cluster(context, decision, asker)
            else:
                measured = airflow_tasks.timed(context, self, decision)
            report = self._completed(context, decision, measured)
        except TROUBLE as error:
            return self.unrecorded(context, decision, None, error)
        blamed = report.outcome.too_small or report.outcome in (Outcome.FAILED, Outcome.LAUNCH_FAILED)
        if blamed and asker and decision.cluster != decision.last_good:
            self.log.warning(
                "This cluster was new. To run again on the last one that worked, clear the task %s with its "
                "downstream tasks.",
                asker.task_id,
            )
        return self.record(context, decision, report)

    def _measure_cluster(self, context: "Context", decision: Decision, asker: Any) -> tuple[Decision, Report]:
        """The decision comes back changed if the create task ran again, on another cluster."""
        from airflow_vanir.operators.stock_run import StockRun
        from airflow_vanir.platforms.emr.launched import Watch

        access, advisor = self._access(context, asker), None
        with suppress(VanirError):  # recording will say why
            advisor = self.advisor
        run = StockRun(context, decision, asker, access.open(), advisor)
        run.warn_of_strays()
        cluster_id = run.cluster_id() if self.cluster_id in (None, "", "None") else self.cluster_id
        if not cluster_id:
            return decision, run.unlaunched() or Report(
                outcome=Outcome.INTERRUPTED, detail="No cluster id came."
            )
        if pending := run.pending_adders():
            raise VanirError(
                f"{', '.join(pending)} may still add steps: put {self.task_id} after them. "
                "The job's next run measures this one"
            )
        watch, patience = Watch(run.aws, cluster_id), self._patience_seconds(context, decision)
        if self.deferrable and patience and not watch.settled():
            from airflow_vanir.triggers.emr import VanirEmrTrigger  # it is slow to load at parse time

            trigger = VanirEmrTrigger(cluster_id, vars(access), self.poll_seconds, owned=False)
            self.defer(trigger=trigger, method_name="execute", timeout=timedelta(seconds=patience))
        *earlier, last = run.reports(watch.wait(self.poll_seconds, patience))
        for pair in earlier:
            self.record(context, *pair)
        return last

    def _patience_seconds(self, context: "Context", decision: Decision) -> float:
        """After a failure there is none: someone is waiting to hear that the DAG run failed."""
        before = self._states(context, self.dag.get_task(self.task_id).upstream_task_ids)
        if self._waited_out or any(found & airflow_tasks.FAILED for found in before.values()):
            return 0
        limit = decision.limits.seconds
        return max(LEAST_WAIT_SECONDS, WAITED_LIMITS * limit) if limit else FIRST_WAIT_SECONDS

    def _states(self, context: "Context", task_ids: set[str]) -> dict[str, set[str | None]]:
        run_id, index = context["ti"].run_id, context["ti"].map_index
        return {t: airflow_tasks.states(context, t, run_id, -1 if index is None else index) for t in task_ids}

    def _completed(self, context: "Context", decision: Decision, report: Report | None) -> Report:
        """With the user's own metrics, and what the event log adds."""
        if self.metrics is not None:
            report = xcoms.with_metrics(self.metrics, report)
        if report is None:
            raise SettingError.of(
                "tasks",
                self.tasks,
                f"no finished task ran the job; put {self.task_id} after the job's tasks, or give metrics",
            )
        if self.event_log:
            with self.shielded("Going on without the event log"):
                from airflow_vanir.platforms.event_log import executor_tiers, with_logs
                from airflow_vanir.readers import read_log

                access = self._access(context, self._asker(decision))
                log = read_log(f"{self.event_log}", lambda: access.open().client("s3"))
                report = with_logs(report, [log], executor_tiers(decision.cluster))
        return report

    def _asker(self, decision: Decision) -> Any:
        task = decision.origin and self.dag.task_dict.get(decision.origin.task_id)
        return task if task and airflow_tasks.is_a(task, VanirOperator) else None

    def _access(self, context: "Context", asker: Any) -> AwsAccess:
        emr: job_flow.JobFlow | None = getattr(asker, "emr", None)
        return emr.aws_access(asker, context) if emr else AwsAccess(self.aws_conn_id, self.region_name)

    def _pass_on_state(self, context: "Context") -> None:
        """This task runs after a failure, so its success must not stand in for the job's.

        That could happen where it is not a teardown, or where ordinary tasks follow it.
        """
        wired: Any = self.dag.get_task(self.task_id)
        if wired.is_teardown and all(task.is_teardown for task in wired.downstream_list):
            return
        before = self._states(context, wired.upstream_task_ids)
        if failed := sorted(task for task, found in before.items() if found & airflow_tasks.FAILED):
            raise AirflowFailException(f"Passing on the failure of {', '.join(failed)}.")
        if any("skipped" in found for found in before.values()):
            raise AirflowSkipException("A task before this one was skipped.")


def _output(given: Any) -> Any:
    """A task stands for what it returns."""
    return given.output if isinstance(given, BaseOperator) else given
