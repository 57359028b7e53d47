"""Writes this release's store to ``releases/VERSION``, as text: python -m tests.store.keep_release

Run it once for each release. An earlier release's folder is never changed.
"""

import dataclasses
import gzip
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import get_args

import msgspec

from airflow_vanir import (
    Advisor,
    InstanceType,
    Job,
    Nodes,
    Outcome,
    Report,
    Stage,
    Tier,
    Usage,
    __version__,
    at_least,
)
from airflow_vanir.advisor import ALL_JOBS
from airflow_vanir.core.control import Action
from airflow_vanir.core.decision import Estimate, Option, Origin, Phase
from airflow_vanir.ledger import Summary
from airflow_vanir.platforms.emr import notes
from airflow_vanir.platforms.emr.demand import Application
from airflow_vanir.platforms.emr.offers import Hardware, Offers
from airflow_vanir.store import open_store
from airflow_vanir.store.records import Entry, decode, decode_entry
from airflow_vanir.store.s3 import S3Store
from tests.store.moto_s3 import MotoS3

RELEASES = Path(__file__).with_name("releases")
RACK = InstanceType("rack.big", 32, 128, 0.9, "arm64")
JOB = Job(
    "sales.size",
    {"spark": Nodes("m5.xlarge", 12), "hdfs": Nodes(RACK, 2)},
    {"spark": Tier(["m5.xlarge", "r5.xlarge"], at_least(2)), "hdfs": Tier([RACK], [2, 3])},
    max_cost_usd=50,
    fixed_usd_per_hour=0.25,
)
NOTES = notes.Notes(
    Offers(
        supported={"m5.xlarge": Hardware(4, 16.0, 0.0, "x86_64")},
        in_zones=["m5.xlarge"],
        on_demand={"m5.xlarge": 0.192},
        fees={"m5.xlarge": 0.048},
        ebs={"gp3": 0.08},
        spot={"m5.xlarge": 0.07},
        asked={"spot": ("us-east-1a", datetime(2026, 1, 1, tzinfo=UTC))},
    ),
    notes.Needs((Application(4505, 2, 2432, 1, executors=20, unread=True),), core_disk_gib=310.5),
)


def cluster(spark):
    return {"spark": JOB.space["spark"].nodes("r5.xlarge", spark), "hdfs": Nodes(RACK, 2)}


def fill(store):
    """Every kind of entry, phase, outcome and order. The runs are made up."""
    hours = count()
    advisor = Advisor(
        store, clock=lambda: datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=6 * next(hours))
    )
    past = [("old", datetime(2025, 12, 1, tzinfo=UTC), Report(outcome="succeeded", seconds=1000))]
    advisor.import_runs(JOB, past)
    advisor.import_runs(dataclasses.replace(JOB, name="données"), past)
    advisor.steer(JOB.name, "reset", "ops")
    first = advisor.ask(JOB, "first", input_bytes=10**11, origin=Origin("sales", "size", 3))
    usage = {"spark": Usage.from_samples([0.25, 0.75], [0.5, 1.0]), "hdfs": Usage(cpu=0.125)}
    advisor.tell(first, "succeeded", 1000, usage, input_bytes=10**11)
    seconds = Estimate(900.0, 800.0, 1100.0)
    chosen = dataclasses.replace(
        first,
        cluster=cluster(6),
        attempt=2,
        reason="This decision is made up.",
        limits=dataclasses.replace(first.limits, seconds=1100.0),
        predicted_seconds=seconds,
        predicted_cost_usd=seconds.times(1 / 1024),
        baseline_seconds=1000.0,
        runners_up=(Option(cluster(8), seconds, seconds.times(1 / 512)),),
        learned_from="données",
        step="increase",
    )
    outcomes = list(Outcome)
    for number, phase in enumerate(p for p in Phase if p not in (Phase.IMPORTED, Phase.BASELINE)):
        decision = dataclasses.replace(
            chosen, run_id=f"{phase}", phase=phase, measurement_only=phase is Phase.BENCHMARK
        )
        advisor.tell(decision, outcomes[(number - 1) % len(outcomes)], 900 + number)
    advisor.tell(
        dataclasses.replace(chosen, run_id="in full", phase=Phase.BEST),
        "succeeded",
        950.5,
        usage,
        cost_usd=0.75,
        startup_seconds=90,
        cluster=cluster(5),
        input_bytes=10**11 + 1,
        stages=[Stage(219, 6.25, spill_bytes=2**30, peak_memory_bytes=2**28)],
        detail='It\'s "quoted", 100% 数据.',
        simulated=True,
    )
    for action in (Action.PAUSE, Action.RESUME, Action.PIN):
        advisor.steer(JOB.name, action, "ops", cluster(7))
    advisor.ask(JOB, "unreported")
    for action in (Action.PAUSE, Action.RESUME):
        advisor.steer(ALL_JOBS, action, "ops")
    advisor.tell(dataclasses.replace(chosen, job_name="données", phase=Phase.TRIAL), "out_of_memory", 300)
    store.append("#id", 0, ["0123456789abcdef0123456789abcdef"])
    notes.remember(store, JOB.name, NOTES.offers, NOTES.needs)


def never_filled(store):
    """The record types and fields that are absent or empty throughout."""
    filled = {kind.__name__: False for kind in get_args(Entry)}

    def visit(value):
        if dataclasses.is_dataclass(value) or isinstance(value, msgspec.Struct):
            filled[kind := type(value).__name__] = True
            for name in getattr(value, "__struct_fields__", None) or value.__dataclass_fields__:
                filled[f"{kind}.{name}"] = filled.get(f"{kind}.{name}") or bool(getattr(value, name))
                visit(getattr(value, name))
        elif isinstance(value, dict | tuple | list):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)

    visit(
        [*map(decode_entry, store.read(JOB.name)), *(decode(s, Summary) for s in store.summaries().values())]
    )
    visit(notes.recall(store, JOB.name))
    return [name for name, seen in filled.items() if not seen]


def keep_sql(folder):
    with tempfile.TemporaryDirectory() as scratch:
        fill(store := open_store(f"sqlite:///{scratch}/vanir.db"))
        assert not (empty := never_filled(store)), empty
        with closing(sqlite3.connect(f"{scratch}/vanir.db")) as db:
            (folder / "store.sql").write_text("\n".join(db.iterdump()) + "\n", encoding="utf-8")


def keep_s3(folder):
    """Each object unpacked, under its key."""
    (server := MotoS3()).start()
    client, url = server.client(), server.new_bucket()
    fill(S3Store(url, lambda: client))
    bucket, objects = url.split("/")[2], {}
    for item in client.list_objects_v2(Bucket=bucket)["Contents"]:
        body = client.get_object(Bucket=bucket, Key=item["Key"])["Body"].read()
        objects[item["Key"].removeprefix("vanir/")] = json.loads(gzip.decompress(body))
    (folder / "s3.json").write_text(
        json.dumps(objects, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    (kept := RELEASES / __version__).mkdir(parents=True)
    keep_sql(kept)
    keep_s3(kept)
