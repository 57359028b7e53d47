import csv
import json
from datetime import UTC, datetime

import pytest

from airflow_vanir import Outcome, Stage, Usage
from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers import read_log
from tests.readers import events as e


def test_a_whole_log(read):
    log = read(e.application())
    assert (log.seconds, log.partial, log.outcome) == (50, False, Outcome.SUCCEEDED)
    assert (log.cores, log.mean_cores, log.hosts, log.task_attempts) == (8, 8, 2, 17)
    assert (log.app_id, log.version, log.input_bytes) == ("app-1", "3.5.1", 16 * 2**20)
    assert log.ended_at == datetime(2023, 11, 14, 22, 14, 10, tzinfo=UTC)
    assert log.stages == (Stage(16, 10), Stage(1, 20, spill_bytes=5000, peak_memory_bytes=4096))
    assert log.usage == Usage(cpu=90 / 400, memory=0.5)
    report = log.report("core", seconds=350, startup_seconds=300)
    assert (report.seconds, report.stages, report.usage) == (350, log.stages, {"core": log.usage})


def test_a_log_cut_anywhere_is_partial(read):
    content = e.encode(e.application())
    for cut in range(100, len(content) - 1, 97):
        log = read(content[:cut])
        assert (log.partial, log.seconds, log.outcome) == (True, None, None)
    assert log.task_attempts == 17
    assert log.report("core").stages == ()


def test_a_damaged_line_makes_it_partial_and_keeps_the_time(read):
    lines = e.encode(e.application()).splitlines(keepends=True)
    lines[8] = lines[8][:80] + b"\n"
    log = read(b"".join(lines))
    assert (log.partial, log.seconds, log.task_attempts) == (True, 50, 16)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda events: e.encode(events).replace(b"\n", b"\r\n"),
        lambda events: e.encode(events).replace(b"\n", b"\n\n"),
        lambda events: b"\xef\xbb\xbf" + e.encode(events).rstrip(),
        lambda events: "\n".join(json.dumps(event, sort_keys=True) for event in events).encode(),
        lambda events: e.encode([{"Event": "com.databricks.Extra", "Stage ID": "x"}, *events]),
    ],
)
def test_a_rewritten_log_reads_the_same(read, rewrite):
    assert read(rewrite(e.application())) == read(e.application())


def test_a_retried_stage_counts_once(read):
    lost = {"Reason": "FetchFailed"}
    first = [e.task(0, 0, 4, e.READ), e.task(0, 0, 4, e.READ), e.task(0, 0, 1, reason=lost)]
    again = [e.task(0, 0, 4, e.READ, {"Reason": "Resubmitted"})]
    second = [e.task(0, 5, 4, e.READ), e.task(0, 5, 4, e.READ)]
    log = read([*e.start(), *e.stage(0, 0, 4, first), *again, *e.stage(0, 5, 9, second, attempt=1), e.end(9)])
    (stage,) = log.stage_logs
    assert (stage.attempts, stage.failed_tasks, stage.seconds, stage.busy_seconds) == (2, 1, 9, 17)
    assert (log.stages, log.task_attempts, log.input_bytes) == ((Stage(3, 4),), 6, 3 * 2**20)


def test_dynamic_allocation(read):
    comings = [e.executor("a", 0), e.executor("b", 10), e.removed("a", 20), e.removed("a", 21)]
    log = read([*e.start(), *comings, e.executor("c", 30), e.end(40)])
    assert (log.cores, log.hosts, log.mean_cores) == (8, 2, 6)


def test_a_read_of_the_cache_is_not_input(read):
    cached = [{"RDD ID": 7, "Storage Level": {"Use Memory": True}}]
    stages = [x for n in range(3) for x in e.stage(n, n, n + 1, [e.task(n, n, 1, e.READ)], rdds=cached)]
    assert read([*e.start(), *stages, e.end(3)]).input_bytes == 2**20


def test_python_workers_count_as_busy(read):
    stage = e.stage(0, 0, 10, [e.task(0, 0, 10)], rdds=[{"RDD ID": 1, "Name": "PythonRDD"}])
    assert read([*e.start(), e.executor("a", 0, cores=1), *stage, e.end(10)]).cpu == 1


def test_a_task_with_two_cores_counts_as_two(read):
    log = read(e.application(settings={"spark.task.cpus": "2"}))
    assert log.stages[1] == Stage(2, 20, spill_bytes=5000, peak_memory_bytes=2048)


def test_peak_memory_before_spark_3(read):
    task = e.task(0, 0, 1)
    task["Task Info"]["Accumulables"] = [{"Name": "internal.metrics.peakExecutionMemory", "Update": 944}]
    assert read([*e.start(), task]).stages == (Stage(1, 1, peak_memory_bytes=944),)


