"""Ask, for a job that other tasks run."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.run import Report
from airflow_vanir.operators import tasks, xcoms
from airflow_vanir.operators.job_flow import CHANGES, JobFlow, JobFlowArg, create_task
from airflow_vanir.operators.report import VanirReportOperator
from airflow_vanir.operators.sizing import SizingOperator

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from airflow_vanir.platforms.emr.plan import Plan

RETRIES = 2


class VanirOptimizeOperator(SizingOperator):
    """Chooses this run's cluster. It returns the decision, and pushes ``cluster`` and ``spark_conf``.

    The job's own retries stay on that cluster, so only clusters that are all but certain to work are tried.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if "retries" not in kwargs:  # a lost worker must not cost the night, and asking again is always safe
            self.retries = max(self.retries or 0, RETRIES)

    @property
    def job_flow(self) -> "XComArg":
        """For ``EmrCreateJobFlowOperator(job_flow_overrides=…)``: the request, sized."""
        if self.emr is None:
            raise SettingError.of("job_flow_overrides", None, "job_flow needs a request to size; give one")
        return JobFlowArg(self, CHANGES)

    def execute(self, context: "Context") -> dict[str, Any]:
        plan = self.plan_request(context, self.emr) if self.emr else None
        if plan:
            self._keep_within_waits()
        with self.shielded("The tasks downstream could not be looked at"):
            self._suit_takers()
        decision = self.ask(context, self.job, can_retry=False)
        if self.emr:
            with self.shielded("The request runs unchanged"):
                self._push_changes(context, decision, plan)
        return decision.to_json()

    def recover(self, context: "Context", decision: Decision) -> Report | None:
        for task in self.get_flat_relatives(upstream=False):
            if tasks.is_a(task, VanirReportOperator) and self.task_id in tasks.sources(task, "decision"):
                if self.emr and create_task(self):
                    return self._recover_cluster(context, decision, self.emr, task.task_id)
                if pushed := tasks.pull(context, task.task_id, xcoms.RESULT, decision):
                    return xcoms.report_in(pushed, decision)
                # The report task never ran. Its timing can be redone here, but not the user's own metrics.
                own = (
                    tasks.argument(task, "metrics") is not None
                    or tasks.argument(task, "cluster_id") is not None
                )
                if not own and tasks.ended(context, task.task_id, decision):
                    return tasks.timed(context, task, decision)
        return None

    def _suit_takers(self) -> None:
        """What is chosen must be what runs, or the savings would be of clusters that never ran."""
        from airflow_vanir.operators import executors

        if self.emr:
            if not any(CHANGES in tasks.keys_taken(t, self) for t in self.get_flat_relatives(upstream=False)):
                self.log.warning("No task takes job_flow: give it to the create task as job_flow_overrides.")
        elif submitters := executors.submitters(self):
            self.log.info("No task takes the cluster, so types change only where tiers names them.")
            self.job = executors.on_own_types(self.job)
            for task in submitters:
                if own := ", ".join(executors.own_counts(task)):
                    self.log.error("Only advice is given until %s no longer sets %s.", task.task_id, own)
                    self.mode = "advise"

    def _keep_within_waits(self) -> None:
        from airflow_vanir.operators import waits
        from airflow_vanir.platforms.emr.bounded import promptly

        job, self.job = self.job, replace(self.job, max_trials=0)
        with self.shielded("No trial is made, as the steps' wait could not be allowed for"):
            self.job = promptly(
                partial(waits.within_waits, self, job, self.advisor, self.known_input_bytes())
            )

    def _push_changes(self, context: "Context", decision: Decision, plan: "Plan | None") -> None:
        from airflow_vanir.operators.stock_run import tries
        from airflow_vanir.platforms.emr.strays import Likeness

        edits = [plan.edits(cluster) if plan else [] for cluster in tries(decision)]
        for edit in edits[0]:
            self.log.info("  %s", edit)
        plain = [[[list(edit.path), edit.old, edit.new] for edit in each] for each in edits]
        likeness = plan and list(Likeness.of(plan.site.request))
        context["ti"].xcom_push(CHANGES, {"attempt": decision.attempt, "tries": plain, "likeness": likeness})

    def _recover_cluster(
        self, context: "Context", decision: Decision, emr: JobFlow, reporter: str
    ) -> Report | None:
        from airflow_vanir.operators.stock_run import StockRun
        from airflow_vanir.platforms.emr.launched import Launched

        if not tasks.ended(context, reporter, decision):
            return None
        run = StockRun(context, decision, self, emr.aws_access(self, context).open(), self.advisor)
        run.warn_of_strays()
        if not (cluster_id := run.cluster_id()):
            return run.unlaunched()
        if run.pending_adders() or not (launched := Launched(run.aws, cluster_id)).settled:
            return None
        # Tonight's job is waiting, and event logs can take minutes to read.
        first, *_ = [self.advisor.report(*pair) for pair in run.reports(launched, read_logs=False)]
        return first
