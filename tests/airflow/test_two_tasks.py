"""VanirOptimizeOperator and VanirReportOperator, around the user's own tasks."""

import time
from unittest.mock import patch

import pytest
from airflow.models import TaskInstance
from airflow.sdk import DAG, task, task_group
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.utils.session import create_session

from airflow_vanir import Advisor, Outcome, Phase, Usage
from airflow_vanir.compat import AirflowSkipException, AirflowTaskTimeout
from airflow_vanir.core.errors import StoreError
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator
from tests.airflow.dags import BASELINE, JOB, dead_store, fail, two_tasks

pytestmark = pytest.mark.usefixtures("always_trying")
needs_durations = pytest.mark.skipif(
    not hasattr(RuntimeTaskInstance, "get_task_breadcrumbs"), reason="this Airflow tells tasks no durations"
)


def pushing(metrics, then=lambda: None):
    def work(ti):
        ti.xcom_push("metrics", metrics)
        then()

    return work


def skip():
    raise AirflowSkipException


def test_the_tasks_in_between_are_timed_under_the_default_name(airflow):
    dag = two_tasks(lambda: time.sleep(0.3), size={"job": None, "baseline": BASELINE})
    with patch.object(Advisor, "ask", autospec=True, side_effect=Advisor.ask) as ask:
        night = airflow.run(dag)
    (run,) = airflow.advisor.runs("two_tasks.size")
    assert (night.state, run.run_id, run.outcome) == ("success", night.run_id, Outcome.SUCCEEDED)
    assert run.seconds >= 0.3
    assert night.xcom("report")["cost_usd"] == run.cost_usd
    assert night.xcom("size") == run.decision.to_json()
    assert ask.call_args.kwargs["can_retry"] is False


@needs_durations
def test_named_tasks_take_as_long_as_their_longest_chain(airflow):
    with DAG("chain") as dag:
        size = VanirOptimizeOperator(task_id="size", job=JOB)
        wait, a, b, c = (task(lambda: None, task_id=name)() for name in ("wait", "a", "b", "c"))
        size >> wait >> a >> [b, c]
        VanirReportOperator(task_id="report", decision=size.output, tasks=[a, b.operator, "c"])
    airflow.run(dag)
    with create_session() as session:
        took = {ti.task_id: ti.duration for ti in session.query(TaskInstance).filter_by(dag_id="chain")}
    assert airflow.advisor.runs("job")[0].seconds == pytest.approx(took["a"] + max(took["b"], took["c"]))


@pytest.mark.parametrize("shape", ["teardown", "ordinary", "followed"])
@pytest.mark.parametrize(("work", "state"), [(fail, "failed"), (lambda: None, "success")])
def test_the_run_ends_as_the_job_did(airflow, shape, work, state):
    dag = two_tasks(work, teardown=shape != "ordinary")
    if shape == "followed":
        with dag:
            dag.get_task("report") >> task(lambda: None, task_id="publish")()
    assert airflow.run(dag).state == state
    assert [run.succeeded for run in airflow.advisor.runs("job")] == [state == "success"]


@pytest.mark.parametrize(("work", "state"), [(fail, "failed"), (lambda: None, "success")])
def test_a_dead_store_changes_no_outcome(airflow, work, state):
    airflow.connect(**dead_store())
    night = airflow.run(two_tasks(work))
    assert (night.state, night.states["size"], night.states["report"]) == (state, "success", "success")
    assert "the store at postgresql" in night.xcom("size")["reason"]
    assert night.xcom("size", "cluster") == {"spark": {"instance_type": "m5.2xlarge", "count": 12}}
    assert night.xcom("report")["recorded"] is False


def test_a_skipped_job_teaches_nothing_and_its_skip_is_passed_on(airflow):
    dag = two_tasks(skip)
    with dag:
        dag.get_task("report") >> task(lambda: None, task_id="publish")()
    night = airflow.run(dag)
    assert (night.state, night.states["publish"]) == ("success", "skipped")
    assert [run.outcome for run in airflow.advisor.runs("job")] == [Outcome.INTERRUPTED]


def test_there_is_nothing_to_report_if_no_cluster_was_chosen(airflow):
    dag = two_tasks()
    with dag:
        task(fail, task_id="before")() >> dag.get_task("size")
    night = airflow.run(dag)
    assert (night.state, night.states["report"]) == ("failed", "success")
    assert airflow.advisor.runs("job") == []


@pytest.mark.parametrize("native", [False, True])
def test_templates_and_metrics_keep_their_types(airflow, native):
    metrics = {"seconds": 1710, "usage": {"spark": {"cpu": 0.46, "memory": 0.71}}, "cost_usd": 2.5}
    size = {"input_bytes": "{{ 2**40 }}", "job_name": "{{ dag.dag_id }}-job"}
    airflow.run(two_tasks(pushing(metrics), size=size, native=native, metrics=True))
    (run,) = airflow.advisor.runs("two_tasks-job")
    assert (run.seconds, run.cost_usd, run.input_bytes) == (1710, 2.5, 2**40)
    assert run.usage == {"spark": Usage(0.46, 0.71)}


