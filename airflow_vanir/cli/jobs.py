"""``vanir jobs``, ``show`` and ``explain``: the pages, in a terminal."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from airflow_vanir.cli.app import JobArgument, JsonOption, StoreOption, app, open_stores
from airflow_vanir.core import checks
from airflow_vanir.core.errors import SettingError


class Order(StrEnum):
    ATTENTION = "attention"
    NAME = "name"
    SAVING = "saving"
    MISSES = "misses"


@app.command()
def jobs(
    match: Annotated[str, typer.Argument(help="Only the jobs with this in their name.")] = "",
    state: Annotated[
        str | None, typer.Option(help="Only trouble, learning, settled, pinned or paused.")
    ] = None,
    sort: Annotated[
        Order, typer.Option(help="'attention' puts the jobs in trouble first.")
    ] = Order.ATTENTION,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List every job, with its state and its saving."""
    from airflow_vanir.ledger import State
    from airflow_vanir.ui import terminal
    from airflow_vanir.ui.views import Reader

    states = [checks.one_of("--state", state, State)] if state else list(State)
    overview = Reader(open_stores(store)).overview()
    found = overview.jobs
    names = [name for name in found if match.lower() in name.lower() and found[name].state in states]
    if sort is Order.NAME:
        names.sort()
    elif sort is not Order.ATTENTION:
        names.sort(
            key=lambda n: found[n].saved_usd if sort is Order.SAVING else found[n].misses.count, reverse=True
        )
    if as_json:
        terminal.print_json([terminal.summary_json(name, found[name]) for name in names])
    elif names:
        terminal.print_overview(replace(overview, jobs={name: found[name] for name in names}))
    elif found:
        terminal.say("No job matches.")
    else:
        terminal.say(
            "No jobs yet: one appears at its first run. If you expected some, check --store or AIRFLOW_HOME."
        )
        terminal.say("To see Vanir at work with no cluster, run `vanir demo`.")
    overview.stores.require_all()


@app.command()
def show(
    name: JobArgument,
    runs: Annotated[
        int | None, typer.Option(min=1, help="How many runs: by default 15, or all as JSON.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one job: its cluster, saving and history."""
    from airflow_vanir.ui import terminal
    from airflow_vanir.ui.views import Reader

    job = Reader(open_stores(store)).job(name)
    if as_json:
        terminal.print_json(terminal.job_json(job, job.rows[-(runs or 0) :]))
    else:
        terminal.print_job(job, job.rows[-(runs or 15) :])


@app.command()
def explain(
    name: JobArgument,
    run: Annotated[
        str | None, typer.Argument(help="A run id, or a number from `vanir show`. By default, the latest.")
    ] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="By default, the run's last.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a run got its cluster."""
    from airflow_vanir.ui import terminal
    from airflow_vanir.ui.views import Reader

    job = Reader(open_stores(store)).job(name)
    run = run or job.latest.decision.run_id
    rows = [row for row in job.rows if row.decision.run_id == run]
    rows = rows or [row for row in job.rows if str(row.number) == run.removeprefix("#")]
    if not rows:
        raise SettingError.of("run", run, f"the job has no such run; `vanir show {name}` lists them")
    if not (tries := [row for row in rows if attempt in (None, row.decision.attempt)]):
        raise SettingError.of("--attempt", attempt, f"the run's last attempt was {rows[-1].decision.attempt}")
    if as_json:
        terminal.print_json(terminal.row_json(tries[-1]))
    else:
        terminal.print_decision(job, tries[-1])
