"""Outcome, times, cost and use, from what AWS says of a cluster."""

import gzip
import json
import threading
from datetime import UTC, datetime, timedelta

import boto3
import pytest
import zstandard
from botocore.awsrequest import AWSResponse

from airflow_vanir import Nodes
from airflow_vanir.platforms.emr.aws import AwsError
from airflow_vanir.platforms.emr.launched import Launched, Watch
from airflow_vanir.platforms.emr.measure import measure
from airflow_vanir.platforms.emr.offers import Offers
from airflow_vanir.platforms.emr.tariff import Tariff
from tests.fake_aws import group, request, settings, spark_event_log, spark_step

T0 = datetime(2026, 1, 1, tzinfo=UTC)
TWO = {"core": Nodes("m5.xlarge", 2)}
# A dollar an hour for any node.
FLAT = Tariff(
    Offers(
        on_demand={"m5.xlarge": 1, "m5.2xlarge": 1}, fees={"m5.xlarge": 0, "m5.2xlarge": 0}, ebs={"gp2": 0}
    )
)


def status(state, reason=None, **minutes):
    timeline = {f"{event.title()}DateTime": T0 + timedelta(minutes=at) for event, at in minutes.items()}
    return {"State": state, "StateChangeReason": reason or {}, "Timeline": timeline}


def step(state="COMPLETED", name="etl", failure=None, **minutes):
    times = status(state, **minutes or {"start": 6, "end": 36})
    return {
        "Id": "s-1",
        "Name": name,
        "Config": {"Jar": name},
        "Status": times | {"FailureDetails": failure or {}},
    }


def node(pool="core", name="m5.xlarge", market="ON_DEMAND", reason=None, **minutes):
    times = status("TERMINATED", reason, **{"creation": 1, "end": 40} | minutes)
    return {
        "Ec2InstanceId": "i-1",
        "InstanceGroupId": pool,
        "InstanceType": name,
        "Market": market,
        "Status": times,
    }


def pool(name, role, count, instance_type="m5.xlarge"):
    return {
        "Id": name,
        "InstanceGroupType": role,
        "InstanceType": instance_type,
        "RequestedInstanceCount": count,
    }


@pytest.fixture
def described(account):
    """A cluster that exists only in AWS's answers, which list one item a page."""

    def describe(steps=None, nodes=None, pools=None, fleets=None, cluster=None):
        ended = cluster or status("TERMINATED", {"Code": "USER_REQUEST"}, creation=0, ready=5, end=40)
        kind = "INSTANCE_FLEET" if fleets else "INSTANCE_GROUP"
        body = {"Id": "j-1", "Status": ended, "ReleaseLabel": "emr-7.5.0", "InstanceCollectionType": kind}
        body["LogUri"] = "s3n://job-logs/"
        account.answer("elasticmapreduce:DescribeCluster", lambda _: {"Cluster": body})
        lists = {
            "Steps": [step()] if steps is None else steps[::-1],
            "Instances": [node("primary"), node(), node()] if nodes is None else nodes,
            "InstanceGroups": pools or [pool("core", "CORE", 2), pool("primary", "MASTER", 1)],
            "InstanceFleets": fleets,
        }
        for key, items in lists.items():

            def page(arguments, key=key, items=items):
                at = int(arguments.get("Marker", 0))
                return {key: items[at : at + 1]} | ({"Marker": f"{at + 1}"} if at + 1 < len(items) else {})

            account.answer(f"elasticmapreduce:List{key}", page)
        return Launched(account.aws, "j-1")

    return describe


def report(launched, expected=TWO, limit=None):
    return measure(launched, [expected, expected | TWO], FLAT, limit).report


