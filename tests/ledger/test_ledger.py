from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_vanir import Decision, InstanceType, Nodes, Outcome, Phase, Report
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.decision import Limits, Origin
from airflow_vanir.ledger import Miss, State, Summary, lines, summarise
from airflow_vanir.store.history import History
from airflow_vanir.store.records import Asked, Reported, Steered, decode, encode

# A node costs a cent a second, so the baseline's 100 s cost $10.
MACHINE = InstanceType("box", vcpus=4, memory_gib=16, usd_per_hour=36)
DEADLINE = Limits(seconds=120)
IMPLIED = Limits(seconds=110, implied="seconds")


def cluster(count):
    return {"spark": Nodes(MACHINE, count)}


class Journal:
    """A history written by hand, on a baseline of ten nodes."""

    def __init__(self, limits=DEADLINE, miss_budget=0.05):
        self.history, self.now = History(), datetime(2026, 1, 1, tzinfo=UTC)
        self.defaults = {"limits": limits, "miss_budget": miss_budget, "baseline_seconds": 100}

    def ask(self, count, hours=24, **fields):
        self.now += timedelta(hours=hours)
        plain = {"run_id": f"{self.history.length}", "attempt": 1, "phase": Phase.BEST, "reason": "Because."}
        plain["baseline"] = cluster(10)
        decision = Decision(
            job_name="job", cluster=cluster(count), decided_at=self.now,
            last_good=cluster(10), strategy="auto", objective="cost", **(plain | self.defaults | fields),
        )  # fmt: skip
        self.history = self.history.after([Asked(decision)])
        return decision

    def run(self, count, seconds, outcome="succeeded", measured=None, **fields):
        report = Report(outcome=outcome, seconds=seconds, **(measured or {}))
        key = self.ask(count, **fields).key
        self.history = self.history.after([Reported(key, report, self.now)])
        return self

    def steer(self, action, pinned=None):
        self.history = self.history.after([Steered(Control(action, "ada", self.now, pinned))])
        return self

    @property
    def lines(self):
        return list(lines(self.history).values())

    @property
    def summary(self):
        return summarise(self.history)


@pytest.mark.parametrize(
    ("count", "seconds", "outcome", "fields", "saved"),
    [
        (5, 110, "succeeded", {}, 4.5),
        (20, 60, "succeeded", {}, -2),
        (10, 80, "succeeded", {}, 0),
        (10, 80, "application_error", {}, 0),
        (5, 40, "out_of_memory", {}, -2),
        (5, 40, "application_error", {}, -2),
        (5, 40, "interrupted", {}, -2),
        (5, 40, "launch_failed", {}, -2),
        (5, 110, "succeeded", {"measurement_only": True}, -5.5),
        (10, 100, "succeeded", {"measurement_only": True}, -10),
        (5, 110, "succeeded", {"phase": Phase.IMPORTED}, 0),
        (5, 110, "succeeded", {"baseline_seconds": None}, 0),
        (5, 110, "succeeded", {"fixed_usd_per_hour": 36}, 11 - 6.6),
        (5, 110, "succeeded", {"measured": {"cost_usd": 2.75}}, 5 - 2.75),
        (5, 110, "succeeded", {"measured": {"cluster": cluster(8)}}, 10 - 8.8),
        (10, 110, "succeeded", {"measured": {"cluster": cluster(8)}}, 0),  # the baseline came up short
        (5, 110, "succeeded", {"baseline": cluster(8)}, 8 - 5.5),
        (5, 110, "succeeded", {"baseline": {"spark": Nodes(replace(MACHINE, usd_per_hour=18), 10)}}, -0.5),
    ],
)
def test_what_one_run_saves(count, seconds, outcome, fields, saved):
    assert Journal().run(count, seconds, outcome, **fields).summary.saved_usd == pytest.approx(saved)


def test_a_failed_trial_and_its_rerun_are_both_charged_to_one_result():
    journal = Journal().run(2, 50, "out_of_memory", run_id="night").run(5, 110, run_id="night", attempt=2)
    assert journal.summary.saved_usd == pytest.approx(10 - 1 - 5.5)


