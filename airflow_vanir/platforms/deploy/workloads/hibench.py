"""A workload of HiBench, from a build that is already on the Spark tier's head."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from airflow_vanir.core import checks
from airflow_vanir.core.errors import PlatformError, SettingError
from airflow_vanir.platforms.deploy import text
from airflow_vanir.platforms.deploy.deployment import Deployment
from airflow_vanir.platforms.deploy.services.cassandra import Cassandra
from airflow_vanir.platforms.deploy.services.hdfs import Hdfs
from airflow_vanir.platforms.deploy.services.spark import Spark
from airflow_vanir.platforms.deploy.workloads.base import need

# The last three are only in the fork by the paper's authors.
PAPERS = {
    "pr": "websearch/pagerank",
    "nw": "graph/nweight",
    **{name: f"ml/{name}" for name in ("lr", "rf", "gbt")},
    **{name: f"graph/{name}" for name in ("sp", "cc", "lpa")},
}
SCALES = ("tiny", "small", "large", "huge", "gigantic", "bigdata")


@dataclass(frozen=True)
class HiBench:
    """Writes HiBench's settings, prepares the input, runs the workload, and reads its report.

    :param workload: ``category/name``, or one of the paper's short names.
    :param home: the build; by default, the head's ``HIBENCH_HOME``. Nothing in it is changed.
    :param settings: laid over ours and the build's ``conf/*.conf``. A workload's own file has the last word.
    """

    workload: str
    scale: str = "small"
    _: KW_ONLY
    home: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        checks.assign(self, workload=PAPERS.get(self.workload, self.workload))
        if not re.fullmatch(r"\w+/\w+", str(self.workload), re.ASCII):
            raise SettingError.of(
                "workload", self.workload, f"give category/name, or one of {', '.join(PAPERS)}"
            )
        checks.one_of("scale", self.scale, SCALES)
        if self.home is not None:
            text.folder("home", self.home)
        # HiBench copies its settings, unquoted, into a file that a shell runs.
        for key, value in self.settings.items():
            text.plain(f"settings[{text.plain('settings key', key)!r}]", value)

    def check(self, deployment: Deployment) -> None:
        need(deployment, Spark)
        need(deployment, Hdfs)

    def run(self, deployment: Deployment) -> int:
        spark, group, _ = deployment.find(Spark)
        hdfs, _, storage = deployment.find(Hdfs)
        head = group.head
        if not (home := self.home or head.getenv("HIBENCH_HOME")):
            raise PlatformError(f"HIBENCH_HOME isn't set on {head}; build HiBench there, and give its home")
        conf = f"{head.folder}/hibench"
        env = {**spark.environment(head), **hdfs.environment(head, storage.url), "HIBENCH_CONF_FOLDER": conf}
        head.run("copying HiBench's settings", ["cp", "-RL", f"{home}/conf", conf])
        # HiBench's monitor would log in to each node, and leave a probe listening there on every interface.
        head.run("turning off HiBench's monitor", ["ln", "-s", "/bin/false", f"{conf}/ssh"])
        env["PATH"] = f"{conf}:{head.getenv('PATH')}"
        lines = [f"{key} {value}\n" for key, value in self._settings(deployment, env).items()]
        head.write("hibench/zz-vanir.conf", "".join(lines))  # the files are read in the order of their names
        scripts = f"{home}/bin/workloads/{self.workload}"
        deployment.follow(head.spawn("HiBench's prepare.sh", [f"{scripts}/prepare/prepare.sh"], env))
        deployment.begin()
        deployment.follow(head.spawn("HiBench's run.sh", [f"{scripts}/spark/run.sh"], env))
        return input_bytes(head.read(f"{head.folder}/report/hibench.report").decode(errors="replace"))

    def _settings(self, deployment: Deployment, env: Mapping[str, str]) -> dict[str, object]:
        _, group, master = deployment.find(Spark)
        conf = deployment.spark_conf()
        ring = deployment.find(Cassandra)[1].nodes[0] if deployment.has(Cassandra) else group.head
        return {
            **conf,
            "hibench.scale.profile": self.scale,
            "hibench.default.map.parallelism": conf["spark.default.parallelism"],
            "hibench.default.shuffle.parallelism": conf["spark.default.parallelism"],
            "hibench.report.dir": f"{group.head.folder}/report",
            "hibench.report.name": "hibench.report",
            "hibench.hadoop.home": env["HADOOP_HOME"],
            "hibench.hadoop.executable": f"{env['HADOOP_HOME']}/bin/hadoop",
            "hibench.hadoop.configure.dir": env["HADOOP_CONF_DIR"],
            "hibench.hadoop.release": "apache",
            "hibench.hdfs.master": deployment.find(Hdfs)[2].url,
            "hibench.spark.home": env["SPARK_HOME"],
            "hibench.spark.master": master.url,
            "hibench.masters.hostnames": group.head.address,
            "hibench.slaves.hostnames": " ".join(node.address for node in group.nodes),
            "hibench.cassandra.host": ring.address,  # always set, as the fork ships with a private address
            **({"spark.cassandra.connection.port": _port(deployment)} if deployment.has(Cassandra) else {}),
            **self.settings,
        }


def _port(deployment: Deployment) -> str:
    return deployment.find(Cassandra)[2].url.split(",")[0].rpartition(":")[2]


def input_bytes(report: str) -> int:
    """From the last line of hibench.report: type, date, time, input size, duration and two throughputs."""
    fields = ["", *report.strip().splitlines()][-1].split()
    if len(fields) < 7 or not re.fullmatch(r"[0-9]{1,18}", fields[3]):
        raise PlatformError("hibench.report lists no successful run")
    return int(fields[3])
