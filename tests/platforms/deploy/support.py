"""Small stand-ins for services and jobs. They are real processes on real nodes, but start at once."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import psutil

from airflow_vanir import Advisor, InstanceType, Job, Nodes
from airflow_vanir.platforms.deploy import Endpoint, Service, Spark, SshHosts
from airflow_vanir.platforms.deploy.node import together, until
from airflow_vanir.platforms.spark_conf import spark_conf
from tests.support import free_port, require, wait_for

TINY = InstanceType("tiny", vcpus=1, memory_gib=0.25, usd_per_hour=0.01)
LOOPBACK = ("127.0.0.1", "127.0.0.2", "127.0.0.3")
QUICK_JAVA = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"


def decide(machine=TINY, **counts):
    baseline = {t: n if isinstance(n, Nodes) else Nodes(machine, n) for t, n in counts.items()}
    return Advisor(f"memory://{uuid4().hex}").ask(Job("job", baseline), uuid4().hex)


@dataclass(frozen=True, kw_only=True)
class Web(Service):
    """A fourth service, as the manual shows it."""

    def start(self, group):
        def serve(node):
            port = node.port()
            node.start("web", [node.python, "-m", "http.server", "--bind", node.address, port])
            until(lambda: node.get(f"http://{node.address}:{port}/"))
            return f"http://{node.address}:{port}/"

        return Endpoint(together(serve, group.nodes)[0])


@dataclass(frozen=True, kw_only=True)
class Shell(Service):
    """Runs a script on each node, and is ready once that has made the file ``ready``."""

    script: str = "touch ready; exec sleep 600"

    def start(self, group):
        for number, node in enumerate(group.nodes):
            node.start("shell", ["sh", "-c", self.script, "sh", number])
        for node in group.nodes:
            node.run("wait", ["sh", "-c", "until [ -e ready ]; do sleep 0.05; done"])
        return Endpoint("shell://")


@dataclass
class Script:
    """A Python job on the first tier's first node."""

    source: str = ""
    arguments: list = field(default_factory=list)

    def check(self, deployment):
        pass

    def run(self, deployment):
        node = next(iter(deployment.groups.values())).nodes[0]
        deployment.begin()
        command = [node.python, "-c", self.source, *self.arguments]
        deployment.follow(node.spawn("the script", command, deployment.environment()))


def running(work_dir):
    """The processes of nodes under ``work_dir``."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("VANIR_NODE", "").startswith(f"{work_dir}/"):
                found.append(process)
    return found


def leftovers(work_dir):
    return [*running(work_dir), *Path(work_dir).glob("vanir-*")]


def tool(name):
    return require(
        shutil.which(name, path=f"{os.environ.get('VANIR_TEST_TOOLS', '')}:{os.environ['PATH']}"), name
    )


def installed(variable):
    return require(shutil.which("java") and os.environ.get(variable), f"Java, or {variable},")


def new_key(path):
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@contextmanager
def sshd(folder, host_key, authorized_key, addresses=("127.0.0.1",), port=None):
    """A real server on loopback. Yields its port."""
    port = port or free_port()
    (folder / "authorized_keys").write_text(authorized_key)
    settings = [f"ListenAddress={address}:{port}" for address in addresses] + [
        f"HostKey={host_key}",
        f"AuthorizedKeysFile={folder}/authorized_keys",
        *("StrictModes=no", "PidFile=none", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"),
        f'SetEnv=HOME={folder} "JAVA_TOOL_OPTIONS={QUICK_JAVA}"',
    ]
    command = [tool("sshd"), "-D", "-e", "-f", os.devnull, *(f"-o{setting}" for setting in settings)]
    with (folder / "sshd.log").open("w") as log, subprocess.Popen(command, stderr=log) as server:
        try:
            wait_for(lambda: (folder / "sshd.log").read_text().count("listening") == len(addresses), 30)
            yield port
        finally:
            server.terminate()


@contextmanager
def ssh_pool(folder, work_dir):
    """Three machines of the type ``tiny``, which are three addresses of one real sshd."""
    key_file, known_hosts = folder / "my 100% key", folder / "known hosts"
    host_key = new_key(folder / "host")
    with sshd(folder, folder / "host", new_key(key_file), LOOPBACK) as port:
        known_hosts.write_text("".join(f"[{address}]:{port} {host_key}" for address in LOOPBACK))
        machines = {"tiny": [f"ssh://{address}:{port}" for address in LOOPBACK]}
        yield SshHosts(machines, key_file=key_file, known_hosts=known_hosts, work_dir=work_dir)


def program(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{source}\n")
    path.chmod(0o755)


def idle(kind, url, home):
    """The service, with nothing started."""

    class Idle(kind):
        def start(self, group):
            return Endpoint(url, spark_conf(group.size) if kind is Spark else {})

        def check(self, group):
            pass

    return Idle(home=home)
