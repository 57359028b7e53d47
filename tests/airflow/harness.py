"""Drives a real Airflow: in this process with ``dag.test()``, or over its REST API."""

import json
import runpy
import time
from argparse import Namespace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import httpx

from airflow_vanir import Advisor
from tests.support import wait_for

EXAMPLES = Path(__file__).parents[2] / "dags_examples"
FIRST_NIGHT = datetime(2026, 1, 1, tzinfo=UTC)

# dag.test() runs only what it finds in the DAGs folder, so a file there hands it the DAG under test.
under_test = []
BRIDGE = "from tests.airflow.harness import under_test\ndag = under_test[0]\n"


def example(name, dag_id=None):
    """A fresh copy of a DAG in dags_examples/."""
    from airflow.sdk import DAG

    found = runpy.run_path(str(EXAMPLES / f"{name}.py")).values()
    return next(dag for dag in found if isinstance(dag, DAG) and dag_id in (None, dag.dag_id))


class Night:
    """A finished DAG run. ``states`` is by task id, or by (task id, map index) for a mapped task."""

    def __init__(self, run):
        self.dag_id, self.run_id, self.state, self.date = run.dag_id, run.run_id, run.state, run.logical_date
        self.states = {
            ti.task_id if ti.map_index < 0 else (ti.task_id, ti.map_index): ti.state
            for ti in run.get_task_instances()
        }

    def xcom(self, task_id, key="return_value", map_index=-1):
        from airflow.models.xcom import XComModel
        from airflow.utils.session import create_session

        query = XComModel.get_many(
            run_id=self.run_id, key=key, task_ids=task_id, dag_ids=self.dag_id, map_indexes=map_index
        )
        with create_session() as session:
            row = session.scalars(query).first()
            return row and row.value


class InProcess:
    def __init__(self, home, monkeypatch):
        self.home, self._monkeypatch, self._nights = home, monkeypatch, 0

    @property
    def advisor(self):
        """On the embedded store."""
        return Advisor(self.home.store_url)

    def reset(self):
        from airflow.models import Connection, DagRun, Variable
        from airflow.utils.session import create_session
        from sqlalchemy import delete

        with create_session() as session:
            for table in (DagRun, Variable, Connection):
                session.execute(delete(table))
        (self.home.path / "vanir.db").unlink(missing_ok=True)
        (self.home.dags / "bridge.py").write_text(BRIDGE)

    def connect(self, conn_id="vanir_default", conn_type="vanir", **fields):
        """Sets a connection for this test, as in ``connect(extra={"store_url": …})``."""
        self._monkeypatch.setenv(
            f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps({"conn_type": conn_type, **fields})
        )

    def run(self, dag, **options):
        """Runs the next night of any DAG object, also one that the test itself defines."""
        self._nights += 1
        return self._test(dag, FIRST_NIGHT + timedelta(days=self._nights), **options)

    def clear(self, dag, night, task_ids=None):
        """Clears these tasks of a finished run, or all, as the UI does, and runs them again."""
        from airflow.models import DagRun
        from airflow.models.taskinstance import clear_task_instances
        from airflow.serialization.serialized_objects import SerializedDAG
        from airflow.utils.session import create_session

        time.sleep(1)  # older releases of moto give a cluster's times in whole seconds

        def same_run(*, dag, session, **_):
            run = session.query(DagRun).filter_by(dag_id=night.dag_id, run_id=night.run_id).one()
            run.dag, run.state = dag, "running"
            return run

        with create_session() as session:
            run = session.query(DagRun).filter_by(dag_id=night.dag_id, run_id=night.run_id).one()
            tis = run.get_task_instances(session=session)
            clear_task_instances([ti for ti in tis if ti.task_id in (task_ids or dag.task_ids)], session)
        with (
            patch("airflow.models.dagrun.get_or_create_dagrun", same_run),
            patch.object(SerializedDAG, "clear_dags"),
        ):
            return self._test(dag, night.date)

    def _test(self, dag, date, **options):
        from airflow import __version__
        from airflow.cli.commands.dag_command import dag_reserialize

        under_test[:] = [dag]
        if __version__.startswith("3.1."):  # its dag.test() keeps the first DAG that it saw with this id
            dag_reserialize(Namespace(bundle_name=None))
        return Night(dag.test(logical_date=date, run_after=date, **options))


class Api(httpx.Client):
    """Airflow's REST API, logged in; by default as the simple auth manager's admin."""

    def __init__(self, home, url, username="admin", password=None):
        super().__init__(base_url=url, timeout=60, trust_env=False)
        login = {"username": username, "password": password or home.admin_password}
        token = self.post("/auth/token", json=login).raise_for_status().json()["access_token"]
        self.headers["Authorization"] = f"Bearer {token}"

    def trigger(self, dag_id, run_id):
        wait_for(lambda: self.get(f"/api/v2/dags/{dag_id}").is_success)
        body = {"dag_run_id": run_id, "logical_date": None}
        self.post(f"/api/v2/dags/{dag_id}/dagRuns", json=body).raise_for_status()

    def final_state(self, dag_id, run_id):
        def ended():
            state = self.get(f"/api/v2/dags/{dag_id}/dagRuns/{run_id}").raise_for_status().json()["state"]
            return state in ("success", "failed") and state

        return wait_for(ended)
