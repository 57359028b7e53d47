"""The demo that runs real Spark, on local processes."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_vanir.core.catalogue import InstanceType
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.errors import PlatformError, SettingError
from airflow_vanir.core.job import Job
from airflow_vanir.core.space import Tier
from airflow_vanir.demo.nights import Scenario
from airflow_vanir.platforms import Platform
from airflow_vanir.platforms.deploy import DeployPlatform, Hdfs, PaperJob, Spark
from airflow_vanir.platforms.deploy.hosts.local import this_machine

PYSPARK = "4.3.0"
EDGES = 50_000
# Both trials are worth making however dearly the strategy prices risk: one roomy node has all the memory of
# the baseline's two, and a small one is almost free.
USUAL = InstanceType("local.usual", vcpus=1, memory_gib=4, usd_per_hour=2.0)
ROOMY = InstanceType("local.roomy", vcpus=1, memory_gib=8, usd_per_hour=1.5)
SMALL = InstanceType("local.small", vcpus=1, memory_gib=2, usd_per_hour=0.05)
QUICK_START = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"
CONF = {
    "spark.buffer.pageSize": "128m",
    "spark.task.maxFailures": 1,
    "spark.sql.codegen.wholeStage": False,  # on so little input, compiling costs more than it saves
    "spark.driver.extraJavaOptions": QUICK_START,
    "spark.executor.extraJavaOptions": QUICK_START,
}


def scenario(tell: Callable[[str], object]) -> Scenario:
    spark_home, hadoop_home = _find_spark(tell), _home("HADOOP_HOME", "bin/hdfs")
    about = (
        f"PageRank on real Spark{' and HDFS' if hadoop_home else ''}, deployed on this machine each night. "
        "The prices are made up.\nThe job takes memory in 128 MiB pages, which is too much for a small node."
    )
    return Scenario(about, page_rank, (spark_home, hadoop_home))


def page_rank(spark_home: str, hadoop_home: str | None) -> tuple[Job, Platform]:
    baseline = {"spark": Nodes(USUAL, 2)}
    tiers = {"spark": Tier([USUAL, ROOMY, SMALL], {USUAL.name: [2], ROOMY.name: [1], SMALL.name: [1]})}
    if hadoop_home:
        baseline["hdfs"], tiers["hdfs"] = Nodes(SMALL, 1), Tier([SMALL], [1])
    # A demo has only a few nights to learn in, so it may be as bold as it likes.
    job = Job("page-rank", baseline, tiers, deadline=timedelta(minutes=30), miss_budget=1, max_trials=2)
    services = {"spark": Spark(home=spark_home), "hdfs": Hdfs(home=hadoop_home)}
    return job, DeployPlatform(PaperJob("pr", EDGES, conf=CONF), services=services)


def _find_spark(tell: Callable[[str], object]) -> str:
    """SPARK_HOME, or else Apache's pyspark package, fetched once. It stays out of Airflow's environment."""
    this_machine()
    if not shutil.which("java") and not os.environ.get("JAVA_HOME"):
        raise PlatformError("--spark needs Java 17 or later; install it, or set JAVA_HOME")
    if home := _home("SPARK_HOME", "bin/spark-class"):
        return home
    cache = Path.home() / ".cache/airflow-vanir" / f"pyspark-{PYSPARK}"
    if not cache.exists():
        tell(f"Fetching Spark {PYSPARK}, about 450 MB, into {cache}…")
        cache.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache.parent) as scratch:
            target = f"{scratch}/spark"
            command = [*_pip(), "install", "--quiet", "--no-deps", "--target", target, f"pyspark=={PYSPARK}"]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise PlatformError(f"Spark could not be fetched; set SPARK_HOME\n{done.stderr[-1000:]}")
            Path(target).rename(cache)
    return str(cache / "pyspark")


def _home(variable: str, program: str) -> str | None:
    if (home := os.environ.get(variable)) and not Path(home, program).exists():
        raise SettingError.of(variable, home, f"it has no {program}; correct it or unset it")
    return str(Path(home).absolute()) if home else None


def _pip() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    for command in (["uv", "pip"], ["pip3"]):  # an environment that uv made has no pip
        if shutil.which(command[0]):
            return command
    raise PlatformError("neither pip nor uv is here to fetch Spark; set SPARK_HOME")