def test_a_run_is_credited_once_but_each_mapped_task_is_a_run():
    journal = Journal().run(5, 110, run_id="night").run(5, 110, run_id="night", attempt=2)
    journal.run(20, 60, run_id="night", attempt=3).run(5, 110, run_id="night", origin=Origin("d", "t", 1))
    assert [line.saved_usd for line in journal.lines] == pytest.approx([4.5, 0, -2, 4.5])


def test_an_input_size_known_only_afterwards_moves_the_baseline_and_the_implied_limit():
    journal = Journal(IMPLIED).run(10, 100, measured={"input_bytes": 1000})
    line = journal.run(5, 315, measured={"input_bytes": 3000}).lines[-1]
    assert (line.baseline_seconds, line.limits.seconds, line.miss) == (300, 330, None)
    assert line.saved_usd == pytest.approx(30 - 15.75)


@pytest.mark.parametrize("power", [0, 0.3, 1])
@pytest.mark.parametrize("known_before", [True, False])
def test_savings_follow_how_time_really_grows_with_the_input(power, known_before):
    journal, truth = Journal(Limits()).run(10, 100, input_bytes=1000), 0
    for size in [200, 1000, 2000, 4000, 8000] * 8:
        slower = (size / 1000) ** power
        forecast = {"input_bytes": size, "baseline_seconds": size / 10} if known_before else {}
        journal.run(5, 110 * slower, measured={"input_bytes": size}, **forecast)
        truth += 4.5 * slower
    assert journal.summary.saved_usd == pytest.approx(truth, rel=0.03)


def test_a_forecast_that_has_seen_the_job_slow_down_stands():
    journal = Journal(Limits()).run(10, 100, input_bytes=1000)
    assert journal.run(5, 220, input_bytes=1000, baseline_seconds=200).lines[-1].saved_usd == pytest.approx(9)


def test_the_baseline_from_before_a_reset_is_not_used_after_it():
    journal = Journal().run(10, 100, input_bytes=1000).run(5, 110, input_bytes=1000).steer(Action.RESET)
    journal.run(5, 22, baseline_seconds=None).run(10, 20, input_bytes=1000, baseline_seconds=None)
    journal.run(5, 22, measured={"input_bytes": 1000}, baseline_seconds=20)
    assert [line.saved_usd for line in journal.lines] == pytest.approx([0, 4.5, 0, 0, 2 - 1.1])


def test_a_later_run_of_the_baseline_corrects_a_slow_first_night():
    journal = Journal().run(10, 125)
    for _ in range(20):
        journal.run(5, 110, baseline_seconds=125)
    once = journal.summary
    assert once.saved_usd_low < 20 * 4.5 < once.saved_usd == pytest.approx(20 * 7)
    twice = journal.run(10, 100, baseline_seconds=125).summary
    assert twice.saved_usd == pytest.approx(20 * 4.5, rel=0.06)
    assert (once.baseline_runs, twice.baseline_runs) == (1, 2)


def test_a_baseline_measured_on_a_tiny_input_is_not_scaled_past_what_later_runs_support():
    journal = Journal(Limits()).run(10, 20, input_bytes=10)
    line = journal.run(5, 110, input_bytes=10_000, baseline_seconds=20_000).lines[-1]
    assert line.baseline_seconds == pytest.approx(1.5 * 110)
    assert line.saved_usd_low < 0


def test_a_job_that_grew_earns_no_saving_for_the_nights_before():
    journal = Journal().run(10, 100).run(5, 110).run(10, 300).run(10, 300)
    assert journal.summary.saved_usd <= 4.5


