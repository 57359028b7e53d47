"""Whole runs on local nodes. The ``work_dir`` fixture checks after each that nothing is left."""

import copy
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from airflow_vanir import Decision, Outcome, VanirError
from airflow_vanir.cli import main
from airflow_vanir.platforms import Platform
from airflow_vanir.platforms.deploy import DeployPlatform, LocalHosts, PaperJob, agent
from airflow_vanir.platforms.deploy.hosts.base import cluster_id
from airflow_vanir.platforms.deploy.hosts.local import this_machine
from airflow_vanir.platforms.deploy.node import Node
from tests.platforms.deploy.support import Script, Shell, Web, decide, leftovers, running
from tests.support import wait_for

LONG_AGO = "print('java.lang.OutOfMemoryError', 300_000 * '.', sep='\\n', flush=True)"
FOREVER = "import os, time; open('busy', 'w').close(); time.sleep(600)"


def busy(work_dir):
    return wait_for(lambda: list(work_dir.glob("*/busy")))[0].parent


@pytest.fixture
def confinement():
    if not (groups := agent.confine(f"vanir-test-{os.getpid()}", 1, 1 << 28)):
        pytest.skip("control groups can't be made here")
    for group in groups:
        group.rmdir()
    return [group.parent for group in groups]


def test_a_users_own_service_is_reached_by_the_job_and_sampled(deploy, caplog, monkeypatch):
    monkeypatch.setattr("airflow_vanir.platforms.deploy.deployment.SAMPLE_SECONDS", 0.2)
    for name in ("AIRFLOW_CONN_SECRET", "_AIRFLOW_WWW_USER_PASSWORD", "VANIR_STORE"):
        monkeypatch.setenv(name, "hunter2")
    job = """
import os, time, http.client as http
web = http.HTTPConnection(os.environ["VANIR_MY_WEB_URL"][7:-1])
web.request("GET", "/")
print("status", web.getresponse().status, "hunter2" in os.environ.values(), end="")
held = b"x" * (128 << 20)
while time.process_time() < 1: pass
time.sleep(0.5)
"""
    platform = deploy(Script(job), services={"a": Shell(), "my-web": Web()})
    with caplog.at_level(logging.INFO):
        report = platform.run(decide(**{"a": 1, "my-web": 2}))
    assert report.outcome is Outcome.SUCCEEDED
    assert "status 200 False" in caplog.messages
    assert report.seconds - report.startup_seconds > 1.5
    working, idle = report.usage["a"], report.usage["my-web"]
    assert working.cpu * sum(working.cpu_histogram) * 0.2 > 0.3
    assert working.cpu > 3 * idle.cpu
    assert working.memory_histogram[5] >= 2  # 128 of 256 MiB, and Python's own
    assert sum(idle.cpu_histogram) > 1.5 * sum(working.cpu_histogram)


def test_tiers_start_in_parallel(deploy, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"

    def meeting(mine, theirs):
        return Shell(script=f"touch {mine}; until [ -e {theirs} ]; do sleep 0.1; done; {Shell.script}")

    platform = deploy(services={"a": meeting(a, b), "b": meeting(b, a)}, startup_timeout=timedelta(minutes=1))
    assert platform.run(decide(a=1, b=1)).outcome is Outcome.SUCCEEDED


def test_a_node_that_fails_to_start_ends_the_others_and_its_output_is_not_stored(deploy, caplog):
    second_fails = Shell(script='[ "$1" = 1 ] && echo password=hunter2 && exit 3; sleep 600')
    report = deploy(services={"a": second_fails, "b": Shell()}).run(decide(a=2, b=1))
    assert (report.outcome, report.detail) == (Outcome.LAUNCH_FAILED, "shell on a node 2 ended with status 3")
    assert "hunter2" in caplog.text


def test_a_service_that_is_never_ready_is_given_up(deploy):
    platform = deploy(services={"a": Shell(script="sleep 600")}, startup_timeout=timedelta(seconds=1))
    report = platform.run(decide(a=1))
    assert (report.outcome, report.usage) == (Outcome.LAUNCH_FAILED, {})
    assert "1 s allowed" in report.detail


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("raise KeyError('hunter2')", Outcome.APPLICATION_ERROR),
        ("import os; os.kill(os.getpid(), 9)", Outcome.FAILED),
        ("bytearray(1 << 60)", Outcome.OUT_OF_MEMORY),
        (f"{LONG_AGO}; raise OSError('FetchFailedException')", Outcome.OUT_OF_MEMORY),
        (f"{LONG_AGO}; raise KeyError", Outcome.APPLICATION_ERROR),
    ],
)
def test_failures_are_told_apart(deploy, source, outcome):
    report = deploy(Script(source)).run(decide(a=1))
    assert report.outcome is outcome
    assert "hunter2" not in report.detail


