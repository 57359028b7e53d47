import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest
from airflow.sdk import DAG

from airflow_vanir import Advisor, Nodes, Tier, VanirError
from airflow_vanir.core.decision import Estimate
from airflow_vanir.operators import (
    VanirBenchmarkOperator,
    VanirOptimizeOperator,
    VanirReportOperator,
    VanirRunOperator,
    wording,
)
from airflow_vanir.platforms.simulated import SimulatedPlatform
from airflow_vanir.sensors import VanirConfigSensor
from tests.airflow.dags import JOB
from tests.airflow.harness import EXAMPLES


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (VanirOptimizeOperator, {"job_name": "../x"}, "job_name='../x'"),
        (VanirOptimizeOperator, {"deadline": 40}, "deadline=40"),
        (VanirOptimizeOperator, {"baseline": {"spark": Nodes("m5.xlrge", 2)}}, "m5.xlarge"),
        (VanirOptimizeOperator, {"job": "etl"}, "job='etl'"),
        (VanirOptimizeOperator, {"job": JOB, "deadline": timedelta(hours=1)}, "put this setting in the Job"),
        (VanirOptimizeOperator, {"mode": "advice"}, "mode='advice'"),
        (VanirOptimizeOperator, {"input_bytes": -1}, "input_bytes=-1"),
        (VanirReportOperator, {"decision": None, "tasks": ["typo"]}, "tasks='typo'"),
        (VanirRunOperator, {"platform": SimulatedPlatform}, "platform="),
        (VanirBenchmarkOperator, {"platform": SimulatedPlatform()}, "job_name=None"),
        (VanirConfigSensor, {"job_name": "a b"}, "job_name='a b'"),
    ],
)
def test_a_wrong_setting_is_an_error_at_parse_time(operator, arguments, message):
    with DAG("wrong"), pytest.raises(VanirError, match=message):
        operator(task_id="task", **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"deadline": 40}, "deadline=40"),
        ({"baseline": {"spark": Nodes("m5.xlrge", 2)}}, "m5.xlarge"),
        ({"job": JOB, "max_trials": 3}, "put this setting in the Job"),
        ({"discount": 20}, "discount=20"),
        ({"mode": "advice"}, "mode='advice'"),
        ({"job_name": "../x"}, "job_name='../x'"),
    ],
)
def test_so_is_one_in_a_mapped_task(arguments, message):
    with DAG("wrong"), pytest.raises(VanirError, match=message):
        VanirOptimizeOperator.partial(task_id="task", **arguments)


def test_a_mapped_task_may_leave_its_baseline_to_expand():
    with DAG("mapped"):
        sized = VanirOptimizeOperator.partial(task_id="size", tiers={"etl": Tier(["r5.xlarge"])})
        assert sized.expand(baseline=[{"etl": Nodes("r5.xlarge", 2)}]).is_mapped


def test_a_fail_fast_dag_takes_a_report():
    with DAG("strict", fail_fast=True):
        assert VanirReportOperator(task_id="r", decision=VanirOptimizeOperator(task_id="s")).is_teardown


@pytest.mark.parametrize(("default", "given", "retries"), [(0, {}, 2), (5, {}, 5), (5, {"retries": 0}, 0)])
def test_the_sizing_task_is_retried_even_where_the_job_is_not(default, given, retries):
    with DAG("careful", default_args={"retries": default}):
        assert VanirOptimizeOperator(task_id="size", **given).retries == retries


def test_default_args_meant_for_other_tasks_do_no_harm():
    with DAG("defaults", default_args={"mode": "reschedule", "trigger_rule": "none_failed"}):
        size = VanirOptimizeOperator(task_id="size")
        reports = [
            VanirReportOperator(task_id=f"report_{teardown}", decision=size, teardown=teardown)
            for teardown in (True, False)
        ]
    assert size.mode == "apply"
    assert [report.trigger_rule for report in reports] == ["all_done_setup_success", "all_done"]


def test_parsing_loads_nothing_heavy_and_writes_no_store(new_home):
    home = new_home()
    script = """
import runpy, sys
from airflow.sdk import DAG, BaseOperator, task
before = set(sys.modules)
for name in ("recurring_etl", "pipeline", "benchmark_then_sensor", "emr_one_task"):
    runpy.run_path(f"{sys.argv[1]}/{name}.py")
print("loaded", sorted({"numpy", "pandas", "sklearn", "scipy", "boto3"} & (set(sys.modules) - before)))
"""
    command = [sys.executable, "-c", script, EXAMPLES]
    assert "loaded []" in subprocess.check_output(command, env=home.environment, text=True)
    assert not (home.path / "vanir.db").exists()


def test_a_decision_reads_as_a_diff():
    decision = replace(
        Advisor("memory://diff").ask(JOB, "first"),
        cluster={"spark": Nodes("c5.xlarge", 8)},
        reason="Why.",
        predicted_seconds=Estimate(600, 540, 720),
        predicted_cost_usd=Estimate(1, 0.9, 1.2),
    )
    assert wording.diff(decision).splitlines() == [
        "job [baseline]: Why.",
        "  spark: 12 × m5.2xlarge → 8 × c5.xlarge",
        "  expected: 10.0 min (9.0 min to 12.0 min), $1.00 ($0.90 to $1.20)",
    ]
