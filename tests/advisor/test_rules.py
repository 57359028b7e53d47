"""The safety rules, under a strategy that always tries one node fewer."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from airflow_vanir import Advisor, Decision, InstanceType, Job, Nodes, Phase, Report, Tier, Usage, VanirError
from airflow_vanir import strategies as all_strategies
from airflow_vanir.advisor import ALL_JOBS
from airflow_vanir.core.decision import Estimate, Origin
from airflow_vanir.store.memory import MemoryStore
from airflow_vanir.strategies.base import Proposal


def spark(count, instance_type="m5.xlarge"):
    return {"spark": Nodes(instance_type, count)}


JOB = Job("etl", spark(12), deadline=timedelta(hours=1))


class Nights:
    def __init__(self):
        self.now, self.contexts, self.count = datetime(2027, 1, 1, tzinfo=UTC), [], 0
        self.advisor = Advisor(MemoryStore(), clock=lambda: self.now)

    def propose(self, _, context):
        self.contexts.append(context)
        last = [runs[-1] for runs in context.by_cluster.values() if runs[-1].succeeded]
        allowed = [run.cluster["spark"] for run in last if run.cluster["spark"] in context.space["spark"]]
        best = min(allowed, key=lambda nodes: nodes.usd_per_hour, default=context.job.baseline["spark"])
        if context.hold:
            return Proposal({"spark": best}, Phase.BEST, "Best.")
        return Proposal({"spark": Nodes(best.machine, best.count - 1)}, Phase.TRIAL, "Fewer.")

    def ask(self, job=JOB, **options):
        self.count += 1
        return self.advisor.ask(job, f"night-{self.count}", **options)

    def run(self, outcome="succeeded", job=JOB, **measured):
        return self.advisor.tell(self.ask(job), outcome, 1000, **measured)


@pytest.fixture
def nights(monkeypatch):
    nights = Nights()
    monkeypatch.setattr(all_strategies, "propose", nights.propose)
    return nights


def test_the_baseline_runs_until_it_is_measured(nights):
    assert [nights.run(outcome).phase for outcome in ("interrupted", "succeeded", "succeeded")] == [
        "baseline",
        "baseline",
        "trial",
    ]


def test_ask_and_tell_can_be_repeated(nights):
    first = nights.run()
    nights.run()
    assert nights.advisor.ask(JOB, "night-1") == first.decision
    assert nights.advisor.tell(Decision.from_json(first.decision.to_json()), "failed") == first
    assert len(nights.advisor.runs("etl")) == 2


def test_each_task_that_shares_a_run_id_is_its_own_run(nights):
    for origin in (Origin("a", "size"), Origin("b", "size"), Origin("a", "size", 0)):
        nights.advisor.tell(nights.advisor.ask(JOB, "night", origin=origin), "succeeded", 1)
    assert len(nights.advisor.runs("etl")) == 3


def test_after_a_failed_trial_the_next_attempt_gets_the_last_cluster_that_worked(nights):
    nights.run()
    nights.run()
    failed = nights.run("out_of_memory")
    retry = nights.advisor.ask(JOB, failed.run_id, attempt=2)
    assert (failed.cluster, retry.cluster, retry.phase) == (spark(10), spark(11), "retry")
    nights.advisor.tell(retry, "out_of_memory")
    assert nights.advisor.ask(JOB, failed.run_id, attempt=3).cluster == spark(12)


def test_a_job_that_outgrows_its_cluster_is_not_retried_on_a_smaller_one(nights):
    for count in (12, 10, 4):
        nights.run(cluster=spark(count))
    failed = nights.run("out_of_memory", cluster=spark(10))
    assert nights.advisor.ask(JOB, failed.run_id, attempt=2).cluster == spark(12)


def test_an_unreported_trial_holds_other_runs_until_it_expires(nights):
    nights.run()
    trial, overlapping = nights.ask(), nights.ask()
    assert (trial.phase, overlapping.phase, overlapping.cluster) == ("trial", "best", spark(12))
    assert trial.run_id in overlapping.reason
    nights.now += timedelta(hours=23)
    assert nights.ask().phase == "trial"
    assert [run.outcome for run in nights.contexts[-1].runs] == ["succeeded", "failed"]
    assert len(nights.advisor.runs("etl")) == 1
    assert nights.advisor.tell(trial, "succeeded", 900).succeeded


def test_the_next_ask_reconciles_an_unreported_trial(nights):
    nights.run()
    nights.ask()
    decision = nights.ask(reconcile=lambda _: Report(outcome="succeeded", seconds=1000))
    assert (decision.phase, decision.cluster) == ("trial", spark(10))
    assert nights.ask(reconcile=lambda _: 1 / 0).phase == "best"


@pytest.mark.parametrize(
    ("outcome", "is_evidence"),
    [("out_of_memory", True), ("timed_out", True), ("failed", True)]
    + [(outcome, False) for outcome in ("application_error", "interrupted", "launch_failed")],
)
def test_which_outcomes_are_evidence(nights, outcome, is_evidence):
    nights.run()
    assert nights.run(outcome).cost_usd == pytest.approx(11 * 0.192 * 1000 / 3600)
    nights.ask()
    assert len(nights.contexts[-1].runs) == 1 + is_evidence


def test_an_unexplained_failure_is_no_evidence_on_a_cluster_that_has_worked(nights):
    nights.run()
    nights.run("failed", cluster=spark(12))
    nights.ask()
    assert [run.outcome for run in nights.contexts[-1].runs] == ["succeeded"]


def test_a_type_that_failed_to_launch_rests_for_a_while(nights):
    nights.run()
    nights.run("launch_failed", cluster=spark(12, "r5.xlarge"))
    for _ in range(15):
        nights.run("interrupted")
    assert ["r5.xlarge" in context.space["spark"].types for context in nights.contexts[1:]] == [
        False
    ] * 14 + [True]


def test_history_outlives_changed_prices_and_tiers(nights):
    nights.run()
    nights.run(job=replace(JOB, prices={"m5.xlarge": 1.0}))
    assert nights.contexts[-1].runs[0].cost_usd == pytest.approx(12_000 / 3600)
    assert nights.run(job=Job("etl", spark(12) | {"hdfs": Nodes("m5.large", 3)})).phase == "baseline"
    box = Job("etl", spark(3, "box"), {"spark": Tier([InstanceType("box", 2, 8, 0.1)])})
    assert nights.run(job=box).phase == "baseline"
    assert nights.run().cluster == spark(10)
    assert [run.cluster["spark"].vcpus for run in nights.contexts[-1].runs] == [48, 44, 6]


def test_the_default_limit_follows_the_baselines_typical_run_and_the_input(nights):
    job = Job("etl", spark(12))
    nights.advisor.tell(nights.ask(job, input_bytes=100), "succeeded", 1000, startup_seconds=200)
    assert nights.ask(job, input_bytes=200).limits.seconds == pytest.approx(1.1 * (200 + 1600))


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_default_limit_follows_how_time_really_grows(nights, power):
    job = Job("etl", spark(12))
    nights.run(job=job, input_bytes=100)
    for size in (100, 400, 1600) * 2:
        nights.advisor.tell(
            nights.ask(job), "succeeded", 1050 * (size / 100) ** power, cluster=spark(8), input_bytes=size
        )
    limit = nights.ask(job, input_bytes=900).limits.seconds
    assert limit == nights.contexts[-1].limits.seconds == pytest.approx(1100 * 9**power, rel=0.05)


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: Proposal(spark(999), Phase.TRIAL, "Huge."), "outside the tiers"),
        (lambda *_: Proposal(JOB.baseline, Phase.BEST, "Odd.", Estimate(1, 1, float("inf"))), "decision="),
        (lambda *_: threading.Event().wait(30), "within 2 s"),
    ],
)
def test_a_broken_strategy_gives_the_baseline(nights, monkeypatch, strategy, cause):
    nights.run()
    monkeypatch.setattr(all_strategies, "propose", strategy)
    decision = Advisor(nights.advisor.store, timeout_seconds=2).ask(JOB, "broken")
    assert (decision.phase, decision.cluster) == ("fallback", JOB.baseline)
    assert cause in decision.reason


def test_a_hung_store_gives_the_baseline_and_records_what_really_ran(nights, monkeypatch):
    nights.run()
    store, freed, landed = nights.advisor.store, threading.Event(), threading.Event()
    append = store.append
    with monkeypatch.context() as patch:
        patch.setattr(store, "append", lambda *a: (freed.wait(), append(*a), landed.set()))
        decision = Advisor(store, timeout_seconds=1).ask(JOB, "hung")
    assert (decision.phase, decision.cluster) == ("fallback", JOB.baseline)
    freed.set()
    landed.wait(5)
    assert nights.advisor.tell(decision, "succeeded", 1000).cluster == JOB.baseline


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"outcome": "ok"}, "outcome='ok': use one of succeeded"),
        ({"seconds": -1}, "seconds=-1"),
        ({"seconds": float("nan")}, "seconds=nan"),
        ({"seconds": 0}, "above 0"),
        ({"seconds": "12"}, "seconds='12'"),
        ({"startup_seconds": 2000}, "startup_seconds=2000.*to 1000"),
        ({"usage": {"hdfs": Usage(0.5, 0.5)}}, "no such tier; it has spark"),
        ({"usage": {"spark": 0.5}}, "usage=.*Usage"),
        ({"cluster": spark(2, "m9.huge")}, "not in the catalogue"),
        ({"minutes": 3}, "minutes"),
    ],
)
def test_a_wrong_report_stores_nothing(nights, told, message):
    decision = nights.ask()
    before = nights.advisor.store.read("etl")
    with pytest.raises(VanirError, match=message):
        nights.advisor.tell(decision, **({"outcome": "succeeded", "seconds": 1000} | told))
    assert nights.advisor.store.read("etl") == before


@pytest.mark.parametrize(
    "asked", [{"run_id": ""}, {"attempt": 0}, {"input_bytes": -1}, {"job": Job()}, {"origin": "dag.task"}]
)
def test_a_wrong_question_stores_nothing(nights, asked):
    with pytest.raises(VanirError):
        nights.advisor.ask(**({"job": JOB, "run_id": "night"} | asked))
    assert nights.advisor.summaries() == {}


def test_advice_runs_the_baseline_and_a_preview_stores_nothing(nights):
    nights.run()
    assert nights.advisor.preview(JOB).cluster == spark(11)
    assert len(nights.advisor.history("etl").decisions) == 1
    advised = nights.ask(advise=True)
    assert (advised.cluster, advised.runners_up[0].cluster) == (spark(12), spark(11))


def test_controls(nights):
    steer = nights.advisor.steer
    nights.run()
    nights.run()
    steer("etl", "pause", "ops")
    assert (nights.run().phase, nights.run().cluster) == ("paused", spark(11))
    steer("etl", "pin", "ops", spark(6, "r5.xlarge"))
    assert nights.ask().cluster == spark(6, "r5.xlarge")
    assert nights.ask(replace(JOB, tiers={"spark": Tier(["m5.xlarge"])})).phase == "fallback"
    with pytest.raises(VanirError, match="counts from 3 to 48"):
        steer("etl", "pin", "ops", spark(99))
    with pytest.raises(VanirError, match=r"such as m5\.xlarge"):
        steer("etl", "pin", "ops", spark(8, "m5.xlarg"))
    steer(ALL_JOBS, "pause", "ops")
    assert nights.ask().cluster == JOB.baseline
    for name in (ALL_JOBS, "etl"):
        steer(name, "resume", "ops")
    assert nights.run().cluster == spark(10)
    steer("etl", "reset", "ops")
    assert nights.run().phase == "baseline"
    assert len(nights.advisor.runs("etl")) == 6
    with pytest.raises(VanirError, match="no such job"):
        steer("elt", "pause", "ops")


def test_importing_twice_counts_once(nights):
    past = [("b", nights.now, Report(outcome="succeeded", seconds=990, cluster=spark(9)))]
    past += [("a", nights.now - timedelta(1), Report(outcome="succeeded", seconds=900))]
    assert [nights.advisor.import_runs(JOB, past) for _ in range(2)] == [2, 0]
    assert [run.run_id for run in nights.advisor.runs("etl")] == ["a", "b"]
    assert nights.ask().cluster == spark(8)


def test_runs_can_be_copied_to_another_store(nights):
    past = [(run.run_id, run.reported_at, run) for run in (nights.run(), nights.run("out_of_memory"))]
    other = Advisor(MemoryStore())
    assert other.import_runs(JOB, past) == 2
    copied = [(run.cluster, run.outcome) for run in Advisor(other.store).runs("etl")]
    assert copied == [(spark(12), "succeeded"), (spark(11), "out_of_memory")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, d: a.report(d, {"outcome": "failed"}), "report=.*Report"),
        (lambda a, d: a.tell(d.to_json(), "failed"), "decision=.*from_json"),
        (lambda a, d: a.tell(replace(d, attempt="1"), "failed"), "decision=.*attempt"),
        (lambda a, d: a.tell(replace(d, reason=object()), "failed"), "decision="),
        (lambda a, d: a.import_runs("etl", []), "give a Job"),
        (lambda a, d: a.import_runs(JOB, None), "past=None"),
        (lambda a, d: a.import_runs(JOB, [("a", "2027-01-01", Report(outcome="failed"))]), "past=.*datetime"),
    ],
)
def test_a_careless_call_stores_nothing(nights, call, message):
    decision = nights.ask()
    before = nights.advisor.store.read("etl")
    with pytest.raises(VanirError, match=message):
        call(nights.advisor, decision)
    assert nights.advisor.store.read("etl") == before


def test_another_jobs_damaged_records_cost_this_job_nothing(nights):
    store = nights.advisor.store
    for name in ("a", "b", "c", "etl"):
        nights.run(job=replace(JOB, name=name))
    store.append("a", 3, ["{"])
    store.append("b", 3, ["{"], '{"format":99,"record":{}}')
    assert nights.ask().phase == "trial"
    assert {peer.name: len(peer.runs()) for peer in nights.contexts[-1].peers()} == {"a": 0, "c": 1}


def test_a_journal_with_a_hole_is_a_store_error(nights):
    nights.run()
    (holed := MemoryStore()).append("etl", 0, nights.advisor.store.read("etl", 2))
    with pytest.raises(VanirError, match="lost the decision for run night-1"):
        Advisor(holed).runs("etl")
