"""The names that Airflow 3.2 moved into its SDK.

The common-compat provider has them only from 1.12, which Airflow's own pins rule out before 3.1.7.
"""

from typing import TYPE_CHECKING

from airflow import __version__

if TYPE_CHECKING or not __version__.startswith("3.1."):
    from airflow.sdk.configuration import conf
    from airflow.sdk.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from airflow.sdk.observability.stats import Stats
    from airflow.sdk.plugins_manager import AirflowPlugin
else:
    from airflow.configuration import conf
    from airflow.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from airflow.plugins_manager import AirflowPlugin
    from airflow.stats import Stats

__all__ = [
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowPlugin",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "Stats",
    "conf",
]
