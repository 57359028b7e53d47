"""The store of a deployment with no connection: one SQLite file, used only where all tasks see the same one.

An executor's name does not settle that. A Kubernetes worker pod says LocalExecutor, a container loses its
disk, and Airflow tells a task that a connection does not exist when a secrets backend is merely down. So an
Airflow Variable says where the history is: in the connection's store, or in the file with a certain id.
"""

import logging
import re
from pathlib import Path
from uuid import uuid4

from airflow.sdk import Variable

from airflow_vanir.core.errors import StoreError
from airflow_vanir.hooks import lookup
from airflow_vanir.store import Store, open_store

log = logging.getLogger(__name__)

VARIABLE = "vanir_store"
USED = "vanir_store."  # and the id of any other connection that a task has used, so that the pages find it
IN_CONNECTION = "connection"
WAIT_SECONDS = 15
_ID_JOURNAL = "#id"  # no job can have this name
_SET_ONE = (
    "add a connection vanir_default that names a shared store, for example with `airflow connections add "
    "vanir_default --conn-uri vanir://USER:PASSWORD@HOST/DATABASE` for PostgreSQL"
)


def airflow_home() -> Path:
    from airflow.configuration import AIRFLOW_HOME

    return Path(AIRFLOW_HOME).absolute()


def embedded_store() -> Store:
    """Raises ``StoreError`` where using the file could split or lose the history."""
    from airflow.configuration import conf

    from airflow_vanir.advisor.bounded import within

    executors = conf.get("core", "executor")
    if not all(name.strip().endswith("LocalExecutor") for name in re.split("[,;]", executors)):
        raise StoreError(f"no store is set, and the workers of {executors} may not share a disk: {_SET_ONE}")
    path = airflow_home() / "vanir.db"
    store = open_store(_url(path))
    expected = lookup.variable(VARIABLE)
    if expected == IN_CONNECTION:
        raise StoreError(
            "the connection vanir_default, which holds the history, was not found: restore it or, to use "
            f"{path} from now on, run `airflow variables delete {VARIABLE}`"
        )
    late = StoreError(f"{path} did not answer within {WAIT_SECONDS} s")
    if expected is None:
        if lookup.supervised():
            _remember(VARIABLE, within(WAIT_SECONDS, lambda: _claim(store), late))
    elif within(WAIT_SECONDS, lambda: path.exists() and store.read(_ID_JOURNAL), late) != [expected]:
        raise StoreError(
            f"{path} is missing or is not the file that earlier tasks used, as happens when workers don't "
            f"share a lasting disk: {_SET_ONE}; or, if the file was deleted on purpose, start afresh with "
            f"`airflow variables delete {VARIABLE}`"
        )
    return store


def note_connection(key: str) -> None:
    """Records in this Variable that a connection holds history. Trouble here doesn't keep it from use."""
    try:
        if lookup.supervised() and (before := lookup.variable(key)) != IN_CONNECTION:
            _remember(key, IN_CONNECTION)
            if before:
                log.warning("History now goes to vanir_default. Earlier runs stay in AIRFLOW_HOME/vanir.db.")
    except Exception:
        log.warning("Could not set the Airflow Variable %s.", key, exc_info=True)


def _url(path: Path) -> str:
    from sqlalchemy.engine import URL

    return URL.create("sqlite", database=str(path)).render_as_string()


def _claim(store: Store) -> str:
    """Of two first tasks only one can append, so both end up with the same id."""
    store.append(_ID_JOURNAL, 0, [uuid4().hex])
    return store.read(_ID_JOURNAL)[0]


def _remember(key: str, where: str) -> None:
    try:
        Variable.set(key, where, description="Where Vanir keeps its history. Set by Vanir.")
    except Exception:
        if lookup.variable(key) != where:  # else another first task got in just before
            raise
