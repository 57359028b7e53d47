"""The ledger as CSV or JSON: one record for each reported run."""

import csv
import io
from collections.abc import Iterable, Sequence
from enum import StrEnum
from tempfile import TemporaryFile
from typing import IO

import msgspec

from airflow_vanir.ledger import Line
from airflow_vanir.ui.views import JobView, Reader, Row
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
    estimated_saved_usd_low: float
    estimated_saved_usd_high: float
    simulated: bool
    reason: str
    detail: str


def export(reader: Reader, names: Sequence[str], kind: Format, encoding: str = "utf-8") -> IO[bytes]:
    """A temporary file to read and close. It is written whole first, so that an error part of the way
    through leaves nothing that looks complete."""
    file = io.TextIOWrapper(TemporaryFile(), encoding, newline="")  # noqa: SIM115
    if kind is Format.JSON:
        file.write("[")
        for at, text in enumerate(filter(None, reader.each(_json_lines, names))):
            file.write(f"{',' if at else ''}\n{text}")
        file.write("\n]\n")
    else:
        file.write(_csv([Record.__struct_fields__]))
        file.writelines(reader.each(_csv_lines, names))
    file.seek(0)
    return file.detach()


def _json_lines(job: JobView) -> str:
    return b",\n".join(map(msgspec.json.encode, _records(job))).decode()


def _csv_lines(job: JobView) -> str:
    return _csv(_inert(msgspec.structs.astuple(record)) for record in _records(job))


def _csv(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _records(job: JobView) -> list[Record]:
    return [_record(job.name, row, row.line) for row in job.rows if row.line]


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
        estimated_saved_usd_low=round(line.saved_usd_low, 6),
        estimated_saved_usd_high=round(line.saved_usd_high, 6),
        simulated=run.simulated,
        reason=decision.reason,
        detail=run.detail,
    )


def _inert(cells: Iterable[object]) -> list[object]:
    """A spreadsheet would run text that starts like a formula."""
    return [f"'{c}" if type(c) is str and c.lstrip().startswith(_FORMULA_STARTS) else c for c in cells]
