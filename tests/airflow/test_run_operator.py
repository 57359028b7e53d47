import os
import signal
import sqlite3
from contextlib import closing
from unittest.mock import Mock, patch

import pytest
from airflow.sdk import DAG, get_current_context, task

from airflow_vanir import Advisor, Outcome, Phase, Report
from airflow_vanir.compat import AirflowTaskTimeout
from airflow_vanir.core.decision import Origin
from airflow_vanir.core.errors import StoreError
from airflow_vanir.operators import VanirBenchmarkOperator, VanirRunOperator
from tests.airflow.dags import BASELINE, JOB, Scripted, dead_store, fail, one_task


def losing_reports():
    return patch.object(Advisor, "report", side_effect=StoreError("the store went away"))


def test_a_retry_after_a_failed_trial_runs_on_the_last_good_cluster(airflow, always_trying):
    platform = Scripted(None, "out_of_memory")
    dag = one_task(platform, retries=1)
    with patch.object(Advisor, "ask", autospec=True, side_effect=Advisor.ask) as ask:
        assert [airflow.run(dag).state for _ in range(2)] == ["success", "success"]
    assert [call.kwargs["can_retry"] for call in ask.call_args_list] == [True, True, False]
    _, trial, retry = airflow.advisor.runs("job")
    assert (trial.outcome, trial.attempt) == (Outcome.OUT_OF_MEMORY, 1)
    assert trial.cluster != BASELINE
    assert (retry.phase, retry.attempt, retry.cluster) == (Phase.RETRY, 2, BASELINE)
    assert retry.decision.origin == Origin("one_task", "run")
    assert platform.terminated == platform.ran


def test_a_failed_job_fails_the_run_once_and_a_clear_is_the_next_attempt(airflow):
    platform = Scripted("application_error")
    dag = one_task(platform)
    night = airflow.run(dag)
    assert (night.state, len(platform.ran)) == ("failed", 1)
    assert night.xcom("run", "result")["outcome"] == "application_error"
    assert airflow.clear(dag, night).state == "success"
    assert [(run.attempt, run.succeeded) for run in airflow.advisor.runs("job")] == [(1, False), (2, True)]


def killed(decision):
    os.kill(os.getpid(), signal.SIGTERM)
    return Report(outcome="failed")


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        (fail, Outcome.FAILED),
        (lambda _: "done", Outcome.FAILED),
        (Mock(side_effect=AirflowTaskTimeout), Outcome.TIMED_OUT),
        (killed, Outcome.INTERRUPTED),
    ],
)
def test_a_run_that_is_cut_short_is_terminated_and_recorded(airflow, step, outcome):
    platform = Scripted(step)
    assert airflow.run(one_task(platform)).state == "failed"
    assert platform.terminated[-1] == platform.ran[0]
    assert [run.outcome for run in airflow.advisor.runs("job")] == [outcome]


def test_trouble_in_terminating_is_retried_and_does_not_fail_a_good_run(airflow):
    platform = Scripted()
    with patch.object(platform, "terminate", side_effect=[OSError, None]) as terminate:
        assert airflow.run(one_task(platform)).state == "success"
    assert terminate.call_count == 2


def test_a_failed_job_stays_failed_when_the_store_is_dead(airflow):
    airflow.connect(**dead_store())
    assert airflow.run(one_task(Scripted("failed"))).state == "failed"


def test_a_hung_store_costs_a_bounded_wait(airflow, tmp_path):
    airflow.connect(extra={"store_url": f"sqlite:///{tmp_path}/v.db", "timeout_seconds": "0.3"})
    with closing(sqlite3.connect(tmp_path / "v.db")) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        night = airflow.run(one_task(Scripted()))
    assert night.state == "success"
    assert "did not answer within 0.3 s" in night.xcom("run", "decision")["reason"]


