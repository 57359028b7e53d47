"""Against moto. In place of the addresses that it makes up, ssh is pointed at a real sshd on loopback."""

import base64
import getpass
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import boto3
import pytest

from airflow_vanir import Nodes, Outcome, VanirError
from airflow_vanir.platforms.deploy import Ec2Hosts, Spark
from airflow_vanir.platforms.deploy.hosts import cloud_init, ec2_cleanup
from airflow_vanir.platforms.deploy.hosts.base import Order
from airflow_vanir.platforms.deploy.hosts.local import this_machine
from airflow_vanir.platforms.deploy.node import Node
from airflow_vanir.platforms.deploy.services.release import INSTALL
from tests.fake_aws import fake_account
from tests.platforms.deploy.support import Shell, decide, sshd, tool
from tests.support import free_port, wait_for

CLUSTER = {"a": Nodes("m5.large", 2), "b": Nodes("m6g.xlarge", 1)}
ORDER = Order("0123456789abcdef", "job", CLUSTER, {"a": Spark().packages, "b": ()})


@pytest.fixture
def account(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(ec2_cleanup, "RETRY_SECONDS", 0)
    with fake_account() as account:
        account.ec2, account.launches = boto3.client("ec2"), []
        account.answer("ec2:RunInstances", account.launches.append)
        account.answer("ec2:DescribeImages", images)
        yield account


def images(query):
    wanted = {each["Name"]: each["Values"][0] for each in query["Filters"]}
    assert query["Owners"] == ["099720109477"]
    arch = {"x86_64": "a", "arm64": "b"}[wanted["architecture"]]
    listed = [
        {"ImageId": f"ami-{arch}{year}", "CreationDate": f"{year}-01-01"} for year in (2025, 2026, 2024)
    ]
    return {"Images": [image | {"RootDeviceName": "/dev/sda1"} for image in listed]}


@pytest.fixture
def hosts(account, work_dir):
    vpc = account.ec2.create_vpc(CidrBlock="10.7.0.0/16")["Vpc"]["VpcId"]
    subnet = account.ec2.create_subnet(VpcId=vpc, CidrBlock="10.7.1.0/24")["Subnet"]["SubnetId"]
    loopback = {"HostName": "127.0.0.1", "Port": str(free_port())}
    return Ec2Hosts(
        lambda: account.ec2, subnet_id=subnet, work_dir=work_dir, ssh_options=loopback, tags={"team": "x"}
    )


def live(account):
    return ec2_cleanup.instances(account.ec2, Filters=[ec2_cleanup.UNENDED])


def groups(account):
    return [
        g for g in account.ec2.describe_security_groups()["SecurityGroups"] if g["GroupName"] != "default"
    ]


def boot_config(request):
    return json.loads(base64.b64decode(request["UserData"]).decode().partition("\n")[2])


def test_instances_are_tagged_closed_in_and_end_themselves(account, hosts, tmp_path):
    machines = hosts.launch(ORDER)
    assert {tier: len(each) for tier, each in machines.items()} == {"a": 2, "b": 1}
    assert machines["a"][0].command[-2].startswith("10.7.1.")
    assert [(r["ImageId"], r["InstanceType"], r["MinCount"], r["ClientToken"]) for r in account.launches] == [
        ("ami-a2026", "m5.large", 2, f"{ORDER.id}-0"),
        ("ami-b2026", "m6g.xlarge", 1, f"{ORDER.id}-1"),
    ]
    (group,) = groups(account)
    admitted = {
        (rule["IpProtocol"], rule.get("FromPort"), source.get("CidrIp") or source["GroupId"])
        for rule in group["IpPermissions"]
        for source in rule["IpRanges"] + rule["UserIdGroupPairs"]
    }
    assert admitted == {("-1", None, group["GroupId"]), ("tcp", 22, "10.7.0.0/16")}
    for instance in live(account):
        assert {"Key": "vanir:cluster", "Value": ORDER.id} in instance["Tags"]
        assert {"Key": "team", "Value": "x"} in instance["Tags"]
        assert instance["MetadataOptions"]["HttpTokens"] == "required"
        assert [each["GroupId"] for each in instance["NetworkInterfaces"][0]["Groups"]] == [group["GroupId"]]
    for request in account.launches:
        assert request["InstanceInitiatedShutdownBehavior"] == "terminate"
        assert "--on-active=1440min" in boot_config(request)["bootcmd"][0]
        assert len(base64.b64decode(request["UserData"])) < 16_000
    assert "openjdk-17-jre-headless" in boot_config(account.launches[0])["packages"]

    (tmp_path / "user-data").write_bytes(base64.b64decode(account.launches[0]["UserData"]))
    account.fail("ec2:DeleteSecurityGroup", "DependencyViolation", times=2)
    replace(hosts).release(ORDER)  # as another worker would, with no memory of the launch
    assert (live(account), groups(account), list(tmp_path.glob("vanir-keys-*"))) == ([], [], [])
    checked = subprocess.check_output(
        [tool("cloud-init"), "schema", "--config-file", tmp_path / "user-data"], text=True
    )
    assert "Valid" in checked


def test_a_job_runs_on_a_machine_that_boots_with_the_keys_in_its_user_data(
    account, hosts, deploy, tmp_path, monkeypatch
):
    tool("sshd")
    monkeypatch.setattr(cloud_init, "USER", getpass.getuser())
    platform = deploy(
        hosts=hosts, services={"a": Shell(), "b": Shell()}, startup_timeout=timedelta(minutes=2)
    )
    with ThreadPoolExecutor() as pool:
        report = pool.submit(platform.run, decide(**CLUSTER))
        config = boot_config(wait_for(lambda: account.launches)[0])
        (tmp_path / "host").touch(0o600)
        (tmp_path / "host").write_text(config["ssh_keys"]["ed25519_private"])
        with sshd(
            tmp_path,
            tmp_path / "host",
            config["users"][0]["ssh_authorized_keys"][0],
            port=hosts.ssh_options["Port"],
        ):
            assert report.result().outcome is Outcome.SUCCEEDED
    assert (live(account), groups(account)) == ([], [])


def test_when_one_tier_has_no_capacity_the_other_is_ended(account, hosts, deploy):
    account.fail("ec2:RunInstances", "InsufficientInstanceCapacity", after=1)
    report = deploy(hosts=hosts, services={"a": Shell(), "b": Shell()}).run(decide(**CLUSTER))
    assert report.outcome is Outcome.LAUNCH_FAILED
    assert "InsufficientInstanceCapacity" in report.detail
    assert len(ec2_cleanup.instances(account.ec2)) == 2
    assert (live(account), groups(account)) == ([], [])


def test_without_boto_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    with pytest.raises(VanirError, match=r"install airflow-vanir\[amazon\]"):
        Ec2Hosts(list, subnet_id="subnet-1").launch(ORDER)


def test_a_refusal_to_terminate_is_raised(account, hosts):
    hosts.launch(ORDER)
    account.fail("ec2:TerminateInstances", "UnauthorizedOperation")
    with pytest.raises(VanirError, match="UnauthorizedOperation"):
        hosts.release(ORDER)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"ssh_from": wide} for wide in ("0.0.0.0/0", "0.0.0.0/1", "64.0.0.0/8", "10.0.0.1", "anywhere")),
        {"lifetime": 3},
        {"tags": {"vanir:cluster": "x"}},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(VanirError, match=f"{next(iter(wrong))}="):
        Ec2Hosts(list, subnet_id="subnet-1", **wrong)


@pytest.mark.parametrize(
    "script",
    [cloud_init.WATCH, INSTALL, Path(__file__).parents[3] / ".ci/install-spark.sh"],
    ids=["watch", "install", "ci"],
)
def test_scripts_pass_shellcheck(script):
    source = script.read_text() if isinstance(script, Path) else script
    checked = subprocess.run([tool("shellcheck"), "-"], input=source, text=True, capture_output=True)
    assert (checked.stdout, checked.returncode) == ("", 0)


def test_the_idle_watch_waits_for_as_long_as_an_agent_lives(work_dir):
    node = Node(this_machine(), f"{work_dir}/vanir-watched-1")
    node.open()
    with subprocess.Popen(["sh", "-c", cloud_init.WATCH, "watch", work_dir, "2", "0.05"]) as watch:
        with pytest.raises(subprocess.TimeoutExpired):
            watch.wait(1)
        node.close()
        assert watch.wait(60) == 0
