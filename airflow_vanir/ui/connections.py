"""Finds the stores of this Airflow."""

from functools import partial

from airflow.models import Connection, Variable
from airflow.utils.session import create_session
from sqlalchemy import inspect, select
from sqlalchemy.exc import SQLAlchemyError

from airflow_vanir.advisor import Advisor
from airflow_vanir.core.errors import StoreError
from airflow_vanir.hooks import VanirHook, embedded, lookup
from airflow_vanir.hooks.vanir import DEFAULT_CONN_ID
from airflow_vanir.ui.stores import Stores


def airflow_stores() -> Stores:
    return Stores.behind({name: partial(_open, name) for name in _connections()})


def _open(name: str) -> Advisor:
    if name != DEFAULT_CONN_ID and lookup.connection(name) is None:
        raise StoreError(
            "tasks have used this connection, but it isn't set here; add it or, if it was retired, run "
            f"`airflow variables delete {embedded.USED}{name}`"
        )
    return VanirHook(name).get_conn()


def _connections() -> list[str]:
    """Those in Airflow's database and, as a secrets backend can't be listed, those that tasks have noted."""
    try:
        with create_session() as session:
            if not inspect(session.connection()).has_table(Variable.__tablename__):  # before its first start
                return [DEFAULT_CONN_ID]
            ours = select(Connection.conn_id).where(Connection.conn_type == VanirHook.conn_type)
            names = set(session.scalars(ours))
            noted = list(session.scalars(select(Variable.key).where(Variable.key.like("vanir%"))))
    except SQLAlchemyError as error:
        raise StoreError(
            f"Airflow's database, which lists the connections, can't be read ({type(error).__name__}): "
            "check it or, on the command line, give --store"
        ) from None
    names |= {key.removeprefix(embedded.USED) for key in noted if key.startswith(embedded.USED)}
    others = sorted(names - {DEFAULT_CONN_ID})
    in_use = not others or embedded.VARIABLE in noted or lookup.connection(DEFAULT_CONN_ID)
    return [DEFAULT_CONN_ID, *others] if in_use else others
