"""Only types on which the job can start, and what each costs."""

from datetime import timedelta

import boto3
import pytest
from botocore.stub import ANY, Stubber

from airflow_vanir.platforms.emr import disks, offers
from airflow_vanir.platforms.emr.aws import Aws
from airflow_vanir.platforms.emr.demand import Application, applications, yarn_mib
from airflow_vanir.platforms.emr.notes import Needs, remember
from tests.fake_aws import group, product, request, settings, spark_step

ROOMY = group("CORE", "r5.2xlarge", 8)
CLUSTER_MODE = ("--deploy-mode", "cluster")


def types(plan, tier="core"):
    return set(plan.job.space[tier].types)


def demand(*options, **defaults):
    (application,) = applications(
        settings("spark-defaults", defaults), [spark_step(*options)["HadoopJarStep"]]
    )
    return application


@pytest.mark.parametrize(
    ("gib", "mib"),
    [
        (3.75, 1792),
        (8, 6144),
        (15.25, 11712),
        (16, 12288),
        (30.5, 23424),
        (61, 54272),
        (64, 57344),
        (244, 241664),
    ],
)
def test_yarns_memory_is_that_of_the_release_guide(gib, mib):
    assert yarn_mib(gib) == mib


@pytest.mark.parametrize(
    ("options", "mib"),
    [
        (["--executor-memory", "16g"], 19456),
        (["--executor-memory=1G"], 1408),
        (["-v", "--conf", "spark.executor.memory=16384"], 19456),
        (["--executor-memory", "16g", "-c", "spark.executor.memory=1g"], 19456),
        (["--executor-memory", "8gb", "--conf", "spark.yarn.executor.memoryOverhead=4096"], 12288),
        (["--executor-memory", "10g", "--conf=spark.executor.memoryOverheadFactor=0.5"], 15360),
        (["--executor-memory", "1g", "--conf", "spark.executor.pyspark.memory=1g"], 2432),
        (
            [
                "--executor-memory",
                "1g",
                "-c",
                "spark.memory.offHeap.enabled=true",
                "-c",
                "spark.memory.offHeap.size=1073741824",
            ],
            2432,
        ),
        (["app.py", "--executor-memory", "16g"], 0),
    ],
)
def test_an_executors_size_is_read_as_spark_reads_it(options, mib):
    assert demand(*options).executor_mib == mib


@pytest.mark.parametrize(
    "where", ["step", "bash", "later step", "configuration", "group", "last run", "driver", "mapreduce"]
)
def test_no_type_is_too_small_for_a_container(planned, store, where):
    step, memory = (
        spark_step("--executor-memory", "16g"),
        settings("spark-defaults", {"spark.executor.memory": "16g"}),
    )
    script = ["bash", "-c", "cd /tmp && spark-submit --executor-memory 16g 'my job.py'"]
    body = {
        "step": request(ROOMY, Steps=[step]),
        "bash": request(
            ROOMY, Steps=[{"Name": "s", "HadoopJarStep": {"Jar": "command-runner.jar", "Args": script}}]
        ),
        "configuration": request(ROOMY, Configurations=memory),
        "group": request(ROOMY | {"Configurations": memory}),
        "driver": request(ROOMY, Steps=[spark_step(*CLUSTER_MODE, "--driver-memory", "16g")]),
        "mapreduce": request(
            ROOMY, Configurations=settings("mapred-site", {"mapreduce.reduce.memory.mb": "16384"})
        ),
    }.get(where, request(ROOMY))
    if where == "last run":
        remember(store, "etl", needs=Needs((Application(executor_mib=19456),)))
    plan = planned(body, [step] if where == "later step" else [])
    assert min(machine.memory_gib for machine in plan.job.space["core"].types.values()) == 32
    assert "more than YARN has" in plan.ruled_out["core"]["m5.xlarge"]


def test_a_client_mode_driver_needs_no_room_on_the_workers(planned):
    assert "m5.xlarge" in types(planned(request(ROOMY, Steps=[spark_step("--driver-memory", "16g")])))


def test_emrs_own_figure_for_memory_decides_a_close_fit(planned):
    found = types(planned(request(Steps=[spark_step("--executor-memory", "10g")])))
    assert "m5.xlarge" in found
    assert "m6a.xlarge" not in found


