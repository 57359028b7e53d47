"""Whatever is typed, or comes back from another system, the result is a usable value or one of our errors."""

import json
from contextlib import suppress

import pytest

from airflow_vanir import Advisor, Job, Nodes, Report, VanirError
from airflow_vanir.cli.arguments import parse_nodes, parse_seconds, parse_sizes
from airflow_vanir.core.catalogue import lookup
from airflow_vanir.ledger import summarise
from airflow_vanir.operators.xcoms import with_metrics
from airflow_vanir.platforms.deploy.workloads import hibench
from airflow_vanir.platforms.emr.demand import applications
from airflow_vanir.platforms.emr.offers import Offers, Shopper
from airflow_vanir.platforms.emr.plan import plan
from airflow_vanir.platforms.emr.request import typed
from airflow_vanir.platforms.emr.sizing import Sizing
from airflow_vanir.store.history import History
from airflow_vanir.store.memory import MemoryStore
from airflow_vanir.store.records import decode_entry
from tests.fake_aws import SHORT, fleet, group, product, request, settings, spark_step
from tests.fuzz.mutations import altered, mistyped

TEXTS = {
    "1h30m15.5s": lambda text: 0 <= parse_seconds("--deadline", text) < 1e9,
    "01:30:00": lambda text: 0 <= parse_seconds("--deadline", text) < 1e9,
    "32,64, 128": lambda text: min(parse_sizes("--cores", text)) >= 1,
    "core=m5.xlarge:12": lambda text: parse_nodes("--baseline", [text]).popitem()[1].count >= 1,
    "m6gd.12xlarge": lambda text: lookup(text).name == text,
    "ScalaSort 2027-01-02 03:04:05 3284906 31.5 104282 34760": lambda text: hibench.input_bytes(text) < 1e18,
}


@pytest.mark.parametrize("sample", TEXTS)
def test_text(sample):
    assert TEXTS[sample](sample)
    for text in mistyped(sample):
        with suppress(VanirError):
            assert TEXTS[sample](text), text


def test_spark_submit_options():
    options = "--executor-memory 4g --executor-cores 2 --num-executors 8 -c spark.executor.memoryOverhead=512"
    for text in mistyped(options):
        for found in applications([], [{"Jar": "x.jar", "Args": ["bash", "-c", f"spark-submit {text}"]}]):
            assert min(found.executor_mib, found.executor_cores, found.executors or 0) >= 0, text


class Listings:
    """In place of AWS, which takes too long to mock so many times over."""

    region = "us-east-1"

    def __init__(self, *products):
        vcpus = {"m5.xlarge": 4, "m5.2xlarge": 8, "m5.4xlarge": 16}
        self._items = {
            "PriceList": products,
            "SupportedInstanceTypes": [
                {"Type": t, "VCPU": n, "MemoryGB": 4.0 * n, "Architecture": "X86_64"}
                for t, n in vcpus.items()
            ],
            "InstanceTypeOfferings": [{"InstanceType": t, "Location": "a"} for t in vcpus],
        }

    def each(self, service, operation, key, **_):
        return self._items.get(key, ())


VOLUMES = [{"VolumeSpecification": {"VolumeType": "gp3", "SizeInGB": 64}, "VolumesPerInstance": 2}]
REQUESTS = {
    "groups": request(
        group("CORE", "m5.2xlarge", 8, EbsConfiguration={"EbsBlockDeviceConfigs": VOLUMES}),
        group("TASK", "m5.xlarge", 4, Market="SPOT"),
        Steps=[spark_step("--executor-memory", "4g")],
        Configurations=settings("hdfs-site", {"dfs.replication": "2"}),
    ),
    "fleets": request(
        instances={
            "InstanceFleets": [
                fleet("MASTER", {"m5.xlarge": 1}, 1),
                fleet("CORE", {"m5.xlarge": 4, "m5.2xlarge": 8}, 16, 16),
            ]
        }
    ),
    "short": request(instances=SHORT),
}


@pytest.mark.parametrize("shape", REQUESTS)
def test_emr_requests(shape):
    def changes_for_the_baseline(body):
        planned = plan("etl", typed(body), Sizing(), Listings(), MemoryStore())
        return planned.edits(planned.job.baseline)

    assert changes_for_the_baseline(REQUESTS[shape]) == []
    for body in altered(REQUESTS[shape]):
        with suppress(VanirError):
            assert changes_for_the_baseline(body) == []


def test_an_odd_product_costs_the_price_list_no_other():
    good = product(0.384, instanceType="m5.2xlarge")
    for odd in altered(json.loads(product(0.192, instanceType="m5.xlarge"))):
        shopper = Shopper(Listings(json.dumps(odd), good), Offers(), REQUESTS["short"])
        prices = shopper.offers(()).on_demand
        assert prices["m5.2xlarge"] == 0.384
        assert all(0 < usd < 1e6 for usd in prices.values())


def test_metrics_from_an_xcom():
    usage = {"spark": {"cpu": 0.5, "memory": 0.5, "cpu_histogram": [1] * 10}}
    metrics = {"seconds": 9, "cost_usd": 1, "usage": usage, "stages": [{"tasks": 3, "task_seconds": 1}]}
    assert with_metrics(metrics, None).seconds == 9
    for given in altered(metrics):
        with suppress(VanirError):
            assert 0 <= with_metrics(given, None).seconds < 1e9


def test_stored_records():
    advisor = Advisor(MemoryStore())
    advisor.report(
        advisor.ask(Job("etl", {"spark": Nodes("m5.large", 4)}), "first"),
        Report(outcome="succeeded", seconds=9),
    )
    for records in altered(list(map(json.loads, advisor.store.read("etl")))):
        with suppress(VanirError):
            summary = summarise(History().after(decode_entry(json.dumps(record)) for record in records))
            assert summary is None or summary.spent_usd >= 0
