"""A stock create task that runs more than once: what is recorded, and what is left running."""

import pytest
from airflow.providers.amazon.aws.operators.emr import EmrCreateJobFlowOperator
from botocore.exceptions import ReadTimeoutError

from airflow_vanir import Job
from airflow_vanir.core.decision import Origin
from tests.airflow.emr_dags import BASELINE, history, stock
from tests.fake_aws import request, spark_step

pytestmark = pytest.mark.usefixtures("one_emr_trial")
TAGS = [{"Key": "team", "Value": "data"}, {"Key": "env", "Value": "prod"}]


@pytest.fixture(autouse=True)
def instant(account, monkeypatch):
    """So that clusters keep the order in which they were launched."""
    monkeypatch.setattr("tests.fake_aws.STARTUP_SECONDS", 0)
    account.job = lambda _: 0.001


@pytest.fixture
def idle_timeouts(account):
    """By cluster id. moto has no auto-termination."""
    policies = {}

    def put(given):
        policies[given["ClusterId"]] = given["AutoTerminationPolicy"]["IdleTimeout"]
        return {}

    account.answer("elasticmapreduce:GetAutoTerminationPolicy", lambda _: {})
    account.answer("elasticmapreduce:PutAutoTerminationPolicy", put)
    return policies


@pytest.fixture
def lose_first_answer(monkeypatch):
    """The first launch works, and its task fails. The function that is given runs in between."""
    launch, lost = EmrCreateJobFlowOperator.execute, []

    def arrange(meanwhile=lambda: None):
        def execute(self, context):
            cluster_id = launch(self, context)
            if not lost:
                lost.append(cluster_id)
                meanwhile()
                raise ReadTimeoutError(endpoint_url="emr")
            return cluster_id

        monkeypatch.setattr(EmrCreateJobFlowOperator, "execute", execute)
        return lost

    return arrange


def test_a_lost_cluster_that_had_no_step_is_terminated_and_others_are_left(
    airflow, account, lose_first_answer
):
    others = [account.launch(request(Name="weekly"))]
    lose_first_answer(lambda: others.append(account.launch(request(Tags=TAGS))))
    assert airflow.run(stock(create={"retries": 1})).state == "success"
    assert (len(account.clusters), account.live) == (4, [cluster.id for cluster in others])
    assert "launch_failed" not in [outcome for outcome, _ in history(airflow)]


def test_a_job_that_has_its_request_to_itself_still_ends_one_after_many_nights(
    airflow, account, lose_first_answer
):
    dag = stock(request(Name="etl {{ ds }}"), create={"retries": 1})
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    lose_first_answer()
    assert (airflow.run(dag).state, len(account.clusters), account.live) == ("success", 4, [])


@pytest.mark.parametrize("retries", [0, 1])
def test_the_cluster_of_another_dag_with_the_same_request_is_left_alone(
    airflow, account, monkeypatch, idle_timeouts, retries
):
    account.launch(request(Name="etl 2026-01-01")).terminate()  # that DAG's, last night
    launch, theirs = EmrCreateJobFlowOperator.execute, []

    def execute(self, context):
        if theirs:
            return launch(self, context)
        theirs.append(account.launch(request(Name="etl 2026-01-02")).id)
        raise ReadTimeoutError(endpoint_url="emr")

    monkeypatch.setattr(EmrCreateJobFlowOperator, "execute", execute)
    airflow.run(stock(request(Name="etl {{ ds }}"), create={"retries": retries}))
    assert (account.live, idle_timeouts) == (theirs, {})
    assert len(history(airflow)) == 1 + retries


def test_a_retry_that_fails_while_it_waits_is_not_also_taken_for_the_first_try(
    airflow, account, monkeypatch, idle_timeouts
):
    launch = EmrCreateJobFlowOperator.execute

    def execute(self, context):
        launch(self, context)
        raise ReadTimeoutError(endpoint_url="emr")

    monkeypatch.setattr(EmrCreateJobFlowOperator, "execute", execute)
    account.fail("elasticmapreduce:RunJobFlow", "ValidationException", times=1)
    airflow.run(stock(request(Steps=[spark_step()]), create={"retries": 1}))
    assert [outcome for outcome, _ in history(airflow)] == ["launch_failed", "interrupted"]


def test_one_that_ran_the_requests_steps_ends_when_idle(airflow, account, lose_first_answer, idle_timeouts):
    lost = lose_first_answer()
    assert airflow.run(stock(request(Steps=[spark_step()]), create={"retries": 1})).state == "success"
    assert (account.live, idle_timeouts) == (lost, {lost[0]: 3600})


@pytest.mark.parametrize("setup", [False, True])
def test_so_does_one_whose_task_never_succeeded(airflow, account, lose_first_answer, idle_timeouts, setup):
    lost = lose_first_answer(lambda: account.launch(request(Name="etl 2026-01-02")))
    dag = stock(request(Name="etl {{ ds }}", Tags=TAGS, LogUri="s3://logs/emr"), setup=setup)
    assert airflow.run(dag).state == "failed"
    if setup:  # which keeps the report from running
        airflow.run(dag)
    assert idle_timeouts == {lost[0]: 3600}


@pytest.mark.parametrize("other_dag", [False, True])
def test_none_is_touched_while_an_overlapping_run_may_own_it(
    airflow, account, lose_first_answer, idle_timeouts, other_dag
):
    def overlap():
        (tonight,) = airflow.advisor.history("stock.size").decisions.values()
        run_id, origin = (
            (tonight.run_id, Origin("other", "size", -1)) if other_dag else ("backfill", tonight.origin)
        )
        airflow.advisor.ask(Job("stock.size", BASELINE), run_id, origin=origin)

    lost = lose_first_answer(overlap)
    assert airflow.run(stock(create={"retries": 1})).state == "success"
    assert (account.live, idle_timeouts) == (lost, {})


def test_clearing_after_a_retry_records_each_run_once_and_no_false_launch(airflow, account):
    dag = stock(create={"retries": 1})
    account.fail("elasticmapreduce:RunJobFlow", "ValidationException", times=1)
    night = airflow.run(dag)
    for cleared in (None, ["create", "steps", "terminate", "report"], ["report"]):
        assert airflow.clear(dag, night, cleared).state == "success"
    assert history(airflow) == [("launch_failed", BASELINE), *[("succeeded", BASELINE)] * 3]
