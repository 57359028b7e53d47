"""What Airflow loads to show Vanir's pages. Every Airflow process imports it, so it stays light."""

from typing import Any
from urllib.parse import quote

from airflow_vanir.compat import AirflowPlugin
from airflow_vanir.ui.links import PREFIX, airflow_root

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="5" '
    'fill="#017cee"/><path d="M5 8l4 5 3-2 7 6M19 12v5h-5" fill="none" stroke="#fff" stroke-width="2" '
    'stroke-linecap="round" stroke-linejoin="round"/></svg>'
)


async def pages(scope: Any, receive: Any, send: Any) -> None:
    """An ASGI app that loads the real one when it is first asked for a page."""
    from airflow_vanir.ui.app import app

    await app(scope, receive, send)


def _view(destination: str, url_route: str, path: str) -> Any:
    return {
        "name": "Vanir",
        "destination": destination,
        "url_route": url_route,
        "href": f"{airflow_root()}{PREFIX}{path}",
        "icon": f"data:image/svg+xml,{quote(_ICON)}",
    }


class VanirPlugin(AirflowPlugin):
    name = "vanir"
    fastapi_apps = [{"name": "Vanir", "app": pages, "url_prefix": PREFIX}]  # noqa: RUF012
    external_views = [_view("nav", "vanir", "/"), _view("dag", "vanir-dag", "/dags/{DAG_ID}")]  # noqa: RUF012
