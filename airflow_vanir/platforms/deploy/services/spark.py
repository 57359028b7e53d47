"""Spark in standalone mode."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_vanir.core.run import Outcome
from airflow_vanir.platforms.deploy import text
from airflow_vanir.platforms.deploy.diagnosis import JobFailed
from airflow_vanir.platforms.deploy.node import Node, together, until
from airflow_vanir.platforms.deploy.services.base import JAVA_17, Endpoint, Group, Service, status_page
from airflow_vanir.platforms.deploy.services.release import Release
from airflow_vanir.platforms.spark_conf import spark_conf

# The Cassandra connector has no build for Spark 4. The checksum is as published in Homebrew's formula.
SPARK_3_5 = Release(
    "spark/spark-3.5.3/spark-3.5.3-bin-hadoop3.tgz",
    "173651a8a00f5bf0ee27b74d817e0e52eed9daa49fd66d59718994974d1d367d",
)
# The master and the workers only keep books, so they are tuned to start quickly and stay small.
DAEMON_OPTIONS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xms32m"
# The master logs this, and then lets the job wait.
NO_ROOM = "requires more resource than any of Workers could have"


@dataclass(frozen=True, kw_only=True)
class Spark(Service):
    """A master on the head, and one worker on each node. They admit only jobs that know this run's secret."""

    home_variable = "SPARK_HOME"
    release: Release | None = SPARK_3_5
    packages: Sequence[str] = (JAVA_17, "python3-numpy", "python3-setuptools")

    def start(self, group: Group) -> Endpoint:
        head, port, page = group.head, group.head.port(), group.head.port()
        url, sizes = f"spark://{head.address}:{port}", spark_conf(group.size)
        shared = {
            "spark.authenticate": True,
            "spark.authenticate.secret": secrets.token_hex(32),
            "spark.master.rest.enabled": False,
            "spark.ui.killEnabled": False,
        }

        def daemon(node: Node, kind: str, *arguments: object) -> None:
            env = self.environment(node)
            command = [
                f"{env['SPARK_HOME']}/bin/spark-class",
                f"org.apache.spark.deploy.{kind.lower()}.{kind}",
            ]
            settings = ["--properties-file", node.write(f"{kind}.properties", text.properties(shared))]
            node.start(
                f"Spark's {kind.lower()}", [*command, "--host", node.address, *settings, *arguments], env
            )

        def worker(node: Node) -> None:
            ports = ["--port", node.port(), "--webui-port", node.port()]
            size = ["--cores", group.size.machine.vcpus, "--memory", f"{group.heap_mib(1, 512, 1 << 30)}m"]
            daemon(node, "Worker", *ports, *size, "--work-dir", f"{node.folder}/work", url)

        def ready() -> bool:
            state = status_page(head, f"http://{head.address}:{page}/json/")
            return (state.get("status"), state.get("aliveworkers")) == ("ALIVE", len(group.nodes))

        together(self.install, group.members)
        daemon(head, "Master", "--port", port, "--webui-port", page)
        # A worker that finds no master waits 5 to 15 seconds before it tries again.
        until(lambda: head.listening(port))
        together(worker, group.nodes)
        until(ready)
        conf = {
            "spark.master": url,
            **shared,
            **sizes,
            "spark.sql.shuffle.partitions": sizes["spark.default.parallelism"],
            "spark.driver.memory": sizes["spark.executor.memory"],  # as in §7.1 of the Vanir paper
            "spark.driver.host": head.address,
            "spark.ui.enabled": False,
        }
        return Endpoint(url, conf)

    def check(self, group: Group) -> None:
        if NO_ROOM in group.head.daemons[0].tail():
            problem = f"the job asks for executors that don't fit on {group.size.instance_type}"
            raise JobFailed(problem, Outcome.OUT_OF_MEMORY)

    def environment(self, node: Node) -> dict[str, str]:
        """The installation's own settings are left out, as they describe some other cluster."""
        return {
            "SPARK_HOME": self.install(node),
            "SPARK_CONF_DIR": f"{node.folder}/conf",
            "SPARK_LOCAL_DIRS": f"{node.folder}/spill",
            "SPARK_LOCAL_IP": node.address,
            "SPARK_LOCAL_HOSTNAME": node.address,
            "SPARK_DAEMON_JAVA_OPTS": DAEMON_OPTIONS,
            # A JVM that is killed leaves its temporary files, the job's jars among them.
            "JAVA_TOOL_OPTIONS": f"{node.getenv('JAVA_TOOL_OPTIONS')} -Djava.io.tmpdir={node.folder}",
            "PYSPARK_PYTHON": node.getenv("PYSPARK_PYTHON") or node.python,
        }
