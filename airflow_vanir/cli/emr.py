"""``vanir advise`` and ``vanir import emr``."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_vanir.cli.app import JsonOption, StoreOption, app, import_app, open_advisor
from airflow_vanir.core import checks
from airflow_vanir.core.cluster import describe
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import ReadError

if TYPE_CHECKING:
    from airflow_vanir.platforms.emr.aws import Aws, Json
    from airflow_vanir.platforms.emr.plan import Plan

MAX_REQUEST_BYTES = 10_000_000
Region = Annotated[str | None, typer.Option(help="By default, that of your AWS profile.")]
Profile = Annotated[str | None, typer.Option(help="An AWS profile. By default, boto3's own choice.")]
Discount = Annotated[float, typer.Option(help="The share that you have off on-demand EC2 prices.")]


@app.command()
def advise(
    request: Annotated[Path, typer.Argument(help="A RunJobFlow request, as JSON.")],
    job: Annotated[
        str | None, typer.Option(help="Use this job's history, and show its next cluster.")
    ] = None,
    deadline_minutes: Annotated[float | None, typer.Option(help="By default, 10% slower than now.")] = None,
    allow_arm: Annotated[bool, typer.Option("--allow-arm", help="Consider Graviton types too.")] = False,
    discount: Discount = 0.0,
    region: Region = None,
    profile: Profile = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an EMR request's candidates, and what is ruled out and why. Nothing is launched."""
    from airflow_vanir.advisor import Advisor
    from airflow_vanir.platforms.emr.plan import plan
    from airflow_vanir.platforms.emr.request import UnsizableError
    from airflow_vanir.platforms.emr.sizing import Sizing
    from airflow_vanir.store.memory import MemoryStore

    minutes = (
        None if deadline_minutes is None else checks.positive("--deadline-minutes", deadline_minutes, 1e6)
    )
    limits = {"deadline": timedelta(minutes=minutes)} if minutes else {}
    sizing = Sizing(allow_arm=allow_arm, discount=discount, limits=limits)
    body, aws = _read(request), _aws(region, profile)
    advisor = open_advisor(store, job) if job else Advisor(MemoryStore())
    try:
        planned = plan(checks.name("--job", job or "request"), body, sizing, aws, advisor.store)
    except UnsizableError as error:
        raise UnsizableError(f"{request} would run unchanged because {error}") from None
    decision = advisor.preview(planned.job, can_retry=False)
    typer.echo(
        json.dumps(_plain(planned, decision), indent=2) if as_json else "\n".join(_lines(planned, decision))
    )


@import_app.command("emr")
def import_emr(
    name: Annotated[str, typer.Argument(help="The clusters' name. Put * for a part that changes.")],
    job: Annotated[str, typer.Option(help="The job to seed: DAG_ID.TASK_ID, unless it has a job_name.")],
    days: Annotated[int, typer.Option(min=1, max=62, help="How far back; EMR keeps two months.")] = 30,
    discount: Discount = 0.0,
    region: Region = None,
    profile: Profile = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Seed a job from past EMR clusters of the same name. It is safe to repeat."""
    from airflow_vanir.platforms.emr.past import import_clusters
    from airflow_vanir.platforms.emr.sizing import Sizing

    sizing, aws = Sizing(discount=discount), _aws(region, profile)
    done = import_clusters(open_advisor(store, job), aws, checks.name("--job", job), name, days, sizing)
    skipped = [f"Skipped {cluster}: {why}." for cluster, why in done.skipped.items()]
    total = f"Imported {done.new} runs into {job}; {done.known} were there already."
    typer.echo(json.dumps(vars(done), indent=2) if as_json else "\n".join([*done.notes, *skipped, total]))


def _aws(region: str | None, profile: str | None) -> "Aws":
    from airflow_vanir.platforms.emr.aws import from_boto3

    return from_boto3(region, profile)


def _read(path: Path) -> "Json":
    from airflow_vanir.platforms.emr.request import typed

    with path.open("rb") as file:
        content = file.read(MAX_REQUEST_BYTES + 1)
    if len(content) > MAX_REQUEST_BYTES:
        raise ReadError(f"{path} is over the limit of {MAX_REQUEST_BYTES:,} bytes; give a RunJobFlow request")
    try:
        request = typed(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise ReadError(
            f"{path} is not valid JSON ({error}); json.dump writes your request as it should be"
        ) from None
    if not isinstance(request, dict):
        raise ReadError(f"{path} holds no JSON object; give a RunJobFlow request")
    return request


def _plain(planned: "Plan", decision: Decision) -> dict[str, Any]:
    return {
        "candidates": {
            tier: [
                vars(t) | {"min_count": space.counts[n][0], "max_count": space.counts[n][-1]}
                for n, t in space.types.items()
            ]
            for tier, space in planned.job.space.items()
        },
        "ruled_out": planned.ruled_out,
        "notes": planned.notes,
        "decision": decision.to_json(),
        "changes": [edit._asdict() for edit in planned.edits(decision.cluster)],
    }


def _lines(planned: "Plan", decision: Decision) -> Iterator[str]:
    job = planned.job
    hourly = job.cost_usd(job.baseline, 3600)
    yield f"Baseline: {describe(job.baseline)}; ${hourly:.2f} an hour with the primary node."
    yield from planned.notes
    for tier, space in job.space.items():
        yield f"\nCandidates for {tier}\n  {'type':<18}{'vCPUs':>6}{'GiB':>7}{'$/hour':>9}  counts"
        for name, machine in space.types.items():
            counts = "–".join(map(str, sorted({space.counts[name][0], space.counts[name][-1]})))
            size = f"{machine.vcpus:>6}{machine.memory_gib:>7g}"
            yield f"  {name:<18}{size}{machine.usd_per_hour:>9.3f}  {counts}"
        by_reason = defaultdict(list)
        for name, reason in planned.ruled_out[tier].items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"Ruled out, as {reason}:\n  {', '.join(names)}"
    yield f"\nNext run: {describe(decision.cluster)}. {decision.reason}"
    yield from (f"  {edit}" for edit in planned.edits(decision.cluster))
