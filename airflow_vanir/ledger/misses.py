"""How much of its miss budget a job has used."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_vanir.core.decision import Limits, Phase
from airflow_vanir.core.limits import FAILURE_SHARE
from airflow_vanir.ledger.lines import Line, Miss, stated


@dataclass(frozen=True)
class Misses:
    """``count``, which includes ``failures``, leaves out what the baseline itself would have missed."""

    count: int
    failures: int
    runs: int
    budget: float = 0.0

    @property
    def allowed(self) -> int:
        """Rounded up, so that one early miss is not an alarm."""
        return _whole_runs(self.budget * self.runs)

    @property
    def failures_allowed(self) -> int:
        return _whole_runs(FAILURE_SHARE * self.budget * self.runs)

    @property
    def over_budget(self) -> bool:
        return self.count > self.allowed or self.failures > self.failures_allowed


def count_misses(ledger: Sequence[Line]) -> Misses:
    judged = [
        line
        for line in ledger
        if (line.miss or line.run.succeeded) and not line.run.decision.measurement_only
    ]
    baseline = [line for line in judged if line.on_baseline]
    ours = [line for line in judged if line.run.decision.phase is not Phase.IMPORTED]
    others = [line for line in ours if not line.on_baseline]
    failed = sum(line.miss is Miss.FAILED for line in others)
    over = sum(line.miss is not None for line in others) - failed
    failure_rate = sum(line.miss is Miss.FAILED for line in baseline) / max(1, len(baseline))
    failures = max(0, round(failed - failure_rate * len(others)))
    excess = max(0, round(over - _expected_over(baseline, others))) if over else 0
    return Misses(excess + failures, failures, len(ours))


def _expected_over(baseline: Sequence[Line], others: Sequence[Line]) -> float:
    """How many of the other runs the baseline would have taken past a stated limit, given its own spread."""
    spread = sorted(
        line.run.seconds / line.baseline.expected if line.baseline else 1.0
        for line in baseline
        if line.run.succeeded
    ) or [1.0]
    expected = 0.0
    for line in others:
        if line.baseline and line.baseline_usd is not None:
            seconds = line.baseline.expected
            usd = line.baseline_usd * (seconds / line.baseline.credited.value)
            if load := Limits(*stated(line.run.decision.limits)).load(seconds, usd):
                expected += 1 - bisect_right(spread, 1 / load) / len(spread)
    return expected


def _whole_runs(share: float) -> int:
    return math.ceil(round(share, 9))