def test_time_runs_from_launch_to_the_last_steps_end_and_cost_is_each_nodes_life(described):
    steps = [step(start=6, end=20), step(name="load", start=20, end=36)]
    nodes = [node("primary"), node(), node(), node(creation=10, end=10.1), node() | {"Ec2InstanceId": ""}]
    found = report(described(steps, nodes[:4]))
    assert (found.outcome, found.seconds, found.startup_seconds, found.cluster) == (
        "succeeded",
        2160,
        360,
        TWO,
    )
    assert found.cost_usd == report(described(steps, nodes)).cost_usd == pytest.approx((3 * 39 + 1) / 60)


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("java.lang.OutOfMemoryError: Java heap space", "out_of_memory"),
        ("Container killed by YARN for exceeding memory limits", "out_of_memory"),
        ("Container killed on request. Exit code is 137", "out_of_memory"),
        ("java.io.FileNotFoundException: /mnt/x (No space left on device)", "out_of_memory"),
        ("AnalysisException: Table not found: jdbc://user:hunter2@db", "application_error"),
        ("ModuleNotFoundError: No module named 'x'", "application_error"),
        ("FetchFailedException: java.io.FileNotFoundException: shuffle_0", "failed"),
        ("java -XX:OnOutOfMemoryError='kill -9 %p' Main: AnalysisException", "application_error"),
        ("AM Container exited with  exitCode: -104", "out_of_memory"),
        ("Container killed by YARN for exceeding virtual memory limits", "out_of_memory"),
        ("FileNotFoundException. Exit status: -100. Container released on a *lost* node", "failed"),
        ("SparkUserAppException: User application exited with 1", "failed"),
        ("Unknown Error.", "failed"),
    ],
)
def test_a_failed_step_is_told_apart_by_its_message_which_is_not_kept(described, message, outcome):
    found = report(
        described([step("FAILED", failure={"Message": message}), step("CANCELLED", "load", creation=0)])
    )
    assert (found.outcome, found.seconds) == (outcome, 2160)
    assert message not in found.detail


def test_a_steps_log_on_s3_explains_an_unknown_error(described):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="job-logs")
    text = b"INFO state: RUNNING\n" * 100_000 + b"java.lang.OutOfMemoryError\n"
    s3.put_object(Bucket="job-logs", Key="j-1/steps/s-1/stderr.gz", Body=gzip.compress(text))
    for folder, outcome in {"j-1": "out_of_memory", "absent": "failed"}.items():
        failure = {"Reason": "Unknown Error.", "LogFile": f"s3://job-logs/{folder}/steps/s-1/"}
        assert report(described([step("FAILED", failure=failure)])).outcome == outcome


def test_a_pyspark_traceback_is_found_when_emr_gives_no_details(described):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="job-logs")
    s3.put_object(Bucket="job-logs", Key="j-1/steps/s-1/stdout.gz", Body=gzip.compress(b"KeyError: 'day'"))
    assert report(described([step("FAILED")])).outcome == "application_error"


def test_a_cluster_that_lost_all_its_spot_nodes_was_interrupted(described):
    reason = {"Code": "INSTANCE_FAILURE", "Message": "All slaves in the job flow were terminated due to Spot"}
    ended = status("TERMINATED_WITH_ERRORS", reason, creation=0, ready=5, end=26)
    assert report(described([step("CANCELLED", start=6)], cluster=ended)).outcome == "interrupted"


def test_a_step_that_was_retried_counts_as_its_retry(described):
    failed = step("FAILED", creation=5, start=6, end=10)
    assert report(described([failed, step(creation=15, start=15, end=36)])).outcome == "succeeded"
    assert report(described([failed, step(name="load", creation=5, start=10, end=36)])).outcome == "failed"


@pytest.mark.parametrize("last", ["FAILED", "COMPLETED"])
def test_spot_nodes_lost_mid_run_are_an_interruption(described, last):
    reason = {
        "Code": "INSTANCE_FAILURE",
        "Message": "Spot Instance was terminated due to not enough capacity",
    }
    steps = [step(last, failure={"Message": "exit code 137"})]
    assert (
        report(described(steps, [node(), node(market="SPOT", reason=reason, end=20)])).outcome
        == "interrupted"
    )


