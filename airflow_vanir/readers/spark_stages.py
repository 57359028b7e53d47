"""Adds up a Spark application's tasks, stage by stage."""

import re
import sys
from bisect import bisect_right
from operator import itemgetter

from airflow_vanir.core.checks import HUGE
from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers import spark_events as events
from airflow_vanir.readers.joblog import StageLog, label

MAX_STAGES = 500_000
MAX_SPANS = 10_000

_PEAK_MEMORY = re.compile(rb'peakExecutionMemory", ?"Update": ?"?(\d{1,18})')
_OUT_OF_MEMORY = re.compile(r"OutOfMemory|OOM|memory limits|(code|status)( is)?:? (52|137)\b")
_PYTHON = re.compile("Python|InPandas|InArrow")
_BYTES = [name for name in StageLog.__struct_fields__ if name.endswith("_bytes")]


class Stages:
    def __init__(self, source: str) -> None:
        self._source = source
        self._stages: dict[int, StageLog] = {}
        self._cached_rdds: set[int] = set()
        self._read_the_cache: set[str] = set()
        self.task_attempts = self.heap_bytes = self.heap_samples = 0
        self.last_out_of_memory = -1  # the latest stage in which a task ran out
        self.spans: list[tuple[int, int]] = []  # of the first tasks, for a log that names no executor

    def submitted(self, event: events.StageSubmitted | events.StageCompleted) -> StageLog:
        info = event.stage_info
        stage = self._stages.get(info.stage_id) or self._added(info.stage_id)
        if stage.name != info.stage_name:
            stage.name = sys.intern(label(info.stage_name))  # a long log repeats a few names
        if info.stage_attempt_id >= stage.attempts:
            stage.attempts = info.stage_attempt_id + 1
        if info.number_of_tasks > stage.tasks:  # a retry runs only those that were lost
            stage.tasks = info.number_of_tasks
        if info.parent_ids:
            parents = map(self._stages.get, dict.fromkeys(info.parent_ids))
            stage.after = tuple([parent.id for parent in parents if parent])
        if stage.start_seconds is None and info.submission_time:
            stage.start_seconds = info.submission_time / 1000
        return stage

    def completed(self, event: events.StageCompleted) -> None:
        stage, info = self.submitted(event), event.stage_info
        if info.completion_time:
            stage.end_seconds = info.completion_time / 1000
        cached = {r.rdd_id for r in info.rdd_info if r.storage_level.use_memory or r.storage_level.use_disk}
        if not info.stage_attempt_id and not cached.isdisjoint(self._cached_rdds):
            self._read_the_cache.add(stage.id)
        if len(self._cached_rdds) < MAX_STAGES:
            self._cached_rdds |= cached
        if stage.cpu_seconds and _PYTHON.search("".join([rdd.scope or rdd.name for rdd in info.rdd_info])):
            stage.cpu_seconds = stage.run_seconds  # Spark times only the JVM, not its Python workers

    def task_ended(self, event: events.TaskEnd) -> None:
        self.task_attempts += 1
        reason, info, metrics = event.task_end_reason, event.task_info, event.task_metrics
        succeeded = reason.reason == "Success"
        if not succeeded and reason.reason == "Resubmitted":  # repeats a task whose output has been lost
            return
        stage = self._stages.get(event.stage_id) or self._added(event.stage_id)
        began, ended = info.launch_time, info.finish_time
        seconds = (ended - began) / 1000 if 0 < began < ended else 0.0
        stage.busy_seconds += seconds
        if succeeded:
            stage.count_success(seconds)
        elif reason.reason not in ("TaskKilled", "TaskCommitDenied"):
            stage.failed_tasks += 1
            if _OUT_OF_MEMORY.search(f"{reason.class_name} {reason.loss_reason}"):
                self.last_out_of_memory = max(self.last_out_of_memory, event.stage_id)
        if heap_bytes := event.task_executor_metrics.heap:
            self.sample_heap(heap_bytes)
        if metrics:
            self._add(stage, info, metrics, succeeded)

    def _add(
        self, stage: StageLog, info: events.TaskInfo, metrics: events.TaskMetrics, succeeded: bool
    ) -> None:
        if self.task_attempts <= MAX_SPANS:
            self.spans.append((info.launch_time, info.launch_time + metrics.executor_run_time))
        shuffle = metrics.shuffle_read_metrics
        stage.run_seconds += metrics.executor_run_time / 1000
        # Most of these are 0, and adding that would cost time, and a new float for each stage.
        if cpu_time := metrics.executor_cpu_time + metrics.executor_deserialize_cpu_time:
            stage.cpu_seconds += cpu_time / 1e9
        if metrics.jvm_gc_time:
            stage.gc_seconds += metrics.jvm_gc_time / 1000
        if shuffle.fetch_wait_time:
            stage.shuffle_wait_seconds += shuffle.fetch_wait_time / 1000
        if metrics.memory_bytes_spilled or metrics.disk_bytes_spilled:
            stage.spill_bytes += metrics.memory_bytes_spilled
            stage.disk_spill_bytes += metrics.disk_bytes_spilled
        if succeeded:
            stage.input_bytes += metrics.input_metrics.bytes_read
            stage.shuffle_read_bytes += shuffle.remote_bytes_read + shuffle.local_bytes_read
            stage.shuffle_write_bytes += metrics.shuffle_write_metrics.shuffle_bytes_written
        if (peak := metrics.peak_execution_memory) is None:
            found = len(info.accumulables) > len("[]") and _PEAK_MEMORY.search(info.accumulables)
            peak = int(found[1]) if found else 0
        if peak > stage.peak_memory_bytes:
            stage.peak_memory_bytes = peak

    def sample_heap(self, heap_bytes: int) -> None:
        if heap_bytes > 0:  # 0 means that no poll fell within the task or stage
            self.heap_bytes += heap_bytes
            self.heap_samples += 1

    def finish(self, start_seconds: float | None) -> tuple[StageLog, ...]:
        """The stages in the order that they began, timed from the job's start."""
        stages = sorted(self._stages.values(), key=lambda stage: stage.start_seconds or HUGE)
        zero = start_seconds or (stages and stages[0].start_seconds) or 0.0
        for stage in stages:
            stage.tasks = stage.tasks or stage.succeeded_tasks
            stage.start_seconds = stage.start_seconds and round(1000 * (stage.start_seconds - zero)) / 1000
            stage.end_seconds = stage.end_seconds and round(1000 * (stage.end_seconds - zero)) / 1000
            for name in _BYTES:
                if not 0 <= getattr(stage, name) <= HUGE:  # a counter that overflowed
                    setattr(stage, name, 0)
        _link(stages)
        return tuple(stages)

    def input_bytes(self) -> int | None:
        """Spark counts a read of cached data as input, and a task that ran twice reads twice."""
        first_reads = (s for s in self._stages.values() if s.input_bytes and s.id not in self._read_the_cache)
        total = sum(s.input_bytes * min(s.tasks, s.succeeded_tasks) // s.succeeded_tasks for s in first_reads)
        return min(total, int(HUGE)) or None

    def _added(self, number: int) -> StageLog:
        if len(self._stages) >= MAX_STAGES:
            raise ReadError(f"{self._source} is over the limit of {MAX_STAGES:,} stages")
        stage = self._stages[number] = StageLog(str(number))
        return stage


def _link(stages: list[StageLog]) -> None:
    """Joins the jobs into one DAG: a stage also waits for the last one that ended before it began."""
    ended = sorted([(s.end_seconds, s.id) for s in stages if s.end_seconds is not None], key=itemgetter(0))
    ends = [end for end, _ in ended]
    earlier: set[str] = set()
    for stage in stages:
        at = bisect_right(ends, stage.start_seconds or 0.0)
        if at and ended[at - 1][1] == stage.id:  # it took no time
            at -= 1
        waits = stage.after
        if at and (previous := ended[at - 1][1]) not in waits:
            waits += (previous,)
        stage.after = tuple(filter(earlier.__contains__, waits))
        earlier.add(stage.id)
