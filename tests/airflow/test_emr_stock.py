"""Two tasks added to a DAG of EMR's stock operators, against moto."""

import json
import sqlite3
from datetime import timedelta

import boto3
import pytest
from airflow.providers.amazon.aws.operators.emr import EmrCreateJobFlowOperator
from airflow.sdk import DAG, task, task_group

from airflow_vanir import Advisor, Job, Nodes, Phase, Tier, VanirError
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator, VanirRunOperator
from airflow_vanir.platforms.simulated import SimulatedPlatform
from airflow_vanir.strategies.base import Proposal
from tests.airflow.dags import two_tasks
from tests.airflow.emr_dags import BASELINE, TRIAL, history, scaling_job, stock, workers
from tests.fake_aws import SHORT, fleet, group, request, settings, spark_event_log, spark_step

pytestmark = pytest.mark.usefixtures("one_emr_trial")
LAUNCH = "elasticmapreduce:RunJobFlow"
PASSWORD = {"javax.jdo.option.ConnectionPassword": "hunter2-metastore"}


@pytest.mark.parametrize("native", [True, False])
def test_templates_and_xcoms_render_with_the_right_types_and_no_secret_is_kept(airflow, account, native):
    def body():
        count = task(lambda: 8, task_id="count")()
        return request(
            group("CORE", "m5.2xlarge", count),
            group("TASK", "m5.xlarge", "{{ 0 * 2 }}"),
            Name="etl {{ ds }}",
            Tags=[{"Key": "year", "Value": "2027"}],
            Configurations=settings("spark-defaults", {"partitions": "200", "conf": "s3://code/conf.json"})
            + settings("hive-site", PASSWORD),
        )

    dag = stock(body, render_template_as_native_obj=native)
    nights = [airflow.run(dag) for _ in range(2)]
    assert [night.state for night in nights] == ["success"] * 2
    assert history(airflow) == [("succeeded", BASELINE), ("succeeded", TRIAL)]
    first, second = account.requests
    assert (first["Name"], second["Name"]) == ("etl 2026-01-02", "etl 2026-01-03")
    assert second["Tags"] == [{"Key": "year", "Value": "2027"}]
    assert second["Configurations"][0]["Properties"] == {"partitions": "200", "conf": "s3://code/conf.json"}
    assert second["Configurations"][1]["Properties"] == PASSWORD
    for file in ("airflow.db", "vanir.db"):
        assert "hunter2" not in "".join(sqlite3.connect(airflow.home.path / file).iterdump())
    assert account.live == []


def test_a_request_that_is_one_xcom_of_json_in_a_mapped_group(airflow, account):
    @task_group
    def cluster(body):
        size = VanirOptimizeOperator(
            task_id="size", job_flow_overrides=body, job_name="job{{ ti.map_index }}"
        )
        create = EmrCreateJobFlowOperator(task_id="create", job_flow_overrides=size.job_flow)
        VanirReportOperator(
            task_id="report", decision=size.output, cluster_id=create.output, poll_seconds=0.01
        )

    bodies = [json.dumps(request(group("CORE", "m5.2xlarge", n), Steps=[spark_step()])) for n in (6, 8)]
    with DAG("mapped") as dag:
        cluster.expand(body=task(lambda: bodies, task_id="bodies")())
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert history(airflow, "job0") == [("succeeded", {"core": Nodes("m5.2xlarge", 6)}), ("succeeded", TRIAL)]
    assert history(airflow, "job1") == [("succeeded", BASELINE), ("succeeded", TRIAL)]


def test_instances_in_the_create_tasks_connection_keep_their_other_fields(airflow, account):
    saved = request()
    saved["Instances"]["Ec2KeyName"] = "ops"
    airflow.connect("team_emr", "emr", extra=saved)
    dag = stock({"Name": "mine"}, create={"emr_conn_id": "team_emr"})
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert account.requests[0] == saved | {"Name": "mine"}
    assert workers(account.requests[1]) == TRIAL
    assert account.requests[1]["Instances"]["Ec2KeyName"] == "ops"


def test_a_failed_job_fails_the_run_and_clearing_runs_it_on_a_known_cluster(airflow, account, task_log):
    account.job = lambda nodes: (400, "java.lang.OutOfMemoryError") if nodes == [("m6a.2xlarge", 5)] else 900
    dag = stock()
    airflow.run(dag)
    night = airflow.run(dag)
    assert (night.state, night.states["terminate"], night.states["report"]) == (
        "failed",
        "success",
        "success",
    )
    assert "clear the task size" in task_log()
    assert airflow.clear(dag, night, ["create", "steps", "terminate", "report"]).state == "success"
    assert history(airflow) == [("succeeded", BASELINE), ("out_of_memory", TRIAL), ("succeeded", BASELINE)]
    assert account.live == []