def test_executor_cores_must_fit_and_a_driver_leaves_room_for_an_executor(planned):
    step = spark_step(
        *CLUSTER_MODE, "--executor-cores", "5", "--executor-memory", "18g", "--driver-memory", "8g"
    )
    plan = planned(request(group("CORE", "m5.2xlarge", 3), Steps=[step]))
    assert "needs 5 cores" in plan.ruled_out["core"]["r5.xlarge"]
    assert plan.job.space["core"].counts["m5.2xlarge"][0] == 2


@pytest.mark.parametrize(
    "step",
    [
        spark_step("--executor-memory", "$MEMORY"),
        spark_step("--properties-file", "job.conf"),
        spark_step("--conf", "spark.executor.memoryOverhead=8g"),
        {"Name": "s", "HadoopJarStep": {"Jar": "s3://libs/script-runner.jar", "Args": ["s3://code/run.sh"]}},
    ],
)
def test_settings_that_cannot_be_read_keep_nodes_at_least_as_large(planned, step):
    machines = planned(request(Steps=[step])).job.space["core"].types.values()
    assert min(machine.vcpus for machine in machines) == 8
    assert min(machine.memory_gib for machine in machines) == 32


@pytest.mark.parametrize(
    ("options", "most"),
    [
        (["--num-executors", "16"], 8),
        (["--num-executors", "24"], 12),
        (["--conf", "spark.dynamicAllocation.maxExecutors=20"], 10),
        (["--num-executors", "16", "--conf", "spark.dynamicAllocation.enabled=true"], 32),
    ],
)
def test_a_fixed_number_of_executors_is_never_left_to_idle_a_bigger_cluster(planned, options, most):
    plan = planned(request(Steps=[spark_step("--executor-memory", "9g", *options)]))
    assert plan.job.space["core"].counts["m5.2xlarge"][-1] == most


def test_a_type_that_the_release_lacks_is_never_proposed(planned):
    assert "m6a.2xlarge" in types(planned(request()))
    assert (
        "emr-5.30.0 does not support"
        in planned(request(ReleaseLabel="emr-5.30.0")).ruled_out["core"]["m6a.2xlarge"]
    )


def test_a_type_must_be_in_every_zone_that_the_cluster_may_land_in(account, planned):
    ec2, zones = boto3.client("ec2"), ["us-east-1a", "us-east-1b"]
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=z)
        for n, z in enumerate(zones)
    ]
    listed = [("m6a.2xlarge", zones[0]), ("m6a.2xlarge", zones[1]), ("m5a.2xlarge", zones[0])]

    def page(arguments):
        assert arguments["Filters"] == [{"Name": "location", "Values": zones}]
        at = int(arguments.get("NextToken", 0))
        more = {"NextToken": f"{at + 1}"} if at < 2 else {}
        return {"InstanceTypeOfferings": [{"InstanceType": listed[at][0], "Location": listed[at][1]}], **more}

    account.answer("ec2:DescribeInstanceTypeOfferings", page)
    body = request()
    body["Instances"]["Ec2SubnetIds"] = [subnet["Subnet"]["SubnetId"] for subnet in subnets]
    assert types(planned(body)) == {"m5.2xlarge", "m6a.2xlarge"}


@pytest.mark.parametrize(
    "action", ["elasticmapreduce:ListSupportedInstanceTypes", "ec2:DescribeInstanceTypeOfferings"]
)
def test_without_knowing_what_is_on_offer_only_counts_are_tuned(account, planned, action):
    account.fail(action, "AccessDeniedException")
    plan = planned(request())
    assert types(plan) == {"m5.2xlarge"}
    assert len(plan.job.space["core"].counts["m5.2xlarge"]) > 10
    assert plan.notes[0].startswith("Only counts are tuned")


def test_arm_needs_the_users_consent_and_no_custom_ami(planned):
    def architectures(plan):
        return {machine.arch for machine in plan.job.space["core"].types.values()}

    assert architectures(planned(request())) == {"x86_64"}
    assert architectures(planned(request(), allow_arm=True)) == {"x86_64", "arm64"}
    custom = planned(request(CustomAmiId="ami-1"), allow_arm=True)
    assert {name.partition(".")[0] for name in types(custom)} == {"c5", "c5a", "m5", "m5a", "r5", "r5a"}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            request(Configurations=settings("yarn-site", {"yarn.nodemanager.resource.memory-mb": "28000"})),
            "is set for",
        ),
        (request(group("CORE", "m5.2xlarge", 4, Market="SPOT", BidPrice="0.2")), "BidPrice"),
        (
            request(
                ROOMY,
                group("TASK", "r5.2xlarge", 4),
                Configurations=settings("spark", {"maximizeResourceAllocation": "true"}),
            ),
            "maximizeResourceAllocation",
        ),
    ],
)
def test_settings_made_for_the_original_type_rule_others_out(planned, body, reason):
    assert reason in planned(body).ruled_out["core"]["m5.4xlarge"]