@pytest.mark.parametrize(
    ("work", "outcome"),
    [
        (pushing({"outcome": "out_of_memory"}, fail), Outcome.OUT_OF_MEMORY),
        (pushing({"outcome": "succeeded", "seconds": 5}, fail), Outcome.FAILED),
        (fail, Outcome.FAILED),
    ],
)
def test_metrics_can_explain_a_failure_but_not_hide_it(airflow, work, outcome):
    night = airflow.run(two_tasks(work, metrics=True))
    assert (night.state, night.states["report"]) == ("failed", "success")
    assert [run.outcome for run in airflow.advisor.runs("job")] == [outcome]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("fast", "metrics='fast'"),
        ({"seconds": -3}, "seconds=-3"),
        ({"seconds": "nan"}, "seconds=nan"),
        ({"secs": 3}, "metrics=['secs']"),
        ({"usage": {"spark": {"cpu": 46}}}, "cpu=46"),
        ({"usage": {"spark": 0.4}}, "an example is"),
        ({"usage": {"flink": {"cpu": 0.4}}}, "no such tier"),
    ],
)
def test_malformed_metrics_store_nothing_and_fail_nothing(airflow, metrics, message):
    night = airflow.run(two_tasks(pushing(metrics), metrics=True, teardown=False))
    assert (night.state, airflow.advisor.runs("job")) == ("success", [])
    assert message in night.xcom("report")["error"]


def test_templates_that_only_vanir_needs_cannot_fail_the_task(airflow):
    night = airflow.run(two_tasks(size={"input_bytes": "{{ nowhere.size }}"}))
    assert (night.state, night.xcom("size")["phase"]) == ("success", "baseline")
    night = airflow.run(two_tasks(size={"input_bytes": "{{ 'big' }}", "job_name": "{{ '../x' }}"}))
    assert night.state == "success"
    assert "job_name='../x'" in night.xcom("size")["reason"]


def test_a_timeout_while_asking_gives_the_baseline(airflow):
    with patch.object(Advisor, "ask", side_effect=AirflowTaskTimeout):
        night = airflow.run(two_tasks())
    assert (night.state, night.xcom("size")["phase"]) == ("success", "fallback")


def test_clearing_the_report_counts_once_and_clearing_the_decision_falls_back(airflow, task_log):
    script = [lambda: None, fail, lambda: None]
    dag = two_tasks(lambda: script.pop(0)())
    airflow.run(dag)
    night = airflow.run(dag)
    assert "clear the task size" in task_log()
    assert airflow.clear(dag, night, ["report"]).state == "failed"
    assert airflow.clear(dag, night).state == "success"
    _, trial, rerun = airflow.advisor.runs("job")
    assert (trial.outcome, rerun.attempt, rerun.cluster) == (Outcome.FAILED, 2, BASELINE)
    assert trial.cluster != BASELINE


@needs_durations
def test_a_lost_report_is_recovered_from_xcom_or_from_the_tasks(airflow):
    dag = two_tasks()
    with patch.object(Advisor, "report", side_effect=StoreError("the store went away")):
        unsent = airflow.run(dag)
    unrun = airflow.run(dag, mark_success_pattern="report")
    last = airflow.run(dag)
    runs = airflow.advisor.runs("job")
    assert [(run.run_id, run.succeeded) for run in runs] == [(n.run_id, True) for n in (unsent, unrun, last)]
    assert runs[0].seconds == unsent.xcom("report")["seconds"]


def test_the_report_uses_the_decisions_connection(airflow, tmp_path):
    airflow.connect("team", extra={"store_url": f"sqlite:///{tmp_path}/v.db"})
    airflow.run(two_tasks(size={"vanir_conn_id": "team"}))
    assert len(Advisor(f"sqlite:///{tmp_path}/v.db").runs("job")) == 1


def grouped(work):
    with DAG("grouped") as dag:

        @task_group
        def region(number):
            size = VanirOptimizeOperator(task_id="size", job=JOB, input_bytes=number)
            (
                size
                >> task(work, task_id="work")()
                >> VanirReportOperator(task_id="report", decision=size.output)
            )

        region.expand(number=[10, 20])
    return dag


def expanded(work):
    with DAG("expanded") as dag:
        size = VanirOptimizeOperator.partial(task_id="size", job=JOB).expand(input_bytes=[10, 20])
        worked = task(lambda decision, ti: work(ti), task_id="work").expand(decision=size.output)
        worked >> VanirReportOperator.partial(task_id="report", tasks=[worked]).expand(decision=size.output)
    return dag


@pytest.mark.parametrize("build", [grouped, expanded])
def test_each_mapped_job_has_its_own_outcome(airflow, build):
    assert airflow.run(build(lambda ti: ti.map_index and fail())).state == "failed"
    runs = airflow.advisor.runs("job")
    assert {(run.input_bytes, run.outcome) for run in runs} == {(10, "succeeded"), (20, "failed")}


def test_while_a_trial_is_out_an_overlapping_task_gets_the_best_known_cluster(airflow):
    airflow.run(two_tasks())
    assert airflow.run(expanded(lambda ti: None)).state == "success"
    overlapping = airflow.advisor.runs("job")[1:]
    assert sorted(run.phase.explores for run in overlapping) == [False, True]
    assert [run.cluster for run in overlapping if run.phase is Phase.BEST] == [BASELINE]
