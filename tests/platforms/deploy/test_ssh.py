"""Against a real sshd."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace

import psutil
import pytest

from airflow_vanir import Outcome, VanirError
from airflow_vanir.cli import main
from airflow_vanir.platforms.deploy import SshHosts
from airflow_vanir.platforms.deploy.node import BOOT, Node
from tests.platforms.deploy.support import Script, Web, decide, leftovers, new_key
from tests.support import wait_for

AWKWARD = ["$(touch x)", "`id`; 'a' \"b\" \\", "two\nlines", "é 🙂", "", "--help"]


def test_each_node_gets_its_own_machine_and_arguments_stay_text(deploy, ssh_hosts, tmp_path):
    job = f"""
import json, os, sys
json.dump([os.environ["VANIR_B_URL"], *sys.argv[1:]], open("{tmp_path}/seen", "w"))
"""
    report = deploy(Script(job, AWKWARD), ssh_hosts, {"a": Web(), "b": Web()}).run(decide(a=2, b=1))
    assert report.outcome is Outcome.SUCCEEDED
    url, *arguments = json.loads((tmp_path / "seen").read_text())
    assert url.startswith("http://127.0.0.3:")
    assert arguments == AWKWARD
    assert report.usage["a"].memory > 0


@pytest.mark.parametrize("known", ["another key", "no key"])
def test_a_host_whose_key_is_not_known_is_refused(deploy, ssh_hosts, tmp_path, known):
    ssh_hosts.known_hosts.write_text(f"* {new_key(tmp_path / 'other')}" if known == "another key" else "")
    lax = replace(ssh_hosts, options={"StrictHostKeyChecking": "no"})
    report = deploy(hosts=lax).run(decide(a=1))
    assert report.outcome is Outcome.LAUNCH_FAILED
    assert "Host key verification failed" in report.detail


def test_a_node_ends_when_its_connection_drops(deploy, ssh_hosts, work_dir):
    platform = deploy(Script("import time; open('busy', 'w').close(); time.sleep(600)"), ssh_hosts)
    with ThreadPoolExecutor() as pool:
        report = pool.submit(platform.run, decide(a=1))
        wait_for(lambda: list(work_dir.glob("*/busy")))
        (client,) = (child for child in psutil.Process().children() if child.name() == "ssh")
        client.kill()
        wait_for(lambda: not leftovers(work_dir))
    assert report.result().outcome is Outcome.INTERRUPTED


@pytest.mark.parametrize(
    ("address", "firewalled", "refused"),
    [
        ("64.0.0.1", False, True),
        ("64.0.0.1", True, False),
        ("10.0.0.1", False, False),
        ("100.64.0.1", False, False),
    ],
)
def test_no_service_listens_on_a_public_address_unless_it_is_firewalled(
    work_dir, address, firewalled, refused
):
    """A local agent is told that SSH came in by this address. Nothing connects to it."""
    machine = SshHosts({"tiny": ["node"]}, firewalled=firewalled).machine("node")
    command = ["env", f"SSH_CONNECTION=127.0.0.1 1 {address} 22", sys.executable, *BOOT]
    expected = pytest.raises(VanirError, match="public address") if refused else nullcontext()
    with closing(Node(replace(machine, command=command), f"{work_dir}/vanir-0-1")) as node, expected:
        node.open()


def test_too_few_machines_is_a_failed_launch(deploy, ssh_hosts):
    report = deploy(hosts=ssh_hosts).run(decide(a=4))
    assert report.outcome is Outcome.LAUNCH_FAILED
    assert "needs 4 × tiny, and 3 are left" in report.detail


def test_cleanup_reaches_a_host(ssh_hosts, work_dir, capsys):
    (work_dir / "vanir-0-1").mkdir()
    (work_dir / "vanir-0-1/vanir.lock").write_text("vanir\n")
    keys = ["--key-file", str(ssh_hosts.key_file), "--known-hosts", str(ssh_hosts.known_hosts)]
    with pytest.raises(SystemExit, match="0"):
        main(["cleanup", "--host", ssh_hosts.machines["tiny"][0], "--work-dir", str(work_dir), *keys])
    assert f"Ended {work_dir}/vanir-0-1 on ssh://127.0.0.1" in capsys.readouterr().out


@pytest.mark.parametrize(
    "machines", [{}, ["a"], {"t": "a"}, {"t": ["-v"]}, {"t": ["a b"]}, {"t": ["a"], "u": ["a"]}]
)
def test_a_wrong_pool_is_refused(machines):
    with pytest.raises(VanirError, match="machines="):
        SshHosts(machines)
