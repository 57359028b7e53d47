"""The CPU time of each operator's own work, imports included, under a real scheduler with LocalExecutor.

python benchmarks/operator_time.py

Jobs are simulated, EMR is a moto server on loopback, and the store is SQLite. This file is the DAG file too.
"""

import json
import logging
import os
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import median

from airflow_vanir import Job, Nodes, Tier, at_least
from airflow_vanir.core.catalogue import catalogue
from airflow_vanir.platforms.simulated import WORKLOADS, SimulatedPlatform, simulate

NIGHTS = 3
SIZES = {"small": (30, 1), "large": (3650, 10)}  # past runs, and tiers
TASKS = ("optimize", "report", "run", "benchmark", "sensor", "emr_optimize", "emr_report", "emr_run")
TIMES = "times.jsonl"


def job(name, tiers):
    """A large job may use every type in the catalogue, in any number."""
    bounds = Tier(sorted(catalogue()), at_least(1)) if tiers > 1 else Tier()
    baseline = {f"tier{n}": Nodes("r5.2xlarge", 9 + n) for n in range(tiers)}
    return Job(name, baseline, dict.fromkeys(baseline, bounds))


def request(tiers):
    roles = ["MASTER", "CORE", *["TASK"] * (tiers - 1)]
    groups = [
        {"InstanceRole": role, "InstanceType": "r5.2xlarge", "InstanceCount": 8 + n if n else 1}
        for n, role in enumerate(roles)
    ]
    step = {"Jar": "command-runner.jar", "Args": ["spark-submit", "--executor-memory", "6g", "etl.py"]}
    return {
        "Name": "timed",
        "ReleaseLabel": "emr-7.5.0",
        "Instances": {"InstanceGroups": groups},
        "Steps": [{"Name": f"step {n}", "HadoopJarStep": step} for n in range(tiers**2)],
        "JobFlowRole": "EMR_EC2_DefaultRole",
        "ServiceRole": "EMR_DefaultRole",
    }


def seed(advisor, sized, runs):
    """Each fifth run is on the baseline, and the others on counts around it."""
    random, now = Random(runs), datetime.now(UTC)

    def night(n):
        spread = 3 * bool(n % 5)
        cluster = {
            t: replace(b, count=b.count + random.randint(-spread, spread)) for t, b in sized.baseline.items()
        }
        report = simulate(WORKLOADS["shuffle-heavy"], cluster)
        noisy = replace(report, cluster=cluster, seconds=report.seconds * random.uniform(0.95, 1.05))
        return f"{n}", now - timedelta(days=runs - n), noisy

    advisor.import_runs(sized, map(night, range(runs)))


def clock(context):
    line = json.dumps([context["ti"].task_id, time.process_time()])
    with Path(os.environ["AIRFLOW_HOME"], TIMES).open("a") as file:
        print(line, file=file)


def timed_dag():
    from airflow.providers.amazon.aws.operators.emr import EmrCreateJobFlowOperator
    from airflow.sdk import DAG, chain, task_group

    from airflow_vanir.operators import (
        VanirBenchmarkOperator,
        VanirOptimizeOperator,
        VanirReportOperator,
        VanirRunOperator,
    )
    from airflow_vanir.sensors import VanirConfigSensor

    def tasks(size, tiers):
        own, platform = job(size, tiers), SimulatedPlatform("shuffle-heavy")
        emr = {"job_name": f"emr-{size}", "job_flow_overrides": request(tiers), "allow_arm": tiers > 1}
        optimize = VanirOptimizeOperator(task_id="optimize", job=own)
        emr_optimize = VanirOptimizeOperator(task_id="emr_optimize", **emr)
        chain(
            optimize,
            VanirReportOperator(
                task_id="report", decision=optimize, metrics={"seconds": 900}, teardown=False
            ),
            VanirRunOperator(task_id="run", job=own, platform=platform),
            VanirBenchmarkOperator(task_id="benchmark", job=own, platform=platform, max_runs=1),
            VanirConfigSensor(task_id="sensor", job_name=size),
            emr_optimize,
            EmrCreateJobFlowOperator(task_id="create", job_flow_overrides=emr_optimize.job_flow),
            VanirReportOperator(task_id="emr_report", decision=emr_optimize, teardown=False),
            VanirRunOperator(task_id="emr_run", **emr),
        )

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    timers = {"on_execute_callback": clock, "on_success_callback": clock}
    nightly = {"schedule": "@daily", "start_date": today - timedelta(NIGHTS - 1), "catchup": True}
    with DAG("timed", default_args=timers, max_active_runs=1, **nightly) as dag:
        chain(*(task_group(group_id=size)(tasks)(size, tiers) for size, (_, tiers) in SIZES.items()))
    return dag


def finish_steps():
    """moto leaves them running."""
    from moto.core.utils import utcnow
    from moto.emr.models import emr_backends

    for cluster in list(emr_backends["123456789012"]["us-east-1"].clusters.values()):
        for step in cluster.steps:
            if step.state != "COMPLETED":
                step.end_date_time, step.start_date_time = utcnow(), utcnow() - timedelta(seconds=900)
                cluster.creation_datetime = cluster.ready_datetime = step.start_date_time
                step.state = "COMPLETED"


def main(folder):
    from moto.server import ThreadedMotoServer

    from airflow_vanir import Advisor
    from airflow_vanir.demo.home import AirflowHome
    from airflow_vanir.platforms.emr.plan import baseline_job
    from airflow_vanir.platforms.emr.sizing import Sizing

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{moto.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",  # its first answer is slow on a busy machine
    }
    home = AirflowHome(Path(folder), settings)
    home.create()
    shutil.copy(__file__, home.dags)
    advisor, times = Advisor(home.store_url), home.path / TIMES
    for size, (runs, tiers) in SIZES.items():
        seed(advisor, job(size, tiers), runs)
        seed(advisor, baseline_job(f"emr-{size}", request(tiers), Sizing()), runs)
    times.touch()
    give_up = time.monotonic() + 1200
    with home.serve(), redirect_stdout(None):  # moto prints that it has no Pricing API
        while len(lines := times.read_text().splitlines()) < 2 * NIGHTS * len(SIZES) * (len(TASKS) + 1):
            assert time.monotonic() < give_up, "a task failed or hung"
            finish_steps()
            time.sleep(0.5)
    moto.stop()
    for name, summary in advisor.summaries().items():
        phases = {decision.phase for decision in advisor.history(name).decisions.values()}
        assert "fallback" not in phases, summary
    clocks = defaultdict(list)
    for task, seconds in map(json.loads, lines):
        clocks[task].append(seconds)
    print(f"CPU seconds, the median of {NIGHTS}\n{'':14}" + "".join(f"{size:>8}" for size in SIZES))
    for task in TASKS:
        spans = (zip(c[::2], c[1::2], strict=True) for c in (clocks[f"{size}.{task}"] for size in SIZES))
        print(f"{task:14}" + "".join(f"{median(end - start for start, end in each):8.2f}" for each in spans))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
else:
    dag = timed_dag()
