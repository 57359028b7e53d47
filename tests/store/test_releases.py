"""The store of every earlier release opens whole, and that of a later one is left alone."""

import gzip
import json
import sqlite3
from contextlib import closing

import boto3
import psycopg
import pytest

from airflow_vanir import Advisor, Job, Nodes, Report, Stage
from airflow_vanir.advisor import ALL_JOBS
from airflow_vanir.core.errors import StoreError
from airflow_vanir.ledger import Summary
from airflow_vanir.platforms.emr import notes
from airflow_vanir.store import open_store
from airflow_vanir.store.base import FORMAT, FORMAT_KEY
from airflow_vanir.store.records import decode, decode_entry, encode
from tests.store.keep_release import JOB, NOTES, RELEASES

KEPT = sorted(RELEASES.iterdir())


def execute(url, script):
    """The rows of one query, or none for a script."""
    sqlite = url.startswith("sqlite")
    with closing(
        sqlite3.connect(url.removeprefix("sqlite:///")) if sqlite else psycopg.connect(url, autocommit=True)
    ) as db:
        if script.startswith("SELECT"):
            return db.execute(script).fetchall()
        (db.executescript if sqlite else db.execute)(script)
    return None


def objects(release):
    return json.loads((release / "s3.json").read_text(encoding="utf-8"))


def restore(release, url):
    if not url.startswith("s3"):
        execute(url, (release / "store.sql").read_text(encoding="utf-8"))
        return
    s3 = boto3.Session().client("s3")
    for key, content in objects(release).items():
        s3.put_object(
            Bucket=url.split("/")[2], Key=f"vanir/{key}", Body=gzip.compress(json.dumps(content).encode())
        )


def contents(url):
    """All that the store holds, read without Vanir."""
    if url.startswith("s3"):
        listed = boto3.Session().client("s3").list_objects_v2(Bucket=url.split("/")[2])["Contents"]
        return [(item["Key"], item["ETag"]) for item in listed]
    listing = (
        "sqlite_master WHERE type = 'table'"
        if url.startswith("sqlite")
        else "pg_tables WHERE schemaname = 'public'"
    )
    tables = execute(url, f"SELECT * FROM {listing}")
    return {table: sorted(execute(url, f"SELECT * FROM {table}")) for _, table, *_ in tables}


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("release", KEPT, ids=lambda folder: folder.name)
def test_a_kept_store_opens_whole_and_goes_on(release, shared_url):
    restore(release, shared_url)
    advisor = Advisor(shared_url, timeout_seconds=300)
    store, names = advisor.store, [ALL_JOBS, "données", JOB.name]
    journals = [
        texts for key, texts in objects(release).items() if key.startswith("journals") and "%23" not in key
    ]
    assert [store.read(name) for name in names] == journals
    records = [(decode_entry(text), text) for texts in journals for text in texts]
    records += [(decode(text, Summary), text) for text in store.summaries().values()]
    assert all(holds(json.loads(encode(now))["record"], json.loads(then)["record"]) for now, then in records)
    assert (len(store.read("#id")), notes.recall(store, JOB.name)) == (1, NOTES)

    *earlier, last = advisor.runs(JOB.name)
    assert (len(earlier), last.seconds, last.cost_usd, last.cluster["hdfs"].vcpus) == (11, 950.5, 0.75, 64)
    assert (last.stages, last.usage["spark"].memory) == ((Stage(219, 6.25, 2**30, 2**28),), 0.75)
    assert advisor.ask(JOB, "pinned tonight").cluster["spark"] == Nodes("r5.xlarge", 7)
    advisor.steer(JOB.name, "resume", "ops")
    tonight = advisor.ask(JOB, "tonight")
    advisor.tell(tonight, "succeeded", 900)
    assert tonight.phase in ("trial", "best", "settled")
    assert {name: summary.runs for name, summary in advisor.summaries().items()} == {
        "données": 2,
        JOB.name: 13,
    }


def test_a_store_from_a_newer_release_is_refused_untouched(shared_url):
    restore(KEPT[-1], shared_url)
    running = Advisor(shared_url, timeout_seconds=300)
    asked = running.ask(JOB, "before the upgrade")
    open_store(shared_url).put(FORMAT_KEY, f"{FORMAT + 1}")
    if not shared_url.startswith("s3"):
        execute(shared_url, "ALTER TABLE vanir_summaries RENAME TO vanir_overviews")
    before, fresh = contents(shared_url), Advisor(shared_url, timeout_seconds=300)
    new_job = Job("new")
    for advisor in (running, fresh):
        for job in (JOB, new_job):
            decision = advisor.ask(job, "tonight")
            assert (decision.phase, decision.cluster) == ("fallback", job.baseline)
            assert "upgrade airflow-vanir" in decision.reason
    for call in (
        lambda: running.tell(asked, "succeeded", 900),
        lambda: running.steer(ALL_JOBS, "pause", "ops"),
        lambda: running.import_runs(new_job, [("old", asked.decided_at, Report(outcome="failed"))]),
        lambda: running.store.put(f"emr/{JOB.name}", "{}"),
        lambda: fresh.runs(JOB.name),
        fresh.summaries,
    ):
        with pytest.raises(StoreError, match=f"holds format {FORMAT + 1}.*upgrade airflow-vanir"):
            call()
    assert contents(shared_url) == before
