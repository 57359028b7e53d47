"""Airflow's connections and variables, from inside a task or outside any."""

import sys
from typing import Any

from airflow.sdk import BaseHook, Variable

from airflow_vanir.compat import AirflowNotFoundException
from airflow_vanir.core.errors import StoreError


def supervised() -> bool:
    """Whether this is a task or a trigger, which reach Airflow through its API and never its database."""
    runner = sys.modules.get("airflow.sdk.execution_time.task_runner")
    return getattr(runner, "SUPERVISOR_COMMS", None) is not None


def connection(conn_id: str) -> Any | None:
    """None if Airflow has no such connection."""
    try:
        return BaseHook.get_connection(conn_id) if supervised() else _from_backends("get_connection", conn_id)
    except AirflowNotFoundException:
        return None
    except Exception as error:
        # The error's text may quote the connection.
        raise StoreError(
            f"the connection {conn_id!r} could not be looked up ({type(error).__name__}): "
            "check it, and Airflow's database and secrets backend"
        ) from None


def variable(key: str) -> str | None:
    value: str | None = Variable.get(key, None) if supervised() else _from_backends("get_variable", key)
    return value


def _from_backends(method: str, key: str) -> Any | None:
    """Outside a task the SDK may leave out Airflow's database, and takes any failure for "not found"."""
    from airflow.configuration import ensure_secrets_loaded
    from sqlalchemy.exc import OperationalError

    for backend in ensure_secrets_loaded():
        try:
            if (found := getattr(backend, method)(key)) is not None:
                return found
        except OperationalError as error:
            if "no such table" not in str(error.orig):  # Airflow's SQLite file, before its first start
                raise
    return None
