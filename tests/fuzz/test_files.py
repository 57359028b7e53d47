"""Whatever a file holds, the result is a usable run or one of our errors."""

import gzip
from contextlib import suppress

import pytest

from airflow_vanir import VanirError
from airflow_vanir.core.errors import ReadError
from airflow_vanir.platforms import replay_table
from airflow_vanir.prediction.diagnosis import diagnose
from airflow_vanir.readers import read_log
from airflow_vanir.readers.run_tables import read_runs
from tests.fuzz.mutations import damaged
from tests.readers.events import SECRET
from tests.readers.test_mapreduce import HISTORIES
from tests.readers.test_sources import LINES, LOG, ROLLED, frames, zipped
from tests.readers.test_tables import STAGES

LOGS = {
    "spark": LOG,
    "gzip": gzip.compress(LOG, mtime=0),
    "zstd": frames(LINES),
    "zip": zipped(ROLLED),
    "stages.csv": STAGES.encode(),
    **HISTORIES,
}
RUNS = b"run_id;nodes;seconds;completed;ended_at;cpu_pct\na;4;10,5;yes;2027-01-31;50\nb;8;7;no;2027-02-01;\n"
PRICED_RUNS = (
    b"instance_type,vcpus,memory_gib,usd_per_hour,nodes,seconds\nbig,8,32,0.4,4,900\nm5.large,,,,8,700\n"
)


@pytest.mark.parametrize("name", LOGS)
def test_logs(tmp_path, name):
    for content in damaged(LOGS[name]):
        (tmp_path / name).write_bytes(content)
        try:
            log = read_log(tmp_path / name)
        except ReadError as error:
            shown = str(error)
        else:
            shown = repr(log)
            assert log.report("spark", seconds=1).seconds == 1
            assert all(0 <= (limit.share or 0) <= 1 + 1e-9 for limit in diagnose(log))
        assert SECRET not in shown


def test_run_tables(tmp_path):
    for content in damaged(RUNS):
        (tmp_path / "runs.csv").write_bytes(content)
        runs = []
        with suppress(VanirError):
            runs = read_runs(tmp_path / "runs.csv")
        assert all(run.report("spark").seconds == run.seconds and run.hosts >= 1 for run in runs)


def test_tables_to_replay(tmp_path):
    for content in damaged(PRICED_RUNS):
        (tmp_path / "runs.csv").write_bytes(content)
        with suppress(VanirError):
            assert all(
                nodes.usd_per_hour > 0 for nodes in replay_table.read_runs(tmp_path / "runs.csv", None)
            )
