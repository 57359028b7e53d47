"""VanirRunOperator on EMR, against moto."""

import asyncio
from datetime import timedelta

import pytest
from airflow.exceptions import TaskDeferralTimeout

from airflow_vanir.operators import VanirRunOperator
from airflow_vanir.triggers.emr import VanirEmrTrigger
from tests.airflow.emr_dags import BASELINE, TRIAL, history, one_task, scaling_job, workers
from tests.fake_aws import group, request, spark_step

pytestmark = pytest.mark.usefixtures("one_emr_trial")
JOB = "one_task.run"


@pytest.mark.parametrize("deferrable", [False, True])
def test_after_a_failed_trial_the_retry_uses_the_last_good_cluster(airflow, account, deferrable):
    account.job = lambda nodes: (400, "exit code 137") if nodes == [("m6a.2xlarge", 5)] else 900
    dag = one_task(retries=1, deferrable=deferrable)
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert history(airflow, JOB) == [
        ("succeeded", BASELINE),
        ("out_of_memory", TRIAL),
        ("succeeded", BASELINE),
    ]
    assert account.live == []


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_refused_launch_is_recorded_and_retried_on_a_known_cluster(airflow, account, deferrable):
    account.fail("elasticmapreduce:RunJobFlow", "ValidationException", after=1, times=1)
    dag = one_task(retries=1, deferrable=deferrable)
    assert [airflow.run(dag).state for _ in range(2)] == ["success"] * 2
    assert [outcome for outcome, _ in history(airflow, JOB)] == ["succeeded", "launch_failed", "succeeded"]


@pytest.fixture
def worker_dies(monkeypatch):
    """On a trial's first try, just after the launch, with no chance to clean up."""
    finish = VanirRunOperator._finish

    def die(self, context, decision):
        if decision.cluster == TRIAL and context["ti"].try_number == 1:
            self.platform.start(decision)
            raise RuntimeError("the worker died")
        return finish(self, context, decision)

    monkeypatch.setattr(VanirRunOperator, "_finish", die)


@pytest.mark.parametrize("finished", [False, True])
def test_after_the_worker_dies_the_retry_takes_over_its_cluster(airflow, account, worker_dies, finished):
    dag = one_task(retries=1)
    airflow.run(dag)
    polls, account.job = iter(range(100)), scaling_job if finished else None
    account.answer(
        "elasticmapreduce:ListSteps",
        lambda _: setattr(account, "job", scaling_job) if next(polls) == 2 else None,
    )
    assert airflow.run(dag).state == "success"
    assert [workers(body) for body in account.requests] == [BASELINE, TRIAL]
    assert [(run.phase, run.outcome) for run in airflow.advisor.runs(JOB)][1:] == [("trial", "succeeded")]
    assert account.live == []


def test_with_no_retry_the_next_night_measures_the_dead_workers_cluster(airflow, account, worker_dies):
    dag = one_task()
    airflow.run(dag)
    assert airflow.run(dag).state == "failed"
    account.job = lambda _: 300
    account.play(account.clusters[-1])
    airflow.run(dag)
    assert history(airflow, JOB)[1] == ("succeeded", TRIAL)


def test_a_killed_task_terminates_its_cluster(airflow, account, monkeypatch):
    account.job, running = None, []
    render = VanirRunOperator.render_platform
    monkeypatch.setattr(
        VanirRunOperator, "render_platform", lambda self, c, **__: (running.append(self), render(self, c))
    )
    account.answer("elasticmapreduce:ListSteps", lambda _: running[-1].on_kill() if account.live else None)
    assert airflow.run(one_task()).state == "failed"
    assert (history(airflow, JOB), account.live) == ([("interrupted", BASELINE)], [])


def test_a_deferred_task_that_times_out_terminates_its_cluster(airflow, account, monkeypatch):
    account.job = None

    def time_out(self, *, timeout, **_):
        from airflow.sdk import get_current_context

        assert timeout == timedelta(hours=1)
        with pytest.raises(TaskDeferralTimeout):
            self.resume_execution("__fail__", {"error": "Trigger timeout"}, get_current_context())
        raise TaskDeferralTimeout

    monkeypatch.setattr(VanirRunOperator, "defer", time_out)
    assert airflow.run(one_task(deferrable=True, execution_timeout=timedelta(hours=1))).state == "failed"
    assert (history(airflow, JOB), account.live) == ([("timed_out", BASELINE)], [])


@pytest.mark.parametrize("owned", [True, False])
def test_killing_a_deferred_task_ends_only_a_cluster_that_it_launched(account, owned):
    cluster = account.launch(request())
    _, arguments = VanirEmrTrigger(cluster.id, {"aws_conn_id": None}, 1, owned).serialize()
    asyncio.run(VanirEmrTrigger(**arguments).on_kill())
    assert account.live == ([] if owned else [cluster.id])


def test_steps_that_completed_despite_lost_spot_nodes_are_a_success_but_no_evidence(
    airflow, account, monkeypatch
):
    from moto.emr.models import Instance

    monkeypatch.setattr(Instance, "state_change_reason", "Spot Instance was terminated", raising=False)
    body = request(group("CORE", "m5.2xlarge", 8, Market="SPOT"), Steps=[spark_step()])
    assert airflow.run(one_task(body, retries=1)).state == "success"
    assert history(airflow, JOB) == [("interrupted", BASELINE)]


def test_a_request_that_cannot_be_sized_still_runs(airflow, account):
    account.job = lambda _: 100
    body = request(group("CORE", "i3.xlarge", 2), Steps=[spark_step()])
    assert airflow.run(one_task(body)).state == "success"
    assert (workers(account.requests[0]), account.live) == (workers(body), [])
