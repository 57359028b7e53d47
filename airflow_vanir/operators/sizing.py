"""What the operators that choose a cluster share: the job's settings, and asking."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Cluster
from airflow_vanir.core.decision import Decision, Origin, RunKey
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.core.job import Job
from airflow_vanir.core.paper_settings import PaperSettings
from airflow_vanir.core.run import Report
from airflow_vanir.core.space import Tier
from airflow_vanir.hooks.aws import DEFAULT_AWS_CONN_ID, DEFAULT_EMR_CONN_ID, AwsAccess
from airflow_vanir.operators import settings, wording, xcoms
from airflow_vanir.operators.base import TROUBLE, VanirOperator
from airflow_vanir.operators.job_flow import JobFlow
from airflow_vanir.operators.outputs import Output
from airflow_vanir.ui.metrics import emit_decision

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_vanir.platforms.emr.plan import Plan

_SENSOR_MODES = ("poke", "reschedule")


class SizingOperator(VanirOperator):
    """Takes a ``job``, or the arguments of ``Job`` one by one.

    :param job_name: what the history is kept under: by default the job's name, or else ``dag_id.task_id``.
    :param input_bytes: the size of this run's input, if it varies.
    :param mode: ``"advise"`` records and logs the proposal, and runs the baseline.
    :param job_flow_overrides: an EMR request, whose own groups are then the baseline.
    :param allow_arm: for an x86 request, also try Graviton types.
    :param discount: the share that you have off on-demand EC2 prices.
    :param aws_conn_id: with ``emr_conn_id`` and ``region_name``, as on the stock EMR operators. Those of the
        task that takes ``job_flow`` come first.
    """

    template_fields: Sequence[str] = ("job_name", "input_bytes")
    forgiving_fields: Sequence[str] = ("job_name", "input_bytes")
    # What asking survives.
    survives = TROUBLE

    def __init__(
        self,
        *,
        job: Job | None = None,
        job_name: "str | XComArg | None" = None,
        input_bytes: "int | str | XComArg | None" = None,
        mode: str = "apply",
        baseline: Cluster | None = None,
        tiers: Mapping[str, Tier] | None = None,
        objective: str | None = None,
        deadline: timedelta | None = None,
        max_cost_usd: float | None = None,
        miss_budget: float | None = None,
        max_trials: int | None = None,
        strategy: str | None = None,
        paper: PaperSettings | None = None,
        prices: Mapping[str, float] | None = None,
        fixed_usd_per_hour: float | None = None,
        job_flow_overrides: Any = None,
        allow_arm: bool = False,
        discount: float = 0.0,
        aws_conn_id: str | None = DEFAULT_AWS_CONN_ID,
        emr_conn_id: str | None = DEFAULT_EMR_CONN_ID,
        region_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        keywords = {
            "baseline": baseline,
            "tiers": tiers,
            "objective": objective,
            "deadline": deadline,
            "max_cost_usd": max_cost_usd,
            "miss_budget": miss_budget,
            "max_trials": max_trials,
            "strategy": strategy,
            "paper": paper,
            "prices": prices,
            "fixed_usd_per_hour": fixed_usd_per_hour,
        }
        given = {name: value for name, value in keywords.items() if value is not None}
        self.emr: JobFlow | None = None
        self._unplanned: BaseException | None = None
        self._has_baseline = True
        if job_flow_overrides is None:
            if allow_arm or discount:
                raise SettingError.of(
                    "job_flow_overrides", None, "allow_arm and discount need an EMR request"
                )
            self.job = settings.job_of(job, given)
        else:
            sizing = settings.sizing_of(job, given, allow_arm, discount)
            self.emr = JobFlow(job_flow_overrides, sizing, AwsAccess(aws_conn_id, region_name), emr_conn_id)
            self.job = Job(**sizing.limits)  # until plan_request replaces it
            if self.is_being_wired:
                XComArg.apply_upstream_relationship(self, job_flow_overrides)
        for_sensors = mode in _SENSOR_MODES and mode == kwargs.get("default_args", {}).get("mode")
        self.mode = "apply" if for_sensors else checks.one_of("mode", mode, settings.MODES)
        self.job_name = job_name
        self.input_bytes = input_bytes
        self._named = job_name is not None
        settings.check_literals(job_name, input_bytes)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow builds a mapped task only to run it, which is too late to find a wrong setting."""
        settings.check_partial(kwargs)
        return super().partial(**kwargs)

    @property
    def cluster(self) -> Output:
        """``{tier: {"instance_type": …, "count": …}}``."""
        return self._output("cluster")

    @property
    def spark_conf(self) -> Output:
        """For ``SparkSubmitOperator(conf=…)``: that of the tier named spark, or else of the first."""
        return self._output("spark_conf")

    def spark_conf_for(self, tier: str) -> Output:
        return self._output(
            f"spark_conf.{tier if self.emr else checks.one_of('tier', tier, self.job.baseline)}"
        )

    def plan_request(self, context: "Context", emr: JobFlow, *, keep_prices: bool = True) -> "Plan | None":
        """Makes the request this task's ``job``. After trouble there is no plan, and ``ask`` falls back."""
        from airflow_vanir.platforms.emr.plan import baseline_job, plan

        name, known = self._default_name(context), False
        try:
            request, sizing = emr.whole(self, context), emr.sizing
            with suppress(VanirError):  # AWS may know a type that the catalogue lacks
                self.job, known = baseline_job(name, request, sizing), True
            name = f"{self.renamed(replace(self.job, name=name)).name}"
            store, aws = self.advisor.store, emr.aws_access(self, context).open()
            planned = plan(
                name, request, sizing, aws, store, emr.later_steps(self, context), keep_prices=keep_prices
            )
        except self.survives as error:
            self._unplanned, self._has_baseline = error, known
            return None
        for note in planned.notes:
            self.log.warning("%s", note)
        self.job = planned.job
        return planned

    def ask(self, context: "Context", job: Job, *, can_retry: bool) -> Decision:
        """The cluster for this try of the task, which deferral leaves as it is and a retry or clear moves on.

        After any trouble the answer is the baseline.
        """
        ti = context["ti"]
        key, input_bytes = RunKey(ti.run_id, ti.try_number, self.origin(context)), self.known_input_bytes()
        job = replace(job, name=job.name or self._default_name(context))
        try:
            job = self.renamed(job)
            self.require_plan()
            decision = self.advisor.ask(
                job,
                key.run_id,
                key.attempt,
                input_bytes,
                origin=key.origin,
                can_retry=can_retry,
                advise=self.mode == "advise",
                reconcile=partial(self._reconcile, context),
            )
        except self.survives as error:
            from airflow_vanir.advisor.rules import Question

            self.log_trouble("The baseline runs", error)
            question = Question(job=job, key=key, now=datetime.now(UTC), input_bytes=input_bytes)
            decision = question.fallback(VanirError(wording.cause(error)))
            if not self._has_baseline:
                reason = f"The request runs unchanged because {wording.cause(error)}."
                decision = replace(decision, cluster={}, baseline={}, last_good={}, reason=reason)
        self.announce(context, decision)
        return decision

    def require_plan(self) -> None:
        if self._unplanned:
            raise self._unplanned

    def announce(self, context: "Context", decision: Decision) -> None:
        """Every decision passes through here."""
        self.log.info("%s", wording.diff(decision))
        try:
            for key, value in {"decision": decision.to_json(), **xcoms.sizing(decision.cluster)}.items():
                context["ti"].xcom_push(key, value)
        except self.survives as error:
            self.log_trouble("The decision was not pushed to XCom", error)
        emit_decision(decision)

    def recover(self, context: "Context", decision: Decision) -> Report | None:
        """What became of an earlier decision of this task that was never reported, if Airflow knows."""
        return None

    def origin(self, context: "Context") -> Origin:
        ti = context["ti"]
        return Origin(ti.dag_id, ti.task_id, -1 if ti.map_index is None else ti.map_index)

    def renamed(self, job: Job) -> Job:
        return replace(job, name=checks.name("job_name", self.job_name)) if self._named else job

    def known_input_bytes(self) -> int | None:
        try:
            return None if self.input_bytes in (None, "", "None") else settings.byte_count(self.input_bytes)
        except SettingError as error:
            self.log_trouble("Going on without the input's size", error)
            return None

    def _output(self, key: str) -> Output:
        """A request's tiers are known only once it is rendered."""
        return Output(self, key, None if self.emr else xcoms.sizing(self.job.baseline)[key])

    def _default_name(self, context: "Context") -> str:
        return f"{context['ti'].dag_id}.{context['ti'].task_id}"

    def _reconcile(self, context: "Context", decision: Decision) -> Report | None:
        origin = decision.origin
        ours = origin is not None and (origin.dag_id, origin.task_id) == (self.dag_id, self.task_id)
        report = self.recover(context, decision) if ours else None
        if report:
            self.log.info("Recovered run %s. %s", decision.run_id, wording.result(decision, report))
        return report
