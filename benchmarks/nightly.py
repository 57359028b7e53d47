"""Checks the default strategy's promises on measured runs.

    python benchmarks/nightly.py scout.csv kmeans-stages.csv [--seeds 4]

Each job runs 30 nights for the least cost, with 4% noise. Its deadline is the median time of the clusters
that work, and its baseline is a random one that meets the deadline with 10% to spare.
"""

import argparse
import csv
import math
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import fmean, median

from airflow_vanir import Advisor, InstanceType, Job, Nodes, Report, Stage, Tier
from airflow_vanir.platforms.replay_table import read_runs
from airflow_vanir.store.memory import MemoryStore

NIGHTS, NOISE, SPARE = 30, 0.04, 1.1
CONTAINER = InstanceType("container", vcpus=1, memory_gib=4, usd_per_hour=0.05)


class Game:
    """One job, on a table of one report for each choice of nodes."""

    def __init__(self, name, table, seed, deadline=None):
        self.table, self.random, self.advisor = table, Random(f"{name} {seed}"), Advisor(MemoryStore(), seed)
        self.times = {nodes: run.seconds for nodes, run in table.items() if run.outcome == "succeeded"}
        self.deadline = deadline or median(self.times.values())
        baseline = self.random.choice([n for n, t in self.times.items() if t * SPARE <= self.deadline])
        counts = defaultdict(list)
        for nodes in table:
            counts[nodes.instance_type].append(nodes.count)
        tier = Tier(list({nodes.machine: None for nodes in table}), counts)
        self.job = Job(
            "job", {"workers": baseline}, {"workers": tier}, deadline=timedelta(seconds=self.deadline)
        )

    def night(self, **asked):
        decision = self.advisor.ask(self.job, f"{len(self.advisor.runs('job'))}", **asked)
        assert decision.phase != "fallback", decision.reason
        report = self.table[decision.cluster["workers"]]
        luck = math.exp(self.random.gauss(0, NOISE))
        return self.advisor.report(decision, replace(report, seconds=report.seconds * luck))

    def play(self, nights=NIGHTS, **asked):
        return [self.night(**asked) for _ in range(nights)]

    def missed(self, run):
        return not run.succeeded or run.seconds > self.deadline

    def waste(self, run):
        """The excess over the cheapest cluster that clears the deadline by 5%. A miss saves nothing."""
        costs = {nodes: nodes.usd_per_hour * measured.seconds for nodes, measured in self.table.items()}
        best = min(costs[nodes] for nodes, time in self.times.items() if time * 1.05 <= self.deadline)
        cost, baseline = costs[run.cluster["workers"]], costs[self.job.baseline["workers"]]
        paid = cost + baseline if not run.succeeded else max(cost, baseline) if self.missed(run) else cost
        return max(0, paid / best - 1)


def scout(path):
    with path.open() as file:
        workloads = sorted({row["workload"] for row in csv.DictReader(file)})
    return {
        workload: {
            nodes: Report(outcome=run.outcome, seconds=run.seconds, usage={"workers": run.usage})
            for nodes, (run, *_) in read_runs(path, workload).items()
        }
        for workload in workloads
    }


def kmeans(path):
    tables = defaultdict(dict)
    with path.open() as file:
        for row in csv.DictReader(file):
            ids = [column.removeprefix("nTask_") for column in row if column.startswith("nTask_")]
            stages = [Stage(int(row[f"nTask_{i}"]), float(row[f"avgTask_{i}"]) / 1000) for i in ids]
            seconds = float(row["applicationCompletionTime"]) / 1000
            nodes = Nodes(CONTAINER, int(row["nContainers"]))
            tables[row["dataSize"]][nodes] = Report(outcome="succeeded", seconds=seconds, stages=stages)
    return tables


def stripped(tables, **fields):
    return {name: {nodes: replace(run, **fields) for nodes, run in t.items()} for name, t in tables.items()}


def score(label, tables, seeds, **asked):
    games = [Game(name, table, seed) for name, table in tables.items() for seed in range(seeds)]
    nights = [(game, run) for game in games for run in game.play(**asked)]
    ranges = [(run, run.decision.predicted_seconds) for _, run in nights if run.succeeded]
    held = [(run.phase, r.low <= run.seconds <= r.high) for run, r in ranges if r]
    shares = [
        fmean(game.waste(run) for game, run in nights),
        fmean(game.missed(run) for game, run in nights),
        fmean(not run.succeeded for _, run in nights),
        fmean(inside for _, inside in held),
        fmean(inside for phase, inside in held if phase == "trial"),
    ]
    print("|", label, "|", " | ".join(f"{share:.2%}" for share in shares), "|", flush=True)


def growth(tables, seeds):
    """Twelve nights on the smaller input, then one on the larger, twice its size."""
    met = []
    for name in (name for name in tables if name.endswith("/huge")):
        larger = tables[name.replace("/huge", "/bigdata")]
        times = sorted(run.seconds for run in larger.values() if run.outcome == "succeeded")
        for seed in range(2 * seeds):
            deadline = times[int(len(times) * Random(f"{name} {seed}").uniform(0.35, 0.7))]
            game = Game(name, tables[name], seed, deadline)
            game.play(12, input_bytes=10**10)
            game.table = larger
            met.append(not game.missed(game.night(input_bytes=2 * 10**10)))
    print(f"\nThe first run on twice the input met its deadline {sum(met)} times in {len(met)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scout", type=Path)
    parser.add_argument("kmeans", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    tables, staged, seeds = scout(arguments.scout), kmeans(arguments.kmeans), arguments.seeds
    print("| case | waste | misses | failures | range held | on trials |\n|---|---|---|---|---|---|")
    score("Scout", tables, seeds)
    score("Scout, no retry", tables, seeds, can_retry=False)
    score("Scout, no utilisation", stripped(tables, usage={}), seeds)
    score("k-means, times only", stripped(staged, stages=()), 2 * seeds)
    score("k-means, with stages", staged, 2 * seeds)
    growth(tables, seeds)


if __name__ == "__main__":
    main()
