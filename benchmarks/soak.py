"""Runs many simulated jobs from many processes, kills those processes, and takes the store away.

    python -m benchmarks.soak {sqlite,postgresql,s3} [--jobs 200] [--runs 50] [--processes 8]

It starts its own PostgreSQL or moto server on loopback, and exits with 1 if the store and the workers'
logs disagree. A job's nights go to different processes, and one run in ten goes to two of them.
"""

import argparse
import json
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from contextlib import contextmanager
from pathlib import Path
from random import Random

from airflow_vanir import Advisor, Job, Nodes, PaperSettings
from airflow_vanir.core.cluster import describe
from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.space import allows
from airflow_vanir.ledger import summarise
from airflow_vanir.platforms.simulated import WORKLOADS, SimulatedPlatform
from airflow_vanir.store.records import Reported, decode_entry

AUTO_EVERY = 20  # the other jobs use a cheap setting of the paper's strategy
CHEAP = {"strategy": "paper", "paper": PaperSettings(trees=1, similarity=1), "max_trials": 3}
BASELINE = {"spark": Nodes("m5.xlarge", 20), "hdfs": Nodes("m5.large", 6)}
OUTAGE_SECONDS = 1
PRELOADED = ("advisor", "store.sql", "strategies.auto", "strategies.paper")  # so that a worker starts quickly
PROCESSES = multiprocessing.get_context("forkserver")


def job(number):
    return Job(f"job-{number}", BASELINE, **CHEAP if number % AUTO_EVERY else {})


def events(log):
    """A killed worker may have left half a line, which its successor ends."""
    lines = log.read_text().splitlines() if log.exists() else []
    return [json.loads(line) for line in lines if line.endswith("]")]


def work(url, environment, share, log):
    """Asks, runs and tells. What can't be told goes to the back of the queue, as a task's retry would."""
    os.environ.update(environment)
    logging.disable()
    advisor, done = Advisor(url), {(n, night) for kind, n, night, *_ in events(log) if kind == "told"}
    queue = deque((number, night, None) for number, night in share if (number, night) not in done)
    with log.open("a", buffering=1) as notes:
        notes.write("\n")
        while queue:
            number, night, decision = queue.popleft()
            if decision is None:
                decision = advisor.ask(asking := job(number), f"{night}")
                answer = describe(decision.cluster), decision.phase, allows(asking.space, decision.cluster)
                notes.write(json.dumps(["asked", number, night, *answer, decision.reason]) + "\n")
            platform = SimulatedPlatform(list(WORKLOADS)[number % 5], seed=os.getpid())
            try:
                run = advisor.report(decision, platform.run(decision))
            except StoreError:
                queue.append((number, night, decision))
                time.sleep(0.1)
            else:
                notes.write(json.dumps(["told", number, night, describe(run.cluster), run.seconds]) + "\n")


def soak(url, server, folder, *, jobs, runs, processes, kills, outages, environment=None):
    """What was counted, and what went wrong."""
    shares, random = [[] for _ in range(processes)], Random(0)
    for night in range(runs):
        for number in range(jobs):
            for twin in range(1 + (random.random() < 0.1)):
                shares[(number + night + twin) % processes].append((number, night))
    logs, total = [Path(folder, f"{n}.log") for n in range(processes)], sum(map(len, shares))
    PROCESSES.set_forkserver_preload(["boto3", *(f"airflow_vanir.{name}" for name in PRELOADED)])

    def started(n):
        worker = PROCESSES.Process(
            target=work, args=(url, environment or {}, shares[n], logs[n]), daemon=True
        )
        worker.start()
        return worker

    workers, counts = [started(n) for n in range(processes)], Counter()
    plan = [
        (n / (times + 1), kind)
        for kind, times in (("kills", kills), ("outages", outages))
        for n in range(1, times + 1)
    ]
    for progress, kind in sorted(plan):
        while (busy := [n for n, worker in enumerate(workers) if worker.is_alive()]) and (
            sum(log.read_bytes().count(b'["told"') for log in logs if log.exists()) < progress * total
        ):
            time.sleep(0.02 + total / 20_000)
        if not busy:
            break
        counts[kind] += 1
        if kind == "kills":
            workers[n := random.choice(busy)].kill()
            workers[n].join()
            workers[n] = started(n)
        else:
            server.stop()
            time.sleep(OUTAGE_SECONDS)
            server.start()
    for worker in workers:
        worker.join()
    faults = [f"a worker ended with {worker.exitcode}" for worker in workers if worker.exitcode]
    faults += audit(Advisor(url), [event for log in logs for event in events(log)], jobs, runs, counts)
    return counts, faults