def test_a_local_node_is_held_to_its_types_memory(deploy, confinement):
    decision = decide(a=1)
    assert deploy(Script("b'x' * (400 << 20)")).run(decision).outcome is Outcome.OUT_OF_MEMORY
    assert not [group for parent in confinement for group in parent.glob(f"vanir-{cluster_id(decision)}-*")]


def test_a_local_node_is_held_to_its_types_cores(work_dir, confinement):
    node = Node(this_machine(), f"{work_dir}/vanir-{os.getpid()}-1")
    with closing(node):
        node.open((3, 1 << 28))
        name = Path(node.folder).name
        assert name in node.run("cat", ["cat", "/proc/self/cgroup"])
        (quota,) = (
            file for file in (confinement[0] / name).iterdir() if file.name in ("cpu.max", "cpu.cfs_quota_us")
        )
        assert quota.read_text().split()[0] == "300000"


def test_version_2_control_groups_go_beside_the_workers(tmp_path):
    parent = tmp_path / "sys/fs/cgroup/app.slice"
    for file, text in {
        tmp_path / "proc/self/cgroup": "0::/app.slice/worker.scope\n",
        parent / "cgroup.procs": "",
    }.items():
        file.parent.mkdir(parents=True)
        file.write_text(text)
    assert agent.confine("node", 2, 1 << 30, tmp_path) == [parent / "node"]
    assert (parent / "node/cpu.max").read_text() == "200000"
    assert (parent / "node/memory.max").read_text() == str(1 << 30)
    (parent / "cgroup.procs").unlink()
    assert agent.confine("other", 2, 1 << 30, tmp_path) == []


def test_in_a_container_its_neighbours_kills_are_not_counted(tmp_path):
    for file, kills in {"proc/vmstat": 7, "sys/fs/cgroup/memory.events": 2, "node/memory.events": 1}.items():
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(f"oom_group_kill 9\noom_kill {kills}\n")
        assert agent.memory_kills([tmp_path / "node"], tmp_path) == kills


def test_a_daemon_that_detaches_and_clears_its_environment_still_ends(deploy, tmp_path):
    job = f"""
import subprocess
daemon = subprocess.Popen(["sleep", "600"], env={{}}, start_new_session=True)
print(daemon.pid, file=open("{tmp_path}/pid", "w"))
"""
    assert deploy(Script(job)).run(decide(a=1)).outcome is Outcome.SUCCEEDED
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


@pytest.mark.parametrize(("lost", "outcome"), [(1, Outcome.SUCCEEDED), (2, Outcome.INTERRUPTED)])
def test_a_job_may_outlive_a_node_but_not_a_tier(deploy, work_dir, caplog, lost, outcome):
    job = Script("import os, time; open('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.05)")
    platform = deploy(job, services={"a": Shell(), "b": Shell(script="touch ready; exec sleep 601")})
    with ThreadPoolExecutor() as pool:
        report = pool.submit(platform.run, decide(a=1, b=2))
        folder = busy(work_dir)
        for daemon in [process for process in running(work_dir) if "601" in process.cmdline()][:lost]:
            daemon.kill()
        wait_for(lambda: "ended with status -9" in caplog.text)
        if outcome is Outcome.SUCCEEDED:
            (folder / "busy").unlink()
    assert report.result().outcome is outcome
    assert "ended with status -9" in report.result().detail


