"""``vanir predict``: how long a job would take on other sizes, and what it would cost."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir.cli.app import LOG_HELP, JsonOption, WorkloadOption, app
from airflow_vanir.cli.arguments import check_writable, parse_seconds, parse_sizes, read_all
from airflow_vanir.core import checks
from airflow_vanir.core.catalogue import InstanceType, catalogue, lookup
from airflow_vanir.core.errors import SettingError

if TYPE_CHECKING:
    from airflow_vanir.prediction.evidence import Evidence
    from airflow_vanir.prediction.forecast import Point

DEFAULT_TYPE = "m5.xlarge"
DEFAULT_SIZES = (0.5, 0.75, 1, 1.5, 2, 4)  # times the largest run


class Model(StrEnum):
    VANIR = "vanir"
    WAVES = "waves"
    QUEUEING = "queueing"
    HYBRID = "hybrid"
    IML = "iml"
    BML = "bml"


@app.command()
def predict(
    logs: Annotated[list[str] | None, typer.Argument(metavar="[LOG]...", help=LOG_HELP)] = None,
    runs: Annotated[
        Path | None, typer.Option(help="A table of runs, with columns cores and seconds.")
    ] = None,
    cores: Annotated[
        str | None, typer.Option(help="As in 32,64,128. By default, from half to 4 times the largest run.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(help="As in 40m. Names the cheapest size that meets it.")
    ] = None,
    model: Annotated[Model, typer.Option(help="Ours, or one of the hybrid paper's.")] = Model.VANIR,
    instance_type: Annotated[
        str | None, typer.Option(help="The type that the runs used, for its price.")
    ] = None,
    usd_per_core_hour: Annotated[float | None, typer.Option(help="Your own price.")] = None,
    workload: WorkloadOption = None,
    plot: Annotated[Path | None, typer.Option(help="Draw it to a .png, .svg or .pdf file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Predict a job's time and cost on other numbers of cores."""
    from airflow_vanir.cli.plot import check_format, draw
    from airflow_vanir.prediction.forecast import Forecast, cheapest
    from airflow_vanir.ui import terminal

    limit = None if deadline is None else checks.positive("--deadline", parse_seconds("--deadline", deadline))
    asked = None if cores is None else parse_sizes("--cores", cores)
    if plot:
        check_format(plot)
        check_writable("--plot", plot)
    evidence = _evidence(logs or [], runs, workload, instance_type)
    sizes = asked or _default_sizes(evidence)
    price, notes = _price(evidence, usd_per_core_hour), evidence.notes
    forecast = Forecast(model, evidence.runs, sizes, price)
    points = forecast.at(sizes)
    if lost := sorted(set(sizes) - {point.cores for point in points}):
        notes.append(f"This model gives no time above 0 at {', '.join(map(str, lost))} {evidence.unit}.")
    if model is not Model.VANIR and (error := forecast.error_on_runs()) is not None:
        notes.append(
            f"This model has no range. On the runs that it was given, its mean error is {error:.0%}."
        )
    best = cheapest([p for p in points if p.cores > evidence.too_small], limit) if limit else None
    if plot:
        draw(plot, forecast, points, evidence.unit, limit, best)
    if not as_json:
        _print_text(evidence, points, limit, best)
        return
    terminal.print_json(
        {
            "model": model,
            "unit": evidence.unit,
            "runs": len(evidence.runs),
            "usd_per_unit_hour": price,
            "predictions": points,
            "deadline_seconds": limit,
            "cheapest_cores": best.cores if best else None,
            "notes": notes,
        }
    )


def _default_sizes(evidence: "Evidence") -> list[int]:
    if not (largest := max(run.cores or 0 for run in evidence.runs)):
        raise SettingError.of(
            "--cores", None, "the runs don't give their size, so list some, as in 32,64,128"
        )
    return sorted({max(round(share * largest), 1) for share in DEFAULT_SIZES})


def _evidence(
    logs: list[str], table: Path | None, workload: str | None, instance_type: str | None
) -> "Evidence":
    from airflow_vanir.prediction.evidence import comparable
    from airflow_vanir.readers.joblog import RunTableError

    machine = None if instance_type is None else _machine(instance_type)
    if bool(logs) == bool(table):
        raise SettingError("give either a job's logs, or a table of its runs with --runs FILE")
    try:
        if logs:
            return comparable(read_all(logs, workload), machine)
    except RunTableError:
        if len(logs) > 1 or not Path(logs[0]).is_file():
            raise
    from airflow_vanir.readers.run_tables import read_runs

    return comparable(read_runs(table or logs[0], workload), machine)


def _machine(name: str) -> InstanceType:
    if name.lower() not in catalogue():
        way_out = "it is not an EC2 type that Vanir knows; correct it, or give --usd-per-core-hour"
        raise SettingError.of("--instance-type", name, way_out)
    return lookup(name.lower())


def _price(evidence: "Evidence", given: float | None) -> float:
    """Dollars an hour for each of the evidence's units."""
    unit = evidence.unit.removesuffix("s")
    if given is not None:
        evidence.notes.append(
            f"Costs are at ${checks.positive('--usd-per-core-hour', given):g} a {unit}-hour."
        )
        return given
    machine = evidence.machine or lookup(DEFAULT_TYPE)
    price = machine.usd_per_hour / (machine.vcpus if unit == "core" else 1)
    evidence.notes.append(
        f"Costs are at ${price:.4g} a {unit}-hour, the list price of {machine.name}; "
        f"{'' if evidence.machine else '--instance-type or '}--usd-per-core-hour changes it."
    )
    return price


def _print_text(
    evidence: "Evidence", points: Sequence["Point"], limit: float | None, best: "Point | None"
) -> None:
    from airflow_vanir.ui import terminal, words

    unit, measured = evidence.unit, sorted({run.cores for run in evidence.runs if run.cores})
    span = (
        f" on {' to '.join(f'{n:,}' for n in dict.fromkeys(measured[:1] + measured[-1:]))} {unit}"
        if measured
        else ""
    )
    terminal.say(f"From {words.counted(len(evidence.runs), 'run')}{span}", "bold")

    likely = [p for p in points if limit and p.seconds <= limit and p.cores > evidence.too_small]

    def cells(p: "Point") -> dict[str, str]:
        row = {unit.title(): f"{p.cores:,}", "Time": words.duration(p.seconds)}
        if p.seconds_high:
            row["90% range"] = f"{words.duration(p.seconds_low)} to {words.duration(p.seconds_high)}"
        row["Cost"] = words.usd(p.cost_usd)
        if p.seconds_high:
            row["Cost range"] = f"{words.usd(p.cost_usd_low)} to {words.usd(p.cost_usd_high)}"
        if limit:
            row["In time"] = "no" if p not in likely else "yes" if p.meets(limit) else "probably"
        return row

    if points:
        terminal.table(list(cells(points[0])), (list(cells(point).values()) for point in points))
    if best:
        cost = words.usd(best.cost_usd)
        terminal.say(
            f"The cheapest of these within {words.duration(limit)} is {best.cores:,} {unit}, at {cost}.",
            "green",
        )
    elif limit:
        near = min(likely, key=lambda p: p.cost_usd, default=None)
        hint = (
            f" The cheapest that typically is: {near.cores:,} {unit}. Run it once to be sure." if near else ""
        )
        terminal.say(f"None of these is safely within {words.duration(limit)}.{hint}", "yellow")
    for note in evidence.notes:
        terminal.say(note)
