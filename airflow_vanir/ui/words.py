"""Figures and names as people read them, the same in the pages and in the terminal."""

from collections.abc import Callable
from datetime import UTC, datetime

from airflow_vanir.advisor.second_night import AFTER_RUNS
from airflow_vanir.core.cluster import Cluster, describe
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.decision import Estimate, Limits, Origin
from airflow_vanir.ledger import Line, Misses, Summary

UNKNOWN = "–"
MINUS = "\N{MINUS SIGN}"
_LABELS = {
    "trouble": "In trouble",
    "best": "Best known",
    "advised": "Advice only",
    "late": "Too slow",
}


def label(name: str) -> str:
    """For a state, a phase, an outcome or a miss."""
    return _LABELS.get(name, name.replace("_", " ").capitalize())


def result(line: Line) -> str:
    return label(line.miss if line.miss and line.run.succeeded else line.run.outcome)


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    size = round(abs(amount), 4)
    digits = 0 if size >= 1000 else 4 if 0 < size < 0.01 else 3 if 0 < size < 0.1 else 2
    return f"{MINUS if amount < 0 and size else ''}${size:,.{digits}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0:
        return MINUS + duration(-seconds)
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.1f} min"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min"


def size(count: int | None) -> str:
    if count is None:
        return UNKNOWN
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:,.1f} {'KMGTP'[power - 1]}iB" if power else f"{count} B"


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def task(origin: Origin) -> str:
    return f"task {origin.task_id}" + (f" [{origin.map_index}]" if origin.map_index >= 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def change(value: float | None, reference: float | None) -> str:
    """How a figure differs from another, in percent."""
    if value is None or not reference:
        return UNKNOWN
    percent = round(100 * (value / reference - 1))
    return f"{percent:+}%".replace("-", MINUS) if percent else "0%"


def share_saved(saved_usd: float, spent_usd: float) -> str:
    baseline = saved_usd + spent_usd
    if baseline <= 1e-9:
        return ""
    share = abs(saved_usd) / baseline
    return (
        f"{share:.0%} {'below' if saved_usd > 0 else 'above'} baseline"
        if share > 0.005
        else "level with baseline"
    )


def likely(low_usd: float, high_usd: float) -> str:
    low, high = usd(low_usd), usd(high_usd)
    return "" if low == high else f"likely {low} to {high}"


def thin_baseline(job: Summary) -> str:
    if job.baseline_runs == 1 and likely(job.saved_usd_low, job.saved_usd_high):
        return (
            f"The baseline has run once, so the range is wide. Vanir tries it once more after {AFTER_RUNS} "
            "runs if that is safe; pin it for a night to know sooner."
        )
    return ""


def ranged(estimate: Estimate | None, unit: Callable[[float], str]) -> str:
    if estimate is None:
        return UNKNOWN
    low, high = unit(estimate.low), unit(estimate.high)
    return unit(estimate.value) if low == high else f"{unit(estimate.value)} ({low} to {high})"


def limits(bounds: Limits) -> str:
    def named(field: str, text: str) -> str:
        return f"{text} for a typical run" if bounds.implied == field else text

    parts = [
        named(field, unit(value))
        for field, unit in (("seconds", duration), ("cost_usd", usd))
        if (value := getattr(bounds, field))
    ]
    return " and ".join(parts) or "none until the baseline is measured"


def misses(used: Misses) -> str:
    return f"{used.count} ({used.allowed} allowed)"


def order(control: Control, *, all_jobs: bool = False) -> str:
    """What someone did, to follow their name."""
    if all_jobs:
        return "sent every job back to its baseline" if control.action is Action.PAUSE else "resumed all jobs"
    if control.cluster:
        return f"pinned {describe(control.cluster)}"
    return {Action.PAUSE: "paused learning", Action.RESUME: "resumed learning"}.get(
        control.action, "started learning afresh"
    )


def spelled(cluster: Cluster) -> str:
    """A cluster as ``vanir pin`` takes it."""
    return " ".join(f"{tier}={nodes.instance_type}:{nodes.count}" for tier, nodes in cluster.items())
