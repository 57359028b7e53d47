"""How other tasks take what the sizing task chose."""

import pytest
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, task

from airflow_vanir import Tier, VanirError
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator
from tests.airflow.dags import BASELINE

OWN = {"spark.etl.day": "{{ ds }}", "spark.executor.memory": "2g"}
DYNAMIC = "spark.dynamicAllocation.enabled"


@pytest.fixture
def submitted(monkeypatch):
    confs = []
    monkeypatch.setattr(
        SparkSubmitOperator, "execute", lambda self, _context=None, **_: confs.append(self.conf)
    )
    return confs


def spark_dag(submit=lambda size: {"conf": size.spark_conf}, **settings):
    with DAG("spark") as dag:
        size = VanirOptimizeOperator(task_id="size", baseline=BASELINE, **settings)
        etl = SparkSubmitOperator(task_id="etl", application="etl.py", **submit(size))
        etl >> VanirReportOperator(task_id="report", decision=size)
    return dag


def test_outputs_are_indexed_and_merged_as_dicts_are(airflow, submitted):
    with spark_dag(lambda size: {"conf": size.spark_conf | OWN}) as dag:
        size = dag.get_task("size")
        nodes = size.cluster["spark"]
        task(lambda *given: list(given), task_id="launch")(
            nodes["count"], f"--type={nodes['instance_type']}", OWN | size.spark_conf, {**nodes}
        )
    count, option, merged, named = airflow.run(dag).xcom("launch")
    assert (count, option, named) == (12, "--type=m5.2xlarge", {"instance_type": "m5.2xlarge", "count": 12})
    assert (merged["spark.etl.day"], merged["spark.executor.memory"]) == ("2026-01-02", "22341m")
    assert submitted == [merged | {"spark.executor.memory": "2g"}]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda size: size.cluster["sprak"], "'sprak': use one of spark"),
        (lambda size: size.cluster["spark"]["type"], "use one of instance_type, count"),
        (lambda size: VanirReportOperator(task_id="report", decision=size.cluster), "give size.output"),
    ],
)
def test_a_wrong_key_is_an_error_at_parse_time(use, message):
    with DAG("wrong"), pytest.raises(VanirError, match=message):
        use(VanirOptimizeOperator(task_id="size", baseline=BASELINE))


@pytest.mark.parametrize(
    ("launch", "tiers", "types"),
    [
        (False, {"spark": Tier(counts=range(2, 13))}, 1),
        (False, {"spark": Tier(["m5.2xlarge", "r5.2xlarge"])}, 2),
        (True, {"spark": Tier(counts=range(2, 13))}, 3),
    ],
)
def test_types_change_only_if_a_task_takes_the_cluster_or_the_user_names_them(
    airflow, submitted, task_log, launch, tiers, types
):
    def submit(size):
        name = f"{size.cluster['spark']['count']}" if launch else "etl"
        return {"conf": size.spark_conf | OWN, "name": name}

    airflow.run(spark_dag(submit, tiers=tiers))
    assert min(len(airflow.advisor.history("spark.size").bounds.counts["spark"]), 3) == types
    assert "Only advice" not in task_log()


@pytest.mark.parametrize(
    ("submit", "named"),
    [
        (lambda size: {"conf": size.spark_conf, "num_executors": 12}, "num_executors"),
        (lambda size: {"conf": size.spark_conf | {"spark.cores.max": "{{ 2 * 48 }}"}}, "spark.cores.max"),
        (lambda size: {"conf": size.spark_conf, "executor_cores": 1}, "executor_cores"),
        (lambda size: {"conf": size.spark_conf | {DYNAMIC: True}}, DYNAMIC),
    ],
)
def test_no_saving_is_claimed_where_the_task_fixes_its_own_executors(
    airflow, submitted, always_trying, task_log, submit, named
):
    dag = spark_dag(submit)
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert [run.cluster for run in airflow.advisor.runs("spark.size")] == [BASELINE] * 2
    assert f"until etl no longer sets {named}" in task_log()