@pytest.mark.parametrize("slow_nights", [0, 0.1])
def test_a_saving_is_not_biased_upward_and_its_range_holds_the_truth(slow_nights):
    """The job leaves its baseline only if that looks dearer, which favours slow first nights."""
    errors, held = [], []
    for random in map(Random, range(150)):
        luck = [
            random.lognormvariate(0, 0.06) * (1.3 if random.random() < slow_nights else 1) for _ in range(13)
        ]
        if luck[0] > 0.95:
            journal = Journal().run(10, 100 * luck[0])
            for night in luck[1:]:
                journal.run(5, 190 * night, baseline_seconds=100 * luck[0])
            summary, truth = journal.summary, sum(10 * (1 + 0.3 * slow_nights) - 9.5 * n for n in luck[1:])
            errors.append(summary.saved_usd - truth)
            held.append(summary.saved_usd_low <= truth <= summary.saved_usd_high)
    assert -0.08 < fmean(errors) / (12 * 10) < 0
    assert fmean(held) >= 0.9


def test_a_late_import_hides_neither_the_latest_decision_nor_its_trouble():
    journal = Journal().run(10, 100).run(2, 50, "out_of_memory")
    for _ in range(20):
        journal.run(10, 500, hours=-100, phase=Phase.IMPORTED)
    summary = journal.summary
    assert (summary.latest_decision, summary.trouble) == (2, "The last run ran out of memory.")
    assert (summary.runs, summary.imported, summary.spent_usd) == (22, 20, pytest.approx(11))


@pytest.mark.parametrize(
    ("limits", "seconds", "outcome", "miss"),
    [
        (DEADLINE, 120, "succeeded", None),
        (DEADLINE, 121, "succeeded", Miss.LATE),
        (Limits(cost_usd=11), 221, "succeeded", Miss.OVER_COST),
        (IMPLIED, 130, "succeeded", Miss.LATE),
        (Limits(cost_usd=11, implied="cost_usd"), 230, "succeeded", Miss.OVER_COST),
        (DEADLINE, 10, "out_of_memory", Miss.FAILED),
        (DEADLINE, 10, "timed_out", Miss.FAILED),
        (DEADLINE, 10, "failed", Miss.FAILED),
        (DEADLINE, 500, "application_error", None),
        (DEADLINE, 500, "interrupted", None),
        (DEADLINE, 500, "launch_failed", None),
    ],
)
def test_what_is_a_miss(limits, seconds, outcome, miss):
    journal = Journal(limits).run(10, 100).run(5, seconds, outcome)
    assert journal.lines[-1].miss is miss
    assert journal.summary.misses.count == (miss is not None)


def test_an_unexplained_failure_on_a_cluster_that_works_is_no_miss():
    assert Journal().run(5, 110).run(5, 10, "failed").summary.misses.count == 0


def test_noise_breaks_a_stated_limit_but_not_an_implied_one():
    counts = []
    for limits in (IMPLIED, replace(IMPLIED, implied=None)):
        journal, random = Journal(limits), Random(0)
        for _ in range(200):
            journal.run(5, 105 * random.lognormvariate(0, 0.06))
        counts.append(journal.summary.misses.count)
    assert counts[0] == 0
    assert counts[1] > 30


def test_a_cluster_that_drifts_past_an_implied_limit_starts_to_miss():
    journal = Journal(IMPLIED)
    for seconds in [100] * 50 + [130] * 10:
        journal.run(5, seconds)
    assert journal.summary.misses.count == 6
    assert journal.summary.state is State.TROUBLE


def test_misses_count_only_beyond_the_baselines_own():
    journal = Journal()
    for seconds in [95, 100, 105, 130] * 2:
        journal.run(10, seconds)
    for seconds in [110, 130, 110, 110] * 2:
        journal.run(5, seconds)
    assert journal.summary.misses.count == 0
    assert journal.run(5, 130).summary.misses.count == 1


def test_a_night_too_large_for_the_baseline_is_not_vanirs_miss():
    journal = Journal().run(10, 100).run(20, 150, baseline_seconds=200)
    assert (journal.lines[-1].miss, journal.summary.misses.count) == (Miss.LATE, 0)


def test_a_baseline_that_is_always_late_does_not_excuse_failures():
    journal = Journal(Limits(seconds=50)).run(10, 100).run(5, 10, "out_of_memory").run(20, 70)
    assert (journal.summary.misses.count, journal.summary.misses.failures) == (1, 1)


