"""A table with a row for each run of a job."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from airflow_vanir.core.catalogue import catalogue
from airflow_vanir.core.cluster import MAX_NODES
from airflow_vanir.core.errors import ReadError, SettingError
from airflow_vanir.core.run import MAX_SECONDS, Outcome
from airflow_vanir.readers.joblog import JobLog, StageLog, label
from airflow_vanir.readers.tables import (
    cell_error,
    column_name,
    find_column,
    flags,
    numbers,
    optional_numbers,
    read_table,
    texts,
    times,
)

MAX_CORES = 10**8
MAX_RUNS = 100_000

_UNITS = {"seconds": 1, "s": 1, "sec": 1, "minutes": 60, "min": 60, "hours": 3600, "h": 3600, "ms": 0.001}
_SECONDS_PER = {unit: _UNITS[unit] for unit in ("seconds", "minutes", "hours")} | {
    f"{word}_{unit}": scale
    for word in ("time", "duration", "runtime", "run_time", "elapsed")
    for unit, scale in _UNITS.items()
}
_SECONDS_PER["applicationcompletiontime"] = 0.001  # as the hybrid paper's authors publish their runs
_CORES = ("cores", "total_cores", "containers", "ncontainers")
_NODES = ("nodes", "workers", "instances")
_IDS = ("run_id", "app_id")
_JOBS = ("workload", "job", "datasize")
_FLAGS = ("completed", "succeeded", "success")
_ENDS = ("outcome", *_FLAGS, "status", "state")
_OUTCOMES = (  # our own words, then those of exports from Airflow, EMR and YARN
    {outcome.value: outcome for outcome in Outcome}
    | dict.fromkeys(("success", "completed", "ok"), Outcome.SUCCEEDED)
    | dict.fromkeys(("failure", "error"), Outcome.FAILED)
    | dict.fromkeys(("killed", "cancelled", "canceled"), Outcome.INTERRUPTED)
)


def read_runs(path: str | Path, workload: str | None = None) -> list[JobLog]:
    """Each row as a run. If the table holds several jobs, ``workload`` picks one."""
    table = read_table(path, text=(*_IDS, *_JOBS, "outcome", "status", "state", "instance_type", "ended_at"))
    time = find_column(table, "seconds", "minutes", "hours", otherwise=_SECONDS_PER)
    size = find_column(table, "cores", "nodes", otherwise=(*_CORES, *_NODES, "vcpus"))
    table = _of_workload(table, workload)
    if len(table) > MAX_RUNS:
        raise ReadError(f"{path} is over the limit of {MAX_RUNS:,} runs; keep the latest")
    outcomes = _outcomes(table)
    scale = _SECONDS_PER[time]
    durations = numbers(table, time, 0, MAX_SECONDS / scale, blanks=True) * scale
    for line, outcome, seconds in zip(table.index, outcomes, durations, strict=True):
        if outcome is Outcome.SUCCEEDED and not seconds >= 0.001:
            raise cell_error(table, line, time, "give the time that the run took, above 0")
    nodes = optional_numbers(table, _first(table, _NODES), 1, MAX_NODES, whole=True)
    types = _words(table, ("instance_type",))
    columns: dict[str, Iterable[Any]] = {
        "source": [f"{path}, line {line}" for line in table.index],
        "app_id": _ids(table),
        "ended_at": times(table, "ended_at") if "ended_at" in table else [None] * len(table),
        "seconds": durations.fillna(0).tolist(),
        "outcome": outcomes,
        "hosts": nodes,
        "instance_type": [name.lower() if name and name.lower() in catalogue() else name for name in types],
        "cores": optional_numbers(table, _first(table, _CORES), 1, MAX_CORES, whole=True),
        "cost_usd": optional_numbers(table, "cost_usd", 0, 1e9),
        "input_bytes": optional_numbers(table, "input_bytes", 0, 1e18, whole=True),
        "cpu": [p and p / 100 for p in optional_numbers(table, "cpu_pct", 0, 100)],
        "memory": [p and p / 100 for p in optional_numbers(table, "memory_pct", 0, 100)],
        "stage_logs": _stages(table),
    }
    if "vcpus" in table and not _first(table, _CORES):  # of one node, if nodes are given
        each = optional_numbers(table, "vcpus", 1, MAX_CORES, whole=True)
        columns["cores"] = [vcpus and vcpus * (count or 1) for vcpus, count in zip(each, nodes, strict=True)]
    rows = zip(*columns.values(), strict=True)
    runs = [JobLog(engine="table", **dict(zip(columns, row, strict=True))) for row in rows]
    for line, run in zip(table.index, runs, strict=True):
        if not run.cores and not run.hosts:
            raise cell_error(table, line, size, "give a whole number of 1 or more")
    return runs


def _of_workload(table: pd.DataFrame, workload: str | None) -> pd.DataFrame:
    if workload is None and not _first(table, _JOBS):
        return table
    names = texts(table, find_column(table, "workload", otherwise=_JOBS))
    if workload is None and names.str.lower().nunique() == 1:
        return table
    chosen = names.str.lower() == unicodedata.normalize("NFC", workload or "").lower()
    if not chosen.any():
        known = ", ".join(map(label, names.unique()[:8])) + (", …" if names.nunique() > 8 else "")
        raise SettingError.of("--workload", workload, f"name one of the jobs in the table: {known}")
    return table[chosen]


def _first(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in table), None)


def _words(table: pd.DataFrame, names: Iterable[str]) -> list[str | None]:
    name = _first(table, names)
    return [label(word) or None for word in table[name]] if name else [None] * len(table)


def _ids(table: pd.DataFrame) -> list[str | None]:
    ids = _words(table, _IDS)
    seen = set()
    for line, run_id in zip(table.index, ids, strict=True):
        if run_id and run_id in seen:
            raise cell_error(table, line, find_column(table, *_IDS), "an earlier row has that id; keep one")
        seen.add(run_id)
    return ids


def _outcomes(table: pd.DataFrame) -> list[Outcome]:
    if (name := _first(table, _ENDS)) is None:
        return [Outcome.SUCCEEDED] * len(table)
    if name in _FLAGS:
        return [Outcome.SUCCEEDED if flag else Outcome.FAILED for flag in flags(table, name)]
    words = table[name].map(column_name)
    if not (known := words.isin(list(_OUTCOMES))).all():
        raise cell_error(table, table.index[~known][0], name, f"use one of {', '.join(Outcome)}")
    return [_OUTCOMES[word] for word in words]


def _stages(table: pd.DataFrame) -> list[tuple[StageLog, ...]]:
    """From the columns nTask_S0, avgTask_S0 and maxTask_S0, and so on. Their times are in milliseconds."""
    ids = sorted(
        int(found[1])
        for name in table.columns
        if (found := re.fullmatch(r"ntask_s(0|[1-9][0-9]{0,8})", name))
    )
    runs: list[list[StageLog]] = [[] for _ in table.index]
    for number in ids:
        counts = optional_numbers(table, f"ntask_s{number}", 0, 2**31, whole=True)
        means = optional_numbers(table, find_column(table, f"avgtask_s{number}"), 0, 1000 * MAX_SECONDS)
        longest = optional_numbers(table, f"maxtask_s{number}", 0, 1000 * MAX_SECONDS)
        for run, tasks, mean, most in zip(runs, counts, means, longest, strict=True):
            if tasks and mean is not None:
                stage = StageLog(
                    str(number), after=tuple(s.id for s in run[-1:]), tasks=tasks, succeeded_tasks=tasks
                )
                stage.task_seconds, stage.max_task_seconds = mean / 1000, (most or mean) / 1000
                run.append(stage)
    return list(map(tuple, runs))
