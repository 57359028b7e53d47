"""Deployed clusters under a real Airflow."""

import os
import re
import runpy
import signal
import threading
from dataclasses import replace
from datetime import timedelta

import boto3
import pytest
from airflow.sdk import DAG

from airflow_vanir import Job, Nodes, Outcome, Tier
from airflow_vanir.cli import main
from airflow_vanir.hooks.ec2 import Ec2Client
from airflow_vanir.operators import VanirBenchmarkOperator, VanirRunOperator
from airflow_vanir.platforms.deploy import DeployPlatform, LocalHosts, Spark, SparkSubmit
from airflow_vanir.platforms.deploy.hosts import ec2_cleanup
from airflow_vanir.platforms.deploy.hosts.base import Order
from airflow_vanir.platforms.deploy.platform import BY_TIER_NAME
from tests.airflow.harness import EXAMPLES, example
from tests.fake_aws import fake_account
from tests.platforms.deploy.support import TINY, Script, Shell, idle, leftovers, program
from tests.support import wait_for

SLEEP = "import time; open('busy', 'w').close(); time.sleep({})"


def nightly(tmp_path, workload, service=None, operator=VanirRunOperator, deadline=None, **arguments):
    job = Job("job", {"a": Nodes(TINY, 2)}, {"a": Tier([TINY], [1, 2])}, deadline=deadline)
    platform = DeployPlatform(workload, LocalHosts(work_dir=tmp_path), services={"a": service or Shell()})
    with DAG("deployed") as dag:
        operator(task_id="run", job=job, platform=platform, **arguments)
    return dag


def test_execution_timeout_ends_the_cluster(airflow, tmp_path):
    dag = nightly(tmp_path, Script(SLEEP.format(600)), execution_timeout=timedelta(seconds=10))
    assert airflow.run(dag).state == "failed"
    assert [run.outcome for run in airflow.advisor.runs("job")] == [Outcome.TIMED_OUT]
    assert not leftovers(tmp_path)


def test_the_deadline_never_kills_a_job(airflow, tmp_path):
    assert (
        airflow.run(nightly(tmp_path, Script(SLEEP.format(2)), deadline=timedelta(seconds=1.5))).state
        == "success"
    )
    assert airflow.advisor.runs("job")[0].seconds > 2


def test_killing_the_task_ends_the_cluster(airflow, tmp_path):
    def kill():
        wait_for(lambda: list(tmp_path.glob("*/busy")))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=kill, daemon=True).start()
    assert airflow.run(nightly(tmp_path, Script(SLEEP.format(600)))).state == "failed"
    assert [run.outcome for run in airflow.advisor.runs("job")] == [Outcome.INTERRUPTED]
    assert not leftovers(tmp_path)


def test_a_benchmark_deploys_each_size_with_rendered_arguments(airflow, tmp_path):
    program(tmp_path / "bin/spark-submit", f'#!/bin/sh\necho "$4" >> {tmp_path}/calls')
    workload, spark = SparkSubmit("local:/etl.py", ["{{ task.task_id }}"]), idle(Spark, "spark://", tmp_path)
    assert airflow.run(nightly(tmp_path, workload, spark, VanirBenchmarkOperator)).state == "success"
    runs = airflow.advisor.runs("job")
    assert {run.cluster["a"].count for run in runs} == {1, 2}
    assert (tmp_path / "calls").read_text() == "run\n" * len(runs)


def test_the_example_sizes_three_tiers(airflow, tmp_path):
    """With idle stand-ins for the services, as there is no Cassandra here."""
    program(tmp_path / "bin/spark-submit", "#!/bin/sh\necho The input is ready.")
    dag = example("deployed_cluster")
    task = dag.get_task("rank")
    services = {tier: idle(type(service), "x:1", tmp_path) for tier, service in BY_TIER_NAME.items()}
    task.platform = replace(task.platform, hosts=LocalHosts(work_dir=tmp_path), services=services)
    assert airflow.run(dag).state == "success"
    assert airflow.advisor.runs("deployed-page-rank")[0].usage.keys() == {"hdfs", "spark", "cassandra"}


def test_the_manuals_snippets_are_accepted():
    page = (EXAMPLES.parent / "docs/deployed-clusters.md").read_text()
    snippets, names = re.findall(r"```python\n(.*?)```", page, re.S), {"__name__": __name__}
    for snippet in snippets:
        exec(snippet, names)
    assert isinstance(names["dag"].get_task("etl").platform, DeployPlatform)


def test_the_compose_files_dag_has_a_machine_for_every_node():
    names = runpy.run_path(EXAMPLES.parent / "docker/dags/compose_cluster.py")
    machines = names["HOSTS"].launch(Order("0", "job", names["JOB"].baseline, {}))
    assert [machine.name for machine in machines["spark"]] == ["vanir@vanir-spark-1", "vanir@vanir-spark-2"]


def test_the_ec2_client_comes_from_a_connection(airflow):
    airflow.connect(
        "aws_test", "aws", login="testing", password="testing", extra={"region_name": "eu-west-3"}
    )
    with fake_account():
        assert Ec2Client("aws_test")().meta.region_name == "eu-west-3"


def test_cleanup_on_ec2_ends_only_our_expired_clusters_unless_one_is_named(capsys):
    def cleanup(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["cleanup", "--ec2", "--region", "us-east-1", *options])
        return capsys.readouterr().out, len(ec2_cleanup.instances(ec2, Filters=[ec2_cleanup.UNENDED]))

    old, young = "a" * 16, "b" * 16
    with fake_account():
        ec2 = boto3.client("ec2")
        for tags in (
            {"vanir:cluster": old, "vanir:expires": "2020-01-01T00:00:00+00:00"},
            {"vanir:cluster": young, "vanir:expires": "2999-01-01T00:00:00+00:00"},
            {"Name": f"vanir-{old}"},
        ):
            tagged = {"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
            ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1, TagSpecifications=[tagged])
        assert cleanup("--dry-run")[1] == 3
        shown, left = cleanup()
        assert left == 2
        assert f"Ended cluster {old}" in shown
        assert f"--cluster {young}" in shown
        assert cleanup("--cluster", young)[1] == 1
