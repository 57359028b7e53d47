"""``vanir export`` and ``report``: the ledger and the pages, as files."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from airflow_vanir.cli.app import JsonOption, StoreOption, app, open_stores
from airflow_vanir.cli.arguments import check_writable
from airflow_vanir.core import checks
from airflow_vanir.core.errors import SettingError

OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".parquet", ".gz", ".zip")

Jobs = Annotated[list[str] | None, typer.Argument(metavar="JOB", help="By default, every job.")]


@app.command()
def export(
    names: Jobs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="A file to write.")
    ] = None,
    kind: Annotated[str | None, typer.Option("--format", help="csv, or json as for a .json file.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the savings ledger as CSV or JSON."""
    from airflow_vanir.ui import export, terminal
    from airflow_vanir.ui.bulk import BulkReader

    if output:
        check_writable("--output", output)
        if output.suffix.lower() in OTHER_FORMATS:
            raise SettingError.of(
                "--output", str(output), "Vanir writes CSV or JSON; name a .csv or .json file"
            )
    wants_json = as_json or (output and output.suffix.lower() == ".json")
    chosen = checks.one_of("--format", kind or ("json" if wants_json else "csv"), export.Format)
    reader = BulkReader(partial(open_stores, store))
    with export.export(reader, list(dict.fromkeys(names or reader.every_job())), chosen) as content:
        if output:
            with output.open("wb") as file:
                shutil.copyfileobj(content, file)
            terminal.say(f"Wrote {output}.")
        else:
            shutil.copyfileobj(content, sys.stdout.buffer)


@app.command()
def report(
    names: Jobs = None,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")] = Path(
        "vanir-report.html"
    ),
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the pages as one self-contained HTML file."""
    from airflow_vanir.ui import terminal, words
    from airflow_vanir.ui.bulk import BulkReader
    from airflow_vanir.ui.report import write_report

    check_writable("--output", output)
    overview = write_report(BulkReader(partial(open_stores, store)), output, names or ())
    if as_json:
        terminal.print_json({"path": str(output.absolute()), "jobs": list(overview.jobs)})
    else:
        terminal.say(f"Wrote {output}, with {words.counted(len(overview.jobs), 'job')}.")
