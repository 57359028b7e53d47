"""One workload's measured runs, from a user's table."""

from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from airflow_vanir.core.catalogue import InstanceType, catalogue
from airflow_vanir.core.checks import HUGE
from airflow_vanir.core.cluster import MAX_NODES, Nodes
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.run import MAX_SECONDS, Outcome, Usage
from airflow_vanir.readers import tables

NAMES_SHOWN = 20
ASSUMED_TYPE = "m5.xlarge"  # where the table names none
_FACTS = ("vcpus", "memory_gib", "usd_per_hour")
_FAILURES = {
    "timeout": Outcome.TIMED_OUT,
    "timed_out": Outcome.TIMED_OUT,
    "oom": Outcome.OUT_OF_MEMORY,
    "out_of_memory": Outcome.OUT_OF_MEMORY,
}


@dataclass(frozen=True)
class Measured:
    outcome: Outcome
    seconds: float
    usage: Usage | None


def read_runs(path: str | Path, workload: str | None) -> dict[Nodes, list[Measured]]:
    table = _chosen(_read(path), workload)
    counts = tables.numbers(table, "nodes", 1, MAX_NODES, whole=True)
    runs = defaultdict(list)
    for machine, count, run in zip(_machines(table), counts, _measurements(table), strict=True):
        runs[Nodes(machine, int(count))].append(run)
    return dict(runs)


def is_unpriced(path: str | Path) -> bool:
    """Whether its nodes take the price of ``ASSUMED_TYPE``."""
    return not {"instance_type", "usd_per_hour"} & set(_read(path))


def _read(path: str | Path) -> pd.DataFrame:
    return tables.read_table(path, ("nodes", "seconds"), ("workload", "instance_type", "failure"))


def _chosen(table: pd.DataFrame, workload: str | None) -> pd.DataFrame:
    names = sorted(set(tables.texts(table, "workload"))) if "workload" in table else []
    if workload is None and len(names) < 2:
        return table
    if workload not in names:
        shown = get_close_matches(workload, names, NAMES_SHOWN, 0) if workload else names[:NAMES_SHOWN]
        way_out = f"give one of {', '.join(shown)}" if names else "the table names none; leave it out"
        raise SettingError.of("workload", workload, way_out)
    return table[table["workload"] == workload]


def _machines(table: pd.DataFrame) -> list[InstanceType]:
    """What the table says of a type comes first, and the catalogue fills in the rest."""
    names = (
        list(tables.texts(table, "instance_type"))
        if "instance_type" in table
        else [ASSUMED_TYPE] * len(table)
    )
    columns = {fact: tables.optional_numbers(table, fact, 0, HUGE) for fact in _FACTS}
    known: dict[str, dict[str, float]] = {name: {} for name in names}
    for fact, values in columns.items():
        for line, name, value in zip(table.index, names, values, strict=True):
            if value is not None and known[name].setdefault(fact, value) != value:
                way_out = f"an earlier row gives {name} {known[name][fact]:g}; use one value for each type"
                raise tables.cell_error(table, line, fact, way_out)

    def machine(name: str) -> InstanceType:
        facts: dict[str, Any] = {"name": name, **known[name]}
        if len(known[name]) == len(_FACTS):
            return InstanceType(**facts)
        if name not in catalogue():
            way_out = f"it is not a type that we know; correct it, or give its {', '.join(_FACTS)}"
            raise tables.cell_error(table, table.index[names.index(name)], "instance_type", way_out)
        return InstanceType(**vars(catalogue()[name]) | facts)

    machines = {name: machine(name) for name in known}
    return [machines[name] for name in names]


def _measurements(table: pd.DataFrame) -> list[Measured]:
    failures = list(table["failure"]) if "failure" in table else [""] * len(table)
    completed = list(tables.flags(table, "completed")) if "completed" in table else [not f for f in failures]
    shares = zip(
        tables.optional_numbers(table, "cpu_pct", 0, 100),
        tables.optional_numbers(table, "memory_pct", 0, 100),
        strict=True,
    )
    rows = zip(
        table.index,
        completed,
        failures,
        tables.optional_numbers(table, "seconds", 0, MAX_SECONDS),
        shares,
        strict=True,
    )
    runs = []
    for line, done, failure, seconds, (cpu, memory) in rows:
        if done and not seconds:
            raise tables.cell_error(table, line, "seconds", "give a completed run's time, above 0")
        outcome = Outcome.SUCCEEDED if done else _FAILURES.get(tables.column_name(failure), Outcome.FAILED)
        used = None if cpu is None and memory is None else Usage(cpu and cpu / 100, memory and memory / 100)
        runs.append(Measured(outcome, seconds or 0.0, used))
    return runs
