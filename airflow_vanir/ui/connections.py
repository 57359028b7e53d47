"""Finds the stores of this Airflow."""

from airflow.models import Connection, Variable
from airflow.utils.session import create_session
from sqlalchemy import inspect, select
from sqlalchemy.exc import SQLAlchemyError

from airflow_vanir.core.errors import StoreError
from airflow_vanir.hooks import VanirHook, embedded, lookup
from airflow_vanir.hooks.vanir import DEFAULT_CONN_ID
from airflow_vanir.ui.stores import Stores

_USED = f"{embedded.VARIABLE}."


def airflow_stores() -> Stores:
    return Stores.behind({name: VanirHook(name).get_conn for name in _connections()})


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
    names |= {key.removeprefix(_USED) for key in noted if key.startswith(_USED)}
    others = sorted(names - {DEFAULT_CONN_ID})
    in_use = not others or embedded.VARIABLE in noted or lookup.connection(DEFAULT_CONN_ID)
    return [DEFAULT_CONN_ID, *others] if in_use else others