def test_jobs_join_into_one_dag(read):
    times = {0: (0, 5), 1: (0, 7), 2: (7, 8), 4: (9, 10)}
    parents = {2: [0, 1], 4: [3]}  # stage 3 was skipped
    stages = [x for n, span in times.items() for x in e.stage(n, *span, [], parents=parents.get(n, ()))]
    assert [stage.after for stage in read([*e.start(), *stages]).stage_logs] == [(), (), ("0", "1"), ("2",)]


@pytest.mark.parametrize(
    ("reason", "jobs", "outcome"),
    [
        ({"Class Name": "java.lang.OutOfMemoryError"}, ["JobFailed"], Outcome.OUT_OF_MEMORY),
        (
            {"Loss Reason": "killed for exceeding physical memory limits"},
            ["JobFailed"],
            Outcome.OUT_OF_MEMORY,
        ),
        ({"Class Name": "java.lang.ArithmeticException"}, ["JobFailed"], Outcome.FAILED),
        ({"Class Name": "java.lang.OutOfMemoryError"}, ["JobFailed", "JobSucceeded"], Outcome.SUCCEEDED),
    ],
)
def test_outcomes(read, reason, jobs, outcome):
    failed = e.task(0, 0, 1, reason={"Reason": "ExceptionFailure"} | reason)
    assert (
        read([*e.start(), failed, *(e.job_end(*job) for job in enumerate(jobs)), e.end(2)]).outcome is outcome
    )


def test_no_secret_is_kept_or_quoted(read):
    assert e.SECRET not in repr(read(e.application(settings={"spark.executor.memory": e.SECRET})))
    for content in (f"password={e.SECRET}\n".encode(), e.encode(e.start()) + f"{e.SECRET}\n".encode() * 200):
        with pytest.raises(ReadError) as caught:
            read(content)
        assert e.SECRET not in str(caught.value)


def test_two_applications_in_one_file_are_refused(read):
    with pytest.raises(ReadError, match="two applications"):
        read(e.application("a") + e.application("b"))


def test_every_public_log(public_data):
    for row in csv.DictReader((public_data / "eventlogs.csv").read_text().splitlines()):
        log = read_log(public_data / "eventlogs" / row["log"])
        expected = (int(row["task_end_events"]), float(row["seconds"] or 0) or None, not row["seconds"])
        assert (log.task_attempts, log.seconds, log.partial) == expected, row["log"]
        assert (log.version or "") == row["spark"]


def test_it_agrees_with_the_history_server(public_data):
    def answer(name):
        return json.loads((public_data / f"eventlogs-expected/{name}_json_expectation.json").read_text())

    log = read_log(public_data / "eventlogs/local-1422981780767")
    app, (driver,) = answer("one_app"), answer("executor_list")
    assert (log.app_id, log.name, log.seconds) == (
        app["id"],
        app["name"],
        app["attempts"][0]["duration"] / 1000,
    )
    assert log.task_attempts == driver["totalTasks"]
    assert sum(stage.busy_seconds for stage in log.stage_logs) == pytest.approx(
        driver["totalDuration"] / 1000
    )
    assert sum(s.failed_tasks for s in log.stage_logs) == sum(j["numFailedTasks"] for j in answer("job_list"))
    names = {
        "name": "name",
        "tasks": "numTasks",
        "succeeded_tasks": "numCompleteTasks",
        "failed_tasks": "numFailedTasks",
        "input_bytes": "inputBytes",
        "shuffle_read_bytes": "shuffleReadBytes",
        "shuffle_write_bytes": "shuffleWriteBytes",
        "spill_bytes": "memoryBytesSpilled",
        "peak_memory_bytes": "peakExecutionMemory",
    }
    for ours, theirs in zip(log.stage_logs, reversed(answer("stage_list")), strict=True):
        assert [getattr(ours, name) for name in names] == [theirs[name] for name in names.values()]
        millis = [1000 * time for time in (ours.run_seconds, ours.gc_seconds, ours.shuffle_wait_seconds)]
        assert millis == pytest.approx(
            [theirs[k] for k in ("executorRunTime", "jvmGcTime", "shuffleFetchWaitTime")]
        )


def test_a_cancelled_stage_counts_only_the_tasks_that_it_finished(read):
    submitted, *rest = e.stage(0, 0, 10, [e.task(0, 0, 10), e.task(0, 0, 10)])
    submitted["Stage Info"] = submitted["Stage Info"] | {"Number of Tasks": 1000}
    log = read([*e.start(), submitted, *rest, e.end(10)])
    assert (log.stage_logs[0].tasks, log.stages) == (1000, (Stage(2, 10),))


def test_a_log_joined_to_a_copy_of_itself_is_refused(read):
    with pytest.raises(ReadError, match="joins the logs"):
        read(e.application() * 2)
