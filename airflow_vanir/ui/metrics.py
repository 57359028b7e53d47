"""Savings, misses and fallbacks, through Airflow's metrics. Nothing here raises or waits for long."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from airflow_vanir.compat import Stats, conf
from airflow_vanir.core.decision import Decision, Phase
from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.run import Run

if TYPE_CHECKING:
    from airflow_vanir.advisor import Advisor

log = logging.getLogger(__name__)

WAIT_SECONDS = 10


def emit_decision(decision: Decision) -> None:
    with _never_raising():
        _count("decisions", decision.job_name, phase=decision.phase.value)
        if decision.phase is Phase.FALLBACK:
            _count("fallbacks", decision.job_name)


def emit_run(advisor: "Advisor", run: Run) -> None:
    """Call it once the run is recorded."""
    with _never_raising():
        from airflow_vanir.advisor.bounded import within
        from airflow_vanir.ledger import lines, summarise

        job = run.decision.job_name
        _count("runs", job, outcome=run.outcome.value)
        late = StoreError(f"the store did not answer within {WAIT_SECONDS} s")
        history = within(WAIT_SECONDS, lambda: advisor.history(job), late)
        ledger = lines(history)
        if miss := ledger[run.decision.key].miss:
            _count("misses", job, kind=miss.value)
        if summary := summarise(history, ledger):
            _gauge("saved_usd", job, summary.saved_usd)
            _gauge("misses_left", job, summary.misses.allowed - summary.misses.count)
            _gauge("in_trouble", job, int(summary.trouble is not None))


def _count(metric: str, job: str, **tags: str) -> None:
    Stats.incr(_name(metric, job), tags={"job_name": job, **tags})


def _gauge(metric: str, job: str, value: float) -> None:
    Stats.gauge(_name(metric, job), value, tags={"job_name": job})


def _name(metric: str, job: str) -> str:
    """Plain StatsD drops tags, so there the job goes in the name."""

    def on(option: str) -> bool:
        return bool(conf.getboolean("metrics", option, fallback=False))

    if on("statsd_on") and not (on("statsd_influxdb_enabled") or on("statsd_datadog_enabled")):
        return f"vanir.{metric}.{re.sub(r'[^A-Za-z0-9_-]', '_', job.replace('.', '__'))}"
    return f"vanir.{metric}"


@contextmanager
def _never_raising() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.warning("Vanir's metrics were not sent.", exc_info=True)
