"""Deploys HDFS, Spark and Cassandra on the compose file's containers, over SSH. The prices are made up."""

from airflow.sdk import DAG

from airflow_vanir import InstanceType, Job, Nodes, Tier
from airflow_vanir.operators import VanirRunOperator
from airflow_vanir.platforms.deploy import DeployPlatform, PaperJob, SshHosts

TYPES = {tier: InstanceType(tier, 2, 4, usd_per_hour=0.10) for tier in ("hdfs", "spark", "cassandra")}
JOB = Job(
    "compose-page-rank",
    baseline={tier: Nodes(machine, 2) for tier, machine in TYPES.items()},
    tiers={tier: Tier([machine], counts=[1, 2]) for tier, machine in TYPES.items()},
)
HOSTS = SshHosts(
    {tier: [f"vanir@vanir-{tier}-{n}" for n in (1, 2)] for tier in TYPES},
    key_file="/secrets/login",
    known_hosts="/secrets/known_hosts",
)

with DAG("compose_page_rank", schedule=None, max_active_runs=1) as dag:
    VanirRunOperator(task_id="rank", job=JOB, platform=DeployPlatform(PaperJob("pr"), HOSTS), retries=1)
