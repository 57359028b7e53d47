"""The whole way, through a real scheduler, triggerer and API server."""

from contextlib import closing

from airflow_vanir import Advisor, Outcome, Phase
from tests.airflow.harness import Api
from tests.support import wait_for

DAGS = '''
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_vanir import Job, Nodes, Phase, strategies
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator
from airflow_vanir.sensors import VanirConfigSensor
from airflow_vanir.strategies.base import Proposal

JOB = Job("job", {"spark": Nodes("m5.2xlarge", 12)}, deadline=timedelta(hours=1))
# Whenever it may, it tries the same new cluster.
strategies.propose = lambda _, context: (
    Proposal(JOB.baseline, Phase.BEST, "") if context.hold
    else Proposal({"spark": Nodes("m5.2xlarge", 6)}, Phase.TRIAL, "")
)


@task
def work(run_id):
    """The run named "slow" holds its trial open until the test lets it fail."""
    while run_id == "slow":
        assert not Path(__file__).with_name("release").exists()
        time.sleep(0.2)


with DAG("nightly"):
    size = VanirOptimizeOperator(task_id="size", job=JOB)
    size >> work() >> VanirReportOperator(task_id="report", decision=size.output)

with DAG("waiting"):
    VanirConfigSensor(task_id="ready", job_name="job", deferrable=True, poke_interval=1)
'''

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin
from fastapi import FastAPI

from airflow_vanir.hooks import VanirHook

app = FastAPI()
app.get("/jobs")(lambda: list(VanirHook().get_conn().summaries()))


class Plugin(AirflowPlugin):
    name = "probe"
    fastapi_apps = [{"app": app, "url_prefix": "/probe", "name": "probe"}]
"""


def test_a_sensor_overlapping_runs_and_a_failed_trial(new_home):
    home = new_home()
    (home.dags / "dags.py").write_text(DAGS)
    (home.path / "plugins").mkdir()
    (home.path / "plugins" / "probe.py").write_text(PLUGIN)
    home.airflow("dags", "reserialize")
    advisor = Advisor(home.store_url)

    with home.serve(["api-server", "scheduler", "triggerer"]) as url, closing(Api(home, url)) as api:

        def state(dag_id, run_id, task_id):
            return api.get(f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}").json()["state"]

        api.trigger("waiting", "wait")
        wait_for(lambda: state("waiting", "wait", "ready") == "deferred")
        api.trigger("nightly", "first")
        assert api.final_state("nightly", "first") == "success"
        assert api.final_state("waiting", "wait") == "success"

        api.trigger("nightly", "slow")
        wait_for(lambda: state("nightly", "slow", "size") == "success")
        api.trigger("nightly", "overlapping")
        assert api.final_state("nightly", "overlapping") == "success"
        (home.dags / "release").touch()
        assert api.final_state("nightly", "slow") == "failed"
        assert api.get("/probe/jobs").json() == ["job"]

    assert [(run.run_id, run.phase, run.outcome) for run in advisor.runs("job")] == [
        ("first", Phase.BASELINE, Outcome.SUCCEEDED),
        ("overlapping", Phase.BEST, Outcome.SUCCEEDED),
        ("slow", Phase.TRIAL, Outcome.FAILED),
    ]
    assert "could not read the store" not in "".join(log.read_text() for log in home.path.rglob("*.log"))
