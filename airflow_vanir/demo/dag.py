"""The demo's DAG and, run as a module inside the demo's Airflow, the loop that runs it night after night."""

import runpy
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG

from airflow_vanir.core.job import Job
from airflow_vanir.operators import VanirRunOperator
from airflow_vanir.platforms import Platform


def nightly(job: Job, platform: Platform) -> DAG:
    with DAG("vanir_demo", schedule=None) as dag:
        VanirRunOperator(task_id="job", job=job, platform=platform, retries=1, retry_delay=timedelta(0))
    return dag


def run(dag_file: Path, nights: int, progress: Path) -> None:
    """Each finished night adds a line to ``progress``: its run id, and the DAG run's state."""
    dag = runpy.run_path(str(dag_file))["dag"]
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for nights_ago in range(nights, 0, -1):
        date = today - timedelta(days=nights_ago)
        dag_run = dag.test(logical_date=date, run_after=date)
        with progress.open("a") as file:
            print(dag_run.run_id, dag_run.state, file=file)


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
