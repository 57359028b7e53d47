"""A store in SQLite or PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from os.path import expanduser
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, IntegrityError, SQLAlchemyError
from sqlalchemy.pool import NullPool
from sqlalchemy.schema import CreateTable

from airflow_vanir.core.errors import SettingError, StoreError
from airflow_vanir.store.base import FORMAT_KEY, check_format

WAIT_SECONDS = 30  # for SQLite's file lock, or for PostgreSQL to accept a connection
_SCHEMA_LOCK = int.from_bytes(b"vanir")

_SCHEMA = sa.MetaData()
_ENTRIES = sa.Table(
    "vanir_entries",
    _SCHEMA,
    sa.Column("journal", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.Text, nullable=False),
)
_SUMMARIES, _DOCUMENTS = (
    sa.Table(
        name, _SCHEMA, sa.Column("key", sa.Text, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    for name in ("vanir_summaries", "vanir_documents")
)


class SqlStore:
    """The primary key on (journal, position) lets only one of two racing writers in."""

    def __init__(self, url: str) -> None:
        self._url = _parse(url)

    def read(self, journal: str, start: int = 0) -> list[str]:
        query = sa.select(_ENTRIES.c.body).where(_ENTRIES.c.journal == journal, _ENTRIES.c.position >= start)
        with self._transaction() as db:
            return list(db.execute(query.order_by(_ENTRIES.c.position)).scalars())

    def append(self, journal: str, start: int, entries: Sequence[str], summary: str | None = None) -> bool:
        rows = [{"journal": journal, "position": i, "body": body} for i, body in enumerate(entries, start)]
        before = sa.select(_ENTRIES.c.position).filter_by(journal=journal, position=start - 1)
        with self._errors():
            try:
                with self._begin() as db:
                    if start and db.execute(before).first() is None:  # the store was replaced
                        return False
                    db.execute(_ENTRIES.insert(), rows)
                    if summary is not None:
                        _upsert(db, _SUMMARIES, journal, summary)
            except IntegrityError:
                return False
        return True

    def summaries(self) -> dict[str, str]:
        with self._transaction() as db:
            return {row.key: row.body for row in db.execute(sa.select(_SUMMARIES))}

    def get(self, key: str) -> str | None:
        with self._transaction() as db:
            return _document(db, key)

    def put(self, key: str, document: str) -> None:
        with self._transaction() as db:
            _upsert(db, _DOCUMENTS, key, document)

    @cached_property
    def _engine(self) -> Engine:
        wait = "timeout" if self._url.get_backend_name() == "sqlite" else "connect_timeout"
        url = self._url.update_query_dict({wait: str(WAIT_SECONDS), **self._url.query})
        # With no pool, nothing is shared across Airflow's forks or goes stale while a job runs.
        return sa.create_engine(url, poolclass=NullPool, hide_parameters=True)

    @contextmanager
    def _begin(self) -> Iterator[Connection]:
        """Looks for the tables each time, since the database may have been replaced with an empty one."""
        with self._engine.begin() as db:
            missing = _SCHEMA.tables.keys() - set(sa.inspect(db).get_table_names())
            if _DOCUMENTS.name not in missing:
                check_format(_document(db, FORMAT_KEY))
            if missing:
                if db.dialect.name == "postgresql":  # its IF NOT EXISTS is not safe against a racing CREATE
                    db.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
                for name in sorted(missing):
                    db.execute(CreateTable(_SCHEMA.tables[name], if_not_exists=True))
            yield db

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._errors(), self._begin() as db:
            yield db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        shown = _shown(self._url)
        try:
            yield
        except ImportError as error:
            raise StoreError(f"{shown} needs a driver ({error}): install airflow-vanir[postgres]") from None
        except (SQLAlchemyError, ValueError, TypeError) as error:  # the last two from a URL's options
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreError(f"the store at {shown} failed: {cause}") from None


def _shown(url: URL) -> str:
    database = url.database and url.database.encode(errors="replace").decode()  # a path need not be UTF-8
    return url.set(database=database, query={}).render_as_string(hide_password=True)


def _document(db: Connection, key: str) -> str | None:
    return db.execute(sa.select(_DOCUMENTS.c.body).where(_DOCUMENTS.c.key == key)).scalar()


def _upsert(db: Connection, table: sa.Table, key: str, body: str) -> None:
    insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(table).values(key=key, body=body)
    db.execute(insert.on_conflict_do_update(index_elements=["key"], set_={"body": body}))


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # What follows a bare '@' in a password would be taken for the host and the database, and be shown.
    if url is None or (url.password is not None and text.split(":", 2)[2].count("@") > 1):
        shown = f"{text.partition('://')[0]}://…"
        raise SettingError.of(
            "store", shown, "it is not a valid URL; percent-encode '@' and '/' in a password"
        )
    if url.get_backend_name() == "sqlite":
        if url.host or url.database in (None, "", ":memory:"):
            raise SettingError.of(
                "store", _shown(url), "name a file, as in sqlite:///vanir.db, or use memory://NAME"
            )
        return url.set(database=str(Path(expanduser(f"{url.database}")).absolute()))  # noqa: PTH111 - Path's raises
    if "+" in url.drivername:
        return url
    # SQLAlchemy's default driver depends on its version, and 1.4 knows only psycopg2.
    modern = find_spec("psycopg") and find_spec("sqlalchemy.dialects.postgresql.psycopg")
    return url.set(drivername="postgresql+psycopg" if modern else "postgresql+psycopg2")
