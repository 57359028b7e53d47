"""The CPU time of all that surrounds a strategy, which is replaced here by one that picks at random.

    python benchmarks/advisor.py

The job is simulated, with three tiers and another cluster and input size on every run.
"""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from statistics import median

from airflow_vanir import Advisor, Job, Nodes, Phase, Tier, strategies
from airflow_vanir.advisor.rules import Question
from airflow_vanir.core.decision import Estimate, Option, Origin, RunKey
from airflow_vanir.platforms.simulated import SimulatedPlatform
from airflow_vanir.store.records import Asked, Reported, encode
from airflow_vanir.strategies.base import Proposal

NAMES = ["spark", "hdfs", "cassandra"]
TYPES = ["m5.large", "m5.xlarge", "c5.xlarge", "c5.2xlarge", "r5.large", "r5.xlarge"]
JOB = Job(
    "job", dict.fromkeys(NAMES, Nodes("m5.xlarge", 16)), dict.fromkeys(NAMES, Tier(TYPES, range(2, 33, 2)))
)
RANDOM, NIGHTS = Random(0), count()


def proposal():
    first, *others = (
        {n: JOB.space[n].nodes(RANDOM.choice(TYPES), RANDOM.randrange(10, 33, 2)) for n in NAMES}
        for _ in range(4)
    )
    guess = Estimate(900.0, 800.0, 1000.0)
    return Proposal(
        first, Phase.BEST, "At random.", guess, 900.0, tuple(Option(c, guess, guess) for c in others)
    )


def fill(url, runs, jobs):
    advisor, entries = Advisor(url), []
    for night in range(runs):
        at, size = datetime(2017, 1, 1, tzinfo=UTC) + timedelta(night), RANDOM.randrange(90, 110) * 2**30
        question = Question.checked(JOB, RunKey(f"{next(NIGHTS)}", 1, Origin("dag", "size")), at, size)
        decision = question.answer(proposal() if night else Proposal(JOB.baseline, Phase.BASELINE, "First."))
        entries += [Asked(decision), Reported(decision.key, SimulatedPlatform().run(decision), at)]
    advisor.store.append("job", 0, list(map(encode, entries)))
    one_night(advisor)
    summary = advisor.store.summaries()["job"]
    for number in range(1, jobs):
        advisor.store.append(f"other-{number}", 0, [encode(entries[0])], summary)
    return advisor


def one_night(advisor):
    """Milliseconds to ask, and to tell."""
    began = time.process_time()
    decision = advisor.ask(JOB, f"{next(NIGHTS)}")
    asked = time.process_time()
    advisor.tell(decision, "succeeded", 900)
    assert decision.phase is Phase.BEST, decision.reason
    return 1000 * (asked - began), 1000 * (time.process_time() - asked)


def row(url, runs, jobs):
    """Among other jobs it looks through them all, as a job does while it is young."""
    strategies.propose = lambda _, context: (jobs > 1 and context.peers(), proposal())[1]
    advisor = fill(url, runs, jobs)
    ask, tell = map(median, zip(*(one_night(advisor) for _ in range(11)), strict=True))
    first = median(one_night(Advisor(url))[0] for _ in range(3))
    print(
        f"| {url.partition(':')[0]} | {runs:,} | {jobs:,} | {ask:.1f} ms | {tell:.1f} ms | {first:.0f} ms |"
    )


if __name__ == "__main__":
    print("| store | runs | jobs | ask | tell | ask, by a new Advisor |")
    with tempfile.TemporaryDirectory() as folder:
        row("memory://advisor", 100, 1)
        for sizes in ((100, 1), (100, 2000), (365, 1), (3650, 1)):
            row(f"sqlite:///{folder}/{next(NIGHTS)}.db", *sizes)
