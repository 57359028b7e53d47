"""The baseline's second night, under a strategy that never goes back to it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_vanir import Advisor, Job, Nodes, Phase, strategies
from airflow_vanir.store.memory import MemoryStore
from airflow_vanir.strategies.base import Proposal

BASELINE, HALF, DOUBLE = ({"spark": Nodes("m5.xlarge", count)} for count in (12, 6, 24))
JOB = Job("etl", BASELINE)


class Nights:
    def __init__(self):
        self.advisor, self.count = Advisor(MemoryStore()), 0

    def ask(self, job=JOB, input_bytes=100, **options):
        self.count += 1
        return self.advisor.ask(job, f"{self.count}", input_bytes=input_bytes, **options)

    def run(self, times=1, seconds=1000, outcome="succeeded", job=JOB, **measured):
        return [self.advisor.tell(self.ask(job), outcome, seconds, **measured).phase for _ in range(times)]


@pytest.fixture
def nights(monkeypatch):
    monkeypatch.setattr(strategies, "propose", lambda *_: Proposal(HALF, Phase.SETTLED, "Half."))
    return Nights()


@pytest.mark.parametrize("outcome", ["succeeded", "launch_failed", "out_of_memory", None])
def test_it_comes_after_forty_runs_and_only_once(nights, outcome):
    assert nights.run(40) == ["baseline"] + ["settled"] * 39
    second = nights.ask()
    assert (second.cluster, second.phase) == (JOB.baseline, "baseline")
    assert "second time" in second.reason
    if outcome:
        nights.advisor.tell(second, outcome, 1000)
    assert nights.run(45, job=replace(JOB, prices={"m5.xlarge": 1})) == ["settled"] * 45


def test_a_first_night_that_measured_nothing_does_not_count(nights):
    nights.run(outcome="application_error")
    assert nights.run(41) == ["baseline"] + ["settled"] * 39 + ["baseline"]


def test_a_new_baseline_waits_its_own_forty_runs(nights):
    nights.run(30)
    assert nights.run(41, job=Job("etl", DOUBLE)) == ["baseline"] + ["settled"] * 39 + ["baseline"]


def test_it_corrects_the_saving_and_the_default_limit(nights):
    nights.run(seconds=1250)
    nights.run(79)
    night_usd = JOB.cost_usd(JOB.baseline, 1000)
    assert nights.advisor.summaries()["etl"].saved_usd == pytest.approx(78 * night_usd / 2, rel=0.03)
    assert nights.ask().limits.seconds == pytest.approx(1100)


@pytest.mark.parametrize(
    ("limits", "input_bytes", "lately", "comes"),
    [
        ({"deadline": timedelta(seconds=1200)}, 100, 1000, True),
        ({"deadline": timedelta(seconds=1100)}, 100, 1000, False),
        ({"deadline": timedelta(seconds=1100)}, 50, 1000, False),
        ({"deadline": timedelta(seconds=1200)}, 110, 1000, False),
        ({"deadline": timedelta(seconds=1200)}, 100, 1100, False),
        ({"max_cost_usd": 0.8}, 100, 1000, True),
        ({"max_cost_usd": 0.7}, 100, 1000, False),
        ({}, 120, 1000, True),
        ({}, 130, 1000, False),
        ({}, 100, 1600, False),
    ],
)
def test_it_needs_room_to_spare(nights, limits, input_bytes, lately, comes):
    nights.run(38)
    nights.run(2, seconds=lately)
    assert nights.ask(replace(JOB, **limits), input_bytes).phase == ("baseline" if comes else "settled")


def test_a_job_that_slowed_down_just_as_it_left_the_baseline_does_not_go_back(nights):
    nights.run()
    assert nights.run(45, seconds=4000) == ["settled"] * 45


def test_an_input_that_is_known_only_afterwards_counts(nights):
    nights.run(39)
    nights.run(input_bytes=200)
    assert nights.ask(input_bytes=None).phase == "settled"


@pytest.mark.parametrize(
    ("cluster", "comes"), [(HALF, False), (DOUBLE, False), ({"spark": Nodes("m5.xlarge", 3)}, True)]
)
def test_it_never_comes_if_the_job_may_have_outgrown_the_baseline(nights, cluster, comes):
    nights.run(20)
    nights.run(outcome="out_of_memory", cluster=cluster)
    assert ("baseline" in nights.run(30)) == comes


def test_it_never_comes_if_the_first_night_failed(nights):
    nights.run(outcome="timed_out")
    assert nights.run(45) == ["settled"] * 45


def test_it_waits_for_an_ordinary_night(nights):
    nights.run(39)
    overlapping = nights.ask()
    nights.run(outcome="interrupted")
    nights.advisor.tell(overlapping, "succeeded", 1000)
    assert nights.run() == ["settled"]
    assert nights.advisor.ask(JOB, f"{nights.count}", attempt=2).phase == "retry"
    assert nights.advisor.next_benchmark(JOB, "benchmark") is None
    nights.advisor.steer("etl", "pause", "me")
    assert nights.run() == ["paused"]
    nights.advisor.steer("etl", "pin", "me", HALF)
    assert nights.run() == ["pinned"]
    nights.advisor.steer("etl", "resume", "me")
    assert nights.advisor.preview(JOB).phase == "baseline"
    assert nights.ask(advise=True).phase == "advised"