def test_a_report_that_the_store_missed_is_recovered_by_the_next_run(airflow):
    dag = one_task(Scripted())
    with losing_reports():
        lost = airflow.run(dag)
    assert (lost.state, airflow.advisor.runs("job")) == ("success", [])
    airflow.run(dag)
    recovered, second = airflow.advisor.runs("job")
    assert (recovered.run_id, recovered.seconds) == (lost.run_id, lost.xcom("run")["seconds"])
    assert recovered.usage["spark"].cpu_histogram
    assert second.phase is not Phase.BASELINE


@pytest.mark.parametrize(("retries", "outcome"), [(0, Outcome.FAILED), (1, Outcome.INTERRUPTED)])
def test_the_cluster_of_a_try_that_died_is_ended_by_the_next(airflow, retries, outcome):
    platform = Scripted()
    dag = one_task(platform, retries=retries)
    real, deaths = VanirRunOperator.run_once, [fail]
    with patch.object(VanirRunOperator, "run_once", lambda *a: deaths.pop()() if deaths else real(*a)):
        for _ in range(2 - retries):
            airflow.run(dag)
    dead, good = airflow.advisor.runs("job")
    assert (dead.outcome, good.outcome) == (outcome, Outcome.SUCCEEDED)
    assert platform.terminated == [dead.decision, good.decision]


def test_each_mapped_task_is_its_own_run(airflow):
    with DAG("mapped") as dag:
        VanirRunOperator.partial(task_id="run", job=JOB, platform=Scripted()).expand(input_bytes=[10, 20])
    assert airflow.run(dag).state == "success"
    runs = airflow.advisor.runs("job")
    assert {(run.decision.origin.map_index, run.input_bytes) for run in runs} == {(0, 10), (1, 20)}


def test_advice_is_recorded_and_the_baseline_runs(airflow, always_trying):
    platform = Scripted()
    dag = one_task(platform, mode="advise")
    assert [airflow.run(dag).state for _ in range(2)] == ["success", "success"]
    assert [decision.cluster for decision in platform.ran] == [BASELINE, BASELINE]
    assert platform.ran[1].phase is Phase.ADVISED


def test_a_platforms_own_templates_are_rendered_for_each_run(airflow):
    class Templated(Scripted):
        template_fields = ("arguments",)

        def run(self, decision):
            get_current_context()["ti"].xcom_push("arguments", self.arguments)
            return super().run(decision)

    with DAG("templated") as dag:
        platform = Templated()
        platform.arguments = ["{{ ds }}", task(lambda: "s3://in", task_id="path")()]
        VanirRunOperator(task_id="run", job=JOB, platform=platform)
    assert dag.get_task("run").upstream_task_ids == {"path"}
    seen = [airflow.run(dag).xcom("run", "arguments") for _ in range(2)]
    assert seen == [["2026-01-02", "s3://in"], ["2026-01-03", "s3://in"]]


def benchmark(platform, **arguments):
    with DAG("benchmark") as dag:
        VanirBenchmarkOperator(task_id="bench", job=JOB, platform=platform, **arguments)
    return dag


def test_a_cleared_benchmark_goes_on_from_where_it_stopped(airflow):
    dag = benchmark(Scripted(), max_runs=1)
    assert airflow.clear(dag, airflow.run(dag)).state == "success"
    assert [run.phase for run in airflow.advisor.runs("job")] == [Phase.BASELINE, Phase.BENCHMARK]


def test_a_benchmark_gives_up_on_a_broken_job(airflow):
    platform = Scripted(*["application_error"] * 9)
    assert (airflow.run(benchmark(platform)).state, len(platform.ran)) == ("failed", 3)


def test_a_benchmark_runs_nothing_that_cannot_be_recorded(airflow):
    platform = Scripted()
    with losing_reports():
        assert (airflow.run(benchmark(platform)).state, len(platform.ran)) == ("success", 1)
    airflow.connect(**dead_store())
    assert (airflow.run(benchmark(platform)).state, len(platform.ran)) == ("success", 1)