def test_states_follow_learning_and_orders():
    journal = Journal().run(10, 100, phase=Phase.BASELINE)
    assert journal.summary.state is State.LEARNING
    assert (
        journal.run(5, 110, phase=Phase.SETTLED).run(5, 110, phase=Phase.RETRY).summary.state is State.SETTLED
    )
    pinned = journal.steer(Action.PIN, cluster(7)).summary
    assert (pinned.state, pinned.cluster) == (State.PINNED, cluster(7))
    stopped = pinned.under(Control(Action.PAUSE, "ada", journal.now))
    assert (stopped.state, stopped.cluster) == (State.PAUSED, cluster(10))
    assert journal.steer(Action.PAUSE).summary.state is State.PAUSED
    assert journal.steer(Action.RESUME).summary.state is State.SETTLED
    assert journal.steer(Action.RESET).summary.state is State.LEARNING


def test_trouble_names_its_cause_and_passes():
    journal = Journal().run(10, 100).run(2, 10, "out_of_memory")
    assert journal.summary.trouble == "The last run ran out of memory."
    assert journal.run(5, 110).run(5, 1, "application_error").summary.trouble is None
    assert journal.run(3, 10, "timed_out").run(5, 110).summary.trouble.startswith("2 of 5 runs missed")
    for _ in range(14):
        journal.run(5, 110)
    assert journal.summary.trouble is None
    assert journal.run(10, 100, phase=Phase.FALLBACK, reason="It hung.").summary.trouble == "It hung."
    assert "last 3 runs broke" in journal.run(10, 130).run(10, 130).run(10, 130).summary.trouble


def test_runs_that_never_report_are_trouble_but_a_backfill_is_not():
    journal = Journal()
    for _ in range(16):
        journal.ask(10, hours=0.01)
    assert journal.summary.trouble is None
    journal.ask(10)
    assert "17 runs have not reported" in journal.summary.trouble


def test_a_reset_keeps_the_savings_and_starts_the_budget_and_the_profile_again():
    journal = Journal().run(10, 100).run(5, 110).run(2, 50, "out_of_memory")
    assert (journal.summary.profile.seconds, journal.summary.profile.clusters_tried) == (100, 2)
    after = journal.steer(Action.RESET).summary
    assert (after.saved_usd, after.runs) == (pytest.approx(3.5), 3)
    assert (after.misses.count, after.trouble, after.profile) == (0, None, None)


def test_a_summary_stays_small_and_survives_the_store():
    assert Journal().steer(Action.PAUSE).summary is None
    journal = Journal()
    for _ in range(365):
        journal.run(5, 110, origin=Origin("dag", "task"), measured={"simulated": True})
    stored = encode(journal.summary)
    assert decode(stored, Summary) == journal.summary
    assert len(stored) < 1200
    assert (journal.summary.dags, journal.summary.simulated, journal.summary.trend[-1]) == (["dag"], True, 45)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([2, 5, 10, 20]), st.floats(1, 1000), st.sampled_from(Outcome),
            st.sampled_from(Phase), st.booleans(), st.sampled_from([None, 0, 3.5]),
        ),
        min_size=1, max_size=30,
    ),
    st.sampled_from([DEADLINE, IMPLIED, Limits(implied="seconds"), Limits(150, 11, "cost_usd")]),
)  # fmt: skip
def test_the_books_balance(runs, limits):
    journal = Journal(limits)
    for count, seconds, outcome, phase, extra, bill in runs:
        extra = extra and phase is not Phase.IMPORTED
        journal.run(count, seconds, outcome, {"cost_usd": bill}, phase=phase, measurement_only=extra)
    summary = journal.summary
    assert summary.saved_usd == pytest.approx(sum(line.saved_usd for line in journal.lines))
    assert -summary.spent_usd - 1e-9 <= summary.saved_usd_low <= summary.saved_usd <= summary.saved_usd_high
    assert all(line.saved_usd <= 0 for line in journal.lines if not line.run.succeeded)
    assert summary.misses.failures <= summary.misses.count <= sum(bool(line.miss) for line in journal.lines)
    assert all(-100 <= percent <= 100 for percent in summary.trend)