def test_a_spot_node_that_was_scaled_in_or_lost_afterwards_is_no_interruption(described):
    late = node(market="SPOT", reason={"Code": "INSTANCE_FAILURE"}, end=38)
    resized = node(market="SPOT", reason={"Message": "Instance was terminated by a resize."}, end=20)
    assert report(described(nodes=[late, resized])).outcome == "succeeded"


def test_no_capacity_is_a_failed_launch(described):
    ended = status("TERMINATED_WITH_ERRORS", {"Code": "INTERNAL_ERROR"}, creation=0, end=12)
    ended["ErrorDetails"] = [{"ErrorCode": "INTERNAL_ERROR_SPOT_NO_CAPACITY_PRIMARY"}]
    found = report(described([step("CANCELLED", creation=0)], [], cluster=ended))
    assert (found.outcome, found.seconds, found.startup_seconds) == ("launch_failed", 720, 720)
    assert "SPOT_NO_CAPACITY" in found.detail


@pytest.mark.parametrize(
    ("limit", "outcome"), [(1500, "timed_out"), (3000, "interrupted"), (None, "interrupted")]
)
def test_steps_cut_short_timed_out_only_if_they_were_past_the_limit(described, limit, outcome):
    assert report(described([step("CANCELLED", start=6)]), limit=limit).outcome == outcome


def test_groups_find_their_tiers_in_any_order_and_a_resize_changes_nothing(described):
    expected = TWO | {"task": Nodes("m5.xlarge", 1), "task2": Nodes("m5.2xlarge", 2)}
    pools = [pool("b", "TASK", 0, "m5.2xlarge"), pool("a", "TASK", 1), pool("core", "CORE", 9)]
    nodes = [node(), node(), node(creation=15), node("a"), node("b", "m5.2xlarge"), node("b", "m5.2xlarge")]
    assert report(described(nodes=nodes, pools=pools), expected).cluster == expected


def test_a_fleet_is_billed_and_counted_by_what_launched(described):
    weights = {"m5.xlarge": 4, "m5.2xlarge": 8}
    listed = [{"InstanceType": name, "WeightedCapacity": weight} for name, weight in weights.items()]
    fleets = [
        {
            "Id": "f",
            "InstanceFleetType": "CORE",
            "TargetSpotCapacity": 24,
            "InstanceTypeSpecifications": listed,
        }
    ]
    nodes = [node("", "m5.2xlarge") | {"InstanceFleetId": "f"}] * 2
    found = report(described(nodes=nodes, fleets=fleets), {"core": Nodes("m5.xlarge", 6)})
    assert found.cluster == {"core": Nodes("m5.xlarge", 4)}
    assert found.cost_usd == pytest.approx(2 * 39 / 60)
    assert "2 × m5.2xlarge" in found.detail


@pytest.fixture
def finished(account):
    account.job = lambda _: 1800
    logs = settings("spark-defaults", {"spark.eventLog.dir": "s3a://job-logs/spark/"})
    cluster = account.launch(
        request(group("CORE", "m5.xlarge", 2), Steps=[spark_step()], Configurations=logs)
    )
    account.play(cluster)
    boto3.client("s3").create_bucket(Bucket="job-logs")
    return Launched(account.aws, cluster.id)


def put_metric(launched, namespace, name, values, **dimensions):
    listed = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    times = (launched.work_began + timedelta(minutes=2 + 6 * n) for n in range(-1, 9))
    data = [
        {"MetricName": name, "Dimensions": listed, "Value": v, "Timestamp": t}
        for v, t in zip(values, times, strict=False)
    ]
    boto3.client("cloudwatch").put_metric_data(Namespace=namespace, MetricData=data)


