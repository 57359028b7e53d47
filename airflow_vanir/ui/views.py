"""What the pages, the report and the commands show, read from a store with one person's rights."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from airflow_vanir.advisor import Advisor
from airflow_vanir.core.cluster import Cluster, Nodes, describe
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.decision import Decision, Phase
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.limits import RECENT
from airflow_vanir.core.run import Run, Usage
from airflow_vanir.ledger import Line, Summary, lines, summarise
from airflow_vanir.store.history import History
from airflow_vanir.ui.stores import Source, Stores

HIDDEN_JOB = "(a job that you may not see)"


class NotFoundError(SettingError):
    """There is no such job or decision, or none that this person may see."""


@dataclass(frozen=True)
class Overview:
    """``jobs`` starts with those in trouble, and goes on from the largest saving."""

    jobs: dict[str, Summary]
    stores: Stores

    @property
    def saved_usd(self) -> float:
        return sum(job.saved_usd for job in self.jobs.values())

    @property
    def saved_usd_low(self) -> float:
        return sum(job.saved_usd_low for job in self.jobs.values())

    @property
    def saved_usd_high(self) -> float:
        return sum(job.saved_usd_high for job in self.jobs.values())

    @property
    def spent_usd(self) -> float:
        return sum(job.spent_usd for job in self.jobs.values())

    @property
    def runs(self) -> int:
        """Those that the money was spent on."""
        return sum(job.runs - job.imported for job in self.jobs.values())

    @property
    def simulated(self) -> bool:
        return any(job.simulated for job in self.jobs.values())


class Row(NamedTuple):
    """A decision and what came of it. A job's decisions are numbered from 1, and keep their numbers."""

    number: int
    decision: Decision
    line: Line | None

    @property
    def run(self) -> Run | None:
        return self.line.run if self.line else None

    @property
    def cluster(self) -> dict[str, Nodes]:
        return self.line.run.cluster if self.line else self.decision.cluster


@dataclass(frozen=True)
class JobView:
    """``name`` is the one to show, which ``Stores.jobs`` may have added a connection to."""

    name: str
    source: Source
    summary: Summary
    history: History
    rows: list[Row]

    @property
    def stop(self) -> Control | None:
        return self.source.switch.order

    @property
    def latest(self) -> Row:
        return self.row(self.summary.latest_decision)

    @property
    def learned_from(self) -> str | None:
        peers = (row.decision.learned_from for row in reversed(self.rows[self.history.forgotten :]))
        return next(filter(None, peers), None)

    def way_on(self, row: Row) -> str:
        """For someone who has been paged: what a rerun gets, if this is the latest run and it failed."""
        if row.number != self.latest.number or not row.run or row.run.succeeded:
            return ""
        pinned = self.history.order and self.history.order.cluster
        cluster = self.summary.baseline if self.stop else pinned or row.decision.last_good
        if not cluster or cluster == row.decision.cluster:
            return "Check the job's own log. If it needs a larger cluster, pin one and clear the run."
        return (
            f"To rerun it on {describe(cluster)}, clear it in Airflow from the task that chose its cluster."
        )

    def steer(self, action: Action | str, who: str, cluster: Cluster | None = None) -> Control:
        return self.source.advisor.steer(self.latest.decision.job_name, action, who, cluster)

    def row(self, number: int) -> Row:
        if not 1 <= number <= len(self.rows):
            raise NotFoundError.of("decision", number, f"{self.name} has decisions 1 to {len(self.rows)}")
        return self.rows[number - 1]

    def before(self, row: Row) -> Cluster:
        """The cluster that a decision replaced. Imports can come late, so the row above may not be it."""
        earlier = [r for r in self.rows[: row.number - 1] if r.decision.decided_at <= row.decision.decided_at]
        previous = max(reversed(earlier), key=lambda r: r.decision.decided_at, default=None)
        return previous.cluster if previous else row.decision.baseline

    def usage(self, cluster: Cluster, tier: str) -> Usage:
        """The tier's mean use in the latest successes on a cluster."""
        runs = [run for row in self.rows if (run := row.run) and run.succeeded and run.cluster == cluster]
        used = [run.usage[tier] for run in runs if tier in run.usage][-RECENT:]
        return Usage(_mean([u.cpu for u in used]), _mean([u.memory for u in used]))

    @cached_property
    def last_worked(self) -> Cluster | None:
        """The cluster of the latest success that Vanir chose."""
        ours = (row for row in reversed(self.rows) if row.decision.phase is not Phase.IMPORTED)
        return next((row.cluster for row in ours if row.run and row.run.succeeded), None)

    @property
    def pin_default(self) -> dict[str, Nodes]:
        """What a pin starts from, in each of today's tiers: the pin in force, or what last worked."""
        order = self.history.order
        known = (order and order.cluster) or self.last_worked or {}
        return {tier: known.get(tier, nodes) for tier, nodes in self.summary.baseline.items()}


