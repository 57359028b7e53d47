"""The link from a task to the page of its decision."""

from typing import Any
from urllib.parse import urlencode, urlsplit

from airflow.sdk import BaseOperatorLink

from airflow_vanir.compat import conf

PREFIX = "/vanir"


def airflow_root() -> str:
    """The path that Airflow is served under, with no slash at its end."""
    return str(urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/"))


class VanirDecisionLink(BaseOperatorLink):
    """It names only the task, so it is right whatever the task goes on to do, and needs no I/O."""

    name = "Vanir decision"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        map_index = -1 if ti_key.map_index is None else ti_key.map_index
        query = urlencode({"run_id": ti_key.run_id, "task_id": ti_key.task_id, "map_index": map_index})
        return f"{airflow_root()}{PREFIX}/dags/{ti_key.dag_id}/decision?{query}"
