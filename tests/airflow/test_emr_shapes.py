"""EMR DAGs that are not written like the examples: sensors, Jinja, two clusters, work outside steps."""

from datetime import timedelta

import pytest
from airflow.providers.amazon.aws.operators.emr import (
    EmrAddStepsOperator,
    EmrCreateJobFlowOperator,
    EmrTerminateJobFlowOperator,
)
from airflow.providers.amazon.aws.sensors.emr import EmrJobFlowSensor, EmrStepSensor
from airflow.providers.amazon.aws.utils.waiter import WaitPolicy
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, get_current_context, task

from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator, waits
from tests.airflow.emr_dags import BASELINE, history, scaling_job
from tests.fake_aws import SHORT, _shift, request, spark_step

CLUSTER = "{{ task_instance.xcom_pull(task_ids='create') }}"
KEPT = {"KeepJobFlowAliveWhenNoSteps": True}


def sized(body=None, name="", **create):
    size = VanirOptimizeOperator(task_id=f"size{name}", job_flow_overrides=body or request())
    return size, EmrCreateJobFlowOperator(task_id=f"create{name}", job_flow_overrides=size.job_flow, **create)


def adder(name="add", cluster=CLUSTER, steps=1, **arguments):
    listed = [spark_step(name=f"{name}{n}") for n in range(steps)]
    return EmrAddStepsOperator(task_id=name, job_flow_id=cluster, steps=listed, **arguments)


def step_sensor(**arguments):
    step = "{{ task_instance.xcom_pull(task_ids='add')[0] }}"
    return EmrStepSensor(task_id="watch", job_flow_id=CLUSTER, step_id=step, **arguments)


def test_a_dag_of_sensors_and_jinja_gets_cheaper_and_keeps_its_colours(airflow, account):
    with DAG("classic", default_args={"region_name": "us-east-1"}, params={"nodes": 9}) as dag:
        size, create = sized(request(instances=SHORT | KEPT | {"InstanceCount": "{{ params.nodes }}"}))
        end = EmrTerminateJobFlowOperator(task_id="end", job_flow_id=CLUSTER, trigger_rule="all_done")
        (
            create
            >> adder()
            >> (watch := step_sensor())
            >> end
            >> VanirReportOperator(task_id="r", decision=size)
        )
        watch >> task(lambda: None, task_id="publish")()
    assert [airflow.run(dag).state for _ in range(3)] == ["success"] * 3
    first, *later = airflow.advisor.runs("classic.size")
    assert min(run.cost_usd for run in later) < 0.95 * first.cost_usd
    account.job = lambda _: (60, "pyspark.errors.AnalysisException")
    night = airflow.run(dag)
    assert (night.state, night.xcom("r")["outcome"], account.live) == ("failed", "application_error", [])


@pytest.mark.parametrize(
    ("create", "waiters", "minutes"),
    [
        ({}, lambda: [adder()], 0),
        ({}, lambda: [adder(steps=2, wait_for_completion=True)], 60),
        ({}, lambda: [adder(steps=2, deferrable=True)], 30),
        ({}, lambda: [adder(wait_for_completion=True, execution_timeout=timedelta(minutes=20))], 20),
        ({}, lambda: [adder(), step_sensor(deferrable=True)], 60),
        ({}, lambda: [adder(), step_sensor(timeout=timedelta(minutes=45))], 45),
        ({}, lambda: [EmrJobFlowSensor(task_id="ended", job_flow_id=CLUSTER, timeout=600)], 10),
        ({}, lambda: [EmrJobFlowSensor(task_id="up", job_flow_id=CLUSTER, target_states=["WAITING"])], 0),
        ({"wait_for_completion": True}, list, 0),
        ({"wait_policy": WaitPolicy.WAIT_FOR_STEPS_COMPLETION}, list, 60),
        ({}, lambda: [adder(cluster=sized(name="2")[1].output, wait_for_completion=True)], 0),
        (
            {},
            lambda: [sized(name="2")[1], adder(cluster="{{ ti.xcom_pull('create2') }}", deferrable=True)],
            0,
        ),
    ],
)
def test_every_stock_wait_for_its_own_clusters_steps_is_known(create, waiters, minutes):
    with DAG("waits"):
        size, made = sized(**create)
        made >> waiters()
    assert waits.step_wait_seconds(size) == 60 * minutes


