"""What the paper's strategy and its two baselines all have to cope with."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_vanir import Job, Nodes, PaperSettings, Phase
from airflow_vanir.platforms.simulated import SimulatedPlatform
from tests.strategies.paper.nights import TABLE_2, Nights, paper_job, scaling, spark

STRATEGIES = ["paper", "bayes-joint", "bayes-per-tier"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_64_tiers_of_default_types(strategy):
    baseline = {f"tier-{number}": Nodes("m5.xlarge", 500) for number in range(64)}
    job = Job("wide", baseline, strategy=strategy, miss_budget=1, paper=PaperSettings(max_steps=1))
    runs = Nights().play(job, scaling(usage=None), 4)
    assert runs[-1].phase is (Phase.TRIAL if strategy == "paper" else Phase.BENCHMARK)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_decision_depends_on_the_history_and_the_seed_alone(strategy):
    def clusters(seed):
        job = paper_job(tiers=dict.fromkeys(["spark", "hdfs", "cassandra"], TABLE_2), strategy=strategy)
        return [run.cluster for run in Nights(seed).play(job, SimulatedPlatform().run, 12)]

    assert clusters(0) == clusters(0) != clusters(1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_overlapping_run_gets_the_best_known_cluster(strategy):
    nights, job = Nights(), paper_job(strategy=strategy)
    nights.play(job, scaling())
    assert nights.ask(job).phase.explores
    overlap = nights.ask(job)
    assert (overlap.phase, overlap.cluster) == (Phase.BEST, spark(4))


def test_imported_runs_stand_in_for_benchmarks():
    nights, job = Nights(), paper_job()
    nights.import_times(job, {4: 1100, 8: 600, 99: 10})
    assert nights.ask(job).cluster == spark(16)


def test_the_manuals_job_runs_and_settles():
    page, names = (Path(__file__).parents[3] / "docs/vanir-paper.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    last = Nights().play(names["job"], scaling(), 24)[-1]
    assert last.decision.limits.load(last.seconds, last.cost_usd) <= 1
    assert last.phase is Phase.SETTLED
    assert all(f"`{setting}`" in page for setting in vars(PaperSettings()))


def test_a_decision_does_not_load_scikit_learn():
    code = "import sys, airflow_vanir.strategies.paper; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
