"""Where tasks take Spark's settings and nothing takes the cluster, the machines are there already."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from airflow_vanir.core.job import Job
from airflow_vanir.core.space import Tier
from airflow_vanir.operators import tasks

# Each changes how many cores run: spark-submit's options come before any --conf.
_COUNT_ARGUMENTS = ("num_executors", "total_executor_cores", "executor_cores")
_COUNT_PROPERTIES = ("spark.executor.instances", "spark.cores.max", "spark.executor.cores")
_DYNAMIC = "spark.dynamicAllocation.enabled"


def submitters(task: Any) -> list[Any]:
    """The tasks that take this one's ``spark_conf``, or none if a task takes its ``cluster``."""
    taken = [(later, tasks.keys_taken(later, task)) for later in task.get_flat_relatives(upstream=False)]
    if any("cluster" in keys for _, keys in taken):
        return []
    return [later for later, keys in taken if any(key.startswith("spark_conf") for key in keys)]


def on_own_types(job: Job) -> Job:
    """Executors made for another type might fit on no node. Types that the user has named stay."""

    def narrowed(tier: Tier, name: str) -> Tier:
        named = tier.instance_types or isinstance(tier.counts, Mapping)
        return tier if named else replace(tier, instance_types=[job.baseline[name].machine])

    return replace(job, tiers={name: narrowed(job.tiers.get(name, Tier()), name) for name in job.baseline})


def own_counts(submitter: Any) -> Iterator[str]:
    """The task's settings with which other cores would run than those that were chosen."""
    for name in _COUNT_ARGUMENTS:
        if tasks.argument(submitter, name) or tasks.argument(submitter, f"_{name}"):
            yield name
    if isinstance(conf := tasks.argument(submitter, "conf"), Mapping):
        # Ours print as templates that pull an XCom.
        yield from (name for name in _COUNT_PROPERTIES if name in conf and "xcom_pull" not in f"{conf[name]}")
        if f"{conf.get(_DYNAMIC)}".lower() == "true":
            yield _DYNAMIC
