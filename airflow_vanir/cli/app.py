"""The ``vanir`` command, and the options that its subcommands share."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir import __version__
from airflow_vanir.core.errors import SettingError

if TYPE_CHECKING:
    from airflow_vanir.advisor import Advisor
    from airflow_vanir.ui.stores import Stores

# Help is plain text because loading Rich takes longer than all the rest.
app = typer.Typer(
    help="Right-size the cluster of a recurring job.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
import_app = typer.Typer(help="Seed a job's history from past runs.", no_args_is_help=True)
app.add_typer(import_app, name="import")

LOG_HELP = "A Spark event log, a .jhist file or a stage table: a file, folder or zip, here or at s3://."
JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="The job's name, as `vanir jobs` lists it.")]
WorkloadOption = Annotated[
    str | None, typer.Option(help="The job to take, where the logs or the table hold several.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="VANIR_STORE",
        help="A store's URL, or an Airflow connection's id. By default, all that Airflow uses.",
    ),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def open_stores(store: str | None) -> "Stores":
    """For a command on jobs that exist. A mistyped path is an error, and not a new, empty store."""
    from airflow_vanir.readers.sources import local_path
    from airflow_vanir.ui.stores import Stores

    if not store:
        from airflow_vanir.ui.connections import airflow_stores

        return airflow_stores()
    file = re.fullmatch(r"sqlite:///([^?%]+)", store)
    if file and not local_path(file[1]).exists():
        raise SettingError.of("--store", store, "there is no such file; an absolute path takes four slashes")
    return Stores.of(open_advisor(store))


def open_advisor(store: str | None, job: str | None = None) -> "Advisor":
    """The store that is named, or else the one that holds ``job``, or else Airflow's default."""
    from airflow_vanir.advisor import Advisor

    if store and not re.fullmatch(r"[\w.-]+", store):
        return Advisor(store)
    from airflow_vanir.hooks import VanirHook, lookup

    if store and store != VanirHook.default_conn_name and lookup.connection(store) is None:
        way_out = "Airflow has no such connection; give one's id, or a URL such as sqlite:///vanir.db"
        raise SettingError.of("--store", store, way_out)
    if job and not store and (holder := open_stores(None).holding(job)):
        return holder
    return VanirHook(store or VanirHook.default_conn_name).get_conn()
