"""Whatever has happened, each strategy itself answers within the user's bounds."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from airflow_vanir import (
    Advisor,
    InstanceType,
    Job,
    Nodes,
    Outcome,
    Report,
    Stage,
    Tier,
    Usage,
    at_least,
    strategies,
)
from airflow_vanir.core.job import STRATEGIES
from airflow_vanir.core.space import allows
from airflow_vanir.ledger import summarise
from airflow_vanir.store.memory import MemoryStore

SEEDS = int(os.environ.get("VANIR_SEEDS", "6"))
WITHDRAWN = InstanceType("withdrawn", 3, 7, 0.2)
# Each is a baseline and a tier that holds it.
TIERS = [
    (Nodes("m5.xlarge", 6), Tier()),
    (Nodes("m5.xlarge", 6), Tier(["m5.xlarge"], [6])),
    (Nodes("m5.xlarge", 6), Tier(["m5.xlarge", WITHDRAWN], at_least(2, step=2))),
    (Nodes("m5.xlarge", 6), Tier(["m5.xlarge", "r5.large"], [2, 6, 900], pool="yarn")),
    (Nodes("r5.large", 1), Tier(counts={"r5.large": [1, 2], "c7g.16xlarge": [1_000_000]})),
    (Nodes(WITHDRAWN, 4), Tier()),
]
LIMITS = {
    "objective": ["cost", "time"],
    "deadline": [None, timedelta(seconds=2), timedelta(minutes=20), timedelta.max],
    "max_cost_usd": [None, 50.0, 1e9],
    "miss_budget": [0, 0.05, 1],
    "max_trials": [None, None, 0, 2],
}
PRICES = [{}, {"m5.xlarge": 1e-6}, {"m5.xlarge": 200.0, "r5.large": 0.01}]
TROUBLES = [
    "all failures",
    "outliers",
    "one run",
    "tiers",
    "limits",
    "prices",
    "withdrawn type",
    "orders",
    "all",
]


class Story:
    """A job, or two, with one kind of trouble or with all of them."""

    def __init__(self, strategy, trouble, seed):
        self.random, self.trouble, self.now = (
            Random(f"{trouble} {seed}"),
            trouble,
            datetime(2026, 1, 1, tzinfo=UTC),
        )
        self.advisor = Advisor(MemoryStore(), seed, timeout_seconds=300, clock=lambda: self.now)
        self.names = ["a", "b", "c"][: 1 + seed % 3]
        self.settings = {"name": "etl", "strategy": strategy, **self.tiers(), **self.limits()}

    def has(self, trouble, chance=1.0):
        return self.trouble in (trouble, "all") and self.random.random() < chance

    def tiers(self):
        names = self.random.sample(self.names, len(self.names) - self.has("tiers", 0.1)) or ["z"]
        drawn = {name: self.random.choice(TIERS) for name in names}
        return {"baseline": {n: d[0] for n, d in drawn.items()}, "tiers": {n: d[1] for n, d in drawn.items()}}

    def limits(self):
        return {name: self.random.choice(values) for name, values in LIMITS.items()}

    def job(self):
        self.settings |= self.tiers() if self.has("tiers", 0.3) else {}
        self.settings |= self.limits() if self.has("limits", 0.5) else {}
        self.settings |= {"prices": self.random.choice(PRICES)} if self.has("prices", 0.5) else {}
        if self.trouble == "all" and self.advisor.summaries() and self.random.random() < 0.15:
            self.settings |= {"name": self.random.choice(["etl", "peer"])}
        return Job(**self.settings)

    def size(self):
        return self.random.choice([None, 0, 1, 10**9, 2 * 10**9, 10**18]) if self.has("outliers") else 10**9

    def report(self, cluster):
        pick = self.random.choice
        if self.has("withdrawn type", 0.5):
            cluster = {tier: Nodes(replace(WITHDRAWN, name="gone.big"), pick([1, 8, 77])) for tier in cluster}
        seconds = 100 + sum(9000 / nodes.vcpus for nodes in cluster.values()) * self.random.uniform(0.9, 1.1)
        report = Report(
            outcome="succeeded",
            seconds=seconds,
            cluster=cluster,
            usage=dict.fromkeys(cluster, Usage(0.6, 0.5)),
        )
        if self.has("outliers", 0.5):
            seconds, shares = pick([1e-9, 1, 3e7]), [None, 0, 1e-9, 0.5, 1]
            report = replace(
                report,
                seconds=seconds,
                startup_seconds=seconds * pick([0, 0.2, 1]),
                cost_usd=pick([None, 0, 1e18]),
                input_bytes=self.size(),
                usage={tier: Usage(pick(shares), pick(shares), pick([None, (0,) * 10])) for tier in cluster},
                stages=[
                    Stage(pick([1, 10**6]), pick([0, 1, 1e6]), pick([0, 10**15])) for _ in range(pick([0, 2]))
                ],
            )
        if self.trouble == "all failures" or self.random.random() < 0.15:
            outcome = pick([Outcome.OUT_OF_MEMORY] * 3 + list(Outcome)[1:])
            return replace(report, outcome=outcome, **pick([{}, {"seconds": 0, "startup_seconds": 0}]))
        return report

    def begin(self):
        """Imports the runs before the first night; the first is on the baseline."""
        job, pick = self.job(), self.random.choice
        first = self.report(job.baseline)
        reports = [
            replace(first, cluster=None, outcome="succeeded" if first.outcome == "succeeded" else "timed_out")
        ]
        for _ in range(0 if self.trouble == "one run" else pick([0, 3, 30])):
            types = {name: pick(list(tier.types)) for name, tier in job.space.items()}
            reports.append(
                self.report({n: job.space[n].nearest(t, pick([1, 6, 40])) for n, t in types.items()})
            )
        self.advisor.import_runs(job, [(f"old-{n}", self.now, report) for n, report in enumerate(reports)])

    def night(self, number):
        self.now += timedelta(hours=self.random.choice([1, 24]))
        if self.has("orders", 0.3):
            self.advisor.steer("etl", self.random.choice(["pause", "resume", "resume", "reset"]), "ops")
        job = self.job()
        decision = self.advisor.ask(
            job, f"{number}", input_bytes=self.size(), can_retry=self.random.random() < 0.7
        )
        if not self.has("orders", 0.2):  # else it never reports
            self.advisor.report(decision, self.report(decision.cluster))
        return job, decision


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_input_that_leaps_from_a_byte_to_an_exabyte(strategy):
    advisor, job = Advisor(MemoryStore()), Job("etl", strategy=strategy, deadline=timedelta(hours=1))
    advisor.tell(advisor.ask(job, "byte", input_bytes=1), "succeeded", 600)
    advisor.steer("etl", "pause", "ops")
    assert advisor.ask(job, "exabyte", input_bytes=10**18).phase == "paused"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_any_history_gives_a_cluster_within_bounds(monkeypatch, strategy, trouble):
    proposals, propose = [], strategies.propose
    monkeypatch.setattr(
        strategies, "propose", lambda *given: proposals.append(propose(*given)) or proposals[-1]
    )
    for seed in range(SEEDS):
        story = Story(strategy, trouble, seed)
        story.begin()
        for number in range(1 if trouble == "one run" else 6):
            job, decision = story.night(number)
            assert decision.phase != "fallback", (seed, decision.reason)
            assert allows(job.space, decision.cluster), seed
            assert decision.reason.endswith(".")
            assert ". " not in decision.reason
            assert decision.from_json(json.loads(json.dumps(decision.to_json(), allow_nan=False))) == decision
            assert story.advisor.summaries()[job.name] == summarise(story.advisor.history(job.name)), seed
    assert len(proposals) >= SEEDS
