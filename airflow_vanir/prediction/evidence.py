"""Chooses the runs that a forecast may rest on, and makes them comparable."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import msgspec

from airflow_vanir.core.catalogue import InstanceType, catalogue
from airflow_vanir.core.errors import ReadError, SettingError
from airflow_vanir.core.run import Outcome
from airflow_vanir.readers import JobLog

SAME_INPUT = 1.05  # inputs within this factor of the latest count as equal to it
OTHER_INPUT = 2  # and those beyond this one as another job
TINY_INPUT = 2**20  # so little is bookkeeping, which says nothing of the work

_STAMP = re.compile(r"\d{4}[\d\W_tz]*")  # a date, a time or a long number


@dataclass(frozen=True)
class Evidence:
    """Runs of one job on one input. If ``unit`` is "nodes", their ``cores`` count those.

    :param too_small: the largest size that proved too small and is below all that worked, or 0.
    """

    runs: list[JobLog]
    unit: str
    machine: InstanceType | None
    too_small: int
    notes: list[str]


def one_job(logs: Iterable[JobLog], workload: str | None) -> list[JobLog]:
    """A history folder holds every application's logs, so mixed names call for a choice, or for ``*``.

    Names that differ only in a date or a long number are one job's, but "q1" and "q40" are two.
    """
    names, chosen = set(), []
    for log in logs:
        names.add(log.name or "")
        if workload is None or fnmatchcase((log.name or "").lower(), workload.lower()):
            chosen.append(log)
    names.discard("")
    if not chosen or (workload is None and len({_STAMP.sub("", name.lower()) for name in names}) > 1):
        found = ", ".join(map(repr, sorted(names)[:8]))
        raise SettingError.of(
            "--workload", workload, f"give the job's name, with * for any text; found {found}"
        )
    return chosen


def comparable(runs: Sequence[JobLog], machine: InstanceType | None = None) -> Evidence:
    """``machine`` is the type that the runs used or, if they name theirs, the one to keep."""
    reasons = [_unusable(run) for run in runs]
    kept = [run for run, reason in zip(runs, reasons, strict=True) if not reason]
    if not kept:
        raise ReadError(f"{runs[0].source} {reasons[0]}; give a run that succeeded, and its whole log")
    notes = [
        f"Left out {n:,} of {len(runs):,}: it {why}." for why, n in Counter(filter(None, reasons)).items()
    ]
    types = sorted({run.instance_type for run in kept if run.instance_type})
    if types and (machine.name not in types if machine else len(types) > 1):
        way_out = f"a core differs from type to type, so name one that the runs used: {', '.join(types[:12])}"
        raise SettingError.of("--instance-type", machine and machine.name, way_out)
    machine = machine or (catalogue().get(types[0]) if types else None)
    wanted = machine.name if machine else next(iter(types), None)
    unit, per_host = "cores", machine.vcpus if machine else 0
    if not machine and all(run.hosts and not run.cores for run in kept):
        unit, per_host = "nodes", 1
        notes.append(
            "The table counts nodes, so sizes here are nodes. Give --instance-type to work in cores."
        )

    def sized(some: Iterable[JobLog]) -> list[JobLog]:
        same = (run for run in some if run.instance_type in (wanted, None))
        return [replace(run, cores=run.cores or (run.hosts or 0) * per_host or None) for run in same]

    kept = sized(kept)
    if any(run.mean_cores and run.cores and run.mean_cores < run.cores / 2 for run in kept):
        notes.append("A run held under half its peak cores on average. Sizes are peaks, billed throughout.")
    kept = _on_latest_input(kept, notes)
    smallest = min(run.cores or 0 for run in kept)
    starved = sized(run for run in runs if run.outcome in (Outcome.OUT_OF_MEMORY, Outcome.TIMED_OUT))
    if too_small := max((run.cores for run in starved if run.cores and run.cores < smallest), default=0):
        notes.append(
            f"On {too_small:,} {unit} a run ran out of memory or time, so no size up to it is advised."
        )
    return Evidence(kept, unit, machine, too_small, notes)


def _unusable(run: JobLog) -> str | None:
    if run.partial:
        return "is a partial log"
    if run.outcome is not Outcome.SUCCEEDED:
        return "did not succeed"
    return None if run.engine == "table" or (run.stages and run.seconds) else "ran no task"


def _on_latest_input(runs: list[JobLog], notes: list[str]) -> list[JobLog]:
    """Work is taken to grow in step with the input."""
    runs = sorted(runs, key=lambda run: run.ended_at.timestamp() if run.ended_at else 0)
    latest = next((max(run.input_bytes, TINY_INPUT) for run in reversed(runs) if run.input_bytes), None)
    growths = [latest / max(run.input_bytes, TINY_INPUT) if latest and run.input_bytes else 1 for run in runs]
    near = [(run, g) for run, g in zip(runs, growths, strict=True) if 1 / OTHER_INPUT <= g <= OTHER_INPUT]
    if len(near) < len(runs):
        notes.append(
            f"Left out {len(runs) - len(near):,} of {len(runs):,}: its input is far from the latest run's."
        )
    scaled = [run if 1 / SAME_INPUT <= growth <= SAME_INPUT else _grown(run, growth) for run, growth in near]
    if changed := sum(run is not before for run, (before, _) in zip(scaled, near, strict=True)):
        notes.append(
            f"Scaled {changed:,} of {len(near):,} in step with the input, to match the latest run's."
        )
    return scaled


def _grown(run: JobLog, growth: float) -> JobLog:
    stages = (
        msgspec.structs.replace(
            s, task_seconds=s.task_seconds * growth, max_task_seconds=s.max_task_seconds * growth
        )
        for s in run.stage_logs
    )
    return replace(run, seconds=run.seconds and run.seconds * growth, stage_logs=tuple(stages))
