"""The one way into a store: ask for a cluster, tell what happened, and steer."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, TypeVar

from airflow_vanir.advisor import evidence, reports, steering
from airflow_vanir.advisor.bounded import within
from airflow_vanir.advisor.peers import other_jobs
from airflow_vanir.advisor.rules import Question, decide, job_name_of
from airflow_vanir.advisor.steering import ALL_JOBS
from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Cluster
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.decision import Decision, Origin, Phase, RunKey
from airflow_vanir.core.errors import SettingError, StoreError, VanirError
from airflow_vanir.core.job import Job
from airflow_vanir.core.run import Outcome, Report, Run, Usage
from airflow_vanir.ledger import Summariser, Summary
from airflow_vanir.store import Store, open_store
from airflow_vanir.store.history import History
from airflow_vanir.store.journals import Journals
from airflow_vanir.store.records import Asked, Bounded, Entry, decode

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_RECONCILED = 3  # unreported decisions that one ask looks into, newest first
STRATEGY_SHARE = 0.75  # of ask's time, so that some is left to record a fallback


class Advisor:
    """Sizes jobs from the history in one store.

    :param store: ``sqlite:///FILE``, ``postgresql://…``, ``s3://BUCKET/PREFIX`` or ``memory://NAME``.
    :param seed: with the job and its history, it fixes every decision.
    :param timeout_seconds: the longest that ``ask`` or ``tell`` may take. ``reconcile`` gets as long again,
        and is not interrupted.
    """

    def __init__(
        self,
        store: str | Store = "sqlite:///vanir.db",
        seed: int = 0,
        *,
        timeout_seconds: float = 30,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.store = (
            store if not isinstance(store, str) and hasattr(store, "summaries") else open_store(f"{store}")
        )
        self._seed = checks.whole("seed", seed, 0, 2**128)
        self._timeout = checks.positive("timeout_seconds", timeout_seconds, 86_400)
        self._clock = clock
        self._journals = Journals(self.store, Summariser())

    def ask(
        self,
        job: Job,
        run_id: str,
        attempt: int = 1,
        input_bytes: int | None = None,
        *,
        origin: Origin | None = None,
        can_retry: bool = True,
        advise: bool = False,
        reconcile: Callable[[Decision], Report | None] | None = None,
    ) -> Decision:
        """The cluster for this attempt; the same one each time that it is asked.

        Only a wrong argument raises. After any other trouble the answer is the baseline, with the reason.

        :param can_retry: False where a failed trial would cost the night.
        :param advise: record the proposal, and answer with the baseline.
        :param reconcile: finds out what became of an earlier decision that was never reported, or returns
            None if it can't tell yet.
        """
        question = replace(
            self._question(job, run_id, attempt, input_bytes, origin), can_retry=can_retry, advise=advise
        )
        try:
            if reconcile:
                self._reconcile(question, reconcile)
            give_up = time.monotonic() + self._timeout
            return self._until(give_up, lambda: self._ask(question, give_up))
        except Exception as error:
            return _fallback(question, error)

    def tell(
        self,
        decision: Decision,
        outcome: Outcome | str,
        seconds: float = 0.0,
        usage: Mapping[str, Usage] | None = None,
        **measured: Any,
    ) -> Run:
        """Records what happened, once: a repeat returns the first record. ``measured`` takes the other
        fields of ``Report``. Raises ``StoreError`` if the run could not be recorded."""
        if unknown := sorted(measured.keys() - Report.__dataclass_fields__.keys()):
            raise SettingError.of("tell", unknown, f"give only {', '.join(Report.__dataclass_fields__)}")
        outcome = checks.one_of("outcome", outcome, Outcome)
        return self.report(decision, Report(outcome=outcome, seconds=seconds, usage=usage or {}, **measured))

    def report(self, decision: Decision, report: Report) -> Run:
        """``tell``, for a report that a platform made."""
        decision = reports.checked_decision(decision)
        record = partial(reports.recorded, decision, reports.matched(decision, report), self._now())
        give_up = time.monotonic() + self._timeout
        history = self._until(give_up, lambda: self._journals.update(decision.job_name, record))
        return history.runs[decision.key]

    def next_benchmark(
        self, job: Job, run_id: str, input_bytes: int | None = None, *, origin: Origin | None = None
    ) -> Decision | None:
        """The next run of the paper's offline phase, for measurement alone, or None when that phase is over.

        Report each one before asking for the next. They are numbered as attempts of ``run_id``.
        """
        question = replace(self._question(job, run_id, 1, input_bytes, origin), measurement_only=True)
        history = self.history(f"{job.name}")
        while question.key in history.runs:
            question = replace(question, key=question.key._replace(attempt=question.key.attempt + 1))

        def record(history: History) -> list[Entry]:
            if question.key in history.decisions:
                return []
            decision = self._decide(question, history)
            return (
                _asked(job, history, decision) if decision.phase in (Phase.BASELINE, Phase.BENCHMARK) else []
            )

        return self._journals.update(f"{job.name}", record).decisions.get(question.key)

    def preview(self, job: Job, input_bytes: int | None = None, *, can_retry: bool = True) -> Decision:
        """What ``ask`` would answer for a new run. Nothing is stored."""
        question = replace(self._question(job, "preview", 1, input_bytes, None), can_retry=can_retry)
        return self._decide(question, self.history(f"{job.name}"))

    def import_runs(self, job: Job, past: Iterable[tuple[str, datetime, Report]]) -> int:
        """Adds runs from before Vanir, each with its id and end time, and returns how many were new.

        A report that names no cluster ran on the baseline. Either all are stored, or none.
        """
        name, entries = job_name_of(job), reports.imported(job, past)
        new: list[RunKey] = []

        def record(history: History) -> list[Entry]:
            new[:] = [key for key in entries if key not in history.decisions]
            return [entry for key in new for entry in entries[key]]

        self._journals.update(name, record)
        return len(new)

    def steer(self, job_name: str, action: Action | str, who: str, cluster: Cluster | None = None) -> Control:
        """Pins, pauses, resumes or resets a job. Pausing ``ALL_JOBS`` sends each back to its baseline."""
        control = steering.control(job_name, action, who, self._now(), cluster)
        self._journals.update(_journal(job_name), partial(steering.recorded, job_name, control))
        return control

    def runs(self, job_name: str) -> list[Run]:
        """One record for each reported run, oldest first."""
        return sorted(self.history(job_name).runs.values(), key=lambda run: run.reported_at)

    def history(self, job_name: str) -> History:
        return self._journals.read(_journal(job_name))

    def summaries(self) -> dict[str, Summary]:
        """Every job in the store, by name. No run is read."""
        return {name: decode(text, Summary) for name, text in sorted(self.store.summaries().items())}

    def _question(
        self, job: Job, run_id: str, attempt: int, input_bytes: int | None, origin: Origin | None
    ) -> Question:
        return Question.checked(job, RunKey(run_id, attempt, origin), self._now(), input_bytes)

    def _now(self) -> datetime:
        return self._clock().astimezone(UTC)

    def _ask(self, question: Question, give_up: float) -> Decision:
        def record(history: History) -> list[Entry]:
            if question.key in history.decisions:
                return []
            seconds = STRATEGY_SHARE * (give_up - time.monotonic())
            late = VanirError(f"no cluster was chosen within {self._timeout:g} s")
            try:
                decision = within(seconds, lambda: self._decide(question, history), late)
            except Exception as error:
                decision = _fallback(question, error)
            if time.monotonic() > give_up:  # the caller has already left with the baseline
                raise late
            return _asked(question.job, history, decision)

        return self._journals.update(f"{question.job.name}", record).decisions[question.key]

    def _decide(self, question: Question, history: History) -> Decision:
        peers = cache(partial(other_jobs, f"{question.job.name}", self.store, self._journals))
        stop = self.history(ALL_JOBS).order
        return reports.checked_decision(decide(question, history, stop, self._seed, peers))

    def _reconcile(self, question: Question, find: Callable[[Decision], Report | None]) -> None:
        """``find`` is called on this thread, since Airflow's task API is not safe on any other."""
        give_up = time.monotonic() + self._timeout
        history = self._until(give_up, lambda: self.history(f"{question.job.name}"))
        earlier = [decision for decision in evidence.unreported(history) if decision.key != question.key]
        for decision in reversed(earlier[-MAX_RECONCILED:]):
            if time.monotonic() > give_up:
                return
            try:
                if report := find(decision):
                    self.report(decision, report)
            except Exception:
                log.warning("Could not find out what became of run %s.", decision.run_id, exc_info=True)

    def _until(self, give_up: float, work: Callable[[], T]) -> T:
        late = StoreError(f"the store did not answer within {self._timeout:g} s")
        return within(give_up - time.monotonic(), work, late)


def _journal(job_name: str) -> str:
    return job_name if job_name == ALL_JOBS else checks.name("job", job_name)


def _fallback(question: Question, error: Exception) -> Decision:
    decision = question.fallback(error)
    log.error("%s: %s", decision.job_name, decision.reason, exc_info=not isinstance(error, VanirError))
    return decision


def _asked(job: Job, history: History, decision: Decision) -> list[Entry]:
    bounds = Bounded.of(job.space)
    return [Asked(decision)] if bounds == history.bounds else [bounds, Asked(decision)]
