"""The data behind each chart. ``static/vanir.js`` gives each kind of series its look, and draws them."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, TypeAlias

from airflow_vanir.core.cluster import Cluster, ClusterKey, cluster_key, cost_usd, describe
from airflow_vanir.core.decision import Estimate, Option, Phase
from airflow_vanir.core.limits import RECENT, growth, seconds_at
from airflow_vanir.core.run import Run
from airflow_vanir.ledger import Line
from airflow_vanir.ui import words
from airflow_vanir.ui.views import JobView, Row

Json: TypeAlias = dict[str, Any]
MAX_RUNS = 400  # more would not be told apart


def by_run(job: JobView) -> Json:
    """One record for each of the latest runs, which the three charts by run share."""
    saved, records = 0.0, []
    for row in job.rows:
        if line := row.line:
            saved += line.saved_usd
            records.append((row.number, line, saved))
    return {"runs": [_record(*record) for record in records[-MAX_RUNS:]]}


def trade_off(job: JobView, row: Row) -> Json:
    """Cost against time at the input size of ``row``: the clusters tried up to it, and those it weighed."""
    decision = row.decision
    start = job.history.forgotten if row.number > job.history.forgotten else 0
    earlier = [run for r in job.rows[start : row.number] if (run := r.run) and run.succeeded]
    input_bytes = row.run.input_bytes if row.run else decision.input_bytes
    options = {cluster_key(o.cluster): (o, "predicted") for o in decision.runners_up}
    options |= {cluster_key(o.cluster): (o, "tried") for o in _tried(earlier, input_bytes)}
    if predicted := decision.predicted_seconds:
        options[cluster_key(decision.cluster)] = Option(decision.cluster, predicted), "predicted"

    def point(cluster: Cluster, seconds: Estimate, source: str) -> Json:
        usd = seconds.times(cost_usd(cluster, 1, decision.fixed_usd_per_hour))
        kind = "chosen" if cluster == row.cluster else "baseline" if cluster == decision.baseline else source
        return {
            "kind": kind,
            "seconds": _short(seconds.value, seconds.low, seconds.high),
            "usd": _short(usd.value, usd.low, usd.high),
            "tip": [
                describe(cluster),
                f"{source.capitalize()}: {words.ranged(seconds, words.duration)}",
                words.ranged(usd, words.usd),
            ],
        }

    limits = row.line.limits if row.line else decision.limits
    return {
        "clusters": [point(o.cluster, o.seconds, source) for o, source in options.values() if o.seconds],
        "limit": {"seconds": limits.seconds, "usd": limits.cost_usd},
    }


def _record(number: int, line: Line, saved: float) -> Json:
    run, limits = line.run, line.limits
    facts = words.label(run.phase), words.result(line), words.duration(run.seconds), words.usd(run.cost_usd)
    return {
        "number": number,
        "kind": _kind(line),
        "seconds": _short(run.seconds, line.baseline_seconds, limits.seconds),
        "usd": _short(run.cost_usd, line.baseline_usd, limits.cost_usd),
        "saved": round(saved, 4),
        "tip": [
            words.when(run.decision.decided_at),
            describe(run.cluster),
            " · ".join(facts),
        ],
    }


def _kind(line: Line) -> str:
    if not line.run.succeeded:
        return "failed"
    if line.miss:
        return "missed_trial" if line.run.phase.explores else "missed"
    return {Phase.TRIAL: "trial", Phase.BENCHMARK: "benchmark"}.get(line.run.phase, "run")


def _tried(runs: Sequence[Run], input_bytes: int | None) -> Iterable[Option]:
    grouped: dict[ClusterKey, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.cluster_key, []).append(run)
    power = growth(runs)
    for group in grouped.values():
        times = [seconds_at(run, input_bytes, power) for run in group[-RECENT:]]
        yield Option(group[-1].cluster, Estimate(median(times), min(times), max(times)))


def _short(*values: float | None) -> list[float | None]:
    return [value and float(f"{value:.5g}") for value in values]
