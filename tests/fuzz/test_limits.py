"""Input past a limit is refused by a process that has 1 GiB of address space, and little CPU time."""

import gzip
import json
import os
import struct
import subprocess
import sys

import pytest
import zstandard

from tests.readers.test_mapreduce import HISTORIES
from tests.readers.test_sources import START, zipped

MIB = 2**20
# The CPU limit is some ten times what all of them take. It is there to end a hang.
CAPPED = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
from airflow_vanir import VanirError
from airflow_vanir.readers import read_logs
from airflow_vanir.readers.run_tables import read_runs
for path in sys.argv[1:]:
    try:
        read_runs(path) if "runs" in path.rpartition("/")[2] else list(read_logs(path))
    except VanirError as error:
        print(json.dumps(str(error)), flush=True)
    else:
        print('"It was read."', flush=True)
"""


def repeated(filler, size=MIB):
    return filler * (size // len(filler))


def ten_gigabytes(compress, start, filler):
    """Both codecs allow one file to be many, joined end to end."""
    return compress(start) + compress(repeated(filler)) * 10_000


def zip_with(entries):
    """A directory that lists one file again and again."""
    one = zipped({"a": START})
    at, end = one.index(b"PK\x01\x02"), one.index(b"PK\x05\x06")
    directory = one[at:end] * entries
    return one[:at] + directory + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), at, 0)


def avro(items, count):
    """One event with an endless list, and ``count`` zeros for it."""
    fields = [{"name": "type", "type": {"type": "array", "items": items}}, {"name": "event", "type": "int"}]
    schema = json.dumps({"type": "record", "name": "Event", "fields": fields}).encode()
    return b"Avro-Binary\n" + schema + b"\n" + b"\xfe\xff\xff\xff\x0f" + bytes(count)


def nested_records(depth):
    inner = nested_records(depth - 1) if depth else "int"
    return {"type": "record", "name": f"R{depth}", "fields": [{"name": "f", "type": inner}]}


PLAN = START + b'{"Event":"Plan","text":"'
TASK = START + b'{"Event":"SparkListenerTaskEnd","text":'
PADDING = b'{"Event":"Padding","text":"' + b"a" * 1000 + b'"}\n'
STAGE = START + b'{"Event":"SparkListenerStageCompleted","Stage Info":{"Stage ID":0,'
SCHEMA = b"".join(HISTORIES["binary"].splitlines(keepends=True)[:2])
PAIR = {"type": "record", "name": "Pair", "fields": [{"name": name, "type": "int"} for name in "ab"]}
HEADER = b"cores,seconds\n8,100\n"
zstd = zstandard.compress
RATIO = "over 400 times its size"
BOMBS = {
    "zstd of zeros": (lambda: ten_gigabytes(zstd, b"", b"\0"), "not a log"),
    "zstd of blank lines": (lambda: ten_gigabytes(zstd, START, b"\n"), "damaged"),
    "zstd of empty events": (lambda: ten_gigabytes(zstd, START, b"{}\n"), "damaged"),
    "zstd of events": (lambda: ten_gigabytes(zstd, START, PADDING), RATIO),
    "zstd of a skipped line": (lambda: ten_gigabytes(zstd, PLAN, b"a"), RATIO),
    "zstd of a decoded line": (lambda: ten_gigabytes(zstd, TASK, b"a"), "limit of 32 MiB"),
    "zstd with a window of 2 GiB": (lambda: b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a", "too much memory"),
    "gzip": (lambda: ten_gigabytes(gzip.compress, PLAN, b"a"), RATIO),
    "gzip in zstd": (lambda: zstd(ten_gigabytes(gzip.compress, PLAN, b"a")), RATIO),
    "empty gzips in zstd": (lambda: ten_gigabytes(zstd, b"", gzip.compress(b"")), "damaged"),
    "gzip padding in zstd": (lambda: ten_gigabytes(zstd, gzip.compress(START), b"\0"), "damaged"),
    "empty zstds in zstd": (lambda: ten_gigabytes(zstd, b"", zstd(b"")), "damaged"),
    "zip": (lambda: zipped({"a": PLAN + b"a" * 110 * MIB}), RATIO),
    "zstd in zip": (lambda: zipped({"a": ten_gigabytes(zstd, PLAN, b"a")}), RATIO),
    "zip of a million files": (lambda: zip_with(10**6), "limit"),
    "zip of files that overlap": (lambda: zip_with(1000), "damaged"),
    "deep JSON": (lambda: TASK + b"[" * MIB, "nested"),
    "a stage's parents": (
        lambda: STAGE + b'"Parent IDs":[' + repeated(b"777,", 31 * MIB) + b"0]}}",
        "1,000,000 values",
    ),
    "a stage's RDDs": (
        lambda: STAGE + b'"RDD Info":[' + repeated(b"{},", 31 * MIB) + b"{}]}}",
        "1,000,000 values",
    ),
    "jhist of blank lines": (lambda: ten_gigabytes(zstd, b"Avro-Json\n{}\n", b"\n"), "damaged"),
    "jhist of one line": (lambda: ten_gigabytes(zstd, b"Avro-Json\n{}\n", b"a"), "limit"),
    "jhist of zeros": (lambda: ten_gigabytes(zstd, SCHEMA, b"\0"), "two jobs"),
    "jhist of deep records": (lambda: avro(nested_records(20), 9 * MIB), "damaged"),
    "jhist of many records": (lambda: avro(PAIR, 9 * MIB), "damaged"),
    "stages.csv.gz": (lambda: ten_gigabytes(gzip.compress, b"stage,tasks\n", b"a,1\n"), "limit of 32 MiB"),
    "runs of 33 MiB": (lambda: HEADER + repeated(b"8,100\n", 33 * MIB), "limit of 32 MiB"),
    "runs in short rows": (lambda: HEADER + repeated(b"8\n", 31 * MIB), "limit"),
    "runs after blank rows": (lambda: HEADER + repeated(b"\n", 31 * MIB) + b"8,100\n", "limit"),
    "runs in one row": (lambda: HEADER + repeated(b"8,", 31 * MIB), "limit"),
    "runs in one cell": (lambda: HEADER + b"8" * 31 * MIB, "limit"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_each_is_refused_within_the_cap(tmp_path):
    for name, (content, _) in BOMBS.items():
        (tmp_path / name).write_bytes(content())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *BOMBS],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space
        capture_output=True,
        text=True,
    )
    for name in BOMBS:
        (tmp_path / name).unlink()
    assert done.returncode == 0, done.stderr
    errors = dict(zip(BOMBS, map(json.loads, done.stdout.splitlines()), strict=True))
    assert {name: error for name, error in errors.items() if BOMBS[name][1] not in error} == {}
