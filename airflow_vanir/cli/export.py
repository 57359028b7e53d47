"""``vanir export`` and ``report``: the ledger and the pages, as files."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from airflow_vanir.cli.app import JsonOption, StoreOption, app, open_stores
from airflow_vanir.cli.arguments import check_writable
from airflow_vanir.core import checks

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
    from airflow_vanir.ui.views import Reader

    if output:
        check_writable("--output", output)
    wants_json = as_json or (output and output.suffix.lower() == ".json")
    chosen = checks.one_of("--format", kind or ("json" if wants_json else "csv"), export.Format)
    reader = Reader(open_stores(store))
    jobs = map(reader.job, terminal.progress(list(dict.fromkeys(names or reader.every_job()))))
    with _bulk():
        content = export.export(jobs, chosen).encode()
    if output:
        output.write_bytes(content)
        terminal.say(f"Wrote {output}.")
    else:
        sys.stdout.buffer.write(content)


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
    from airflow_vanir.ui.report import write_report

    check_writable("--output", output)
    with _bulk():
        overview = write_report(open_stores(store), output, names or (), terminal.progress)
    if as_json:
        terminal.print_json({"path": str(output.absolute()), "jobs": list(overview.jobs)})
    else:
        terminal.say(f"Wrote {output}, with {words.counted(len(overview.jobs), 'job')}.")


@contextmanager
def _bulk() -> Iterator[None]:
    """Histories are millions of small objects with no cycles. Searching them for some takes half the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
