import pytest

from airflow_vanir.platforms.deploy import DeployPlatform, LocalHosts
from airflow_vanir.platforms.deploy.hosts.base import sweep
from airflow_vanir.platforms.deploy.hosts.local import this_machine
from tests.platforms.deploy.support import Script, Shell, leftovers, ssh_pool
from tests.support import wait_for


@pytest.fixture
def work_dir(tmp_path_factory):
    """Every test that uses it also shows that nothing was left behind."""
    folder = tmp_path_factory.mktemp("nodes")
    yield folder
    try:
        wait_for(lambda: not leftovers(folder), 5)
    finally:
        sweep(this_machine(), str(folder), "*")


@pytest.fixture
def deploy(work_dir):
    def make(workload=None, hosts=None, services=None, **settings):
        hosts = hosts or LocalHosts(work_dir=work_dir)
        return DeployPlatform(workload or Script(), hosts, services=services or {"a": Shell()}, **settings)

    return make


@pytest.fixture
def ssh_hosts(tmp_path_factory, work_dir):
    with ssh_pool(tmp_path_factory.mktemp("keys"), work_dir) as hosts:
        yield hosts
