"""One line for each run: what it saved against the baseline, and whether it missed."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from airflow_vanir.core.cluster import ClusterKey, cost_usd
from airflow_vanir.core.control import Action
from airflow_vanir.core.decision import Limits, Origin, Phase, RunKey
from airflow_vanir.core.limits import RECENT
from airflow_vanir.core.run import Run
from airflow_vanir.ledger.baseline import Baseline, baselines
from airflow_vanir.store.history import History


class Miss(StrEnum):
    LATE = "late"
    OVER_COST = "over_cost"
    FAILED = "failed"  # for a cause that may be the cluster's size


@dataclass(slots=True)
class Line:
    """``baseline_seconds`` and ``baseline_usd`` estimate the baseline on this run's input, at its prices.

    They err on the low side, and so does the saving. Its range should hold the truth nine times in ten.
    """

    run: Run
    on_baseline: bool
    baseline: Baseline | None
    baseline_seconds: float | None = None
    baseline_usd: float | None = None
    saved_usd: float = 0.0
    saved_usd_low: float = 0.0
    saved_usd_high: float = 0.0
    saved_seconds: float = 0.0
    miss: Miss | None = None

    @property
    def limits(self) -> Limits:
        """An implied limit follows the input's size, which may be known only after the run."""
        limits, forecast = self.run.decision.limits, self.run.decision.baseline_seconds
        if not (limits.implied and forecast and self.baseline) or forecast == self.baseline.expected:
            return limits
        grown = getattr(limits, limits.implied) * self.baseline.expected / forecast
        return replace(limits, **{limits.implied: grown})


def lines(history: History) -> dict[RunKey, Line]:
    """The ledger of one job, in the order of its runs. A reset says that the job has changed, so no run
    is compared with one on the other side of it."""
    resets = sorted(control.at for control in history.controls if control.action is Action.RESET)
    runs = sorted(history.runs.items(), key=lambda pair: pair[1].reported_at)  # imports can come late
    eras: dict[int, dict[RunKey, Run]] = defaultdict(dict)
    for key, run in runs:
        eras[bisect_left(resets, run.decision.decided_at)][key] = run
    ledger: dict[RunKey, Line] = {}
    for era in eras.values():
        ledger.update(zip(era, _judged(list(era.values())), strict=True))
    delivered: set[tuple[str, Origin | None]] = set()
    for key, run in runs:
        _credit(ledger[key], repeat=(key.run_id, key.origin) in delivered)
        if run.succeeded and not run.decision.measurement_only:
            delivered.add((key.run_id, key.origin))
    return ledger


def _judged(runs: Sequence[Run]) -> list[Line]:
    ledger = [
        Line(run, _on_baseline(run), baseline) for run, baseline in zip(runs, baselines(runs), strict=True)
    ]
    _mark_misses(ledger)
    return ledger


def _on_baseline(run: Run) -> bool:
    """Where the baseline was asked for, a cluster that came up short or was resized is not Vanir's doing."""
    decision = run.decision
    asked = decision.cluster == decision.baseline and run.cluster != decision.last_good
    return asked or run.cluster == decision.baseline


def _credit(line: Line, repeat: bool) -> None:
    run, decision = line.run, line.run.decision
    if line.baseline:
        # A bill that differs from the list prices, as with Spot, would have differed for the baseline too.
        listed = cost_usd(run.cluster, run.seconds, decision.fixed_usd_per_hour)
        rate = run.cost_usd / listed if listed else 1.0
        line.baseline_seconds = line.baseline.credited.value
        line.baseline_usd = rate * cost_usd(
            decision.baseline, line.baseline_seconds, decision.fixed_usd_per_hour
        )
    if decision.measurement_only:
        line.saved_usd = line.saved_usd_low = line.saved_usd_high = 0.0 - run.cost_usd
    elif line.on_baseline or decision.phase is Phase.IMPORTED:
        return  # it would have gone the same way without Vanir
    elif not run.succeeded:
        line.saved_usd = line.saved_usd_low = line.saved_usd_high = 0.0 - run.cost_usd
        line.saved_seconds = 0.0 - run.seconds
    elif line.baseline and line.baseline_usd is not None:
        seconds, most = line.baseline.credited, 0.0 if repeat else math.inf
        line.saved_seconds = min(most, seconds.value - run.seconds)
        line.saved_usd, line.saved_usd_low, line.saved_usd_high = (
            min(most, line.baseline_usd * (bound / seconds.value) - run.cost_usd)
            for bound in (seconds.value, seconds.low, seconds.high)
        )


def _mark_misses(ledger: Sequence[Line]) -> None:
    worked = {line.run.cluster_key for line in ledger if line.run.succeeded}
    implied: dict[ClusterKey, list[tuple[Line, Miss | None]]] = defaultdict(list)
    for line in ledger:
        run = line.run
        if run.decision.measurement_only:
            continue
        if run.succeeded:
            limits = line.limits
            line.miss = _over(stated(limits), run.seconds, run.cost_usd)
            if limits.implied and not line.on_baseline:
                implied[run.cluster_key].append((line, _over_implied(limits, run)))
        elif run.failed_for_size(worked):
            line.miss = Miss.FAILED
    for verdicts in implied.values():
        _mark_typical(verdicts)


def _mark_typical(verdicts: Sequence[tuple[Line, Miss | None]]) -> None:
    """A run over an implied limit misses if most on its cluster are over, or all those around it."""
    over = [miss is not None for _, miss in verdicts]
    mostly = 2 * sum(over) > len(over)
    for index, (line, miss) in enumerate(verdicts):
        if miss and not line.miss:
            start = max(0, min(index - RECENT // 2, len(over) - RECENT))
            line.miss = miss if mostly or all(over[start : start + RECENT]) else None


def stated(limits: Limits) -> tuple[float | None, float | None]:
    """The limits on time and cost that the user set, which bind every run."""
    return (
        None if limits.implied == "seconds" else limits.seconds,
        None if limits.implied == "cost_usd" else limits.cost_usd,
    )


def _over(limits: tuple[float | None, float | None], seconds: float, usd: float) -> Miss | None:
    if limits[0] and seconds > limits[0]:
        return Miss.LATE
    return Miss.OVER_COST if limits[1] and usd > limits[1] else None


def _over_implied(limits: Limits, run: Run) -> Miss | None:
    if limits.implied == "seconds":
        return _over((limits.seconds, None), run.seconds, 0)
    listed = cost_usd(run.cluster, run.seconds, run.decision.fixed_usd_per_hour)  # as the limit was priced
    return _over((None, limits.cost_usd), 0, listed)
