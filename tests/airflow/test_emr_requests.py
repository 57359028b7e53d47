"""How many requests a whole EMR task makes of a store on S3, with the default strategy."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from airflow_vanir import Advisor, Job, Nodes, Report, Usage
from tests.airflow.emr_dags import BASELINE, one_task, stock
from tests.fake_aws import group, request, spark_step

URL = "s3://history/vanir"
BODY = request(group("CORE", "m5.2xlarge", 8, Market="SPOT"), Steps=[spark_step()])  # spot prices are renewed


def seed(name, counts):
    began, report = (
        datetime(2023, 1, 1, tzinfo=UTC),
        Report(outcome="succeeded", seconds=1000, usage={"core": Usage(0.5, 0.5)}),
    )
    runs = (replace(report, cluster={"core": Nodes("m5.2xlarge", count)}) for count in counts)
    Advisor(URL).import_runs(
        Job(name, BASELINE), [(f"{n}", began + timedelta(n), run) for n, run in enumerate(runs)]
    )


@pytest.mark.parametrize(
    ("make", "name", "most"), [(stock, "stock.size", 10), (one_task, "one_task.run", 12)]
)
def test_the_most_that_a_task_makes(airflow, account, make, name, most):
    boto3.client("s3").create_bucket(Bucket="history")
    airflow.connect(extra={"store_url": URL, "timeout_seconds": 300})
    seed(name, [8] * 3)  # a young job also reads the histories of those like it
    for peer in range(5):
        seed(f"peer{peer}", range(8, 12))
    made = []

    def count(context):
        made.append((context["ti"].task_id, [call for call in account.calls if call.startswith("s3:")]))
        account.calls.clear()

    account.calls.clear()
    dag = make(BODY)
    for task in dag.tasks:
        task.on_success_callback = [count]
    assert airflow.run(dag).state == "success"
    assert Advisor(URL).runs(name)[-1].phase != "fallback"
    print([(task, len(calls)) for task, calls in made if calls])
    assert 5 <= max(len(calls) for _, calls in made) <= most