def test_a_refused_type_rests_and_the_retry_uses_a_known_cluster(airflow, account):
    dag = stock(create={"retries": 1})
    account.fail(LAUNCH, "ValidationException", after=1, times=1)
    assert [airflow.run(dag).state for _ in range(3)] == ["success"] * 3
    assert [workers(body) for body in account.requests] == [BASELINE, TRIAL, BASELINE, BASELINE]
    assert [outcome for outcome, _ in history(airflow)] == [
        "succeeded",
        "launch_failed",
        "succeeded",
        "succeeded",
    ]


def test_when_a_setup_task_fails_to_create_the_next_ask_records_it(airflow, account):
    dag = stock(setup=True)
    account.fail(LAUNCH, "ValidationException", after=1, times=1)
    _, lost = airflow.run(dag), airflow.run(dag)
    assert (lost.state, lost.states["report"], len(history(airflow))) == ("failed", "upstream_failed", 1)
    airflow.run(dag)
    assert history(airflow) == [("succeeded", BASELINE), ("launch_failed", TRIAL), ("succeeded", BASELINE)]


def test_a_run_that_the_report_could_not_measure_is_measured_by_the_next_ask(airflow, account):
    dag = stock()
    account.fail("elasticmapreduce:ListInstances", "ThrottlingException", times=1)
    night = airflow.run(dag)
    assert (night.state, night.xcom("report")["recorded"]) == ("success", False)
    airflow.run(dag)
    assert history(airflow) == [("succeeded", BASELINE), ("succeeded", TRIAL)]


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_report_that_starts_while_steps_run_waits_for_them(airflow, account, deferrable):
    polls, account.job = iter(range(100)), None

    def finish_later(_):
        if next(polls) == 3:
            account.job = scaling_job

    account.answer("elasticmapreduce:ListSteps", finish_later)
    with DAG("early") as dag:
        size = VanirOptimizeOperator(task_id="size", job_flow_overrides=request(Steps=[spark_step()]))
        create = EmrCreateJobFlowOperator(task_id="create", job_flow_overrides=size.job_flow)
        create >> VanirReportOperator(
            task_id="report", decision=size, deferrable=deferrable, poll_seconds=0.01
        )
    result = airflow.run(dag).xcom("report")
    assert (result["outcome"], result["recorded"]) == ("succeeded", True)
    assert result["seconds"] - result["startup_seconds"] == pytest.approx(
        scaling_job([("m5.2xlarge", 8)]), abs=1
    )


def test_a_cluster_that_ran_only_some_of_the_steps_is_no_evidence(airflow, account):
    account.fail("elasticmapreduce:AddJobFlowSteps", "ValidationException")
    assert airflow.run(stock(request(Steps=[spark_step()]))).state == "failed"
    assert history(airflow) == [("interrupted", BASELINE)]


def test_steps_that_a_later_task_adds_rule_types_out(airflow, account):
    airflow.run(stock(steps=[spark_step("--executor-memory", "{{ 8 * 2 }}g")]))
    allowed = airflow.advisor.history("stock.size").bounds.counts["core"]
    assert ("r5.xlarge" in allowed, "m5.xlarge" in allowed) == (True, False)


def test_no_deadline_or_trial_reaches_past_the_step_tasks_wait(airflow, account):
    dag = stock(size={"deadline": timedelta(hours=1)})
    airflow.run(dag)
    dag.get_task("steps").waiter_max_attempts = 45
    held = airflow.run(dag).xcom("size")
    assert (held["limits"]["seconds"], held["phase"]) == (0.9 * 45 * 30, "best")
    dag.get_task("steps").waiter_max_attempts = 240
    free = airflow.run(dag).xcom("size")
    assert (free["limits"]["seconds"], free["phase"]) == (3600, "trial")


@pytest.mark.parametrize("form", ["short", "fleets"])
def test_the_other_forms_of_request_are_sized_and_recorded(airflow, account, monkeypatch, form):
    def another_type(_, context):
        return Proposal({"core": context.space["core"].nodes("m6a.2xlarge", 8)}, Phase.TRIAL, "It is new.")

    monkeypatch.setattr("airflow_vanir.strategies.propose", another_type)
    fleets = [fleet("MASTER", {"m5.xlarge": 1}, 1), fleet("CORE", {"m5.2xlarge": 8}, 64)]
    instances = SHORT if form == "short" else {"InstanceFleets": fleets}
    body, account.job = request(instances=instances | {"KeepJobFlowAliveWhenNoSteps": True}), lambda _: 600
    dag = stock(body)
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert json.dumps(account.requests[1]) == json.dumps(body).replace("m5.2xlarge", "m6a.2xlarge")
    assert history(airflow) == [("succeeded", BASELINE), ("succeeded", {"core": Nodes("m6a.2xlarge", 8)})]


