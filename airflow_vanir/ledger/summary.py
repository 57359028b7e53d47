"""A job at a glance. It is stored with each change to the journal, so that lists read no runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial
from itertools import chain, takewhile

from airflow_vanir.core.cluster import Nodes, cluster_key
from airflow_vanir.core.control import Control
from airflow_vanir.core.decision import Decision, Phase, RunKey
from airflow_vanir.core.run import Outcome
from airflow_vanir.ledger.lines import Line, lines
from airflow_vanir.ledger.misses import Misses, count_misses
from airflow_vanir.store.history import History
from airflow_vanir.strategies.base import Profile

TREND_RUNS = 30
LATELY = 14  # a job that is over its budget needs a look until this many runs pass with no miss
STREAK = 3
SILENCE = timedelta(hours=12)  # longer than a backfill takes to start its overlapping runs

_LEARNING = (Phase.BASELINE, Phase.BENCHMARK, Phase.TRIAL, Phase.BEST, Phase.SETTLED)
_FAILURES = {
    Outcome.OUT_OF_MEMORY: "The last run ran out of memory.",
    Outcome.TIMED_OUT: "The last run timed out.",
    Outcome.FAILED: "The last run failed.",
    Outcome.LAUNCH_FAILED: "The last cluster did not launch.",
}


class State(StrEnum):
    TROUBLE = "trouble"
    LEARNING = "learning"
    SETTLED = "settled"
    PINNED = "pinned"
    PAUSED = "paused"


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Savings cover the whole history; misses, the runs since learning last started afresh."""

    state: State
    trouble: str | None  # why it needs a look
    cluster: dict[str, Nodes]  # the pin, or else the latest choice
    baseline: dict[str, Nodes]
    objective: str
    runs: int
    imported: int  # of the runs; they are in no sum of money
    latest_decision: int  # its number, from 1; an import or a benchmark only if there is no other
    decided_at: datetime
    spent_usd: float
    saved_usd: float  # it errs on the low side
    saved_usd_low: float  # these two hold the true saving about nine times in ten
    saved_usd_high: float
    baseline_runs: int  # how often the present baseline has been measured, since learning last started afresh
    saved_seconds: float
    misses: Misses
    trend: tuple[int, ...]  # what each of the latest runs saved, in percent of the baseline's cost
    simulated: bool
    tasks: tuple[tuple[str, str], ...]  # each DAG and task that has asked
    profile: Profile | None

    @property
    def dags(self) -> list[str]:
        return sorted({dag_id for dag_id, _ in self.tasks})

    def under(self, stop: Control | None) -> "Summary":
        """As it stands while ``stop``, if there is one, holds every job on its baseline."""
        if stop is None:
            return self
        return replace(self, state=State.TROUBLE if self.trouble else State.PAUSED, cluster=self.baseline)


class _Books:
    """All that a summary takes from the runs."""

    def __init__(self, history: History, ledger: Mapping[RunKey, Line]) -> None:
        self.of = history
        keys = list(history.decisions)[history.forgotten :]
        remembered = [line for key in keys if (line := ledger.get(key))]
        ours = [line for line in ledger.values() if line.run.decision.phase is not Phase.IMPORTED]
        self.misses = count_misses(remembered)
        self.lately = [line for line in remembered if _for_real(line.run.decision)][-LATELY:]
        self.worked = Counter(line.run.cluster_key for line in remembered if line.run.succeeded)
        self.fill = partial(
            Summary,
            runs=len(ledger),
            imported=len(ledger) - len(ours),
            spent_usd=sum(line.run.cost_usd for line in ours),
            saved_usd=sum(line.saved_usd for line in ours),
            saved_usd_low=sum(line.saved_usd_low for line in ours),
            saved_usd_high=sum(line.saved_usd_high for line in ours),
            saved_seconds=sum(line.saved_seconds for line in ours),
            trend=tuple(_percent_saved(line) for line in ours[-TREND_RUNS:]),
            simulated=any(line.run.simulated for line in ledger.values()),
            profile=_profile(remembered),
        )