def price_list(arguments):
    terms = {term["Field"]: term["Value"] for term in arguments["Filters"]}
    assert terms["regionCode"] == "us-east-1"
    if arguments["ServiceCode"] == "ElasticMapReduce":
        return {
            "PriceList": [product(0.1, instanceType="m5.2xlarge"), product(0.05, instanceType="m5.xlarge")]
        }
    if "productFamily" in terms:
        return {"PriceList": [product(0.73, volumeApiName="gp2")]}
    if "NextToken" not in arguments:
        return {
            "PriceList": [product(0, instanceType="m5.xlarge"), product(0.4, instanceType="m5.2xlarge")],
            "NextToken": "2",
        }
    return {"PriceList": [product(0.2, instanceType="m5.xlarge")]}


def test_a_price_is_ec2_less_the_discount_plus_the_fee_and_ebs(account, planned):
    account.answer("pricing:GetProducts", price_list)
    plan = planned(request(), discount=0.25)
    assert plan.job.baseline["core"].machine.usd_per_hour == pytest.approx(0.3 + 0.1 + (15 + 128) / 1000)
    assert plan.job.fixed_usd_per_hour == pytest.approx(0.15 + 0.05 + (15 + 64) / 1000)
    assert plan.notes == []


def test_without_the_pricing_api_list_prices_are_used_and_it_says_so(planned):
    fast = {"VolumeSpecification": {"VolumeType": "gp3", "SizeInGB": 100, "Iops": 4000, "Throughput": 225}}
    plan = planned(
        request(group("CORE", "m5.2xlarge", 8, EbsConfiguration={"EbsBlockDeviceConfigs": [fast]}))
    )
    assert plan.job.baseline["core"].machine.usd_per_hour == pytest.approx(
        0.384 * 1.25 + (1.5 + 8 + 5 + 4) / 730, abs=1e-6
    )
    assert "built-in list prices" in plan.notes[0]
    assert "AccessDeniedException" in plan.notes[0]


def test_spot_groups_are_priced_from_spot_history(account, planned):
    points = [
        {"InstanceType": "m5.xlarge", "SpotPrice": usd, "AvailabilityZone": "us-east-1a"}
        for usd in ("0.05", "0.07")
    ]
    account.answer("ec2:DescribeSpotPriceHistory", lambda _: {"SpotPriceHistory": points, "NextToken": ""})
    baseline = planned(
        request(group("CORE", "m5.xlarge", 2), group("TASK", "m5.xlarge", 8, Market="SPOT"))
    ).job.baseline
    assert baseline["core"].machine.usd_per_hour - baseline["task"].machine.usd_per_hour == pytest.approx(
        0.192 - 0.06
    )


def test_offers_are_cached_and_outlast_an_outage(account, planned, monkeypatch):
    account.answer("pricing:GetProducts", price_list)
    first = planned(request()).job
    account.calls.clear()
    assert planned(request()).job == first
    assert account.calls == []
    monkeypatch.setattr(offers, "WEEK", timedelta(0))
    account.fail("pricing:GetProducts", "ThrottlingException")
    assert planned(request()).job == first
    assert "pricing:GetProducts" in account.calls


def test_supported_types_are_paged_by_marker():
    emr = boto3.client("emr")
    with Stubber(emr) as stub:
        stub.add_response(
            "list_supported_instance_types", {"SupportedInstanceTypes": [{"Type": "a"}], "Marker": "m"}
        )
        stub.add_response(
            "list_supported_instance_types",
            {"SupportedInstanceTypes": [{"Type": "b"}]},
            {"ReleaseLabel": ANY, "Marker": "m"},
        )
        listed = Aws(lambda *_: emr).each(
            "emr", "list_supported_instance_types", "SupportedInstanceTypes", ReleaseLabel="emr-7.5.0"
        )
        assert [found["Type"] for found in listed] == ["a", "b"]


@pytest.mark.parametrize(
    ("vcpus", "volumes"), [(2, (32, 1)), (4, (32, 2)), (8, (32, 4)), (36, (144, 4)), (96, (384, 4))]
)
def test_default_volumes_are_those_of_the_management_guide(vcpus, volumes):
    assert disks.default_volumes(vcpus, 0, "emr-7.5.0") == [disks.volume("gp2", *volumes)]
