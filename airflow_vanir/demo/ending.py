"""How the demo ends: with the report and, if asked, with Airflow's own UI."""

import time
from contextlib import suppress
from pathlib import Path

from airflow_vanir.advisor import Advisor
from airflow_vanir.demo.home import AirflowHome
from airflow_vanir.ui.report import write_report
from airflow_vanir.ui.terminal import say


def leave_report(home: AirflowHome, report: Path) -> None:
    write_report(Advisor(home.store_url), report)
    say(f"Charts, and the reason for each choice: {report.absolute().as_uri()}")


def serve_until_interrupted(home: AirflowHome) -> None:
    say("\nStarting Airflow's UI…")
    with home.serve() as url, suppress(KeyboardInterrupt):
        say(f"Open {url}/plugin/vanir and log in as admin, with the password {home.admin_password}", "bold")
        say("Trigger the DAG vanir_demo for another night. Ctrl-C stops Airflow and throws it away.")
        while True:
            time.sleep(1)