def test_terminate_may_come_before_during_and_after_a_run_and_spares_other_clusters(deploy, work_dir):
    platform, decision = deploy(Script(FOREVER)), decide(a=2)
    platform.terminate(decision)
    with ThreadPoolExecutor() as pool:
        report = pool.submit(platform.run, decision)
        folder = busy(work_dir)
        platform.terminate(decide(a=2))
        assert folder.exists()
        platform.terminate(Decision.from_json(decision.to_json()))
        assert not leftovers(work_dir)
    assert report.result().outcome is Outcome.INTERRUPTED
    platform.terminate(decision)


@pytest.fixture
def worker(work_dir):
    """A process in the middle of a run."""
    script = f"""
from airflow_vanir.platforms.deploy import DeployPlatform, LocalHosts
from tests.platforms.deploy.support import Script, Shell, decide
hosts = LocalHosts(work_dir={str(work_dir)!r})
DeployPlatform(Script({FOREVER!r}), hosts, services={{"a": Shell()}}).run(decide(a=2))
"""
    root = Path(__file__).parents[3]
    with subprocess.Popen([sys.executable, "-c", script], cwd=root, start_new_session=True) as process:
        try:
            busy(work_dir)
            yield process
        finally:
            process.kill()


def test_nothing_outlives_a_worker_that_dies(worker, work_dir):
    assert len(running(work_dir)) == 3
    os.killpg(worker.pid, signal.SIGKILL)
    wait_for(lambda: not leftovers(work_dir))


def test_a_node_ends_itself_when_the_worker_falls_silent(work_dir):
    node = Node(this_machine(), f"{work_dir}/vanir-silent-1")
    node.connect()
    node.call("open", node.folder, 3, None)
    node.start("daemon", ["sleep", 600])
    wait_for(lambda: not leftovers(work_dir))
    with pytest.raises(VanirError, match="stopped answering"):
        node.check()
    node.close()


def test_cleanup_ends_orphans_and_nothing_else(worker, work_dir, capsys):
    def cleanup(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["cleanup", "--work-dir", str(work_dir), *options])
        return capsys.readouterr().out

    stranger = work_dir / "vanir-notes-1"
    stranger.mkdir()
    assert cleanup() == "Found nothing to end.\n"  # its agents are alive
    daemons = running(work_dir)
    agents = {daemon.parent() for daemon in daemons}
    worker.send_signal(signal.SIGSTOP)
    for each in agents:
        each.kill()
    worker.kill()
    wait_for(lambda: len(list(work_dir.iterdir())) == 3 and cleanup("--dry-run").count("Would end") == 2)
    assert running(work_dir) == daemons
    assert cleanup().count("Ended") == 2
    assert leftovers(work_dir) == [stranger]
    stranger.rmdir()


def test_it_is_a_platform_that_airflow_can_copy():
    platform = DeployPlatform(PaperJob("pr", conf={"spark.password": "hunter2"}))
    assert isinstance(platform, Platform)
    assert copy.deepcopy(platform) == platform
    assert "hunter2" not in repr(platform)


def test_an_unknown_tier_and_too_many_nodes_are_refused(deploy):
    with pytest.raises(VanirError, match=r"tiers=\['kafka'\]: say what runs there"):
        deploy().run(decide(kafka=1))
    assert "too many for one machine" in deploy().run(decide(a=1000)).detail
    with pytest.raises(VanirError, match="work_dir='/a b'"):
        LocalHosts(work_dir="/a b")
