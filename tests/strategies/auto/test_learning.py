from dataclasses import replace
from datetime import timedelta
from statistics import mean

import pytest

from airflow_vanir import Job, Nodes, Stage, Tier, at_least
from airflow_vanir.platforms.simulated import WORKLOADS, Demand, Workload, simulate
from tests.strategies.auto.nights import WASTEFUL, Nights, job, without_usage

DEADLINE = timedelta(seconds=1500)
SPILLS = Workload({"spark": Demand(20_000, 330, spill_penalty=9, dies_below=0, cpu_share=0.9)})


def misses(runs):
    return sum(not run.succeeded or run.decision.limits.load(run.seconds, run.cost_usd) > 1 for run in runs)


@pytest.mark.parametrize("change", [lambda report: report, without_usage])
def test_it_saves_within_the_deadline_and_says_when_it_has_settled(change):
    runs = Nights().play(job(deadline=DEADLINE), WASTEFUL, 24, change)
    assert mean(run.cost_usd for run in runs[-5:]) < 0.65 * runs[0].cost_usd
    assert misses(runs) <= 2
    assert any(run.phase == "settled" and "cheaper than the baseline" in run.decision.reason for run in runs)


def test_for_time_it_gets_faster_within_the_cap():
    runs = Nights().play(job(count=4, objective="time", max_cost_usd=1.6), "cpu-bound", 12)
    assert runs[-1].seconds < 0.3 * runs[0].seconds
    assert misses(runs) <= 1


def test_with_no_limit_the_typical_run_stays_within_a_tenth_of_the_baselines():
    runs = Nights().play(job(count=36), WASTEFUL, 20)
    baseline, last = (simulate(WASTEFUL, run.cluster).seconds for run in (runs[0], runs[-1]))
    assert last < 1.11 * baseline
    assert runs[-1].cost_usd < 0.8 * runs[0].cost_usd


def test_it_still_saves_with_no_limit_no_usage_and_no_retry():
    """As between the stock EMR operators, with default settings."""
    runs = Nights().play(job(count=36), WASTEFUL, 12, without_usage, can_retry=False)
    assert runs[-1].cost_usd < 0.85 * runs[0].cost_usd


def test_it_finds_the_memory_that_ends_a_spill():
    runs = Nights().play(job(count=10, deadline=timedelta(hours=2)), SPILLS, 20)
    assert runs[-1].cluster["spark"].memory_gib > 300
    assert runs[-1].cost_usd < 0.4 * runs[0].cost_usd


def test_a_job_with_no_better_cluster_is_not_worth_tuning():
    only = Job("etl", {"spark": Nodes("m5.xlarge", 4)}, {"spark": Tier(["m5.xlarge"], [4, 8, 16])})
    assert "not worth tuning" in Nights().play(only, WASTEFUL, 9)[-1].decision.reason


def test_max_trials_ends_exploring():
    runs = Nights().play(job(deadline=DEADLINE, max_trials=2), WASTEFUL, 8)
    assert sum(run.phase == "trial" for run in runs) == 2
    assert "max_trials=2" in runs[-1].decision.reason


@pytest.mark.parametrize("seed", range(3))
def test_with_no_budget_only_sure_clusters_run(seed):
    runs = Nights(seed).play(job(deadline=DEADLINE, miss_budget=0), WASTEFUL, 12)
    assert misses(runs) == 0
    assert all(run.decision.predicted_seconds.high < 1500 for run in runs[1:])


def test_it_notices_slower_code_and_meets_the_deadline_again():
    nights, etl = Nights(), job(deadline=DEADLINE)
    nights.play(etl, WASTEFUL, 16)
    slower = replace(WASTEFUL, demands={"spark": Demand(40_000, 40, seconds_per_node=1)})
    runs = nights.play(etl, slower, 10)
    assert any("has shifted" in run.decision.reason for run in runs)
    assert misses(runs[4:]) <= 1


def test_the_first_run_on_twice_the_input_meets_the_deadline():
    nights, etl = Nights(), job(deadline=DEADLINE)
    before = nights.play(etl, WASTEFUL, 12, input_bytes=WASTEFUL.input_bytes)[-1]
    (after,) = nights.play(etl, WASTEFUL, 1, input_bytes=2 * WASTEFUL.input_bytes)
    assert after.cluster["spark"].vcpus >= 2 * before.cluster["spark"].vcpus
    assert after.seconds < 1500


