"""A real Airflow for the tests in this folder.

The folder has no ``__init__.py``: with one, pytest would import it as ``airflow``.
"""

import asyncio
import atexit
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import pytest

from airflow_vanir import Nodes, Phase
from airflow_vanir.demo.home import AirflowHome, is_setting
from airflow_vanir.strategies.base import Proposal
from tests.airflow.harness import InProcess
from tests.postgres import postgres  # noqa: F401

# Airflow reads its settings once, on import, and test modules import it while they are collected.
assert "airflow.settings" not in sys.modules, "Airflow was imported before its test home was set"
HOME = AirflowHome(
    Path(tempfile.mkdtemp(prefix="vanir-airflow-")),
    {"AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0"},  # tests give different DAGs the same id
)
atexit.register(shutil.rmtree, HOME.path, ignore_errors=True)
for name in list(filter(is_setting, os.environ)):
    del os.environ[name]
os.environ |= HOME.settings


@pytest.fixture(scope="session")
def blank_database():
    """A copy of Airflow's database, just migrated."""
    from airflow.sdk.execution_time import supervisor

    # Airflow 3.1 would build this anew for each task, which takes a second.
    if not hasattr(supervisor.in_process_api_server, "cache_info"):
        supervisor.in_process_api_server = cache(supervisor.in_process_api_server)
    HOME.create()
    yield shutil.copy(HOME.path / "airflow.db", HOME.path / "blank.db")
    # Left to Airflow's exit handler, closing this engine prints a traceback.
    if engine := getattr(sys.modules.get("airflow.settings"), "async_engine", None):
        asyncio.run(engine.dispose())


@pytest.fixture
def airflow(blank_database, monkeypatch):
    """Runs DAGs in this process. Each test starts with no runs, no history and no vanir connection."""
    harness = InProcess(HOME, monkeypatch)
    harness.reset()
    return harness


@pytest.fixture(scope="session")
def new_home(blank_database, tmp_path_factory):
    """Makes a separate, migrated home with the given settings, for ``with home.serve() as url``."""

    def make(**settings):
        home = AirflowHome(tmp_path_factory.mktemp("airflow"), settings)
        home.dags.mkdir()
        shutil.copy(blank_database, home.path / "airflow.db")
        return home

    return make


@pytest.fixture
def always_trying(monkeypatch):
    """In place of the strategies, whose choices have their own tests: a new cluster whenever one may be."""

    def propose(_, context):
        if context.hold:
            return Proposal(context.job.baseline, Phase.BEST, "It is the best.")
        return Proposal({"spark": Nodes("m5.2xlarge", 11 - context.trials)}, Phase.TRIAL, "It is new.")

    monkeypatch.setattr("airflow_vanir.strategies.propose", propose)


@pytest.fixture
def task_log(monkeypatch):
    """A function that gives all that our operators have logged so far, before Airflow masks any of it."""
    log = Mock()
    monkeypatch.setattr("airflow_vanir.operators.base.VanirOperator.log", log)
    return lambda: "\n".join(call.args[0] % call.args[1:] for call in log.method_calls)


@pytest.fixture
def account(airflow):
    """An AWS account whose clusters run a simulated job."""
    from tests.airflow.emr_dags import scaling_job
    from tests.fake_aws import fake_account

    airflow.connect("aws_default", "aws")
    airflow.connect("emr_default", "emr")
    with fake_account() as fake:
        fake.job = scaling_job
        yield fake


@pytest.fixture
def one_emr_trial(monkeypatch):
    from tests.airflow.emr_dags import try_once

    monkeypatch.setattr("airflow_vanir.strategies.propose", try_once)
