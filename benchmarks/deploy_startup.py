"""How much the deployer adds to its services' own start-up.

    python benchmarks/deploy_startup.py [--repeats 3] [--only stand-ins|real]

"By hand" runs the same commands under the same limits, and looks every 20 ms for them to be ready.
"Deployed" is a whole run's ``startup_seconds``: agents and polling included.

Tiers on one machine compete for its cores, which in a real cluster they don't. So the real services are
timed one at a time and together, and stand-ins that only sleep show the overhead without that.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest.mock import patch

from airflow_vanir import Advisor, InstanceType, Job, Nodes
from airflow_vanir.platforms.deploy import DeployPlatform, Endpoint, Group, Hdfs, Service, Spark, agent
from airflow_vanir.platforms.deploy.node import together, until

MACHINE = InstanceType("local", vcpus=os.cpu_count(), memory_gib=2, usd_per_hour=1)
SLEEPER = """import socket, sys, time
time.sleep(float(sys.argv[1]))
server = socket.create_server(("127.0.0.1", int(sys.argv[2])))
time.sleep(600)
"""


@dataclass(frozen=True, kw_only=True)
class Sleeper(Service):
    seconds: float

    def start(self, group):
        def start(node):
            port = node.port()
            node.start("sleeper", [sys.executable, "-I", "-c", SLEEPER, self.seconds, port])
            until(lambda: node.listening(port))

        together(start, group.nodes)
        return Endpoint("")


class Nothing:
    def check(self, deployment):
        pass

    def run(self, deployment):
        deployment.begin()


class BareNode:
    """What a service needs of a node, with no agent in between."""

    address, python = "127.0.0.1", sys.executable

    def __init__(self, parent, limited):
        self.folder, self.children, self.held = tempfile.mkdtemp(prefix="vanir-", dir=parent), [], []
        limits = (MACHINE.vcpus, int(MACHINE.memory_gib) << 30)
        self.groups = agent.confine(Path(self.folder).name, *limits) if limited else []

    def close(self):
        for child in self.children:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        for group in self.groups:
            until(lambda group=group: not (group / "cgroup.procs").read_text())
            group.rmdir()

    def port(self):
        """The socket stays bound, as the agent's does, so that nothing else is given the port."""
        self.held.append(held := socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((self.address, 0))
        return held.getsockname()[1]

    def getenv(self, name):
        return os.environ.get(name, "")

    def write(self, name, content):
        path = Path(self.folder, name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
        return str(path)

    def start(self, name, command, env=()):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
        self.children += [
            subprocess.Popen([*map(str, command)], env=os.environ | dict(env), cwd=self.folder, **quiet)
        ]

        for group in self.groups:
            (group / "cgroup.procs").write_text(str(self.children[-1].pid))

    def run(self, name, command, env):
        self.start(name, command, env)
        self.children.pop().wait()

    def listening(self, port):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, port)) == 0

    def get(self, url):
        with suppress(OSError):
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(url, timeout=10)
                .read()
                .decode()
            )


def by_hand(services, count):
    sleep = time.sleep
    with tempfile.TemporaryDirectory() as folder, patch("time.sleep", lambda _: sleep(0.02)):
        size = Nodes(MACHINE, count)
        groups = {
            t: Group(size, [BareNode(folder, True) for _ in range(count)], BareNode(folder, False))
            for t in services
        }
        began = time.monotonic()
        try:
            together(lambda tier: services[tier].start(groups[tier]), services)
            return time.monotonic() - began
        finally:
            for node in [node for group in groups.values() for node in group.members]:
                node.close()


def deployed(services, count):
    job = Job("startup", dict.fromkeys(services, Nodes(MACHINE, count)))
    report = DeployPlatform(Nothing(), services=services).run(
        Advisor("memory://startup").ask(job, f"{time.time()}")
    )
    assert report.outcome == "succeeded", report.detail
    return report.startup_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["stand-ins", "real"])
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    sleepers = {f"tier{seconds}": Sleeper(seconds=seconds) for seconds in (6, 8, 10)}
    real = {
        "spark": Spark(home=os.environ.get("SPARK_HOME")),
        "hdfs": Hdfs(home=os.environ.get("HADOOP_HOME")),
    }
    real = {name: service for name, service in real.items() if service.home}
    cases = []
    if options.only != "real":
        cases += [
            ("stand-ins of 6, 8 and 10 s, against the slowest alone", {"s": sleepers["tier10"]}, sleepers)
        ]
    if options.only != "stand-ins":
        cases += [(name, {name: service}, {name: service}) for name, service in real.items()]
        cases += [("spark and hdfs", real, real)] if len(real) > 1 else []
    print(
        f"Two nodes a tier; medians of {options.repeats}.\n\n"
        "| services | by hand | deployed | added |\n|---|---|---|---|"
    )
    for name, alone, services in cases:
        pairs = [(by_hand(alone, 2), deployed(services, 2)) for _ in range(options.repeats)]
        own, ours = map(median, zip(*pairs, strict=True))
        print(f"| {name} | {own:.1f} s | {ours:.1f} s | {ours / own - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
