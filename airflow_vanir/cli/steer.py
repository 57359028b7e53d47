"""``vanir pin``, ``pause``, ``resume`` and ``reset``: orders that need no deploy."""

import getpass
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir.cli.app import JobArgument, JsonOption, StoreOption, app, open_stores
from airflow_vanir.cli.arguments import parse_nodes
from airflow_vanir.core.cluster import Cluster
from airflow_vanir.core.control import Action
from airflow_vanir.core.errors import SettingError

if TYPE_CHECKING:
    from airflow_vanir.ui.stores import Stores
    from airflow_vanir.ui.views import JobView

OneJob = Annotated[str | None, typer.Argument(metavar="JOB", help="The job's name.")]
WhoOption = Annotated[
    str | None, typer.Option("--who", envvar="VANIR_WHO", help="The name to record. By default, your login.")
]


@app.command()
def pin(
    name: JobArgument,
    tiers: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TIER=TYPE:COUNT",
            help="As in spark=m5.xlarge:8. A tier left out stays as it is pinned, or as it last worked.",
        ),
    ] = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Start from the job's baseline instead.")
    ] = False,
    who: WhoOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a job on one cluster until it is resumed."""
    _steer(name, Action.PIN, who, store, as_json, partial(_pinned, tiers or [], baseline))


@app.command()
def pause(
    name: OneJob = None,
    everyone: Annotated[bool, typer.Option("--all", help="Send every job back to its baseline.")] = False,
    who: WhoOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Hold a job on its best known cluster.

    With --all, every job runs on its baseline instead, even if it is pinned.
    """
    _steer(_one_or_all(name, everyone), Action.PAUSE, who, store, as_json)


@app.command()
def resume(
    name: OneJob = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Undo `pause --all`. Each job's own orders stay.")
    ] = False,
    who: WhoOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo a pin or a pause."""
    _steer(_one_or_all(name, everyone), Action.RESUME, who, store, as_json)


@app.command()
def reset(
    name: JobArgument, who: WhoOption = None, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Start learning afresh. The history is kept."""
    _steer(name, Action.RESET, who, store, as_json)


def _one_or_all(name: str | None, everyone: bool) -> str | None:
    if everyone == (name is not None):
        raise SettingError("give either a job's name or --all")
    return name


def _steer(
    name: str | None,
    action: Action,
    who: str | None,
    store: str | None,
    as_json: bool,
    cluster_for: Callable[["JobView"], Cluster | None] = lambda job: None,
) -> None:
    """With no ``name``, the order goes to all jobs."""
    from airflow_vanir.ui import terminal, words
    from airflow_vanir.ui.views import Reader

    if who and not who.isprintable():
        raise SettingError.of("--who", who, "give one line of printable text")
    stores, who = open_stores(store), who or _login()
    job = None if name is None else Reader(stores).job(name)
    control = job.steer(action, who, cluster_for(job)) if job else stores.steer_all(action, who)
    if as_json:
        terminal.print_json({"job": name, **vars(control)})
        return
    scope = name or words.counted(len(stores.jobs()), "job")
    terminal.say(
        f"{scope}: {control.who} {words.order(control, all_jobs=job is None)}, from the next run on."
    )
    for caveat in _job_caveats(job, action) if job else _all_caveats(stores, action):
        terminal.say(caveat, "yellow")
    if stores.troubles:
        terminal.say(f"No job on {', '.join(stores.troubles)} is affected: that store is down.", "yellow")


def _job_caveats(before: "JobView", action: Action) -> Iterator[str]:
    if before.stop:
        yield "Every job is held on its baseline until `vanir resume --all`."
    elif before.history.order and action is Action.RESET:
        yield f"Its pin or pause still holds until `vanir resume {before.name}`."
    elif not before.history.order and action is Action.RESUME:
        yield "It was neither pinned nor paused, so nothing changes."


def _all_caveats(before: "Stores", action: Action) -> Iterator[str]:
    jobs = before.jobs()
    if not jobs:
        yield "This store has no jobs. If you expected some, check --store or AIRFLOW_HOME."
    held = [
        shown
        for shown, (source, name) in jobs.items()
        if source.summaries[name].state in ("pinned", "paused")
    ]
    if held and action is Action.RESUME:
        listed = ", ".join(held[:8]) + ", …" * (len(held) > 8)
        yield f"These keep their own pin or pause until `vanir resume JOB`: {listed}"


def _pinned(tiers: list[str], baseline: bool, job: "JobView") -> Cluster:
    from airflow_vanir.ui import words

    cluster = job.summary.baseline if baseline else job.pin_default
    only_tier = next(iter(cluster)) if len(cluster) == 1 else None
    return cluster | parse_nodes("cluster", tiers, words.spelled(cluster), only_tier)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        raise SettingError.of("--who", None, "your login has no name, so give one to record") from None
