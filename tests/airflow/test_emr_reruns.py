"""A stock create task that runs more than once: what is recorded, and what is left running."""

import pytest
from airflow.providers.amazon.aws.operators.emr import EmrCreateJobFlowOperator
from botocore.exceptions import ReadTimeoutError

from airflow_vanir.platforms.emr import strays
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
def warned(monkeypatch):
    """The command that each warning of a lost cluster ends in."""
    commands = []
    monkeypatch.setattr(
        strays.log, "warning", lambda text, *values: commands.append((text % values).rpartition(": ")[2])
    )
    return commands


def ending(cluster_id):
    return f"aws emr terminate-clusters --region us-east-1 --cluster-ids {cluster_id}"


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


def test_a_lost_cluster_is_named_and_left_running(airflow, account, lose_first_answer, warned):
    others = [account.launch(request(Name="weekly")).id]
    lost = lose_first_answer(lambda: others.append(account.launch(request(Tags=TAGS)).id))
    assert airflow.run(stock(create={"retries": 1})).state == "success"
    assert (set(account.live), warned) == ({*others, *lost}, [ending(*lost)])
    assert "launch_failed" not in [outcome for outcome, _ in history(airflow)]


@pytest.mark.parametrize("steps", [[], [spark_step()]])
def test_another_dags_first_cluster_is_neither_ended_nor_taken_for_a_success(
    airflow, account, monkeypatch, steps
):
    launch, theirs = EmrCreateJobFlowOperator.execute, []

    def execute(self, context):
        if theirs:
            return launch(self, context)
        theirs.append(account.launch(request(Steps=steps)).id)
        raise ReadTimeoutError(endpoint_url="emr")

    monkeypatch.setattr(EmrCreateJobFlowOperator, "execute", execute)
    airflow.run(stock(request(Steps=steps), create={"retries": 1}))
    assert account.live == theirs
    assert [outcome for outcome, _ in history(airflow)] == ["interrupted", "succeeded"]


def test_a_retry_that_fails_while_it_waits_is_not_also_taken_for_the_first_try(airflow, account, monkeypatch):
    launch = EmrCreateJobFlowOperator.execute

    def execute(self, context):
        launch(self, context)
        raise ReadTimeoutError(endpoint_url="emr")

    monkeypatch.setattr(EmrCreateJobFlowOperator, "execute", execute)
    account.fail("elasticmapreduce:RunJobFlow", "ValidationException", times=1)
    airflow.run(stock(request(Steps=[spark_step()]), create={"retries": 1}))
    assert [outcome for outcome, _ in history(airflow)] == ["launch_failed", "interrupted"]


@pytest.mark.parametrize("setup", [False, True])
def test_one_whose_task_never_succeeded_is_named_too(airflow, account, lose_first_answer, warned, setup):
    lost = lose_first_answer(lambda: account.launch(request(Name="etl 2026-01-02")))
    dag = stock(request(Name="etl {{ ds }}", Tags=TAGS, LogUri="s3://logs/emr"), setup=setup)
    assert airflow.run(dag).state == "failed"
    if setup:  # which keeps the report from running
        airflow.run(dag)
    assert warned == [ending(*lost)]
    assert lost[0] in account.live


def test_clearing_after_a_retry_records_each_run_once_and_no_false_launch(airflow, account):
    dag = stock(create={"retries": 1})
    account.fail("elasticmapreduce:RunJobFlow", "ValidationException", times=1)
    night = airflow.run(dag)
    for cleared in (None, ["create", "steps", "terminate", "report"], ["report"]):
        assert airflow.clear(dag, night, cleared).state == "success"
    assert history(airflow) == [("launch_failed", BASELINE), *[("succeeded", BASELINE)] * 3]