class Reader:
    """``may_see`` is given the DAGs that use a job."""

    def __init__(
        self, stores: Stores | Advisor, may_see: Callable[[Sequence[str]], bool] = lambda dags: True
    ) -> None:
        self.stores = stores if isinstance(stores, Stores) else Stores.of(stores)
        self._may_see = may_see
        self._visible = {
            shown: (source, name)
            for shown, (source, name) in self.stores.jobs().items()
            if may_see(source.summaries[name].dags)
        }
        self._shown = {(source.connection, name): shown for shown, (source, name) in self._visible.items()}

    def overview(self, dag_id: str | None = None) -> Overview:
        jobs = [
            (shown, source.summaries[name].under(source.switch.order))
            for shown, (source, name) in self._visible.items()
            if dag_id is None or dag_id in source.summaries[name].dags
        ]
        jobs.sort(key=lambda pair: (pair[1].trouble is None, -pair[1].saved_usd))
        return Overview(dict(jobs), self.stores)

    def job(self, shown: str) -> JobView:
        if shown not in self._visible:
            raise self._not_found(shown)
        source, name = self._visible[shown]
        history = source.advisor.history(name)
        ledger = lines(history)
        summary = summarise(history, ledger)
        if summary is None or not self._may_see(summary.dags):
            raise self._not_found(shown)
        rows = [
            Row(number, self._with_peer(source, decision), ledger.get(key))
            for number, (key, decision) in enumerate(history.decisions.items(), 1)
        ]
        return JobView(shown, source, summary.under(source.switch.order), history, rows)

    def each(self, text_of: Callable[[JobView], str], names: Sequence[str]) -> Iterator[str]:
        """One job at a time, since all of them together may not fit in memory."""
        return map(text_of, map(self.job, names))

    def every_job(self, dag_id: str | None = None) -> list[str]:
        """For a file that must not look complete while a store is down."""
        self.stores.require_all()
        return sorted(self.overview(dag_id).jobs)

    def decided_in(self, dag_id: str, run_id: str, task_id: str, map_index: int) -> list[tuple[str, Row]]:
        """The latest decision of a task. For a task that asks nothing itself, as one that only reports,
        it is the latest of each task in the DAG run that did."""
        jobs = self.overview(dag_id).jobs
        own = [name for name, job in jobs.items() if (dag_id, task_id) in job.tasks]
        latest = {
            (name, origin.task_id, origin.map_index): (name, row)
            for name in own or jobs
            for row in self.job(name).rows
            if (origin := row.decision.origin) and (origin.dag_id, row.decision.run_id) == (dag_id, run_id)
        }
        if own:
            return [found for key, found in latest.items() if key[1:] == (task_id, map_index)]
        return [found for key, found in latest.items() if key[2] == map_index] or list(latest.values())

    def _not_found(self, wanted: str) -> SettingError:
        self.stores.require_all()
        others = [shown for shown in self._visible if shown != wanted]
        # Someone who has been paged may know only the DAG's id.
        starts = [shown for shown in others if shown.startswith((f"{wanted}.", f"{wanted}@"))]
        close = " or ".join(map(repr, starts[:3] or get_close_matches(wanted, others, 1)))
        hint = f"did you mean {close}? " if close else ""
        return NotFoundError.of("job", wanted, f"there is no such job; {hint}`vanir jobs` lists them")

    def _with_peer(self, source: Source, decision: Decision) -> Decision:
        """A decision may have learned from another team's job, whose name is theirs to show."""
        peer = decision.learned_from
        if peer is None or peer not in source.summaries:
            return decision
        shown = (
            self._shown.get((source.connection, peer), peer)
            if self._may_see(source.summaries[peer].dags)
            else HIDDEN_JOB
        )
        if shown == peer:
            return decision
        reason = re.sub(rf"(?<![\w-]){re.escape(peer)}(?![\w-])", shown, decision.reason)
        return replace(decision, learned_from=shown, reason=reason)


def _mean(shares: Sequence[float | None]) -> float | None:
    known = [share for share in shares if share is not None]
    return fmean(known) if known else None
