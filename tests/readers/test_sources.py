"""Every form that a log is stored in, and the limits."""

import bz2
import gzip
import io
import os
import threading
import zipfile
from dataclasses import replace

import boto3
import pytest
import zstandard
from moto import mock_aws

from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers import read_log, read_logs, spark_stages
from tests.readers import events as e

LOG = e.encode(e.application())
LINES = LOG.splitlines(keepends=True)
START = e.encode(e.start())


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def frames(lines):
    return b"".join(map(zstandard.compress, lines))


ROLLED = {
    f"eventlog_v2_a/events_{n // 2 + 1}_a.zstd": frames(LINES[n : n + 2]) for n in range(0, len(LINES), 2)
}
ROLLED |= {"eventlog_v2_a/appstatus_a": b"", "eventlog_v2_a/.events_1_a.zstd.crc": b"crc"}
FORMS = {
    "plain": {"a.inprogress": LOG},
    "gzip": {"a.gz": gzip.compress(LOG)},
    "zstd with no suffix": {"a": frames(LINES)},
    "zip": {"a.zip": zipped({"a": LOG, "__MACOSX/._a": b"\0"})},
    "rolling": ROLLED,
    "rolling, zipped": {"a.zip": zipped(ROLLED)},
    "databricks": {
        "1/eventlog": b"".join(LINES[9:]),
        "1/eventlog-2027-01-01--10-00.gz": gzip.compress(b"".join(LINES[:4])),
        "1/eventlog-2027-01-01--11-00.gz": gzip.compress(b"".join(LINES[4:9])),
    },
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def s3():
    with mock_aws():
        client = boto3.client("s3")
        client.create_bucket(Bucket="spark-history")
        yield client


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same_here_and_on_s3(form, tmp_path, read, s3):
    for name, content in FORMS[form].items():
        s3.put_object(Bucket="spark-history", Key=f"{form}/{name}", Body=content)
    top = next(iter(FORMS[form])).partition("/")[0]
    folder = write(tmp_path / "logs", FORMS[form])
    expected = replace(read(LOG), source="")
    for source in (
        folder,
        f"file://{folder / top}",
        f"s3://spark-history/{form}",
        f"s3a://spark-history/{form}/{top}",
    ):
        assert replace(read_log(source, lambda: s3), source="") == expected


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[LOG], daemon=True).start()
    assert read_log(pipe).seconds == 50


def test_a_folder_of_several_logs(tmp_path):
    write(tmp_path, ROLLED | {"b": e.encode(e.application("app-2")), "_SUCCESS": b""})
    assert sorted(log.app_id for log in read_logs(tmp_path)) == ["app-1", "app-2"]
    with pytest.raises(ReadError, match="several runs"):
        read_log(tmp_path)


@pytest.mark.parametrize("content", [gzip.compress(LOG)[:-30], frames(LINES)[:-10]], ids=["gzip", "zstd"])
def test_a_cut_in_the_compression_keeps_what_is_readable(read, content):
    log = read(content)
    assert (log.partial, log.seconds, log.task_attempts) == (True, None, 17)


@pytest.mark.parametrize(
    "names",
    [["events_1_a", "events_3_a"], ["events_4_a.compact", "events_5_a"], ["events_2_a", "events_3_a"]],
)
def test_missing_or_compacted_files_make_it_partial(tmp_path, names):
    log = read_log(write(tmp_path, dict(zip(names, (START, LINES[-1]), strict=True))))
    assert (log.partial, log.seconds) == (True, 50)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"LZ4Block%", "with lz4"),
        (b"\x82SNAPPY\0", "with snappy"),
        (b"ZV\x01\x10", "with lzf"),
        (bz2.compress(LOG), "with bzip2"),
        (zipped({"a": LOG}, zipfile.ZIP_LZMA), "with lzma"),
        (zipped({"a.zip": zipped({"a": LOG})}), "inside another"),
        (zipped({"a": LOG})[:-30], "damaged"),
        (zipped({}), "holds no log"),
        (gzip.compress(gzip.compress(gzip.compress(LOG))), "more than 2 times"),
        (gzip.compress(LOG)[:-8] + b"wrongsum", "damaged"),
        (b"", "is empty"),
        (b'{"name": "not spark"}\n', "not a log"),
        (START + b'{"Event":"SparkListenerTaskEnd","x":' + b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(ReadError, match=message):
        read(content)


def test_wrong_addresses(tmp_path, s3):
    for source, client, message in [
        (tmp_path / "absent", None, "does not exist"),
        ("~nobody-at-all/log", None, "does not exist"),
        (tmp_path, None, "holds no log"),
        ("hdfs://primary/logs", None, "can't read hdfs://"),
        ("s3://spark-history/a", None, "pass a client"),
        ("s3://spark-history/absent", s3, "holds no log"),
        ("s3://no-such-bucket/a", s3, "NoSuchBucket"),
    ]:
        with pytest.raises(ReadError, match=message):
            read_log(source, client)


def test_a_long_line_is_skipped_unless_we_need_it(read):
    def log(kind):
        return b"".join([*LINES[:-1], b'{"Event":"%s","x":"%s"}\n' % (kind, b"a" * 33 * 2**20), LINES[-1]])

    assert read(log(b"SQLExecutionStart")) == read(LOG)
    with pytest.raises(ReadError, match=f"line {len(LINES)}: it is over the limit of 32 MiB"):
        read(log(b"SparkListenerTaskEnd"))


def test_too_many_stages(read, monkeypatch):
    monkeypatch.setattr(spark_stages, "MAX_STAGES", 1)
    with pytest.raises(ReadError, match="limit of 1 stages"):
        read(LOG)


def test_a_folder_as_spark_1_2_wrote_it_at_a_hadoop_address(tmp_path):
    for marker in ("APPLICATION_COMPLETE", "SPARK_VERSION_1.2.0"):
        (tmp_path / marker).touch()
    (tmp_path / "EVENT_LOG_1").write_bytes(LOG)
    assert read_log(f"file:{tmp_path}").seconds == 50


@pytest.mark.parametrize("name", ["app-2.zstd.inprogress", "events_1_app-2.zstd"])
def test_an_application_that_has_only_just_begun(tmp_path, name):
    (tmp_path / "app-1").write_bytes(LOG)
    (tmp_path / name).touch()
    assert [(log.seconds, log.partial) for log in read_logs(tmp_path)] == [(50, False), (None, True)]


def test_a_key_in_an_address_is_not_repeated():
    with pytest.raises(ReadError, match="holds an access key") as error:
        read_log(f"s3a://AKIA:a/{e.SECRET}@bucket/log", object())
    assert e.SECRET not in str(error.value)