def audit(advisor, logged, jobs, runs, counts):
    answers, told = defaultdict(set), defaultdict(set)
    for kind, number, night, cluster, *rest in logged:
        if kind == "told":
            told[number, night].add((cluster, *rest))
            continue
        phase, allowed, reason = rest
        counts["asks"] += 1
        counts["fallbacks"] += phase == "fallback"
        answers[number, night].add((cluster, phase))
        if not allowed or (phase == "fallback" and "the store" not in reason):
            yield f"job-{number}, night {night} got {cluster}: {reason}"
    summaries = advisor.summaries()
    for number in range(jobs):
        history = advisor.history(name := job(number).name)
        reports = [
            e.key.run_id for e in map(decode_entry, advisor.store.read(name)) if isinstance(e, Reported)
        ]
        counts["runs"] += len(reports)
        counts["stale summaries"] += summaries.get(name) != summarise(history)
        if sorted(map(int, reports)) != list(range(runs)):
            yield f"{name} has reports for the nights {reports}"
        for run in history.runs.values():
            key, cluster = (number, int(run.run_id)), describe(run.cluster)
            if told[key] != {(cluster, run.seconds)}:
                yield f"{name}, night {run.run_id} is stored as {cluster}, but was confirmed as {told[key]}"
            if (cluster, run.phase) not in answers[key] or sum(p != "fallback" for _, p in answers[key]) > 1:
                yield f"{name}, night {run.run_id} ran on {cluster}, after the answers {answers[key]}"


class Disk:
    """A folder for a SQLite file, which goes away as an unmounted volume does."""

    def __init__(self, parent):
        self._here, self._away = Path(parent, "disk"), Path(parent, "unmounted")
        self._here.mkdir()
        self.url = f"sqlite:///{self._here}/vanir.db"

    def stop(self):
        self._here.rename(self._away)

    def start(self):
        self._away.rename(self._here)


def s3_environment(server):
    """With one attempt, boto3 doesn't ride out an outage, so Vanir has to."""
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "testing")
    settings = {
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
    }
    return keys | settings | {"AWS_ENDPOINT_URL_S3": server.endpoint}


@contextmanager
def _store(kind, folder):
    """Its URL, its server and the environment that reaches it. Workers load neither server's module."""
    if kind == "sqlite":
        yield (disk := Disk(folder)).url, disk, {}
    elif kind == "postgresql":
        from tests.postgres import running

        with running() as server:
            yield server.new_database(), server, {}
    else:
        from tests.store.moto_s3 import MotoS3

        (server := MotoS3()).start()
        yield server.new_bucket(), server, s3_environment(server)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", choices=["sqlite", "postgresql", "s3"])
    for size, default in {"jobs": 200, "runs": 50, "processes": 8, "kills": 100, "outages": 10}.items():
        parser.add_argument(f"--{size}", type=int, default=default)
    sizes, began = vars(parser.parse_args()), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        _store(sizes.pop("store"), folder) as (url, server, environment),
    ):
        os.environ.update(environment)
        counts, faults = soak(url, server, folder, **sizes, environment=environment)
    print(*faults, f"{dict(counts)}, {len(faults)} faults, in {time.monotonic() - began:.0f} s", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
