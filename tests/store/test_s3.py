"""What is particular to the S3 store. The contract suite covers the rest."""

from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.stub import Stubber

from airflow_vanir import Advisor, Job, Nodes, Report
from airflow_vanir.core.errors import SettingError, StoreError
from airflow_vanir.store.s3 import S3Store
from tests.fake_aws import fake_account

URL = "s3://history/team/vanir"


@pytest.fixture
def account():
    with fake_account() as fake:
        yield fake


@pytest.fixture
def s3(account):
    client = boto3.client("s3")
    client.create_bucket(Bucket="history")
    account.calls.clear()
    return client


def job(name):
    return Job(name, {"spark": Nodes("m5.xlarge", 12)})


def seed(name, nights):
    first = datetime(2024, 1, 1, tzinfo=UTC)
    runs = [
        (f"{n}", first + timedelta(n), Report(outcome="succeeded", seconds=900 + n % 7))
        for n in range(nights)
    ]
    Advisor(S3Store(URL)).import_runs(job(name), runs)


@pytest.mark.parametrize("nights", [1, 1000])
def test_a_decision_takes_at_most_ten_requests(account, s3, nights):
    for name, runs in {"etl": nights, **{f"peer{n}": 3 for n in range(6)}}.items():
        seed(name, runs)
    account.calls.clear()
    decision = Advisor(S3Store(URL), timeout_seconds=300).ask(job("etl"), "tonight", reconcile=lambda _: None)
    assert decision.phase != "fallback"
    assert len(account.calls) <= 10


def test_all_summaries_take_one_request_after_the_formats(account, s3):
    store = S3Store(URL)
    for n in range(20):
        store.append(f"job{n}", 0, ["entry"], f"{n}")
    account.calls.clear()
    assert S3Store(URL).summaries() == {f"job{n}": f"{n}" for n in range(20)}
    assert account.calls == ["s3:GetObject"] * 2


def test_writers_of_different_jobs_keep_each_others_summaries(s3):
    first, second = S3Store(URL), S3Store(URL)
    first.append("a", 0, ["1"], "a1")
    second.append("b", 0, ["1"], "b1")
    first.append("a", 1, ["2"], "a2")
    assert second.summaries() == {"a": "a2", "b": "b1"}


def test_a_summary_follows_a_journal_that_was_restored(s3):
    store = S3Store(URL)
    store.append("a", 0, ["1"], "old")
    key = s3.list_objects_v2(Bucket="history")["Contents"][0]["Key"]
    backup = s3.get_object(Bucket="history", Key=key)["Body"].read()
    store.append("a", 1, ["2", "3"], "undone")
    s3.put_object(Bucket="history", Key=key, Body=backup)
    assert store.append("a", len(store.read("a")), ["4"], "new")
    assert store.summaries() == {"a": "new"}


def test_an_object_that_unpacks_past_the_limit_is_refused(s3, monkeypatch):
    S3Store(URL).append("a", 0, ["x" * 2**20])
    monkeypatch.setattr("airflow_vanir.store.s3.MAX_OBJECT_BYTES", 2**20)
    with pytest.raises(StoreError, match="over 1 MiB"):
        S3Store(URL).read("a")


def test_a_store_that_reads_once_catches_up_when_it_loses_a_race(s3):
    reader = S3Store(URL, read_once=True)
    assert (reader.read("a"), reader.summaries(), reader.get("prices")) == ([], {}, None)
    S3Store(URL).append("a", 0, ["theirs"])
    S3Store(URL).append("b", 0, ["theirs"], "b1")
    assert not reader.append("a", 0, ["ours"], "a1")
    assert reader.append("a", len(reader.read("a")), ["ours"], "a2")
    reader.put("prices", "new")
    assert (reader.read("a"), reader.get("prices")) == (["theirs", "ours"], "new")
    assert S3Store(URL).summaries() == {"a": "a2", "b": "b1"}


def test_an_append_stands_when_its_summary_cannot_be_written(account, s3):
    store = S3Store(URL)
    store.summaries()
    account.fail("s3:PutObject", "AccessDenied", after=1, times=1)
    assert store.append("a", 0, ["1"], "lost")
    assert store.append("a", 1, ["2"], "caught up")
    assert (store.read("a"), store.summaries()) == (["1", "2"], {"a": "caught up"})


@pytest.mark.parametrize(
    ("code", "status"), [("ConditionalRequestConflict", 409), ("PreconditionFailed", 412)]
)
def test_a_lost_race_is_not_an_error(code, status):
    client = boto3.client("s3")
    with Stubber(client) as stub:
        for _ in ("format", "journal"):
            stub.add_client_error("get_object", "NoSuchKey", http_status_code=404)
        stub.add_client_error("put_object", code, http_status_code=status)
        assert S3Store(URL, lambda: client).append("a", 0, ["1"]) is False


def test_everything_stays_under_the_prefix_whatever_the_name(s3):
    store = S3Store(f"{URL}/")
    for name in ("é" * 512, "é" * 511, "../up"):
        store.append(name, 0, [name], "")
        assert store.read(name) == [name]
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket="history")["Contents"]]
    assert all(key.startswith("team/vanir/") and "/../" not in key and len(key) < 1024 for key in keys)


def test_trouble_is_a_store_error_and_a_damaged_object_is_kept(s3):
    with pytest.raises(StoreError, match="NoSuchBucket"):
        S3Store("s3://absent/x").read("a")
    S3Store(URL).append("a", 0, ["1"])
    key = s3.list_objects_v2(Bucket="history")["Contents"][0]["Key"]
    s3.put_object(Bucket="history", Key=key, Body=b"junk")
    with pytest.raises(StoreError, match="damaged"):
        S3Store(URL).append("a", 0, ["2"])
    assert s3.get_object(Bucket="history", Key=key)["Body"].read() == b"junk"


@pytest.mark.parametrize("url", ["s3://", "s3://KEY:hunter2@bucket/x", "s3://bucket/x?secret=hunter2"])
def test_a_bad_url_is_refused_without_its_secret(url):
    with pytest.raises(SettingError, match="s3://BUCKET/PREFIX") as raised:
        S3Store(url)
    assert "hunter2" not in str(raised.value)