@pytest.mark.parametrize("retries", [0, 1])
def test_no_capacity_while_create_waits_is_a_failed_launch(airflow, account, retries):
    def run_dry(_):
        if len(account.clusters) == 2:
            cluster = account.clusters[1]
            cluster.terminate()
            cluster.state, cluster.ready_datetime = "TERMINATED_WITH_ERRORS", None

    account.answer("elasticmapreduce:DescribeCluster", run_dry)
    dag = stock(create={"wait_for_completion": True, "retries": retries})
    assert [airflow.run(dag).state for _ in range(2)] == ["success", "success" if retries else "failed"]
    assert history(airflow)[1:] == [("launch_failed", TRIAL), ("succeeded", BASELINE)][: 1 + retries]
    assert retries or account.clusters[1].id in airflow.advisor.runs("stock.size")[1].detail


def test_advice_is_recorded_and_the_request_runs_unchanged(airflow, account):
    dag = stock(size={"mode": "advise"})
    _, night = airflow.run(dag), airflow.run(dag)
    assert account.requests == [request()] * 2
    assert "5 × m6a.2xlarge" in night.xcom("size")["reason"]


def test_a_request_that_cannot_be_sized_runs_unchanged_with_the_reason(airflow, account):
    body = request(group("CORE", "i3.xlarge", 2))
    account.job = lambda _: 100
    night = airflow.run(stock(body))
    assert (night.state, account.requests) == ("success", [body])
    assert "i3.xlarge has no known price" in night.xcom("size")["reason"]


def test_on_several_hosts_with_no_store_the_baseline_runs_and_the_log_says_what_to_set(
    airflow, account, monkeypatch, task_log
):
    monkeypatch.setenv(
        "AIRFLOW__CORE__EXECUTOR", "LocalExecutor,workers:airflow.executors.base_executor.BaseExecutor"
    )
    night = airflow.run(stock())
    assert (night.state, account.requests, night.xcom("size")["phase"]) == (
        "success",
        [request()],
        "fallback",
    )
    assert night.xcom("size", "cluster") == {"core": {"instance_type": "m5.2xlarge", "count": 8}}
    assert "add a connection vanir_default" in task_log()


def test_a_store_on_s3_is_reached_with_its_own_aws_connection(airflow, account):
    boto3.client("s3").create_bucket(Bucket="history")
    airflow.connect(extra={"store_url": "s3://history/vanir", "aws_conn_id": "store_aws"})
    dag = stock()
    assert "aws_conn_id='store_aws'" in airflow.run(dag).xcom("size")["reason"]
    airflow.connect("store_aws", "aws", login="key", password="secret")
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert [run.cluster for run in Advisor("s3://history/vanir").runs("stock.size")] == [BASELINE, TRIAL]


def test_a_create_task_that_was_not_given_the_sized_request_is_pointed_out(airflow, account, task_log):
    dag = stock()
    dag.get_task("create").job_flow_overrides = request()
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert "No task takes job_flow" in task_log()
    assert history(airflow) == [("succeeded", BASELINE)] * 2


@pytest.mark.parametrize("where", ["disk", "s3", "absent"])
def test_any_job_can_report_its_event_log(airflow, account, tmp_path, where):
    (tmp_path / "disk").write_bytes(spark_event_log(tasks=8))
    boto3.client("s3").create_bucket(Bucket="job-logs")
    boto3.client("s3").put_object(Bucket="job-logs", Key="2026-01-02/log", Body=spark_event_log(tasks=8))
    address = "s3://job-logs/{{ ds }}" if where == "s3" else f"{tmp_path}/{where}"
    assert airflow.run(two_tasks(event_log=address)).state == "success"
    (run,) = airflow.advisor.runs("job")
    assert run.succeeded
    assert ([stage.tasks for stage in run.stages], list(run.usage)) == (
        ([], []) if where == "absent" else ([8], ["spark"])
    )


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (VanirOptimizeOperator, {"job": Job()}, "pass limits as keywords"),
        (VanirOptimizeOperator, {"tiers": {"spark": Tier()}}, "core, task"),
        (VanirOptimizeOperator, {"discount": 20}, "discount=20"),
        (VanirOptimizeOperator, {"deadline": 40}, "deadline=40"),
        (VanirOptimizeOperator, {"job_flow_overrides": [PASSWORD]}, "<class 'list'>: give a dict"),
        (VanirOptimizeOperator, {"job_flow_overrides": None, "allow_arm": True}, "need an EMR request"),
        (VanirRunOperator, {"platform": SimulatedPlatform()}, "give only one"),
    ],
)
def test_a_wrong_setting_is_an_error_at_parse_time(operator, arguments, message):
    with DAG("wrong"), pytest.raises(VanirError, match=message):
        operator(task_id="task", **{"job_flow_overrides": request()} | arguments)
