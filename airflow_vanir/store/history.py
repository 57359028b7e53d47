"""A job's journal, folded into its present state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from airflow_vanir.core.cluster import cost_usd
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.decision import Decision, Origin, RunKey
from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.run import Run
from airflow_vanir.store.records import Asked, Bounded, Entry, Reported, Steered


@dataclass(frozen=True)
class History:
    """Everything is in the order that it was recorded."""

    length: int = 0
    decisions: dict[RunKey, Decision] = field(default_factory=dict)
    runs: dict[RunKey, Run] = field(default_factory=dict)
    controls: tuple[Control, ...] = ()
    bounds: Bounded | None = None
    forgotten: int = 0  # how many decisions came before the last reset
    # The latest attempt of each run since then, while it has no report.
    waiting: dict[tuple[str, Origin | None], Decision] = field(default_factory=dict)

    def after(self, entries: Iterable[Entry]) -> "History":
        """``runs`` and ``controls`` stay the same objects unless they change."""
        decisions, waiting, reported = dict(self.decisions), dict(self.waiting), {}
        length, controls, bounds, forgotten = self.length, self.controls, self.bounds, self.forgotten
        for entry in entries:
            length += 1
            match entry:
                case Asked(decision):
                    if (key := decision.key) not in decisions:
                        waiting[key.run_id, key.origin] = decision
                    decisions[key] = decision
                case Reported(key):
                    reported[key] = _join(decisions.get(key), entry)
                    if (latest := waiting.get((key.run_id, key.origin))) and latest.key == key:
                        del waiting[key.run_id, key.origin]
                case Steered(control):
                    controls += (control,)
                    if control.action is Action.RESET:
                        forgotten, waiting = len(decisions), {}
                case Bounded():
                    bounds = entry
        runs = self.runs | reported if reported else self.runs
        return History(length, decisions, runs, controls, bounds, forgotten, waiting)

    @property
    def order(self) -> Control | None:
        """The pin or pause that is in force."""
        last = next((c for c in reversed(self.controls) if c.action is not Action.RESET), None)
        return last if last and last.action is not Action.RESUME else None

    @property
    def remembered(self) -> list[Decision]:
        """The decisions since learning last started afresh."""
        return list(self.decisions.values())[self.forgotten :]


def _join(decision: Decision | None, entry: Reported) -> Run:
    if decision is None:
        raise StoreError(f"the store has lost the decision for run {entry.key.run_id}: restore a backup")
    report = entry.report
    cluster = report.cluster or decision.cluster
    listed = cost_usd(cluster, report.seconds, decision.fixed_usd_per_hour)
    filled: dict[str, Any] = {
        "cluster": cluster,
        "cost_usd": listed if report.cost_usd is None else report.cost_usd,
        "input_bytes": decision.input_bytes if report.input_bytes is None else report.input_bytes,
    }
    return Run(**(vars(report) | filled), decision=decision, reported_at=entry.at)
