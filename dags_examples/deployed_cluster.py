"""Each night, deploy HDFS, Spark and Cassandra, run PageRank on them, and size all three together.

The nodes are processes on the worker, so their types and prices are made up.
"""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_vanir import InstanceType, Job, Nodes, Tier
from airflow_vanir.operators import VanirRunOperator
from airflow_vanir.platforms.deploy import DeployPlatform, LocalHosts, PaperJob

SMALL = InstanceType("local.small", vcpus=1, memory_gib=2, usd_per_hour=0.05)
LARGE = InstanceType("local.large", vcpus=2, memory_gib=4, usd_per_hour=0.10)
JOB = Job(
    "deployed-page-rank",
    baseline={"hdfs": Nodes(SMALL, 2), "spark": Nodes(LARGE, 2), "cassandra": Nodes(SMALL, 1)},
    tiers={tier: Tier([SMALL, LARGE], counts=[1, 2]) for tier in ("hdfs", "spark", "cassandra")},
)

with DAG("deployed_page_rank", schedule="@daily") as dag:
    VanirRunOperator(
        task_id="rank",
        job=JOB,
        platform=DeployPlatform(PaperJob("pr", scale="small"), LocalHosts()),
        execution_timeout=timedelta(hours=1),
        retries=1,
    )
