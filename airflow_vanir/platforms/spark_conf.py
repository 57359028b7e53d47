"""Spark's settings for a tier, after §7.1 of the Vanir paper."""

from airflow_vanir.core.cluster import Nodes

USABLE = 0.75  # of a node's memory; the rest is for the system and the cluster's daemons
OVERHEAD = 0.1  # of the heap, and no less than MIN_OVERHEAD_MIB: Spark's own defaults
MIN_OVERHEAD_MIB = 384
MIN_HEAP_MIB = 480  # Spark refuses to start with under 450


def spark_conf(nodes: Nodes) -> dict[str, str]:
    """One executor on each node, with the memory that is free there, and two tasks for each core.

    The driver's memory is left alone, as it may run anywhere. A lone node's executor gets half, since a job
    would wait for ever if it didn't fit beside the driver or YARN's application master.
    """
    container = int(nodes.machine.memory_gib * 1024 * USABLE) // (2 if nodes.count == 1 else 1)
    heap = max(MIN_HEAP_MIB, min(int(container / (1 + OVERHEAD)), container - MIN_OVERHEAD_MIB))
    return {
        "spark.executor.instances": str(nodes.count),
        "spark.cores.max": str(nodes.vcpus),  # a standalone master ignores the number of executors
        "spark.dynamicAllocation.enabled": "false",  # or that number would be only a start
        "spark.executor.cores": str(nodes.machine.vcpus),
        "spark.executor.memory": f"{heap}m",
        "spark.executor.memoryOverhead": f"{max(MIN_OVERHEAD_MIB, container - heap)}m",
        "spark.default.parallelism": str(2 * nodes.vcpus),
    }
