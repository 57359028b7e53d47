"""Which cluster a run gets: people's orders and the safety rules first, and then the strategy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from airflow_vanir import strategies
from airflow_vanir.advisor import evidence, second_night
from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Nodes, describe
from airflow_vanir.core.control import Control
from airflow_vanir.core.decision import Decision, Option, Origin, Phase, RunKey
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.core.job import Job
from airflow_vanir.core.limits import limits_of, typical_seconds
from airflow_vanir.core.run import Run
from airflow_vanir.core.space import allows
from airflow_vanir.store.history import History
from airflow_vanir.strategies.base import Context, Peer, Proposal

MAX_RUN_ID = 1000


def job_name_of(job: object) -> str:
    return checks.name("name", checks.instance("job", job, Job, "give a Job").name)


@dataclass(frozen=True, kw_only=True)
class Question:
    """The arguments of one ``ask``."""

    job: Job
    key: RunKey
    now: datetime
    input_bytes: int | None = None
    can_retry: bool = True
    advise: bool = False
    measurement_only: bool = False

    @classmethod
    def checked(cls, job: Job, key: RunKey, now: datetime, input_bytes: int | None) -> "Question":
        job_name_of(job)
        run_id, attempt, origin = key
        if not isinstance(run_id, str) or not 0 < len(run_id) <= MAX_RUN_ID or not run_id.isprintable():
            raise SettingError.of("run_id", run_id, f"give 1 to {MAX_RUN_ID} printable characters")
        if origin is not None:
            checks.instance("origin", origin, Origin, "give Origin(dag_id, task_id), or leave it out")
        return cls(
            job=job,
            key=RunKey(str(run_id), checks.whole("attempt", attempt, 1), origin),
            input_bytes=None if input_bytes is None else checks.whole("input_bytes", input_bytes),
            now=now,
        )

    @property
    def strategy(self) -> str:
        return "paper" if self.measurement_only else self.job.strategy

    def answer(
        self, proposal: Proposal, runs: Sequence[Run] = (), last_good: dict[str, Nodes] | None = None
    ) -> Decision:
        job, seconds = self.job, proposal.seconds
        baseline_seconds = proposal.baseline_seconds or typical_seconds(runs, job.baseline, self.input_bytes)
        return Decision(
            job_name=f"{job.name}",
            run_id=self.key.run_id,
            attempt=self.key.attempt,
            origin=self.key.origin,
            cluster=dict(proposal.cluster),
            phase=proposal.phase,
            reason=proposal.reason,
            decided_at=self.now,
            baseline=dict(job.baseline),
            last_good=last_good or dict(job.baseline),
            strategy=self.strategy,
            objective=job.objective,
            miss_budget=job.miss_budget,
            limits=limits_of(job, baseline_seconds),
            fixed_usd_per_hour=job.fixed_usd_per_hour,
            input_bytes=self.input_bytes,
            predicted_seconds=seconds,
            predicted_cost_usd=seconds and seconds.times(job.cost_usd(proposal.cluster, 1)),
            baseline_seconds=baseline_seconds,
            runners_up=proposal.runners_up,
            learned_from=proposal.learned_from,
            step=proposal.step,
            measurement_only=self.measurement_only,
        )

    def fallback(self, error: Exception) -> Decision:
        cause = str(error) if isinstance(error, VanirError) else f"Vanir raised {error!r}"
        return self.answer(Proposal(self.job.baseline, Phase.FALLBACK, f"The baseline runs because {cause}."))


def decide(
    question: Question, history: History, stop: Control | None, seed: int, peers: Callable[[], Sequence[Peer]]
) -> Decision:
    """``stop`` is the order, if there is one, that sends every job back to its baseline."""
    job = question.job
    runs = list(evidence.applicable(job, history, question.now))
    context = Context(
        job=job,
        space=evidence.launchable(job, runs),
        runs=evidence.about_size(runs),
        input_bytes=question.input_bytes,
        seed=seed,
        trials=sum(decision.phase is Phase.TRIAL for decision in history.remembered),
        can_retry=question.can_retry,
        peers=peers,
    )
    last_good = evidence.last_good(job, context.space, runs)
    calm = bool(runs) and runs[-1].succeeded
    proposal = _ordered(job, history.order, stop) or _chosen(question, history, context, last_good, calm)
    if question.advise and proposal.cluster != job.baseline:
        proposal = _advised(job, proposal)
    return question.answer(proposal, context.runs, last_good)


def _ordered(job: Job, order: Control | None, stop: Control | None) -> Proposal | None:
    if stop:
        return Proposal(job.baseline, Phase.PAUSED, f"{stop.who} sent every job back to its baseline.")
    if order is None or order.cluster is None:
        return None
    if not allows(job.space, order.cluster):
        raise VanirError(
            f"its pin, {describe(order.cluster)}, lies outside the job's tiers: pin again or resume"
        )
    return Proposal(evidence.priced(job, order.cluster), Phase.PINNED, f"{order.who} pinned this cluster.")


def _chosen(
    question: Question, history: History, context: Context, last_good: dict[str, Nodes], calm: bool
) -> Proposal:
    """``calm`` says that the job's latest run succeeded."""
    job = question.job
    if question.key.attempt > 1 and not question.measurement_only:
        which = "the baseline" if last_good == job.baseline else "the last cluster that worked"
        return Proposal(last_good, Phase.RETRY, f"Attempt {question.key.attempt} runs on {which}.")
    if not any(run.cluster == job.baseline for run in context.runs):
        return Proposal(job.baseline, Phase.BASELINE, "The baseline runs first, to be measured.")
    if history.order:
        reason = f"{history.order.who} paused learning, so the best known cluster runs."
        return replace(_proposed(question, replace(context, hold=True)), phase=Phase.PAUSED, reason=reason)
    for pending in evidence.unreported(history):
        if pending.phase.explores and not evidence.expired(pending, question.now):
            reason = f"The trial in run {pending.run_id} has not reported, so the best known cluster runs."
            return replace(_proposed(question, replace(context, hold=True)), phase=Phase.BEST, reason=reason)
    ordinary = calm and not (question.advise or question.measurement_only)
    if ordinary and second_night.due(context, history.remembered):
        reason = "The baseline runs a second time, in case its only night was a slow one."
        return Proposal(job.baseline, Phase.BASELINE, reason)
    return _proposed(question, context)


def _proposed(question: Question, context: Context) -> Proposal:
    proposal = strategies.propose(question.strategy, context)
    if not allows(context.space, proposal.cluster):
        raise VanirError(f"the strategy proposed {describe(proposal.cluster)}, which lies outside the tiers")
    return proposal


def _advised(job: Job, proposal: Proposal) -> Proposal:
    seconds = proposal.seconds
    advice = Option(
        dict(proposal.cluster), seconds, seconds and seconds.times(job.cost_usd(proposal.cluster, 1))
    )
    return Proposal(
        job.baseline,
        Phase.ADVISED,
        f"The baseline runs, as only advice was asked for; Vanir would run {describe(proposal.cluster)}.",
        baseline_seconds=proposal.baseline_seconds,
        runners_up=(advice, *proposal.runners_up),
    )