@pytest.mark.usefixtures("one_emr_trial")
class TestOnlyAWholeJobIsEvidence:
    def test_a_report_ahead_of_a_task_that_adds_steps_leaves_the_run_to_the_next(self, airflow, account):
        with DAG("early") as dag:
            size, create = sized()
            create >> adder("first") >> VanirReportOperator(task_id="r", decision=size) >> adder("second")
            dag.get_task("second") >> adder("third", wait_for_completion=True)
        assert "second, third may still add steps" in airflow.run(dag).xcom("r")["error"]
        airflow.run(dag)
        (run,) = airflow.advisor.runs("early.size")
        assert run.seconds > 2 * scaling_job([("m5.2xlarge", 8)])

    @pytest.mark.parametrize("by", ["a Spark task", "an hour of Python"])
    def test_work_after_the_last_step_makes_the_steps_time_no_evidence(
        self, airflow, account, monkeypatch, by
    ):
        def an_hour(*_, **__):
            account.play(account.clusters[-1])
            _shift(account.clusters[-1], timedelta(hours=by != "a Spark task"))

        monkeypatch.setattr(SparkSubmitOperator, "execute", an_hour)
        with DAG("outside") as dag:
            size, create = sized(request(Steps=[spark_step(name="prepare")]))
            work = (
                SparkSubmitOperator(task_id="w")
                if by == "a Spark task"
                else task(lambda: an_hour(), task_id="w")()
            )
            end = EmrTerminateJobFlowOperator(task_id="end", job_flow_id=CLUSTER)
            create >> work >> end >> VanirReportOperator(task_id="r", decision=size)
        night = airflow.run(dag)
        assert (night.state, history(airflow, "outside.size")) == ("success", [("interrupted", BASELINE)])
        assert "give the report metrics" in night.xcom("r")["detail"]

    @pytest.mark.parametrize("state", ["success", "failed"])
    def test_a_step_that_hangs_does_not_hold_the_dag_run(self, airflow, account, monkeypatch, state):
        if state == "success":
            monkeypatch.setattr("airflow_vanir.operators.report.FIRST_WAIT_SECONDS", 0.01)
        account.job = None
        with DAG("hung") as dag:
            size, create = sized(request(Steps=[spark_step()]))
            watch = task(lambda: 1 / (state == "success"), task_id="watch")()
            create >> watch >> VanirReportOperator(task_id="r", decision=size, poll_seconds=0.01)
        night = airflow.run(dag)
        assert (night.state, "still at work" in night.xcom("r")["error"]) == (state, True)
        account.job = scaling_job
        airflow.run(dag)
        assert history(airflow, "hung.size")[0] == ("succeeded", BASELINE)


def test_a_deferred_report_that_runs_out_of_time_stops_waiting(airflow, account, monkeypatch):
    def time_out(self, *, timeout, **_):
        seen.extend(
            [timeout, self.resume_execution("__fail__", {"error": "Trigger timeout"}, get_current_context())]
        )
        account.job = scaling_job  # so that the first call can end too

    seen, account.job = [], None
    monkeypatch.setattr(VanirReportOperator, "defer", time_out)
    with DAG("deferred") as dag:
        size, create = sized(request(Steps=[spark_step()]))
        VanirReportOperator(task_id="r", decision=size, cluster_id=create.output, deferrable=True)
    airflow.run(dag)
    assert (seen[0], "still at work" in seen[1]["error"]) == (timedelta(hours=12), True)
