"""Compares the ledger's saving with the true one, on simulated jobs whose baseline's time is known.

    python benchmarks/savings.py [--seeds 60] [--nights 20]

An error is a share of what the baseline would have cost on the nights when it did not run.
"""

import argparse
import math
from dataclasses import replace
from random import Random
from statistics import fmean

from airflow_vanir import Advisor, Job, Nodes
from airflow_vanir.ledger import lines
from airflow_vanir.platforms.simulated import WORKLOADS, SimulatedPlatform, simulate
from airflow_vanir.store.memory import MemoryStore

BASELINE = {"spark": Nodes("m5.xlarge", 20), "hdfs": Nodes("m5.large", 6)}
SLOW = 1.25
LATER = 60  # well after the baseline's second night
# The noise, the chance of a slow night, and whether the first night is always one.
NIGHTS = {
    "4% noise": (0.04, 0, False),
    "10% noise": (0.1, 0, False),
    "4% noise, and one night in ten 25% slow": (0.04, 0.1, False),
    "4% noise, and the first night always 25% slow": (0.04, 0, True),
}


def play(strategy, seed, nights, noise, chance, slow_start):
    """The scores after the nights and, after a slow start, also at ``LATER`` nights."""
    random, workload = Random(seed), list(WORKLOADS.values())[seed % 5]
    advisor, job = Advisor(MemoryStore(), seed), Job("job", BASELINE, strategy=strategy)
    platform = SimulatedPlatform(workload, noise=noise, seed=seed)
    mean_luck = math.exp(noise**2 / 2) * (1 + chance * (SLOW - 1))

    def night(number):
        size = int(workload.input_bytes * random.lognormvariate(0, 0.15)) if seed % 4 == 0 else None
        decision = advisor.ask(job, f"{number}", input_bytes=size)
        report = platform.run(decision)
        slow = SLOW if random.random() < chance or (slow_start and not number) else 1
        advisor.report(
            decision,
            replace(report, seconds=slow * report.seconds, startup_seconds=slow * report.startup_seconds),
        )

    def score():
        ledger = lines(advisor.history("job")).values()
        moved = [line for line in ledger if line.baseline and line.run.succeeded and not line.on_baseline]
        if not moved:
            return None
        true = sum(mean_luck * simulate(workload, BASELINE, line.run.input_bytes).seconds for line in moved)
        credited = [line.baseline.credited for line in moved]
        return (
            sum(line.baseline.expected for line in moved) / true - 1,
            sum(seconds.value for seconds in credited) / true - 1,
            sum(seconds.low for seconds in credited) <= true <= sum(seconds.high for seconds in credited),
        )

    for number in range(nights):
        night(number)
    before = score()
    for number in range(nights, LATER if slow_start else 0):
        night(number)
    return before, score()


def row(label, scores):
    plain, shown, held = zip(*filter(None, scores), strict=True)
    over = fmean(error > 0 for error in shown)
    print(
        f"| {label} | {fmean(plain):+.1%} | {fmean(shown):+.1%} | {over:.0%} | {fmean(held):.0%} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--nights", type=int, default=20)
    sizes = parser.parse_args()
    print("| nights | mean error, plain | mean error, shown | jobs overstated | range holds the truth |")
    for strategy in ("auto", "paper"):
        for name, luck in NIGHTS.items():
            played = [play(strategy, seed, sizes.nights, *luck) for seed in range(sizes.seeds)]
            row(f"{strategy}: {name}", [before for before, _ in played])
            if luck[-1]:
                row(f"the same, after {LATER} nights", [after for _, after in played])
