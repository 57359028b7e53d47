"""``vanir import logs`` and ``vanir import table``: seed a job's history from past runs."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir.cli.app import LOG_HELP, JsonOption, StoreOption, WorkloadOption, import_app, open_advisor
from airflow_vanir.cli.arguments import parse_nodes, parse_seconds, read_all
from airflow_vanir.core.catalogue import InstanceType, lookup
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.decision import Phase
from airflow_vanir.core.errors import ReadError, SettingError
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import Report

if TYPE_CHECKING:
    from airflow_vanir.readers import JobLog
    from airflow_vanir.store.history import History

OVERSUBSCRIBED = 2  # YARN on EMR can offer up to this many cores for each vCPU

Name = Annotated[
    str, typer.Argument(metavar="JOB", help="The job's name; in a DAG, dag_id.task_id by default.")
]
Baseline = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TIER=TYPE:COUNT",
        help="For a job that has not run yet: each tier of its baseline, as in core=m5.xlarge:12.",
    ),
]
TierName = Annotated[
    str | None, typer.Option(help="The tier that the runs describe, if the job has several.")
]
Type = Annotated[str | None, typer.Option(help="The type that the runs used, if not the baseline's.")]
Startup = Annotated[
    str | None, typer.Option(help="The cluster's launch time, as in 6m, to add to each run's own time.")
]


@import_app.command("logs")
def import_logs(
    name: Name,
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help=LOG_HELP)],
    baseline: Baseline = None,
    tier: TierName = None,
    instance_type: Type = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, help="The tier's nodes. By default, the hosts that each log names.")
    ] = None,
    workload: WorkloadOption = None,
    startup: Startup = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import runs from their logs. A run that is already there is not added again."""
    _import(
        name, read_all(logs, workload), baseline or [], tier, instance_type, nodes, startup, store, as_json
    )


