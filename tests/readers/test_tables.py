from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airflow_vanir import Outcome, Stage, VanirError
from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers import read_logs, tables
from airflow_vanir.readers.run_tables import read_runs

CLEAN = "cores,seconds\n8,1310.5\n16,700\n"
STAGES = "Vertex,Tasks,Task seconds,After,Cores,Seconds\nR,4,40,M1+M2,32,900\nM1,120,12.5,,,\nM2,40,3,,,\n"


@pytest.fixture
def runs(tmp_path):
    def runs(content, workload=None):
        (path := tmp_path / "runs.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return [replace(run, source="") for run in read_runs(path, workload)]

    return runs


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeffCores,SECONDS\r\n8,1310.5\r\n16,700",
        "cores;seconds\r8;1310,5\r16;700\r",
        "sep=;\ncores;seconds\n8;1.310,5\n16;700\n",
        "cores\tseconds\n8\t1\N{NO-BREAK SPACE}310,5\n16\t700\n",
        'cores,seconds\n8,"1,310.5"\n16,700\n',
        'cores,seconds\n8,"1310,5"\n16,700\n',
        "Nightly runs,\n\ncores,seconds\n,\n8,1310.5\n\n16,700\n\n",
        "Runs of etl, March, production\ncores;seconds\n8;1310,5\n16;700\n",
        "Job,etl\nYear,2027\ncores,seconds\n8,1310.5\n16,700\n",
        " Cores , Time (s) ,\n 8 , 1310.5 ,\n 16.0 , 7e2 ,\n",
        ",cores,duration_ms\n0,8,1310500\n1,16,700000\n",
        "cores,seconds\n-,-\n8,1310.5\n16,700\n",
        "| cores | seconds |\n|---|--:|\n| 8 | 1310.5 |\n| 16 | 700 |\n",
        "cores,seconds\n8,1310.5\ncores,seconds\n16,700\n",
        'cores,seconds,note\n8,1310.5,"slow, very,\nvery, slow"\n16,700\n',
    ],
)
def test_a_table_as_people_save_it(runs, content):
    assert [(run.cores, run.seconds) for run in runs(content)] == [(8, 1310.5), (16, 700)]


@pytest.mark.parametrize(
    ("content", "seconds"),
    [
        ("cores,seconds\n8,1.234\n", 1.234),
        ("cores;seconds;load\n8;1.234;0,5\n", 1234),
        ("cores;seconds\n8;0,234\n", 0.234),
    ],
)
def test_three_digits_after_a_mark(runs, content, seconds):
    assert runs(content)[0].seconds == seconds


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "cores;seconds\n8;1,234\n",
            "line 2: seconds is '1,234'; its comma could mark decimals or thousands",
        ),
        ("cores;seconds\n8;1.234\n", "its point could"),
        ("cores;seconds;spark\n8;1.234;3.5\n", "its point could"),
        ("cores,seconds\n(n),[ms]\n8,3\n", "line 2: it is a row of units"),
        ("id,name,cores,seconds\n1,a,8,3\n,Total,8,3\n", "line 3: 'Total' sums up"),
        ("cores,seconds,status\n8,3,0\n", "status is '0'; use one of succeeded"),
        ("cores;seconds\n8;1,5\n9;2.5\n9;1.234\n", "line 4"),
        ("cores,seconds\n8,1310,5\n", "line 2: it has 3 values for 2 columns"),
        ("Runs\n\ncores,seconds\n8,12 min\n", "line 4: seconds is '12 min'; give a plain number"),
        ("cores,seconds\n8,-3\n", "seconds is -3"),
        ("cores,seconds\n8,\n", "seconds is blank"),
        ("cores,seconds\n8.5,3\n", "whole number"),
        ("cores,time\n8,3\n", "no column 'seconds'"),
        ("size,seconds\n8,3\n", "no column 'cores'"),
        ("cores,seconds,Seconds\n8,3,4\n", "two columns"),
        ("name,cores,seconds\na,8,3\nTotal,8,3\n", "line 3: 'Total' sums up"),
        ('cores,seconds,note\n8,3,"oops\n16,2,fine\n', "never closed"),
        ("run_id,cores,seconds\na,8,3\na,16,2\n", "earlier row"),
        ("cores,seconds,outcome\n8,3,fine\n", "use one of succeeded"),
        ("cores,seconds,ended_at\n8,3,01/02/2027\n", "day and month"),
        ("cores,seconds,ended_at\n8,3,-0001-01-31\n", "write it as 2027-01-31"),
        ("job,cores,seconds\na,8,3\nb,8,2\n", "jobs in the table: a, b"),
        ("8,3\n16,2\n", "not a table"),
        ("cores,seconds\n", "not a table"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubt_is_an_error_that_names_the_cause(runs, content, message):
    with pytest.raises(VanirError, match=message):
        runs(content)


@pytest.mark.parametrize(
    "text", ["2027-01-31T23:15:00+01:00", "31.01.2027 22:15", "1/31/2027 22:15", "2027/01/31 22:15"]
)
def test_dates(runs, text):
    assert runs(f"cores,seconds,ended_at\n8,3,{text}\n")[0].ended_at == datetime(
        2027, 1, 31, 22, 15, tzinfo=UTC
    )


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [("state", "success", "failed"), ("Status", "COMPLETED", "FAILED"), ("success", "1", "0")],
)
def test_a_failed_run_in_an_export_is_not_taken_for_a_fast_one(runs, column, good, bad):
    found = runs(f"cores,seconds,{column}\n8,900,{good}\n8,4,{bad}\n")
    assert [run.outcome for run in found] == [Outcome.SUCCEEDED, Outcome.FAILED]


