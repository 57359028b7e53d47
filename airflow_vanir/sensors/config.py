"""Waits until a job has a cluster that met its limits."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue

from airflow_vanir.compat import AirflowSensorTimeout, AirflowSkipException
from airflow_vanir.core import checks
from airflow_vanir.hooks.vanir import DEFAULT_CONN_ID
from airflow_vanir.operators import wording, xcoms
from airflow_vanir.operators.base import is_deferrable
from airflow_vanir.operators.settings import is_template
from airflow_vanir.triggers.config import VanirConfigTrigger, proven_run

if TYPE_CHECKING:
    from airflow.sdk import Context


class VanirConfigSensor(BaseSensorOperator):
    """Returns that cluster with its time and cost, and pushes ``cluster`` and ``spark_conf``.

    If the store can't be read it lets the DAG go on, with no cluster and the reason: the job's own task then
    runs the baseline.

    :param deferrable: wait in the triggerer. It defaults to Airflow's ``[operators] default_deferrable``.
    """

    template_fields: Sequence[str] = ("job_name",)

    def __init__(
        self,
        *,
        job_name: str,
        vanir_conn_id: str = DEFAULT_CONN_ID,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.job_name = job_name if is_template(job_name) else checks.name("job_name", job_name)
        self.vanir_conn_id = vanir_conn_id
        self.deferrable = is_deferrable(deferrable)

    def poke(self, context: "Context") -> PokeReturnValue:
        try:
            run = proven_run(self.vanir_conn_id, self.job_name)
        except Exception as error:
            self.log.error("Going on without a cluster: %s", wording.cause(error))
            return PokeReturnValue(True, {"cluster": None, "error": wording.cause(error)})
        if run is None:
            self.log.info("%s has no cluster that met its limits yet.", self.job_name)
            return PokeReturnValue(False)
        pushed = xcoms.sizing(run.cluster)
        for key, value in pushed.items():
            context["ti"].xcom_push(key, value)
        found = {
            "cluster": pushed["cluster"],
            "seconds": run.seconds,
            "cost_usd": run.cost_usd,
            "error": None,
        }
        return PokeReturnValue(True, found)

    def execute(self, context: "Context") -> Any:
        if self.deferrable:
            return self.execute_complete(context, {"until": time.time() + self.timeout})
        return super().execute(context)

    def execute_complete(self, context: "Context", event: dict[str, float]) -> Any:
        if answer := self.poke(context):
            return answer.xcom_value
        if time.time() >= event["until"]:
            message = f"{self.job_name} had no cluster that met its limits within {self.timeout:g} s."
            raise (AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout)(
                message
            )
        trigger = VanirConfigTrigger(self.job_name, self.vanir_conn_id, self.poke_interval, event["until"])
        return self.defer(trigger=trigger, method_name="execute_complete")
