"""The fixtures were written by Hadoop 3.5's own EventWriter: see data/WriteHistory.java."""

import gzip
import io
import json
from pathlib import Path

import fastavro
import pytest

from airflow_vanir import Outcome, Stage
from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers import mapreduce

HISTORIES = {
    form: gzip.decompress((Path(__file__).parent / f"data/{form}.jhist.gz").read_bytes())
    for form in ("json", "binary")
}


@pytest.mark.parametrize("form", HISTORIES)
def test_a_job_history(read, form):
    log = read(HISTORIES[form])
    assert (log.engine, log.app_id, log.name) == ("mapreduce", "job_1700000000000_0001", "word count")
    assert (log.seconds, log.partial, log.outcome) == (30, False, Outcome.SUCCEEDED)
    assert (log.cores, log.hosts, log.task_attempts, log.input_bytes, log.cpu) == (2, 2, 4, 2000, 0.4)
    # The reducer ran from 13 s to 29 s, but the last map ended at 24 s.
    assert log.stages == (Stage(2, 15, 0, 300_000_000), Stage(1, 5, 0, 300_000_000))


@pytest.mark.parametrize("form", HISTORIES)
def test_one_cut_short_is_partial(read, form):
    log = read(HISTORIES[form][:-20])
    assert (log.partial, log.seconds, log.task_attempts) == (True, None, 4)


def test_a_failed_job(read):
    assert read(HISTORIES["json"].replace(b'"type":"JOB_FINISHED"', b'"type":"JOB_FAILED"')).outcome.too_small


def test_binary_events_may_straddle_windows(read, monkeypatch):
    header, schema, body = HISTORIES["binary"].split(b"\n", 2)
    monkeypatch.setattr(mapreduce, "MAX_EVENT", len(schema) + 2)
    events = io.BytesIO(body)
    fastavro.schemaless_reader(events, json.loads(schema))  # the job is submitted only once
    log = read(b"\n".join([header, schema, body + events.read() * 49]))
    assert (log.partial, log.task_attempts) == (False, 200)


@pytest.mark.parametrize("kind", ["Event", {"type": "array", "items": "null"}])
def test_a_schema_that_could_decode_for_ever_is_refused(read, kind):
    schema = {"type": "record", "name": "Event", "fields": [{"name": n, "type": kind} for n in "ab"]}
    with pytest.raises(ReadError, match="damaged"):
        read(b"Avro-Binary\n" + json.dumps(schema).encode() + b"\n" + b"\xfe" * 8 + b"\x01")
