"""An ordinary EMR DAG, right-sized by two added tasks: ``size`` and ``report``."""

from datetime import UTC, datetime

from airflow.providers.amazon.aws.operators.emr import (
    EmrAddStepsOperator,
    EmrCreateJobFlowOperator,
    EmrTerminateJobFlowOperator,
)
from airflow.sdk import DAG

from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator

JOB_FLOW = {
    "Name": "nightly-etl {{ ds }}",
    "ReleaseLabel": "emr-7.5.0",
    "Applications": [{"Name": "Spark"}],
    "Instances": {
        "InstanceGroups": [
            {"InstanceRole": "MASTER", "InstanceType": "m5.xlarge", "InstanceCount": 1},
            {"InstanceRole": "CORE", "InstanceType": "m5.2xlarge", "InstanceCount": 12},
        ],
        "KeepJobFlowAliveWhenNoSteps": True,
    },
    "JobFlowRole": "EMR_EC2_DefaultRole",
    "ServiceRole": "EMR_DefaultRole",
}
ARGUMENTS = ["spark-submit", "--deploy-mode", "cluster", "s3://example-bucket/etl.py", "{{ ds }}"]
STEPS = [{"Name": "etl", "HadoopJarStep": {"Jar": "command-runner.jar", "Args": ARGUMENTS}}]

with DAG("emr_two_tasks", schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC)) as dag:
    size = VanirOptimizeOperator(task_id="size", job_flow_overrides=JOB_FLOW)
    create = EmrCreateJobFlowOperator(task_id="create", job_flow_overrides=size.job_flow, retries=1)
    steps = EmrAddStepsOperator(
        task_id="steps",
        job_flow_id=create.output,
        steps=STEPS,
        wait_for_completion=True,
        waiter_max_attempts=240,
    )
    terminate = EmrTerminateJobFlowOperator(task_id="terminate", job_flow_id=create.output)
    report = VanirReportOperator(task_id="report", decision=size.output, cluster_id=create.output)
    steps >> terminate.as_teardown() >> report
