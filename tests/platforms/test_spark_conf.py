from hypothesis import given
from hypothesis import strategies as st

from airflow_vanir import Nodes
from airflow_vanir.core.catalogue import catalogue
from airflow_vanir.platforms.spark_conf import spark_conf


def test_two_tasks_a_core_and_an_executor_a_node():
    assert spark_conf(Nodes("m5.xlarge", 12)) == {
        "spark.executor.instances": "12",
        "spark.cores.max": "48",
        "spark.dynamicAllocation.enabled": "false",
        "spark.executor.cores": "4",
        "spark.executor.memory": "11170m",
        "spark.executor.memoryOverhead": "1118m",
        "spark.default.parallelism": "96",
    }


@given(st.builds(Nodes, st.sampled_from(sorted(catalogue())), st.integers(1, 3)))
def test_the_executor_fits_its_node_with_its_overhead(nodes):
    conf = spark_conf(nodes)
    heap, overhead = (int(conf[f"spark.executor.{key}"][:-1]) for key in ("memory", "memoryOverhead"))
    assert heap >= 450
    assert overhead >= max(384, heap // 10)
    assert heap + overhead <= 0.75 * 1024 * nodes.machine.memory_gib


def test_a_lone_node_keeps_room_for_a_driver():
    assert spark_conf(Nodes("m5.xlarge", 1))["spark.executor.memory"] == "5585m"
