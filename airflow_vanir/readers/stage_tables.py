"""A table with a row for each stage, for an engine whose logs we don't read, such as Tez."""

import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import IO, Any, NamedTuple

import pandas as pd

from airflow_vanir.core.checks import HUGE
from airflow_vanir.core.run import MAX_SECONDS, Outcome
from airflow_vanir.readers.joblog import JobLog, RunTableError, StageLog, label
from airflow_vanir.readers.tables import (
    cell_error,
    find_column,
    numbers,
    optional_numbers,
    parse_table,
    texts,
)

MAX_COUNT = 2**31
_OF_STAGE = ("max_task_seconds", "spill_bytes", "peak_memory_bytes")
_OF_RUN = {"seconds": (0.001, MAX_SECONDS), "cores": (1, MAX_COUNT), "input_bytes": (0, HUGE)}


class _Row(NamedTuple):
    line: int
    name: str
    after: str | None
    tasks: float
    task_seconds: float
    max_task_seconds: float | None
    spill_bytes: float | None
    peak_memory_bytes: float | None
    seconds: float | None
    cores: int | None
    input_bytes: int | None


def read_stage_table(source: str, stream: IO[bytes]) -> list[JobLog]:
    """One run, or one for each value of the column ``run``."""
    table = parse_table(source, stream, text=("run", "stage", "vertex", "after"))
    if not {"tasks", "stage", "vertex"} & set(table.columns):
        raise RunTableError(
            f"{source} has no column 'tasks', so it is not a stage table; "
            "a table of whole runs goes to `vanir predict --runs` or `vanir import table`"
        )
    if "run" not in table:
        return [_run(source, table, _rows(table))]
    runs = defaultdict(list)
    for run, row in zip(texts(table, "run").tolist(), _rows(table), strict=True):
        runs[run].append(row)
    return [_run(f"{source} run {label(run)}", table, rows) for run, rows in runs.items()]


def _rows(table: pd.DataFrame) -> list[_Row]:
    columns = [
        table.index.tolist(),
        texts(table, find_column(table, "stage", "vertex")).tolist(),
        table["after"].tolist() if "after" in table else [None] * len(table),
        numbers(table, "tasks", 1, MAX_COUNT, whole=True).tolist(),
        numbers(table, "task_seconds", 0, MAX_SECONDS).tolist(),
        *(optional_numbers(table, name) for name in _OF_STAGE),
        *(optional_numbers(table, name, *span, whole=name != "seconds") for name, span in _OF_RUN.items()),
    ]
    return list(map(_Row._make, zip(*columns, strict=True)))


def _run(source: str, table: pd.DataFrame, rows: Sequence[_Row]) -> JobLog:
    stages = tuple(
        StageLog(
            id=label(row.name),
            name=label(row.name),
            after=tuple(map(label, after)),
            tasks=int(row.tasks),
            succeeded_tasks=int(row.tasks),
            task_seconds=row.task_seconds,
            max_task_seconds=max(row.max_task_seconds or 0, row.task_seconds),
            busy_seconds=row.tasks * row.task_seconds,
            spill_bytes=int(row.spill_bytes or 0),
            peak_memory_bytes=int(row.peak_memory_bytes or 0),
        )
        for row, after in _in_order(table, rows)
    )
    return JobLog(
        source=source,
        engine="table",
        outcome=Outcome.SUCCEEDED,
        task_attempts=sum(stage.tasks for stage in stages),
        stage_logs=stages,
        **{column: _of_run(table, rows, column) for column in _OF_RUN},
    )


def _of_run(table: pd.DataFrame, rows: Sequence[_Row], column: str) -> Any:
    """A value of the whole run, which may stand on one of its rows or on all."""
    given = [(row.line, value) for row in rows if (value := getattr(row, column)) is not None]
    for line, value in given:
        if value != given[0][1]:
            way_out = (
                "it describes the whole run, so give one value, or add a column 'run' to tell runs apart"
            )
            raise cell_error(table, line, column, way_out)
    return given[0][1] if given else None


def _in_order(table: pd.DataFrame, rows: Sequence[_Row]) -> list[tuple[_Row, list[str]]]:
    """Each stage and what it waits for, in an order that can run. By default, it is the row above."""
    named: dict[str, _Row] = {}
    waits = {}
    for row in rows:
        if row.name in named:
            way_out = "that stage is listed twice; rename one, or add a column 'run' to tell runs apart"
            raise cell_error(table, row.line, find_column(table, "stage", "vertex"), way_out)
        if row.after is None:
            waits[row.name] = list(islice(reversed(named), 1))
        else:
            waits[row.name] = [other.strip() for other in re.split(r"[+,;|]", row.after) if other.strip()]
        named[row.name] = row
    for row in rows:
        if unknown := [other for other in waits[row.name] if other not in named]:
            way_out = f"there is no {unknown[0]!r:.60}; name stages of this run, joined by +"
            raise cell_error(table, row.line, "after", way_out)
    try:
        return [(named[name], waits[name]) for name in TopologicalSorter(waits).static_order()]
    except CycleError as error:
        raise cell_error(
            table, named[error.args[1][0]].line, "after", "the stages wait in a circle"
        ) from None
