"""The wait for a job to have a cluster that met its limits."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.run import Run
from airflow_vanir.hooks import VanirHook

WAIT_SECONDS = 30


def proven_run(vanir_conn_id: str, job_name: str) -> Run | None:
    """Of each cluster's latest run, the best that met the job's latest limits."""
    from airflow_vanir.advisor.bounded import within
    from airflow_vanir.advisor.evidence import about_size

    advisor = VanirHook(vanir_conn_id).get_conn()
    late = StoreError(f"the store did not answer within {WAIT_SECONDS} s")
    history = within(WAIT_SECONDS, lambda: advisor.history(job_name), late)
    decisions = history.remembered
    runs = about_size([history.runs[d.key] for d in decisions if d.key in history.runs])
    met = [
        run
        for run in {run.cluster_key: run for run in runs}.values()
        if run.succeeded
        and run.cluster.keys() == decisions[-1].cluster.keys()
        and decisions[-1].limits.load(run.seconds, run.cost_usd) <= 1
    ]
    return min(
        met, key=lambda r: r.cost_usd if decisions[-1].objective == "cost" else r.seconds, default=None
    )


class VanirConfigTrigger(BaseTrigger):
    """Fires when the sensor should look again: there is such a cluster, or ``until`` (a Unix time) has come.

    It also fires if the triggerer can't read the store, as the worker may be able to.
    """

    def __init__(self, job_name: str, vanir_conn_id: str, poke_interval: float, until: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.job_name = job_name
        self.vanir_conn_id = vanir_conn_id
        self.poke_interval = poke_interval
        self.until = until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = ("job_name", "vanir_conn_id", "poke_interval", "until")
        return f"{__name__}.VanirConfigTrigger", {name: getattr(self, name) for name in arguments}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        look = sync_to_async(proven_run, thread_sensitive=False)
        while (left := self.until - time.time()) > 0:
            await asyncio.sleep(min(self.poke_interval, left))
            try:
                if await look(self.vanir_conn_id, self.job_name):
                    break
            except Exception:
                self.log.warning("The triggerer could not read the store.", exc_info=True)
                break
        yield TriggerEvent({"until": self.until})  # type: ignore[no-untyped-call]
