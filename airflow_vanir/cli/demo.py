"""``vanir demo``."""

import signal
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir.cli.app import JsonOption, app
from airflow_vanir.cli.arguments import check_writable

if TYPE_CHECKING:
    from airflow_vanir.demo.nights import Scenario

NIGHTS = 30
SPARK_NIGHTS = 4
MAX_NIGHTS = 1000


@app.command()
def demo(
    nights: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_NIGHTS, help=f"How many to run: {NIGHTS}, or {SPARK_NIGHTS} with --spark."
        ),
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay this table of measured runs.")
    ] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Which of the table's workloads, or of the simulated ones."),
    ] = None,
    spark: Annotated[
        bool,
        typer.Option("--spark", help="Run real Spark here, with HDFS if HADOOP_HOME is set. Needs Java."),
    ] = False,
    report: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="Where to write the HTML report.")
    ] = Path("vanir-demo.html"),
    ui: Annotated[
        bool, typer.Option("--ui", help="Then leave Airflow running on loopback, until Ctrl-C.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Watch a nightly job get cheaper, in a real Airflow that is thrown away afterwards."""
    from airflow_vanir.advisor import Advisor
    from airflow_vanir.demo import ending
    from airflow_vanir.demo import spark as real_spark
    from airflow_vanir.demo.home import AirflowHome
    from airflow_vanir.demo.nights import run_nights
    from airflow_vanir.demo.printing import Printer
    from airflow_vanir.ui import terminal
    from airflow_vanir.ui.views import Reader

    if spark and (runs or workload):
        raise typer.BadParameter("it runs its own job; leave out --runs and --workload", param_hint="--spark")
    check_writable("--report", report)
    for stop in (signal.SIGTERM, signal.SIGHUP):  # clean up as after Ctrl-C
        signal.signal(stop, signal.default_int_handler)
    data = sys.stdout
    with redirect_stdout(sys.stderr if as_json else data), TemporaryDirectory(prefix="vanir-demo-") as folder:
        scenario = real_spark.scenario(typer.echo) if spark else _scenario(runs, workload)
        printer = Printer(scenario.job)
        printer.introduce(scenario.about)
        home = AirflowHome(Path(folder))
        home.create()
        finished = []
        with closing(run_nights(home, scenario, nights or (SPARK_NIGHTS if spark else NIGHTS))) as running:
            for night in running:
                printer.night(night)
                finished.append(night)
        job = Reader(Advisor(home.store_url)).job(f"{scenario.job.name}")
        printer.total(finished, job.summary)
        ending.leave_report(home, report)
        if as_json:
            with redirect_stdout(data):
                terminal.print_json(terminal.job_json(job, job.rows))
        if ui:
            ending.serve_until_interrupted(home)


def _scenario(runs: Path | None, workload: str | None) -> "Scenario":
    from airflow_vanir.demo import scenarios
    from airflow_vanir.demo.nights import Scenario

    if runs:
        from airflow_vanir.platforms.replay_table import ASSUMED_TYPE, is_unpriced

        about = f"{workload or 'A job'}, replayed from the measured runs in {runs.name}."
        if is_unpriced(runs):
            about += f" It names no type or price, so its nodes are priced as {ASSUMED_TYPE}."
        return Scenario(about, scenarios.replayed, (str(runs.absolute()), workload))
    workload = workload or "etl"
    return Scenario(f"A simulated nightly job ({workload}).", scenarios.simulated, (workload,))