@import_app.command("table")
def import_table(
    name: Name,
    table: Annotated[
        Path, typer.Argument(metavar="FILE", help="A row for each run: nodes or cores, and seconds.")
    ],
    baseline: Baseline = None,
    tier: TierName = None,
    instance_type: Type = None,
    workload: WorkloadOption = None,
    startup: Startup = "0",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import runs from a table. A run that is already there is not added again."""
    from airflow_vanir.readers.run_tables import read_runs

    _import(
        name, read_runs(table, workload), baseline or [], tier, instance_type, None, startup, store, as_json
    )


def _import(
    name: str,
    runs: Sequence["JobLog"],
    baseline: Sequence[str],
    tier: str | None,
    instance_type: str | None,
    count: int | None,
    startup: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    from airflow_vanir.ui import terminal, words

    advisor = open_advisor(store, name)
    history = advisor.history(name)
    job = _job(name, history, baseline)
    tier = _tier(job, tier)
    launch = _usual_startup(history) if startup is None else parse_seconds("--startup", startup)
    whole = [run for run in runs if run.seconds is not None and not run.partial]
    if not whole:
        raise ReadError(f"{runs[0].source} is partial, or gives no run time; import a run that has ended")
    reports = [_report(run, job, tier, instance_type, count, launch) for run in whole]
    now, is_live = datetime.now(UTC), _live_test(history)
    past = [
        (run_id, run.ended_at or now, report)
        for run_id, run, report in zip(_run_ids(whole), whole, reports, strict=True)
        if not (run.ended_at and is_live(run.ended_at))
    ]
    new = advisor.import_runs(job, past)
    known, skipped = len(whole) - new, len(runs) - len(whole)
    clusters = Counter(str((report.cluster or job.baseline)[tier]) for report in reports)
    if as_json:
        counts = {"imported": new, "already_there": known, "partial": skipped}
        terminal.print_json(
            {"job": name, "tier": tier, **counts, "clusters": clusters, "startup_seconds": launch}
        )
        return
    terminal.say(
        f"{name}: imported {words.counted(new, 'run')}" + (f"; {known:,} already there." if known else ".")
    )
    terminal.say(f"Tier {tier}: {', '.join(list(clusters)[:8])}{', …' * (len(clusters) > 8)}")
    if skipped:
        terminal.say(f"Left out {words.counted(skipped, 'partial log')}.", "yellow")
    if launch and new:
        terminal.say(f"Each includes {words.duration(launch)} for the cluster's launch.")


def _job(name: str, history: "History", baseline: Sequence[str]) -> Job:
    """The job as the store last saw it. Its tiers' names must be the DAG's, or it would ignore these runs."""
    given = parse_nodes("--baseline", baseline)
    decisions = list(history.decisions.values())
    live = [decision for decision in decisions if decision.phase is not Phase.IMPORTED]
    if given and not live:
        return Job(name, given)
    if not decisions:
        raise SettingError.of(
            "job",
            name,
            "the store has no such job. Check the name with `vanir jobs` or, for a new job, give each tier "
            "as its DAG will name it, as in --baseline spark=m5.xlarge:12. EMR's tiers are core and task",
        )
    last = (live or decisions)[-1]
    if given and given != last.baseline:
        raise SettingError.of(
            "--baseline", list(baseline), "the job has run, on another baseline; leave this out"
        )
    seconds = last.limits.seconds if last.limits.implied != "seconds" else None
    return Job(
        name,
        last.baseline,
        objective=last.objective,
        deadline=timedelta(seconds=seconds) if seconds else None,
        max_cost_usd=last.limits.cost_usd if last.limits.implied != "cost_usd" else None,
        miss_budget=last.miss_budget,
        fixed_usd_per_hour=last.fixed_usd_per_hour,
    )


def _tier(job: Job, tier: str | None) -> str:
    if tier is None and len(job.baseline) == 1:
        return next(iter(job.baseline))
    if tier is None or tier not in job.baseline:
        way_out = f"name the one of {', '.join(job.baseline)} that ran the tasks; others keep their baseline"
        raise SettingError.of("--tier", tier, way_out)
    return tier


def _usual_startup(history: "History") -> float:
    """A log starts after its cluster has launched, but the time of a run in the history includes that."""
    return median([run.startup_seconds for run in history.runs.values() if run.succeeded] or [0.0])


def _report(
    run: "JobLog", job: Job, tier: str, instance_type: str | None, count: int | None, launch: float
) -> Report:
    from airflow_vanir.platforms.event_log import executor_tiers

    usual = job.baseline[tier].machine
    name = run.instance_type or instance_type or usual.name
    machine = usual if name == usual.name else lookup(name, f"{run.source}: instance_type")
    # A log counts the hosts of every tier that runs executors, such as EMR's core and task groups.
    sharing = executor_tiers(job.baseline) if run.engine != "table" else []
    others = [job.baseline[other] for other in sharing if other != tier and tier in sharing]
    nodes = Nodes(machine, count or _count(run, machine, others))
    if run.cpu and run.mean_cores:  # the log's share is of the executors' cores, and ours is of the nodes'
        run = replace(run, cpu=min(run.cpu * run.mean_cores / sum(n.vcpus for n in (nodes, *others)), 1.0))
    seconds = (run.seconds or 0) + launch
    cluster = {**job.baseline, tier: nodes}
    return run.report(tier, seconds=seconds, startup_seconds=launch, cluster=cluster, cost_usd=run.cost_usd)


def _count(run: "JobLog", machine: InstanceType, others: Sequence[Nodes]) -> int:
    """The nodes that the run had, beyond ``others``."""
    cores, other_cores = run.cores or 0, sum(nodes.vcpus for nodes in others)
    if run.hosts:
        count = run.hosts - sum(nodes.count for nodes in others)
    else:
        count = math.ceil((cores - other_cores) / machine.vcpus)
    if count < 1:
        beyond = f", beyond the other tiers' {', '.join(map(str, others))}" if others else ""
        raise ReadError(f"{run.source} doesn't show the size of its cluster{beyond}; give --nodes")
    if cores > OVERSUBSCRIBED * (count * machine.vcpus + other_cores):
        raise ReadError(
            f"{run.source} had {run.cores:,} cores, which {Nodes(machine, count)} can't hold; "
            "give the type that it ran on with --instance-type"
        )
    return count


def _run_ids(runs: Sequence["JobLog"]) -> Iterator[str]:
    """A run with no id is known by its values, so a table can be sorted, extended and imported again."""
    seen: Counter[str] = Counter()
    for run in runs:
        values = (run.ended_at, run.seconds, run.outcome, run.hosts or run.cores, run.instance_type)
        digest = sha256(" ".join(map(str, values)).encode()).hexdigest()[:10]
        seen[digest] += 1
        yield run.app_id or f"imported-{digest}-{seen[digest]}"


def _live_test(history: "History") -> Callable[[datetime], bool]:
    """Tells whether a moment lies in a run that Vanir itself has recorded, under Airflow's id."""
    live = [run for run in history.runs.values() if run.phase is not Phase.IMPORTED]
    starts, ends = sorted(run.decision.decided_at for run in live), sorted(run.reported_at for run in live)
    return lambda moment: bisect_right(starts, moment) > bisect_left(ends, moment)