class Summariser:
    """``summarise`` for a writer. A decision changes no run, so the last ledger serves again."""

    _books: _Books | None = None

    def __call__(self, history: History) -> Summary | None:
        books = self._books
        if books is None or books.of.runs is not history.runs or books.of.controls is not history.controls:
            books = self._books = _Books(history, lines(history))
        return _summary(history, books)


def summarise(history: History, ledger: Mapping[RunKey, Line] | None = None) -> Summary | None:
    """:param ledger: the history's lines, from a caller that has them."""
    return _summary(history, _Books(history, ledger or lines(history)))


def _summary(history: History, books: _Books) -> Summary | None:
    if not (decisions := list(history.decisions.values())):
        return None
    number = next((n for n in range(len(decisions), 0, -1) if _for_real(decisions[n - 1])), len(decisions))
    latest, order = decisions[number - 1], history.order
    misses = replace(books.misses, budget=latest.miss_budget)
    trouble = _silence_or_fallback(history) or _bad_runs(books.lately, misses)
    return books.fill(
        state=State.TROUBLE if trouble else _state(order, history.remembered),
        trouble=trouble,
        cluster=(order and order.cluster) or (latest.cluster if _for_real(latest) else latest.baseline),
        baseline=latest.baseline,
        baseline_runs=books.worked[cluster_key(latest.baseline)],
        objective=latest.objective,
        latest_decision=number,
        decided_at=latest.decided_at,
        misses=misses,
        tasks=tuple(sorted({(d.origin.dag_id, d.origin.task_id) for d in decisions if d.origin})),
    )


def _for_real(decision: Decision) -> bool:
    """Whether Vanir chose this cluster for a run whose output someone needs."""
    return decision.phase is not Phase.IMPORTED and not decision.measurement_only


def _state(order: Control | None, decisions: Sequence[Decision]) -> State:
    if order:
        return State.PINNED if order.cluster else State.PAUSED
    phase = next((d.phase for d in reversed(decisions) if d.phase in _LEARNING), None)
    return State.SETTLED if phase is Phase.SETTLED else State.LEARNING


def _silence_or_fallback(history: History) -> str | None:
    newest_first = filter(_for_real, reversed(history.remembered))
    if (latest := next(newest_first, None)) is None:
        return None
    if latest.phase is Phase.FALLBACK:
        return latest.reason
    silent = list(takewhile(lambda decision: decision.key not in history.runs, chain([latest], newest_first)))
    if len(silent) >= STREAK and silent[0].decided_at - silent[-1].decided_at > SILENCE:
        return f"The last {len(silent)} runs have not reported, so nothing is being learned."
    return None


def _bad_runs(lately: Sequence[Line], misses: Misses) -> str | None:
    if lately and lately[-1].run.outcome in _FAILURES:
        return _FAILURES[lately[-1].run.outcome]
    if len(lately) >= STREAK and all(line.miss for line in lately[-STREAK:]):
        return f"Each of the last {STREAK} runs broke a limit."
    if not (misses.over_budget and any(line.miss for line in lately)):
        return None
    if misses.count > misses.allowed:
        return f"{misses.count} of {misses.runs} runs missed, and its budget allows {misses.allowed}."
    return f"{misses.failures} of {misses.runs} runs failed, and its budget allows {misses.failures_allowed}."


def _percent_saved(line: Line) -> int:
    whole = line.baseline_usd or line.run.cost_usd
    return round(100 * max(-1.0, line.saved_usd / whole)) if whole else 0


def _profile(ledger: Sequence[Line]) -> Profile | None:
    worked = [line for line in ledger if line.run.succeeded]
    if not worked:
        return None
    first, tried = worked[0].run, len({line.run.cluster_key for line in worked})
    return Profile(first.cluster, first.seconds, first.usage, first.input_bytes, tried)
