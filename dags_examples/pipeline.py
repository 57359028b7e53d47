"""Three stages under one deadline, each on its own tier, run by your own tasks between two of Vanir's.

The stages here only print their settings, and ``measure`` makes up the run's figures.
"""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, chain, task

from airflow_vanir import Decision, Nodes
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator
from airflow_vanir.platforms.simulated import SimulatedPlatform

STAGES = {"prepare": Nodes("m5.xlarge", 8), "train": Nodes("m5.2xlarge", 10), "score": Nodes("m5.xlarge", 6)}


@task
def stage(nodes, spark_conf):
    print("launch", nodes["count"], nodes["instance_type"])
    print("spark-submit", *(f"--conf {key}={value}" for key, value in spark_conf.items()))


@task
def measure(decision):
    run = SimulatedPlatform("pipeline").run(Decision.from_json(decision))
    usage = {tier: {"cpu": used.cpu, "memory": used.memory} for tier, used in run.usage.items()}
    return {"outcome": run.outcome.value, "seconds": run.seconds, "usage": usage, "simulated": True}


with DAG("pipeline", schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC)) as dag:
    size = VanirOptimizeOperator(task_id="size", baseline=STAGES, deadline=timedelta(minutes=25))
    metrics = measure(size.output)
    stages = [stage.override(task_id=t)(size.cluster[t], size.spark_conf_for(t)) for t in STAGES]
    chain(*stages, metrics)
    VanirReportOperator(task_id="report", decision=size.output, metrics=metrics)