def test_use_comes_from_cloudwatch_for_the_time_that_the_steps_ran(account, finished):
    assert report(finished).usage == {}
    for instance in finished.instances[:]:
        ids = {"cluster.id": finished.id, "instance.id": instance["Ec2InstanceId"], "node.type": "CORE"}
        put_metric(finished, "AWS/EC2", "CPUUtilization", [0, 30, 50], InstanceId=instance["Ec2InstanceId"])
        put_metric(finished, "CWAgent", "mem_used_percent", [0, 70, 80], **ids)
    put_metric(finished, "AWS/ElasticMapReduce", "CapacityRemainingGB", [0, 120, 98], JobFlowId=finished.id)
    measured = measure(finished, [TWO], FLAT)
    assert (measured.report.usage["core"].cpu, measured.report.usage["core"].memory) == pytest.approx(
        (0.4, 0.75)
    )
    assert measured.needs.core_disk_gib == 2 * 64 - 98


def test_a_cloudwatch_that_never_answers_is_not_waited_for(account, finished, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr("airflow_vanir.platforms.emr.bounded.AWS_WAIT_SECONDS", 0.01)
    for function in ("usage", "least_free_disk_gib"):
        monkeypatch.setattr(f"airflow_vanir.platforms.emr.metrics.{function}", lambda *_: over.wait())
    assert report(finished).outcome == "succeeded"
    over.set()


def test_without_metrics_nothing_else_is_lost(account, finished):
    for action in ("cloudwatch:GetMetricData", "cloudwatch:ListMetrics", "s3:ListObjectsV2"):
        account.fail(action, "AccessDenied", 403)
    found = report(finished)
    assert (found.outcome, round(found.seconds), found.usage) == ("succeeded", 2100, {})
    assert found.cost_usd > 0


def put_log(launched, name, body, started_after=60):
    application = f"application_{(launched.began.timestamp() + started_after) * 1000:.0f}_0001"
    boto3.client("s3").put_object(Bucket="job-logs", Key=f"spark/{name.format(application)}", Body=body)


def test_the_clusters_own_event_log_is_found_among_others(finished):
    put_log(finished, "{}", spark_event_log(tasks=8))
    put_log(finished, "{}", spark_event_log(tasks=3), started_after=-60)
    found = report(finished)
    assert [stage.tasks for stage in found.stages] == [8]
    assert found.usage["core"].cpu > 0
    put_log(finished, "{}", spark_event_log(tasks=5), started_after=70)
    assert report(finished).stages == ()


def test_a_rolled_zstd_log_with_its_last_frame_cut_is_flagged_and_the_timing_kept(finished):
    lines = spark_event_log(tasks=8).splitlines(keepends=True)
    put_log(finished, "eventlog_v2_{0}/events_1_{0}.zstd", zstandard.compress(b"".join(lines[:-3])))
    put_log(finished, "eventlog_v2_{0}/events_2_{0}.zstd", zstandard.compress(b"".join(lines[-3:]))[:-20])
    found = report(finished)
    assert (found.outcome, round(found.seconds)) == ("succeeded", 2100)
    assert "partial, with 1 stages readable" in found.detail


def test_measuring_takes_few_calls_and_throttled_ones_are_repeated(account, finished, monkeypatch):
    pauses, sent = [], []
    monkeypatch.setattr("botocore.endpoint.time.sleep", pauses.append)

    class Body:
        def stream(self):
            yield json.dumps({"__type": "ThrottlingException"}).encode()

    def throttle(**_):
        sent.append(1)
        return AWSResponse("", 400, {}, Body()) if len(sent) % 4 else None

    finished.aws.client("emr").meta.events.register_first("before-send.emr", throttle)
    account.calls.clear()
    assert report(finished).outcome == "succeeded"
    assert len([call for call in account.calls if call.startswith("elasticmapreduce")]) == 4
    assert len(pauses) == 12


def test_a_wait_outlasts_a_spell_of_errors_but_not_a_refusal(account, finished):
    account.fail("elasticmapreduce:DescribeCluster", "ThrottlingException", times=10)
    assert Watch(account.aws, finished.id).wait(0.001).id == finished.id
    account.fail("elasticmapreduce:DescribeCluster", "AccessDeniedException", times=1)
    with pytest.raises(AwsError, match="AccessDenied"):
        Watch(account.aws, finished.id).wait(0.001)
