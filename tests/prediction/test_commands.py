import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_vanir import Advisor, Job, Nodes, Phase, Tier
from airflow_vanir.cli import main
from airflow_vanir.cli.arguments import parse_seconds
from airflow_vanir.cli.predict import Model
from tests.readers import events as e

RUNS = "cores,seconds\n8,1260\n16,660\n24,460\n32,360\n48,260\n"  # 60 + 9600 / cores
NEW = "--baseline spark=m5.xlarge:4"


@pytest.fixture
def vanir(tmp_path, monkeypatch, capsys):
    """Runs a command among some logs and a table, and returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VANIR_STORE", f"sqlite:///{tmp_path}/vanir.db")
    Path("logs").mkdir()
    for n in (1, 2, 4):
        Path(f"logs/app-{n}").write_bytes(e.encode(e.application(f"app-{n}", n, second=1000 * n)))
    Path("cut").write_bytes(e.encode(e.application("cut")[:-1]))
    Path("runs.csv").write_text(RUNS)

    def vanir(command):
        with pytest.raises(SystemExit) as exit_:
            main(shlex.split(command))
        printed = capsys.readouterr()
        assert e.SECRET not in printed.out + printed.err
        if exit_.value.code:
            return f"Error: {printed.err}{exit_.value.code}"
        return json.loads(printed.out) if "--json" in command else printed.out

    return vanir


@pytest.fixture
def advisor(tmp_path):
    return Advisor(f"sqlite:///{tmp_path}/vanir.db")


def test_a_table_of_runs_needs_no_option(vanir):
    assert vanir("predict runs.csv --json") == vanir("predict --runs runs.csv --json")


def test_inspect(vanir):
    facts = vanir("inspect logs/app-2 --json")
    assert (facts["seconds"], facts["task_attempts"], facts["partial"], facts["spill_bytes"]) == (
        50,
        17,
        False,
        5000,
    )
    assert [stage["tasks"] for stage in facts["stages"]] == [16, 1]
    shares = {limit["cause"]: limit["share"] for limit in facts["limits"]}
    assert shares == pytest.approx(
        {"spill": None, "work in tasks": 0.45, "too few tasks": 0.35, "outside stages": 0.2}
    )
    text = vanir("inspect logs/app-2")
    assert all(part in text for part in ("50 s", "8 on 2 hosts", "count at job.py:1", "Stage 1 has 1 for 8"))


def test_inspect_a_partial_log(vanir):
    facts = vanir("inspect cut --json")
    assert (facts["seconds"], facts["task_attempts"], facts["partial"]) == (None, 17, True)
    assert "partial" in vanir("inspect cut")


def test_inspect_a_log_with_no_stage_and_an_odd_name(vanir):
    Path("odd").write_bytes(e.encode(e.start(name="[/red]\x1b[2J")))
    assert vanir("inspect odd --json")["stages"] == []
    assert vanir("inspect odd").startswith("[/red] [2J\n")


def test_predict_from_a_table(vanir):
    answer = vanir("predict --runs runs.csv --cores 64,16,32 --deadline 8m --usd-per-core-hour 0.1 --json")
    assert [point["cores"] for point in answer["predictions"]] == [16, 32, 64]
    for point in answer["predictions"]:
        assert point["seconds"] == pytest.approx(60 + 9600 / point["cores"], rel=0.15)
        assert point["seconds_low"] < point["seconds"] < point["seconds_high"]
        assert point["cost_usd_high"] == pytest.approx(point["cores"] * point["seconds_high"] / 36_000)
    assert answer["cheapest_cores"] == 32
    assert "None of these" in vanir("predict --runs runs.csv --deadline 5s")


@pytest.mark.parametrize("model", Model)
def test_every_model(vanir, model):
    rows = [f"{line},960,10000" for line in RUNS.split()[1:]]
    Path("staged.csv").write_text("\n".join(["cores,seconds,nTask_S0,avgTask_S0", *rows]))
    (point,) = vanir(f"predict --runs staged.csv --cores 20 --model {model} --json")["predictions"]
    assert point["seconds"] == pytest.approx(540, rel=0.15)


def test_predict_from_logs(vanir):
    answer = vanir("predict logs logs/app-1 cut --cores 8,32 --model waves --json")
    assert (answer["runs"], [point["seconds"] for point in answer["predictions"]]) == (3, [40, 30])
    assert "Left out 1 of 4: it is a partial log." in answer["notes"]
    for model in ("vanir", "hybrid"):
        assert "From 1 run on 8 cores" in vanir(f"predict logs/app-2 --model {model}")


def test_logs_of_other_jobs_are_not_mixed_in(vanir):
    Path("logs/dated").write_bytes(e.encode(e.application("app-8", name="Nightly20270102")))
    assert vanir("predict logs --model waves --json")["runs"] == 4
    Path("logs/other").write_bytes(e.encode(e.application("app-9", name="report")))
    assert "'nightly', 'report'" in vanir("predict logs")
    assert vanir(f"import logs etl logs {NEW} --workload 'nightly*' --json")["imported"] == 4


def test_numbered_queries_are_different_jobs(vanir):
    for name in ("q1", "q40"):
        Path(name).write_bytes(e.encode(e.application(name, name=f"tpcds {name} 2027-01-02T03:00")))
    assert "--workload" in vanir("predict q1 q40")


def test_a_size_that_ran_out_of_memory_is_not_advised(vanir):
    rows = "8,50,out_of_memory\n16,660,succeeded\n32,360,succeeded\n32,9,out_of_memory\n"
    Path("oom.csv").write_text("cores,seconds,outcome\n" + rows)
    command = "predict --runs oom.csv --cores 4,8,16 --deadline 5h"
    assert vanir(f"{command} --json")["cheapest_cores"] == 16
    assert re.findall(r"(no|yes) *$", vanir(command), re.MULTILINE) == ["no", "no", "yes"]


def test_the_svr_takes_the_latest_runs_on_each_size(vanir):
    rows = [f"{cores},{work / cores}" for work in [1e6] * 500 + [9600] * 20 for cores in (8, 16, 24, 32)]
    Path("many.csv").write_text("\n".join(["cores,seconds", *rows]))
    (point,) = vanir("predict --runs many.csv --cores 20 --model bml --json")["predictions"]
    assert point["seconds"] == pytest.approx(480, rel=0.05)
    Path("wide.csv").write_text("cores,seconds\n" + "".join(f"{n},5\n" for n in range(1, 1002)))
    assert "at most 1,000 runs" in vanir("predict --runs wide.csv --model iml")


def test_runs_on_other_inputs_are_scaled_or_left_out(vanir):
    Path("grown.csv").write_text(
        "cores,seconds,input_bytes\n8,5,1e8\n8,100,1e9\n8,100,1e9\n8,150,1.5e9\n8,150,\n"
    )
    answer = vanir("predict --runs grown.csv --cores 8 --json")
    assert (answer["runs"], answer["predictions"][0]["seconds"]) == (4, pytest.approx(150, rel=0.02))


def test_nodes_and_instance_types(vanir):
    Path("nodes.csv").write_text("nodes,seconds\n2,100\n")
    assert vanir("predict --runs nodes.csv --json")["unit"] == "nodes"
    assert "on 16 cores" in vanir("predict --runs nodes.csv --instance-type r5.2xlarge")
    Path("types.csv").write_text("instance_type,nodes,seconds\nm5.large,2,100\nc5.xlarge,2,50\n")
    assert "c5.xlarge, m5.large" in vanir("predict --runs types.csv")
    assert "1 run on 8 cores" in vanir("predict --runs types.csv --instance-type c5.xlarge")


def test_plot(vanir):
    vanir("predict --runs runs.csv --cores 2,32,64 --deadline 8m --plot plot.svg")
    assert all(part in Path("plot.svg").read_text() for part in ("Deadline", "size in time: 32", "log scale"))


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h 30min", 5400), ("1.5H", 5400), ("0:40:05", 2405)]
)
def test_durations(text, seconds):
    assert parse_seconds("--deadline", text) == seconds


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict", "either a job's logs, or a table"),
        ("predict cut", "is a partial log"),
        ("predict runs.csv logs", "--runs"),
        ("predict logs --instance-type m5.huge", "give --usd-per-core-hour"),
        ("predict --runs absent.csv", "No such file"),
        ("predict logs --cores 0,8", "--cores='0,8'"),
        ("predict logs --cores 1,000", "--cores='1,000'"),
        ("predict logs --deadline 1h30", "such as 40m"),
        ("predict logs --deadline 0", "above 0"),
        ("predict logs --plot a.bmp", ".png"),
        ("predict logs --usd-per-core-hour nan", "finite"),
        ("predict logs --model iml", "4 sizes"),
        ("predict --runs runs.csv --model waves", "stages"),
        ("import logs etl logs", "--baseline spark="),
        ("import logs etl logs --baseline m5.xlarge:4", "write it as core="),
        (f"import logs etl logs {NEW} --baseline hdfs=m5.large:2", "--tier"),
        (f"import logs etl logs {NEW} --instance-type m6g.medium", "can't hold"),
        (f"import logs etl cut {NEW}", "partial"),
    ],
)
def test_errors(vanir, advisor, command, message):
    assert re.search(f"^Error: .*{re.escape(message)}", vanir(command))
    assert not advisor.summaries()


def test_import_logs_into_a_new_job(vanir, advisor):
    assert vanir(f"import logs etl logs/app-1 cut {NEW} --startup 5m --json")["imported"] == 1
    assert "imported 2 runs; 1 already there" in vanir("import logs etl logs")
    runs = advisor.runs("etl")
    assert [(run.run_id, run.seconds, run.cluster["spark"].count) for run in runs] == [
        ("app-1", 370, 1),
        ("app-2", 350, 2),
        ("app-4", 340, 4),
    ]
    assert (runs[1].phase, len(runs[1].stages), runs[1].usage["spark"].cpu) == (Phase.IMPORTED, 2, 0.225)
    decision = advisor.ask(Job("etl", {"spark": Nodes("m5.xlarge", 4)}), "tonight")
    assert decision.baseline_seconds == pytest.approx(340, rel=0.05)


def test_import_into_a_job_that_has_run(vanir, advisor, tmp_path):
    """Its tiers, types and launch time apply, and the log of the run that it saw is not counted twice."""
    baseline = {"core": Nodes("r5.xlarge", 1), "task": Nodes("c5.xlarge", 3)}
    job = Job("etl", baseline, {"task": Tier(counts=[3, 50])}, deadline=timedelta(hours=1))
    times = [datetime.fromtimestamp(e.at(second) / 1000, UTC) for second in (3900, 4100)]
    live = Advisor(advisor.store, clock=lambda: times[0])
    decision = live.ask(job, "scheduled")
    times.pop(0)
    live.tell(decision, "succeeded", 140, startup_seconds=100)
    bounds = advisor.history("etl").bounds

    assert "another baseline" in vanir(f"import logs etl logs {NEW}")
    assert "beyond the other tiers' 1 × r5.xlarge" in vanir("import logs etl logs --tier task")
    assert vanir("import logs etl logs/app-2 logs/app-4 --tier task --json")["already_there"] == 1
    run = next(run for run in advisor.runs("etl") if run.run_id == "app-2")  # one of its two hosts is core
    assert (run.cluster, run.seconds) == (baseline | {"task": Nodes("c5.xlarge", 1)}, 150)
    assert advisor.history("etl").bounds == bounds


def test_import_keeps_each_attempt_of_an_application(vanir, advisor):
    for attempt, result in enumerate(("JobFailed", "JobSucceeded"), 1):
        events = e.application("yarn", second=100 * attempt)
        events[2]["App Attempt ID"], events[-2] = str(attempt), e.job_end(0, result)
        Path(f"yarn_{attempt}").write_bytes(e.encode(events))
        assert vanir(f"import logs etl yarn_{attempt} {NEW} --json")["imported"] == 1
    assert [(run.run_id, run.succeeded) for run in advisor.runs("etl")] == [("yarn", False), ("yarn_2", True)]


def test_import_a_table_again_after_it_has_grown(vanir, advisor):
    Path("a.csv").write_text("nodes,seconds\n4,100\n4,100\n8,60\n")
    Path("b.csv").write_text("Seconds;Nodes\n60,0;8\n45,5;12\n100;4\n100;4\n")
    assert vanir(f"import table etl a.csv {NEW} --json")["imported"] == 3
    assert vanir(f"import table etl b.csv {NEW} --json")["imported"] == 1
    assert sorted(run.seconds for run in advisor.runs("etl")) == [45.5, 60, 100, 100]


def test_the_manual_s_examples(vanir):
    page = (Path(__file__).parents[2] / "docs/prediction.md").read_text()
    for name, table in re.findall(r"`(\w+\.csv)`:\n\n```csv\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(table)
    commands = re.findall(r"^(?:\$ )?vanir (.*)", page, re.MULTILINE)
    assert len(commands) > 4
    assert [output for command in commands if str(output := vanir(command)).startswith("Error")] == []
