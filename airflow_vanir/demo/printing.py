"""The demo's table, printed a night at a time."""

from collections.abc import Sequence

from rich.console import Console

from airflow_vanir.core.cluster import describe
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import Run
from airflow_vanir.demo.nights import Night
from airflow_vanir.ledger import Summary
from airflow_vanir.ui.words import duration, share_saved, usd

TIER_WIDTH = 18


class Printer:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def introduce(self, about: str) -> None:
        deadline = self._job.deadline
        limit = f"within {duration(deadline.total_seconds())}" if deadline else "at most 10% slower"
        self._console.print(about, style="bold")
        self._console.print(
            f"Today it runs on {describe(self._job.baseline)}. The aim: cheaper, and {limit}."
        )
        self._console.print("Starting a throwaway Airflow…\n")

    def night(self, night: Night) -> None:
        if night.number == 1:
            self._row("night", "phase", list(self._job.baseline), "time", "cost", "", "bold")
        for run in night.runs:
            tiers = [str(run.cluster[tier]) for tier in self._job.baseline]
            note = self._note(run)
            cells = (duration(run.seconds), usd(run.cost_usd), note, "red" if note else None)
            self._row(str(night.number), run.phase, tiers, *cells)

    def total(self, nights: Sequence[Night], summary: Summary) -> None:
        spent, saved = summary.spent_usd, summary.saved_usd
        likely = f"{usd(summary.saved_usd_low)} to {usd(summary.saved_usd_high)}"
        label = " Simulated." if summary.simulated else ""
        succeeded = sum(night.succeeded for night in nights)
        cost = ", ".join(filter(None, [usd(spent), share_saved(saved, spent)]))
        self._console.print(f"\n{succeeded} of {len(nights)} nights succeeded, for {cost}.")
        self._console.print(
            f"Saved about {usd(saved)} (likely {likely}), with every trial counted.{label}", style="bold"
        )

    def _note(self, run: Run) -> str:
        if not run.succeeded:
            return run.outcome.replace("_", " ")
        return "over the limit" if run.decision.limits.load(run.seconds, run.cost_usd) > 1 else ""

    def _row(
        self, night: str, phase: str, tiers: list[str], time: str, cost: str, note: str, style: str | None
    ) -> None:
        cluster = " ".join(f"{tier:<{TIER_WIDTH}}" for tier in tiers)
        self._console.print(
            f"{night:>5}  {phase:<9} {cluster} {time:>9} {cost:>8}  {note}".rstrip(), style=style
        )
