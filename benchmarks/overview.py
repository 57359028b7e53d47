"""How long the pages and commands take with many simulated jobs, in a real Airflow API server.

python benchmarks/overview.py [--jobs 200] [--runs 365]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx
import psutil

from airflow_vanir import Advisor, Job, Nodes
from airflow_vanir.core.decision import Origin
from airflow_vanir.demo.home import AirflowHome
from airflow_vanir.ledger import summarise
from airflow_vanir.platforms.simulated import SimulatedPlatform
from airflow_vanir.store.history import History
from airflow_vanir.store.records import Asked, Reported, encode

LEARNED_RUNS = 30


def one_year(runs):
    """One job's decisions and reports. Vanir chooses the first, and the last choice is repeated."""
    advisor, platform = Advisor("memory://overview"), SimulatedPlatform()
    job = Job("template", {"spark": Nodes("m5.xlarge", 20), "hdfs": Nodes("m5.large", 6)})
    for night in range(runs):
        if night < LEARNED_RUNS:
            chosen = advisor.ask(job, f"{night}", input_bytes=100 * 2**30)
            advisor.report(chosen, platform.run(chosen))
        decision = replace(chosen, run_id=f"{night}", decided_at=chosen.decided_at + timedelta(days=night))
        yield decision, platform.run(decision)


def fill(store, jobs, runs):
    """The other jobs are copies of the first, under their own names."""
    entries = []
    for decision, report in one_year(runs):
        decision = replace(decision, job_name="dag_0.size", origin=Origin("dag_0", "size"))
        entries += [Asked(decision), Reported(decision.key, report, decision.decided_at)]
    texts = [*map(encode, entries), encode(summarise(History().after(entries)))]
    for number in range(jobs):
        *journal, summary = (text.replace("dag_0", f"dag_{number}") for text in texts)
        store.append(f"dag_{number}.size", 0, journal, summary)


def cpu_seconds():
    """Of the server and of the commands, with their own children."""
    me = psutil.Process()
    return sum(me.cpu_times()[2:4]) + sum(sum(child.cpu_times()[:4]) for child in me.children(recursive=True))


def measure(what, work, repeats):
    walls, cpus = [], []
    for _ in range(repeats):
        cpu, wall = cpu_seconds(), time.perf_counter()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds() - cpu)
    print(f"{what:44} {median(walls):7.2f} s, {median(cpus):7.2f} s of CPU; medians of {repeats}", flush=True)


def pages(home):
    with (
        home.serve(["api-server"]) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
    ):
        passwords = json.loads((home.path / "simple_auth_manager_passwords.json.generated").read_text())
        login = client.post("/auth/token", json={"username": "admin", "password": passwords["admin"]})
        client.cookies["_token"] = login.json()["access_token"]
        for what, path, repeats in [
            ("overview, first after the server starts", "/", 1),
            ("overview", "/", 20),
            ("job page", "/jobs/dag_0.size", 20),
            ("decision page", "/jobs/dag_0.size/decisions/5", 20),
        ]:
            measure(what, lambda path=path: client.get(f"/vanir{path}").raise_for_status(), repeats)


def commands(home):
    def vanir(line):
        command = [Path(sys.executable).with_name("vanir"), *line.split()]
        environment = home.environment | {"VANIR_STORE": home.store_url}
        subprocess.run(command, env=environment, cwd=home.path, check=True, capture_output=True)

    for line, repeats in [
        ("--help", 10),
        ("jobs", 3),
        ("show dag_0.size", 3),
        ("explain dag_0.size", 3),
        ("pause dag_0.size", 3),
        ("export -o all.csv", 1),
        ("report -o all.html", 1),
    ]:
        measure(f"vanir {line}", lambda line=line: vanir(line), repeats)
    print(f"The report takes {(home.path / 'all.html').stat().st_size / 1e6:.1f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--runs", type=int, default=365)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = AirflowHome(Path(folder))
        home.create()
        store = Advisor(home.store_url).store
        fill(store, size.jobs, size.runs)
        print(f"{size.jobs} simulated jobs of {size.runs} runs each, in SQLite")
        pages(home)
        commands(home)


if __name__ == "__main__":
    main()
