import csv
import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from airflow_vanir import Advisor, Job, Nodes, Phase, Report, __version__
from airflow_vanir.cli import main
from airflow_vanir.core.cluster import describe
from tests.ui.histories import BASELINE, MARKUP, Nights


@pytest.fixture
def vanir(store, capsys, monkeypatch):
    """Runs a command, and returns what it printed or the error that it ended with."""
    monkeypatch.setenv("VANIR_STORE", store)
    monkeypatch.setenv("VANIR_WHO", "ada")

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        if ended.value.code:
            return f"{ended.value.code}{err}"
        return json.loads(out) if "--json" in arguments else out

    return run


def names(jobs):
    return [job["name"] for job in jobs]


def test_jobs_lists_sorts_and_filters(vanir, store):
    jobs = vanir("jobs", "--json")
    assert jobs[0]["state"] == "trouble"
    for job in jobs:
        assert job["spent_usd"] == pytest.approx(sum(r.cost_usd for r in Advisor(store).runs(job["name"])))
    assert names(vanir("jobs", "--sort", "name", "--json")) == [
        "sales.size",
        "script",
        "secret.size",
        "shared",
    ]
    assert names(vanir("jobs", "--sort", "saving", "--json"))[0] == "sales.size"
    assert names(vanir("jobs", "SCR", "--state", "trouble", "--json")) == ["script"]
    text = vanir("jobs")
    assert "Net saving, estimated: $" in text
    assert "simulated" in text
    assert "script needs a look: The last run ran out of memory." in text
    assert vanir("jobs", "zzz") == "No job matches.\n"


def test_an_empty_store_says_how_to_start(vanir):
    assert "vanir demo" in vanir("jobs", "--store", "memory://nothing")
    assert vanir("jobs", "--store", "memory://nothing", "--json") == []
    assert vanir("export", "--store", "memory://nothing", "--json") == []
    assert "check --store" in vanir("pause", "--all", "--store", "memory://mistyped")


@pytest.mark.parametrize("command", ["export", "report"])
def test_a_file_is_never_written_over_the_store(vanir, store, command):
    assert "it is a database" in vanir(command, "-o", store.removeprefix("sqlite:///"))
    assert len(vanir("jobs", "--json")) == 4


def test_show_and_explain(vanir, store):
    runs = Advisor(store).runs("sales.size")
    shown = vanir("show", "sales.size", "--json")
    assert [row["run"]["seconds"] for row in shown["history"]] == [run.seconds for run in runs]
    assert vanir("show", "sales.size", "--runs", 2).count("night-") == 2
    assert runs[-1].decision.reason in vanir("explain", "sales.size")
    for run in (runs[3].run_id, 4, "#4"):
        assert vanir("explain", "sales.size", run, "--json")["decision"] == runs[3].decision.to_json()


def test_a_late_import_is_not_taken_for_the_latest_decision(vanir, store, tmp_path):
    advisor, job = Advisor(store), Job("secret.size", BASELINE)
    past = Report(outcome="succeeded", seconds=900)
    advisor.import_runs(job, [(f"old-{n}", datetime(2020, 1, 1, tzinfo=UTC), past) for n in range(700)])
    assert vanir("explain", "secret.size", "--json")["number"] == 8
    vanir("report", "secret.size", "-o", tmp_path / "report.html")
    assert 'id="/jobs/secret.size/decisions/8"' in (tmp_path / "report.html").read_text()
    last = advisor.runs("secret.size")[-1].cluster
    advisor.steer("secret.size", "pin", "ada", last)
    advisor.ask(job, "tonight")
    assert re.search("Changed +nothing", vanir("explain", "secret.size"))


def test_a_decision_with_no_report_can_be_shown(vanir, store):
    Advisor(store).ask(Job("new"), "first")
    assert "Not reported" in vanir("show", "new")
    assert "Not reported" in vanir("explain", "new")
    assert vanir("export", "new", "--json") == []


def test_text_reaches_the_terminal_as_text(vanir):
    printed = vanir("explain", "script")
    assert "[bold]" in printed
    assert "\x1b" not in printed


def test_orders_change_the_next_run_and_are_recorded(vanir, store):
    nights, job = Nights(store), Job("secret.size", BASELINE)
    vanir("pin", "secret.size", "spark=r5.xlarge:9", "hdfs=m5.large:5")
    assert "pinned spark 9 × r5.xlarge, hdfs 3 × m5.large" in vanir("pin", "secret.size", "hdfs=m5.large:3")
    assert nights.ask(job).cluster == {"spark": Nodes("r5.xlarge", 9), "hdfs": Nodes("m5.large", 3)}

    assert vanir("pause", "--all", "--who", "grace", "--json")["who"] == "grace"
    assert nights.ask(job).cluster == BASELINE
    assert "grace sent every job back to its baseline" in vanir("jobs")
    assert all(job["cluster"] == job["baseline"] for job in vanir("jobs", "--json"))
    assert "vanir resume --all" in vanir("pause", "secret.size")
    vanir("resume", "--all")
    assert nights.ask(job).phase is Phase.PAUSED

    assert "still holds" in vanir("reset", "secret.size")
    vanir("resume", "secret.size")
    assert nights.ask(job).phase is Phase.BASELINE
    shown = vanir("show", "secret.size", "--json")
    assert [(c["action"], c["who"]) for c in shown["controls"]] == [
        (action, "ada") for action in ("pin", "pin", "pause", "reset", "resume")
    ]
    assert shown["runs"] == 8


