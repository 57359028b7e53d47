"""The example DAGs on CeleryExecutor, with two workers that share no folder.

One PostgreSQL server holds Airflow's database, Celery's queue and the store. AWS is moto's server.
``deployed_cluster.py`` is left out, as it needs Cassandra.
"""

import shutil
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest

from airflow_vanir import Advisor, Phase
from airflow_vanir.demo.home import AirflowHome
from tests.airflow.emr_dags import scaling_job
from tests.airflow.harness import EXAMPLES, Api
from tests.fake_aws import LIVE, Account
from tests.support import free_port, wait_for

# A task that decides is never on the same worker as one that uses or reports the decision.
# Waiting tasks look every second.
POLICY = """
def task_policy(task):
    task.queue = "deciding" if task.task_id in ("size", "benchmark") else "working"
    for pause in ("poke_interval", "poll_seconds", "waiter_delay"):
        if hasattr(task, pause):
            setattr(task, pause, 1)
"""


def celery_home(path, settings):
    home = AirflowHome(path, settings | {"AIRFLOW_HOME": f"{path}", "HOME": f"{path}", "TMPDIR": f"{path}"})
    shutil.copytree(EXAMPLES, home.dags, ignore=shutil.ignore_patterns("deployed_cluster.py"))
    (path / "config").mkdir()
    (path / "config/airflow_local_settings.py").write_text(POLICY)
    return home


@contextmanager
def aws_server():
    """Gives its URL and its account, in which a step ends as soon as it is added."""
    from moto.server import ThreadedMotoServer

    port, account, stopped = free_port(), Account(), threading.Event()
    account.job = scaling_job

    def play():
        while not stopped.wait(0.1):
            for cluster in account.clusters:
                if cluster.state in LIVE:
                    account.play(cluster)

    with ExitStack() as stack:
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        stack.callback(server.stop)
        threading.Thread(target=play, daemon=True).start()
        stack.callback(stopped.set)
        yield f"http://127.0.0.1:{port}", account


@pytest.fixture
def celery(postgres, tmp_path, monkeypatch):
    """Airflow's API, and the AWS account."""
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    database = postgres.new_database().replace("postgresql:", "postgresql+psycopg:")
    with ExitStack() as stack:
        aws_url, account = stack.enter_context(aws_server())
        settings = {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "True",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CELERY__BROKER_URL": f"sqla+{database}",
            "AIRFLOW__CELERY__RESULT_BACKEND": f"db+{database}",
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW_CONN_AWS_DEFAULT": "aws://",
            "AIRFLOW_CONN_EMR_DEFAULT": "emr://",
            "AWS_ENDPOINT_URL": aws_url,
        }
        home = celery_home(tmp_path / "scheduler", settings)
        home.create()
        home.airflow("dags", "reserialize")
        url = stack.enter_context(home.serve(["api-server", "scheduler", "triggerer"]))
        for queue in ("deciding", "working"):
            worker = celery_home(tmp_path / queue, home.settings)
            options = ("--queues", queue, "--celery-hostname", queue, "--concurrency", "2")
            quiet = ("--skip-serve-logs", "--without-mingle", "--without-gossip")
            stack.enter_context(worker.process("worker", "airflow", "celery", "worker", *options, *quiet))
        yield stack.enter_context(closing(Api(home, url))), account


def unpause(api, dag_id):
    api.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": False}).raise_for_status()


def first_run(api, dag_id):
    runs = wait_for(lambda: api.get(f"/api/v2/dags/{dag_id}/dagRuns").json()["dag_runs"])
    return runs[0]["dag_run_id"]


def test_the_examples_keep_no_history_without_a_connection_and_one_with_it(celery, postgres, tmp_path):
    api, account = celery

    unpause(api, "pipeline")
    storeless = first_run(api, "pipeline")
    assert api.final_state("pipeline", storeless) == "success"
    size = f"/api/v2/dags/pipeline/dagRuns/{storeless}/taskInstances/size"
    decision = api.get(f"{size}/xcomEntries/return_value").json()["value"]
    assert decision["phase"] == Phase.FALLBACK
    assert "may not share a disk: add a connection vanir_default" in decision["reason"]

    store = postgres.new_database()
    connection = {"connection_id": "vanir_default", "conn_type": "vanir", "host": store}
    api.post("/api/v2/connections", json=connection).raise_for_status()
    scheduled = ("emr_one_task", "emr_two_tasks", "page_rank", "recurring_etl")
    for dag_id in (*scheduled, "page_rank_benchmark"):
        unpause(api, dag_id)
    triggered = [("page_rank_benchmark", "once"), ("pipeline", "stored")]
    for run in triggered:
        api.trigger(*run)
    for run in [*triggered, *((dag_id, first_run(api, dag_id)) for dag_id in scheduled)]:
        assert api.final_state(*run) == "success", run

    advisor = Advisor(store)
    for job in ("emr_one_task.sessions", "emr_two_tasks.size", "pipeline.size", "recurring_etl.etl"):
        assert [(run.phase, run.succeeded) for run in advisor.runs(job)] == [(Phase.BASELINE, True)], job
    assert {run.run_id for run in advisor.runs("page-rank") if not run.decision.measurement_only} == {
        first_run(api, "page_rank")
    }
    assert (len(account.clusters), account.live) == (2, [])
    for queue, task_id in (("deciding", "size"), ("working", "report")):
        assert len(list((tmp_path / queue).glob(f"logs/*/*/task_id={task_id}"))) == 3
    assert not list(tmp_path.rglob("vanir.db*"))
