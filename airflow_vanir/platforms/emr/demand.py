"""What a job's containers ask of each node, from its Spark, MapReduce and Tez settings."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from airflow_vanir.platforms.emr.aws import Json
from airflow_vanir.platforms.emr.request import properties

OVERHEAD_FACTOR = {"executor": 0.1875, "driver": 0.1}  # EMR's default, and Spark's
LEAST_OVERHEAD_MIB = 384
USUAL_EXECUTOR_CORES = 4

_FLAGS = {
    "--executor-memory": "spark.executor.memory",
    "--executor-cores": "spark.executor.cores",
    "--driver-memory": "spark.driver.memory",
    "--driver-cores": "spark.driver.cores",
    "--num-executors": "spark.executor.instances",
    "--deploy-mode": "spark.submit.deployMode",
    "--master": "spark.master",
}
_SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults")
_LAUNCHER = re.compile(r"(.*/)?spark-(submit|sql|example)")
_SCRIPT = re.compile(r"(.*/)?(script-runner\.jar|(ba)?sh|.*\.sh)")
_SIZE = re.compile(r"(\d{1,15})([kmgt]?)(b?)")
_CONTAINER = re.compile(
    r"(?:mapreduce\.(?:map|reduce)\.memory\.mb|yarn\.app\.mapreduce\.am\.resource\.mb|"
    r"hive\.tez\.container\.size|tez\.(?:am|task)\.resource\.memory\.mb)=(\d{1,9})"
)


@dataclass(frozen=True)
class Application:
    """One step's containers, with their overhead. Zero stands for EMR's default, which suits each type."""

    executor_mib: int = 0
    executor_cores: int = 0
    driver_mib: int = 0  # only in cluster mode, where the driver runs on a worker
    driver_cores: int = 0
    executors: int | None = None  # the most that it will use
    unread: bool = False  # a script or a variable hides its settings

    def misfit(self, yarn_mib: int, vcpus: int) -> str | None:
        needs = {
            "an executor": (self.executor_mib, self.executor_cores),
            "the driver": (self.driver_mib, self.driver_cores),
        }
        for who, (mib, cores) in needs.items():
            if mib > yarn_mib:
                return f"{who} needs {mib:,} MiB with its overhead, more than YARN has on it"
            if cores > vcpus:
                return f"{who} needs {cores} cores, more than it has"
        return None

    def least_nodes(self, yarn_mib: int) -> int:
        """An executor must find room once YARN has placed the driver, or the client's application master."""
        return 1 if (self.executor_mib or yarn_mib / 2) + max(self.driver_mib, 1024) <= yarn_mib else 2

    def executors_per_node(self, yarn_mib: int, vcpus: int) -> int:
        """YARN on EMR places containers by memory alone, so cores count only where memory is not set."""
        if self.executor_mib:
            return max(1, yarn_mib // self.executor_mib)
        return max(1, vcpus // (self.executor_cores or USUAL_EXECUTOR_CORES))


def applications(configurations: Sequence[Json], steps: Iterable[Json]) -> list[Application]:
    """``steps`` have a ``Jar`` and ``Args``. With none that is known, the cluster's own settings stand in."""
    defaults = properties(configurations, "spark-defaults")
    commands = [[step.get("Jar", ""), *map(str, step.get("Args", ()))] for step in steps]
    found = [_application(defaults | conf) for command in commands for conf in _submissions(command)]
    found = found or [_application(defaults)]
    settings = [f"{k}={v}" for c in configurations for k, v in c.get("Properties", {}).items()]
    words = [*settings, *(word for command in commands for word in command)]
    if sizes := [int(size) for word in words for size in _CONTAINER.findall(word)]:
        found.append(Application(executor_mib=max(sizes)))
    return list(dict.fromkeys(found))


def yarn_mib(memory_gib: float, hbase: bool = False) -> int:
    """YARN's share of the memory that EMR lists, as in the Release Guide's task configuration."""
    share = (memory_gib - min(max(memory_gib / 4, 2), 8)) * 1024
    return int(share / 2 if hbase else share)  # HBase takes up to half


def _submissions(command: list[str]) -> Iterator[dict[str, str]]:
    """The settings of each Spark launch in a command, which may be the text given to ``bash -c``."""
    scripted = any(_SCRIPT.fullmatch(word) for word in command[:2])
    if scripted:
        try:
            command = [part for word in command for part in shlex.split(word)]
        except ValueError:
            command = []
    starts = [at for at, word in enumerate(command) if _LAUNCHER.fullmatch(word)]
    yield from (_options(iter(command[at + 1 :])) for at in starts)
    if scripted and not starts:
        yield {"unread": "a script"}


def _options(words: Iterator[str]) -> dict[str, str]:
    """As spark-submit reads them: up to the application's file, and with a flag overriding ``--conf``."""
    conf: dict[str, str] = {}
    flags: dict[str, str] = {}
    for word in words:
        if "$" in word.partition("=")[0] or "{{" in word or word.startswith("--properties-file"):
            return conf | flags | {"unread": "options from elsewhere"}
        if not word.startswith("-"):
            break
        name, joined, value = word.partition("=")
        if not joined and name not in _SWITCHES:
            value = next(words, "")
        if name in ("--conf", "-c"):
            key, _, conf[key] = value.partition("=")
        elif name in _FLAGS:
            flags[_FLAGS[name]] = value
    return conf | flags


def _application(conf: Mapping[str, str]) -> Application:
    on_worker = conf.get("spark.submit.deployMode") == "cluster" or conf.get("spark.master") == "yarn-cluster"
    dynamic = conf.get("spark.dynamicAllocation.enabled", "").lower()
    most = conf.get("spark.dynamicAllocation.maxExecutors") if dynamic != "false" else None
    if most is None and dynamic != "true":
        most = conf.get("spark.executor.instances")
    try:
        return Application(
            executor_mib=_container_mib(conf, "executor", "0"),
            executor_cores=_count(conf.get("spark.executor.cores")),
            driver_mib=_container_mib(conf, "driver", "2g") if on_worker else 0,
            driver_cores=_count(conf.get("spark.driver.cores")) if on_worker else 0,
            executors=_count(most) or None,
            unread="unread" in conf or _added_to_default_heap(conf),
        )
    except (ValueError, OverflowError):
        return Application(unread=True)


def _added_to_default_heap(conf: Mapping[str, str]) -> bool:
    """EMR's default heap differs by type, so what is added to it may fit on one and not on another."""
    extras = ("executor.memoryOverhead", "executor.pyspark.memory", "memory.offHeap.size")
    return "spark.executor.memory" not in conf and any(extra in key for key in conf for extra in extras)


def _container_mib(conf: Mapping[str, str], who: str, default_heap: str) -> int:
    def setting(name: str) -> str | None:
        return conf.get(f"spark.{who}.{name}", conf.get(f"spark.yarn.{who}.{name}"))

    if not (heap := _mib(setting("memory") or default_heap)):
        return 0
    factor = float(setting("memoryOverheadFactor") or OVERHEAD_FACTOR[who])
    least = _mib(setting("minMemoryOverhead") or f"{LEAST_OVERHEAD_MIB}")
    overhead = _mib(setting("memoryOverhead") or f"{max(least, int(heap * factor))}")
    off_heap = who == "executor" and conf.get("spark.memory.offHeap.enabled", "").lower() == "true"
    extra = _mib(conf.get("spark.memory.offHeap.size", "0"), bare="b") if off_heap else 0
    return heap + overhead + extra + _mib(setting("pyspark.memory") or "0")


def _count(text: str | None) -> int:
    if not 0 <= (count := int(text or 0)) < 2**31:
        raise ValueError(text)
    return count


def _mib(size: str, bare: str = "m") -> int:
    if not (match := _SIZE.fullmatch(size.strip().lower())):
        raise ValueError(size)
    return math.ceil(int(match[1]) * 1024.0 ** ("bkmgt".index(match[2] or match[3] or bare) - 2))
