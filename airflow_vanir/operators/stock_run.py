"""What became of a decision that EMR's stock operators carried out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from airflow_vanir.advisor import Advisor
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.decision import Decision, Phase
from airflow_vanir.core.run import Outcome, Report
from airflow_vanir.operators import job_flow, tasks
from airflow_vanir.platforms.emr import strays
from airflow_vanir.platforms.emr.aws import Aws, optional
from airflow_vanir.platforms.emr.bounded import promptly
from airflow_vanir.platforms.emr.launched import Launched, when
from airflow_vanir.platforms.emr.measure import measure
from airflow_vanir.platforms.emr.notes import recall, remember
from airflow_vanir.platforms.emr.offers import Offers
from airflow_vanir.platforms.emr.tariff import Tariff
from airflow_vanir.store.history import History

if TYPE_CHECKING:
    from airflow.sdk import Context

_ORDERED = (Phase.PINNED, Phase.PAUSED, Phase.ADVISED, Phase.FALLBACK)
_SUBMITTERS = tuple(f"airflow.providers.{p}." for p in ("apache.livy", "apache.spark", "apache.hive", "ssh"))
USUAL_ENDING = timedelta(minutes=15)  # from the last step's end, until the cluster is gone
LAUNCH_WINDOW = timedelta(hours=6)  # from the decision, for a create task that never succeeded


def tries(decision: Decision) -> list[dict[str, Nodes]]:
    """The cluster for each try of the create task. The last is for all further ones."""
    return (
        [decision.cluster]
        if decision.phase in _ORDERED
        else [decision.cluster, decision.last_good, decision.baseline]
    )


@dataclass
class StockRun:
    """
    :param asker: the task that made the decision, if the DAG still has it.
    :param advisor: None if the store can't be opened.
    """

    context: "Context"
    decision: Decision
    asker: Any
    aws: Aws
    advisor: Advisor | None

    @cached_property
    def create(self) -> Any | None:
        return job_flow.create_task(self.asker) if self.asker else None

    def cluster_id(self) -> str | None:
        """A create task that fails while it waits has returned nothing, but has left its link."""
        link = self._from_create("emr_cluster")
        return self._from_create("return_value") or (link and link.get("job_flow_id")) or None

    def unlaunched(self) -> Report | None:
        """For a run with no cluster id. None while the create task may yet run."""
        if not self.create or not tasks.ended(self.context, self.create.task_id, self.decision):
            return None
        if "failed" in self._states(self.create):
            return Report(outcome=Outcome.LAUNCH_FAILED, detail=f"{self.create.task_id} failed.")
        return Report(outcome=Outcome.INTERRUPTED, detail=f"{self.create.task_id} did not run.")

    def pending_adders(self) -> list[str]:
        """The tasks that may yet add steps. Until they have, the cluster has run only a part of the job."""
        return sorted(adder.task_id for adder in self._adders if self._states(adder) - tasks.ENDED)

    def warn_of_strays(self) -> None:
        """Names the clusters that the create task may have launched and lost, which no task would end."""
        with optional("looking for the clusters of earlier tries"):
            for stray in self._strays:
                strays.warn(stray)

    def reports(self, launched: Launched, read_logs: bool = True) -> Iterator[tuple[Decision, Report]]:
        """If the create task ran again, its first try is the decision's run, and its last is another."""
        decision, rerun = self.decision, self._from_create(job_flow.RERUN)
        if self.create and rerun and (self._retries or self._reported_before(launched)):
            if self._retries:
                yield decision, self._first_try(launched)
            decision = replace(
                decision,
                attempt=rerun["try_number"],
                origin=decision.origin and replace(decision.origin, task_id=self.create.task_id),
                cluster=tries(decision)[: self._retries + 1][-1],
                phase=decision.phase if decision.phase in _ORDERED else Phase.RETRY,
                reason=f"{self.create.task_id} ran again, on a cluster that is known to work.",
                predicted_seconds=None,
                predicted_cost_usd=None,
                runners_up=(),
                step=None,
            )
        measured = measure(
            launched,
            [decision.cluster, *tries(self.decision), decision.baseline],
            self._tariff,
            decision.limits.seconds,
            read_logs,
        )
        report = measured.report
        in_time = report.seconds <= (decision.limits.seconds or report.seconds)
        if report.outcome is Outcome.SUCCEEDED and in_time and (doubt := self._why_partial(launched)):
            report = replace(report, outcome=Outcome.INTERRUPTED, detail=f"{report.detail} {doubt}")
        elif measured.needs and self._tariff and self.advisor:
            remember(self.advisor.store, decision.job_name, needs=measured.needs)
        yield decision, report

    @cached_property
    def _adders(self) -> list[Any]:
        return job_flow.step_adders(self.asker) if self.asker else []

    def _why_partial(self, launched: Launched) -> str | None:
        """If the steps were only a part of the job, their time would make any cluster seem fast."""
        if any(self._states(adder) & tasks.FAILED for adder in self._adders):
            return "A task that adds steps did not succeed."
        way_out = "so the steps' time may not be the job's; give the report metrics with its seconds."
        if submitters := self._submitters():
            return f"{', '.join(submitters)} can run work after the steps, {way_out}"
        after = (when(launched.cluster, "End") or datetime.now(UTC)) - launched.work_ended
        if after > max(USUAL_ENDING, launched.work_ended - launched.work_began):
            return f"It stayed up for longer after its steps than they took, {way_out}"
        return None

    def _submitters(self) -> list[str]:
        """The Livy, SSH, Spark and Hive tasks that run while the cluster is up, with no step after them."""
        if not self.create:
            return []
        users = {task.task_id for task in job_flow.on_its_cluster(self.asker)}
        adders = {task.task_id for task in self._adders}
        return sorted(
            task.task_id
            for task in self.create.get_flat_relatives(upstream=False)
            if any(kind.__module__.startswith(_SUBMITTERS) for kind in tasks.class_of(task).__mro__)
            and (later := task.get_flat_relative_ids(upstream=False)) & users
            and not later & adders
        )

    def _states(self, task: Any) -> set[str | None]:
        return tasks.states(
            self.context, task.task_id, self.decision.run_id, tasks.map_index_of(self.decision)
        )

    @cached_property
    def _tariff(self) -> Tariff | None:
        """The prices that the decision was made with, if it was made for a request."""
        if (emr := getattr(self.asker, "emr", None)) is None:
            return None
        offers = Offers()
        with optional("the cached prices"):
            if self.advisor:
                offers = recall(self.advisor.store, self.decision.job_name).offers
        return Tariff(offers, emr.sizing.discount, emr.sizing.prices)

    def _first_try(self, last: Launched) -> Report:
        """Airflow has forgotten its cluster, if it had one.

        One that looks like it may be another run's, so it can count against a size but never for it.
        """
        with optional("the first try's cluster"):
            if earlier := [stray for stray in self._strays if stray.id != last.id]:
                first, decision = earlier[0], self.decision
                if first.settled:
                    expected = [*tries(decision), decision.baseline]
                    report = measure(first, expected, self._tariff, decision.limits.seconds).report
                    if report.cluster == decision.cluster and report.outcome is not Outcome.SUCCEEDED:
                        return report
                return Report(outcome=Outcome.INTERRUPTED, detail="The first try's cluster was left behind.")
        return Report(outcome=Outcome.LAUNCH_FAILED, detail="The first try at creating the cluster failed.")

    def _reported_before(self, launched: Launched) -> bool:
        run = self._history and self._history.runs.get(self.decision.key)
        return bool(run and run.reported_at < launched.began)

    @cached_property
    def _returned(self) -> Launched | None:
        cluster_id = self._from_create("return_value")
        return Launched(self.aws, cluster_id) if cluster_id else None

    @cached_property
    def _strays(self) -> list[Launched]:
        since = self.decision.decided_at
        if (last := self._returned) and self._retries:
            likeness, until = strays.Likeness.of(last.cluster), last.began
        elif self.create and "failed" in self._states(self.create):
            # Tonight's task can't render an earlier night's request.
            pushed = tasks.pull(self.context, self.asker.task_id, job_flow.CHANGES, self.decision)
            if not (pushed and pushed["likeness"]):
                return []
            likeness, until = strays.Likeness(*pushed["likeness"]), since + LAUNCH_WINDOW
        else:
            return []
        found = strays.find(self.aws, likeness, tries(self.decision), since, until)
        return [stray for stray in found if not last or stray.id != last.id]  # times may be in whole seconds

    @cached_property
    def _retries(self) -> int:
        rerun = self._from_create(job_flow.RERUN)
        return int(rerun["retries"]) if rerun else 0

    @cached_property
    def _history(self) -> History | None:
        with optional("the job's history"):
            if self.advisor:
                return promptly(partial(self.advisor.history, self.decision.job_name))
        return None

    def _from_create(self, key: str) -> Any:
        return self.create and tasks.pull(self.context, self.create.task_id, key, self.decision)
