"""The ledger as CSV or JSON: one record for each reported run."""

import csv
import io
from collections.abc import Iterable
from enum import StrEnum

import msgspec

from airflow_vanir.ledger import Line
from airflow_vanir.ui.views import JobView, Row
from airflow_vanir.ui.words import spelled

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"


class Record(msgspec.Struct):
    job: str
    decision: int
    run_id: str
    attempt: int
    dag_id: str | None
    task_id: str | None
    map_index: int | None
    decided_at: str
    phase: str
    outcome: str
    miss: str | None
    cluster: str
    baseline: str
    input_bytes: int | None
    seconds: float
    cost_usd: float
    estimated_baseline_seconds: float | None
    estimated_baseline_usd: float | None
    estimated_saved_usd: float
    simulated: bool
    reason: str
    detail: str


def export(jobs: Iterable[JobView], kind: Format) -> str:
    """The whole text at once, so that an error part of the way through leaves nothing that looks complete."""
    records = (_record(job.name, row, row.line) for job in jobs for row in job.rows if row.line)
    if kind is Format.JSON:
        return "[\n" + ",\n".join(msgspec.json.encode(record).decode() for record in records) + "\n]\n"
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(Record.__struct_fields__)
    writer.writerows(map(_inert, msgspec.structs.astuple(record)) for record in records)
    return text.getvalue()


def _record(job: str, row: Row, line: Line) -> Record:
    decision, run, origin = row.decision, line.run, row.decision.origin
    return Record(
        job=job,
        decision=row.number,
        run_id=decision.run_id,
        attempt=decision.attempt,
        dag_id=origin.dag_id if origin else None,
        task_id=origin.task_id if origin else None,
        map_index=origin.map_index if origin else None,
        decided_at=decision.decided_at.isoformat(),
        phase=decision.phase,
        outcome=run.outcome,
        miss=line.miss,
        cluster=spelled(run.cluster),
        baseline=spelled(decision.baseline),
        input_bytes=run.input_bytes,
        seconds=round(run.seconds, 3),
        cost_usd=round(run.cost_usd, 6),
        estimated_baseline_seconds=line.baseline_seconds and round(line.baseline_seconds, 3),
        estimated_baseline_usd=line.baseline_usd and round(line.baseline_usd, 6),
        estimated_saved_usd=round(line.saved_usd, 6),
        simulated=run.simulated,
        reason=decision.reason,
        detail=run.detail,
    )


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