def test_names_that_look_alike_are_one(runs):
    table = "job,cores,seconds\ncaf\u00e9 etl,8,3\ncafe\u0301\u00a0etl,16,2\n"
    assert len(runs(table)) == len(runs(table, "cafe\u0301 etl")) == 2


def test_the_optional_columns(runs):
    header = "Workload,Run ID,Instance Type,Nodes,vCPUs,Minutes,Completed,cpu_pct,nTask_S0,avgTask_S0"
    (run,) = runs(f"{header}\netl,007,M5.XLarge,3,4,2,no,50%,10,1500\nml,8,m5.large,1,2,1,yes,,,\n", "ETL")
    assert (run.app_id, run.instance_type, run.hosts, run.cores) == ("007", "m5.xlarge", 3, 12)
    assert (run.seconds, run.outcome, run.cpu, run.stages) == (120, Outcome.FAILED, 0.5, (Stage(10, 1.5),))


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 10), ("MAX_CELLS", 3), ("MAX_COLUMNS", 1)])
def test_limits(runs, monkeypatch, limit, value):
    monkeypatch.setattr(tables, limit, value)
    with pytest.raises(ReadError, match="over the limit"):
        runs(CLEAN)


def test_a_stage_table(read):
    log = read(STAGES.encode(), "tez.csv")
    assert (log.cores, log.seconds, log.task_attempts, log.partial) == (32, 900, 164, False)
    assert [(s.id, s.after) for s in log.stage_logs] == [("M1", ()), ("M2", ()), ("R", ("M1", "M2"))]
    assert log.stages == (Stage(120, 12.5), Stage(40, 3), Stage(4, 40))


def test_a_stage_table_of_two_runs_in_sequence(tmp_path):
    (tmp_path / "t.csv").write_text("run,stage,tasks,task_seconds,cores\na,0,4,1,2\na,1,2,1,2\nb,0,4,1,8\n")
    first, second = read_logs(tmp_path / "t.csv")
    assert (first.cores, first.stage_logs[1].after, second.cores) == (2, ("0",), 8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("M1+M2", "M3", "line 2: after is 'M3'"),
        ("12.5,", "12.5,R", "circle"),
        ("M2,40", "M1,40", "listed twice"),
        ("3,,,", "3,,16,", "one value"),
        ("Tasks,", "Count,", "no column 'tasks'"),
    ],
)
def test_a_wrong_stage_table(read, old, new, message):
    with pytest.raises(ReadError, match=message):
        read(STAGES.replace(old, new).encode(), "tez.csv")


def test_a_cell_may_repeat_its_columns_unit(tmp_path):
    (tmp_path / "runs.csv").write_text('cores,seconds,Cost (USD),cpu_pct\n8,60,"$1,200.50",50 %\n')
    assert [(run.cost_usd, run.cpu) for run in read_runs(tmp_path / "runs.csv")] == [(1200.5, 0.5)]