def test_after_a_failure_it_says_what_a_rerun_gets(vanir, store):
    advisor, job = Advisor(store), Job("etl")
    advisor.tell(advisor.ask(job, "first"), "failed", 60)
    assert "Check the job's own log" in vanir("show", "etl")
    said = re.search("To rerun it on (.+), clear", vanir("explain", "script"))[1]
    failed = advisor.runs("script")[-1].decision
    assert said == describe(advisor.ask(Job("script", failed.baseline), failed.run_id, 2).cluster)
    assert "rerun" not in vanir("explain", "script")


def test_a_job_goes_back_to_its_baseline_and_a_resume_says_what_it_left(vanir, store):
    assert "nothing changes" in vanir("resume", "secret.size")
    vanir("pin", "secret.size", "--baseline")
    assert Advisor(store).history("secret.size").order.cluster == BASELINE
    assert "`vanir resume JOB`: secret.size" in vanir("resume", "--all")


def test_a_job_of_one_tier_needs_no_tier_name(vanir):
    assert vanir("pin", "script", "r5.xlarge:7", "--json")["cluster"]["spark"]["count"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show sale.size", "did you mean 'sales.size'?"),
        ("pause *", "no such job"),
        ("reset nothing", "no such job"),
        ("pause", "either a job's name or --all"),
        ("resume script --all", "either a job's name or --all"),
        ("pin sales.size m5.xlarge:4", "write it as spark="),
        ("pin sales.size spark=m5.xlarge:999", "counts from 5 to 80"),
        ("pin sales.size spark=m5.xlarge:0", "whole number"),
        ("pin sales.size sprak=m5.xlarge:8", "spark, hdfs"),
        ("pin script r5.xlarge:4 spark=r5.xlarge:5", "given twice"),
        ("explain script tomorrow", "no such run"),
        ("explain script --attempt 4", "last attempt was 1"),
        ("jobs --state happy", "use one of trouble"),
        ("export --format xls", "use one of csv, json"),
        ("show sales", "did you mean 'sales.size'?"),
        ("pause --all --store sqlite:///mistyped.db", "no such file"),
        ("export -o ledger.xlsx", "name a .csv or .json file"),
        ("report nothing", "no such job"),
        ("report -o /nowhere/report.html", "can't be written"),
        ("pause script --who a\udcffb", "printable"),
    ],
)
def test_a_mistake_gets_a_message(vanir, store, arguments, message):
    assert message in vanir(*arguments.split())
    assert not any(Advisor(store).history(name).controls for name in ("*", "script", "sales.size"))


def test_the_export_adds_up_and_its_text_is_inert(vanir, tmp_path):
    rows = list(csv.DictReader(io.StringIO(vanir("export"), newline="")))
    total = sum(job["saved_usd"] for job in vanir("jobs", "--json"))
    assert sum(float(row["estimated_saved_usd"]) for row in rows) == pytest.approx(total, abs=1e-4)
    failure = [row for row in rows if row["job"] == "script"][-1]
    assert (failure["detail"], failure["run_id"][:2]) == (f"'{MARKUP}", "'=")

    vanir("export", "-o", tmp_path / "ledger.json")
    records = json.loads((tmp_path / "ledger.json").read_bytes())
    assert [list(record) for record in records] == [list(row) for row in rows]
    assert MARKUP in [record["detail"] for record in records]
    assert "no such job" in vanir("export", "script", "nothing", "-o", tmp_path / "ledger.json")
    assert json.loads((tmp_path / "ledger.json").read_bytes()) == records


def test_several_processes_write_what_one_does(vanir, store, monkeypatch, tmp_path):
    def written():
        vanir("report", "-o", tmp_path / "report.html")
        return vanir("export"), (tmp_path / "report.html").read_text().partition("Written by")[0]

    alone = written()
    monkeypatch.setattr("airflow_vanir.ui.bulk.MANY_RUNS", 0)
    assert written() == alone
    journals = Advisor(store).store
    journals.append("shared", len(journals.read("shared")), ["damaged"])
    assert "damaged record" in vanir("export", "-o", tmp_path / "ledger.csv")
    assert not (tmp_path / "ledger.csv").exists()


def die(job):
    assert multiprocessing.parent_process()
    os._exit(137)


def test_a_reading_process_that_dies_is_an_error_and_leaves_no_file(vanir, tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_vanir.ui.bulk.MANY_RUNS", 0)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("airflow_vanir.ui.export._csv_lines", die)
    assert "was killed" in vanir("export", "-o", tmp_path / "ledger.csv")
    assert not (tmp_path / "ledger.csv").exists()


def test_a_store_whose_path_is_not_utf8_is_read(vanir, tmp_path):
    url = f"sqlite:///{tmp_path}/caf\udce9.db"
    Advisor(url).ask(Job("latin"), "first")
    assert "latin" in vanir("jobs", "--store", url)


def test_report_writes_the_jobs_that_are_named(vanir, tmp_path):
    path = tmp_path / "report.html"
    assert vanir("report", "script", "-o", path, "--json") == {"path": str(path), "jobs": ["script"]}
    assert "/jobs/secret.size" not in path.read_text()


def test_version_and_short_help(vanir):
    assert vanir("--version") == f"{__version__}\n"
    assert "--baseline" in vanir("pin", "-h")


def test_help_loads_nothing_heavy():
    probe = (
        "import atexit, sys; from airflow_vanir.cli import main;"
        "heavy = {'airflow', 'jinja2', 'numpy', 'rich', 'sqlalchemy'};"
        "atexit.register(lambda: print(heavy & set(sys.modules)));"
        "main(['--help'])"
    )
    printed = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert "explain" in printed
    assert printed.endswith("set()\n")