def test_a_baseline_that_runs_out_of_memory_is_outgrown():
    runs = Nights().play(job(count=2, deadline=timedelta(hours=1)), "memory-bound", 12)
    assert runs[0].outcome == "out_of_memory"
    assert all(run.succeeded for run in runs[-5:])


def test_a_cluster_that_failed_is_not_tried_again_nor_one_with_less_memory():
    fragile = Workload({"spark": Demand(2_000, 150, spill_penalty=0, dies_below=1)}, serial_seconds=600)
    runs = Nights().play(job(deadline=DEADLINE), fragile, 24, without_usage)
    failed = [run.cluster["spark"].memory_gib for run in runs if not run.succeeded]
    assert len(failed) <= 2
    assert failed == sorted(set(failed))


def test_a_deadline_that_nothing_meets_is_named():
    runs = Nights().play(job(deadline=timedelta(seconds=100)), WASTEFUL, 5)
    assert "deadline=0:01:40: raise the limit" in runs[-1].decision.reason


def test_three_unbounded_tiers_are_sized_together():
    baseline = dict.fromkeys(WORKLOADS["etl"].demands, Nodes("m5.xlarge", 16))
    tiers = dict.fromkeys(baseline, Tier(counts=at_least(2)))
    runs = Nights().play(Job("etl", baseline, tiers, deadline=timedelta(minutes=30)), "etl", 12)
    assert runs[-1].cost_usd < 0.6 * runs[0].cost_usd


def test_stages_show_at_once_that_most_cores_are_idle():
    def staged(report):
        return replace(report, usage={}, stages=(Stage(8, 0.9 * (report.seconds - report.startup_seconds)),))

    narrow = Workload({"spark": Demand(10, 1, seconds_per_node=0)}, serial_seconds=900)
    etl = job(deadline=timedelta(seconds=1250))
    plain, informed = (Nights().play(etl, narrow, 2, change)[1] for change in (without_usage, staged))
    assert informed.cluster["spark"].vcpus < plain.cluster["spark"].vcpus


def test_it_learns_from_a_similar_job_and_not_from_a_different_one():
    nights = Nights()
    nights.play(job("old", deadline=DEADLINE), WASTEFUL, 12)
    assert nights.play(job("new", deadline=DEADLINE), WASTEFUL, 2)[1].decision.learned_from == "old"
    assert nights.play(job("other", deadline=DEADLINE), "cpu-bound", 2)[1].decision.learned_from is None


def test_other_jobs_show_how_noisy_a_night_is_even_with_no_usage():
    def width(nights):
        predicted = nights.play(job("new", max_trials=0), WASTEFUL, 2, without_usage)[
            1
        ].decision.predicted_seconds
        return predicted.high / predicted.low

    shared = Nights()
    shared.play(job("old", deadline=DEADLINE), WASTEFUL, 20, without_usage)
    assert width(shared) < 0.95 * width(Nights())


def test_a_spill_is_found_where_a_full_heap_is_two_thirds_of_the_memory():
    def heap_bound(report):
        usage = report.usage["spark"]
        return replace(report, usage={"spark": replace(usage, memory=min(usage.memory, 0.66))})

    runs = Nights().play(job(count=10, deadline=timedelta(hours=2)), SPILLS, 12, heap_bound)
    assert runs[-1].cost_usd < 0.4 * runs[0].cost_usd


def test_the_same_history_and_seed_give_the_same_decisions():
    first, second = (Nights(7).play(job(), WASTEFUL, 5) for _ in range(2))
    assert [(r.cluster, r.decision.predicted_seconds) for r in first] == [
        (r.cluster, r.decision.predicted_seconds) for r in second
    ]


def test_when_even_the_largest_cluster_is_too_small_it_says_so():
    cramped = Job("etl", {"spark": Nodes("m5.large", 2)}, {"spark": Tier(["m5.large"], [2, 4])})
    runs = Nights().play(cramped, "memory-bound", 3)
    assert [run.phase for run in runs] == ["baseline", "trial", "best"]
    assert "widen the tiers" in runs[-1].decision.reason
