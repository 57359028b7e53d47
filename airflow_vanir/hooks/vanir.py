"""The ``vanir`` connection type."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from airflow.sdk import BaseHook

from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.hooks import embedded, lookup
from airflow_vanir.hooks.aws import DEFAULT_AWS_CONN_ID, AwsAccess

if TYPE_CHECKING:
    from airflow_vanir.advisor import Advisor
    from airflow_vanir.store import Store

DEFAULT_CONN_ID = "vanir_default"
_ADVISOR_EXTRAS = {"seed": int, "timeout_seconds": float}
_LIBPQ_EXTRAS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "options", "target_session_attrs")


class VanirHook(BaseHook):
    """The Advisor behind a connection. It works in a task, in Airflow's web app and on the command line.

    The connection gives a PostgreSQL host, login, password and schema, or any store's URL as the extra
    ``store_url``; for S3, ``aws_conn_id`` names the credentials. If the default connection does not exist,
    the store is ``AIRFLOW_HOME/vanir.db``.
    """

    conn_name_attr = "vanir_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = "vanir"
    hook_name = "Vanir"

    def __init__(self, vanir_conn_id: str = DEFAULT_CONN_ID) -> None:
        super().__init__()
        self.vanir_conn_id = vanir_conn_id

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        from airflow_vanir.provider_info import FIELD_BEHAVIOUR

        return {key.replace("-", "_"): value for key, value in FIELD_BEHAVIOUR.items()}

    def get_conn(self, *, read_once: bool = False) -> "Advisor":
        """Raises a ``VanirError`` if there is no store that is safe to use.

        :param read_once: for one task. A store on S3 then doesn't fetch an object twice.
        """
        from airflow_vanir.advisor import Advisor

        connection = lookup.connection(self.vanir_conn_id)
        if connection is None and self.vanir_conn_id == DEFAULT_CONN_ID:
            return Advisor(embedded.embedded_store())
        if connection is None:
            raise SettingError.of(
                "vanir_conn_id", self.vanir_conn_id, "Airflow has no such connection; add it"
            )
        extras = {key: value for key, value in connection.extra_dejson.items() if value not in (None, "")}
        url = self._store_url(connection, extras)
        advisor = Advisor(
            _s3_store(url, extras, read_once) if url.startswith("s3://") else url, **_advisor_settings(extras)
        )
        default = self.vanir_conn_id == DEFAULT_CONN_ID
        embedded.note_connection(embedded.VARIABLE if default else embedded.USED + self.vanir_conn_id)
        return advisor

    def test_connection(self) -> tuple[bool, str]:
        try:
            return True, f"The store holds {len(self.get_conn().store.summaries())} jobs."
        except VanirError as error:
            return False, str(error)

    def _store_url(self, connection: Any, extras: dict[str, Any]) -> str:
        from airflow.sdk.log import mask_secret
        from sqlalchemy.engine import URL

        host = connection.host or ""
        url = str(extras.get("store_url", host if "://" in host else "")).strip()
        if not url and not host:
            raise SettingError.of(
                "vanir_conn_id", self.vanir_conn_id, "give the connection a PostgreSQL host, or a store_url"
            )
        url = url or URL.create(
            "postgresql",
            connection.login or None,
            connection.password or None,
            host,
            connection.port or None,
            connection.schema or None,
            {key: str(extras[key]) for key in _LIBPQ_EXTRAS if key in extras},
        ).render_as_string(hide_password=False)
        scheme, _, rest = url.partition("://")
        if scheme == "sqlite" and rest.startswith("/") and rest != "/":
            # Tasks, the web app and the command line each have their own working directory.
            return f"sqlite:///{embedded.airflow_home() / Path(rest[1:]).expanduser()}"
        login, _, place = rest.rpartition("@")
        user, _, password = login.partition(":")
        if scheme.startswith("postgres") and not password and connection.password:
            user = user or quote(connection.login or "", safe="")
            password = quote(connection.password, safe="")
            url = f"{scheme}://{user}:{password}@{place}"
        for form in {password, unquote(password)} - {""}:
            mask_secret(form)
        return url


def _s3_store(url: str, extras: dict[str, Any], read_once: bool) -> "Store":
    from airflow_vanir.store.s3 import S3Store

    conn_id = extras.get("aws_conn_id", DEFAULT_AWS_CONN_ID)
    if conn_id != DEFAULT_AWS_CONN_ID and lookup.connection(conn_id) is None:
        raise SettingError.of("aws_conn_id", conn_id, "Airflow has no such connection; add it")
    aws = AwsAccess(conn_id, extras.get("region_name")).open()
    return S3Store(url, lambda: aws.client("s3"), read_once=read_once)


def _advisor_settings(extras: dict[str, Any]) -> dict[str, Any]:
    """A connection given as a URI has only text in its extras."""
    settings = {}
    for key in _ADVISOR_EXTRAS.keys() & extras.keys():
        try:
            settings[key] = _ADVISOR_EXTRAS[key](extras[key])
        except (TypeError, ValueError):
            raise SettingError.of(key, extras[key], "give a number in the connection's extras") from None
    return settings
