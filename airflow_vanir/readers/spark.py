"""Streams a Spark event log: one JSON event a line."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from airflow_vanir.core.errors import ReadError
from airflow_vanir.core.run import Outcome
from airflow_vanir.readers import spark_events as events
from airflow_vanir.readers.joblog import JobLog, label, moment, most_at_once, share
from airflow_vanir.readers.spark_stages import Stages
from airflow_vanir.readers.unpack import BUFFER, MAX_LINE, Stream

MAX_SKIPPED_LINE = 512 * 2**20  # a query plan can be huge, and we don't hold it
MAX_VALUES = 1_000_000  # in an event with lists that we build
MAX_BAD_LINES = 100
MAX_EXECUTORS = 200_000

_EVENT = re.compile(rb'\{"Event": ?"([^"]*)"')
_TASK_START = b'{"Event":"SparkListenerTaskStart'  # nearly all lines start with one of these 32 bytes
_TASK_END = b'{"Event":"SparkListenerTaskEnd",'
_SIZE = re.compile(r"\s*(\d{1,15})\s*(?:([kmgt])i?)?(b?)\s*", re.ASCII | re.IGNORECASE)
_BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError)


class SparkReader:
    """Give ``read`` each of an application's files in order, then call ``finish``."""

    def __init__(self, source: str, has_gaps: bool = False) -> None:
        self._source, self._has_gaps = source, has_gaps
        self._stages = Stages(source)
        self._version: str | None = None
        self._start: events.ApplicationStart | None = None
        self._end: events.ApplicationEnd | None = None
        self._settings = events.Settings()
        self._last_job = (-1, True)  # its number, and whether it succeeded
        self._executors = _Executors()
        self._bad_lines = self._blank_lines = 0
        self._has_events = False
        handlers: dict[type, Callable[[Any], object]] = {
            events.LogStart: self._log_started,
            events.ApplicationStart: self._started,
            events.ApplicationEnd: partial(setattr, self, "_end"),
            events.EnvironmentUpdate: lambda event: setattr(self, "_settings", event.spark_properties),
            events.ExecutorAdded: self._executor_added,
            events.ExecutorRemoved: self._executors.remove,
            events.StageExecutorMetrics: self._executor_measured,
            events.StageSubmitted: self._stages.submitted,
            events.StageCompleted: self._stages.completed,
            events.TaskEnd: self._stages.task_ended,
            events.JobEnd: self._job_ended,
        }
        self._handlers: dict[bytes, tuple[Callable[[bytes], Any], Callable[[Any], object]]] = {
            f"SparkListener{kind.__name__}".encode(): (msgspec.json.Decoder(kind).decode, handle)
            for kind, handle in handlers.items()
        }
        self._handlers[b"DBCEventLoggingListenerMetadata"] = self._handlers[b"SparkListenerLogStart"]

    def read(self, stream: Stream) -> None:
        decode_task, task_ended = self._handlers[b"SparkListenerTaskEnd"]
        self._blank_lines = 0
        for number, line in enumerate(iter(partial(stream.readline, MAX_LINE), b""), 1):
            head = line[:32] if len(line) < MAX_LINE else b""
            try:
                if head == _TASK_END:
                    task_ended(decode_task(line))
                elif head != _TASK_START:
                    self._read_other(stream, line, number)
            except _BAD_JSON:
                self._count_bad(number)

    def _read_other(self, stream: Stream, line: bytes, number: int) -> None:
        cut = len(line) == MAX_LINE
        if named := _EVENT.match(line):
            kind = named[1]
        elif line.isspace() and not cut and self._blank_lines < number / 2 + MAX_BAD_LINES:
            self._blank_lines += 1
            return
        else:
            line = line.removeprefix(b"\xef\xbb\xbf")
            kind = self._kind_of(line, number)
        self._has_events = True
        handler = self._handlers.get(kind)
        if cut:
            self._skip_rest(stream, line, number, MAX_LINE if handler or not named else MAX_SKIPPED_LINE)
        if handler:
            if len(line) > MAX_VALUES and line.count(b",") > MAX_VALUES:
                raise ReadError(
                    f"{self._source}, line {number}: it is over the limit of {MAX_VALUES:,} values"
                )
            decode, handle = handler
            handle(decode(line))

    def finish(self) -> JobLog:
        start, end, executors = self._start, self._end, self._executors
        stages = self._stages.finish(start.timestamp / 1000 if start else None)
        if not (start or end or stages or self._version):
            raise self._not_a_log()
        seconds = (end.timestamp - start.timestamp) / 1000 if start and end else None
        if seconds is not None and seconds < 0:
            raise ReadError(f"{self._source} ends before it starts; check the driver's clock")
        held = executors.core_seconds(end.timestamp) if end else 0.0
        heap = self._settings.driver_memory if executors.local else self._settings.executor_memory
        per_task = str(self._settings.cores_per_task).strip()
        cores_per_task = int(per_task) if re.fullmatch(r"[1-9][0-9]{0,3}", per_task) else 1
        last_stage = max((int(stage.id) for stage in stages), default=0)
        return JobLog(
            source=self._source,
            engine="spark",
            version=self._version,
            app_id=label(start.run_id) if start and start.run_id else None,
            name=label(start.app_name) if start else None,
            ended_at=moment(end.timestamp if end else None),
            seconds=seconds,
            partial=seconds is None or self._has_gaps or self._bad_lines > 0,
            outcome=self._outcome(end, last_stage) if end else None,
            cores=executors.most_cores or (most_at_once(self._stages.spans) or 0) * cores_per_task or None,
            mean_cores=held / seconds if held and seconds else None,
            cores_per_task=cores_per_task,
            hosts=executors.most_hosts or None,
            task_attempts=self._stages.task_attempts,
            input_bytes=self._stages.input_bytes(),
            cpu=share(sum(stage.cpu_seconds for stage in stages), held),
            memory=share(self._stages.heap_bytes, self._stages.heap_samples * _bytes(heap)),
            stage_logs=stages,
        )

    def _outcome(self, end: events.ApplicationEnd, last_stage: int) -> Outcome:
        """An application can recover from a failed job, and a failed one can still log exit code 0."""
        if self._last_job[1] and not end.exit_code:
            return Outcome.SUCCEEDED
        return Outcome.OUT_OF_MEMORY if self._stages.last_out_of_memory == last_stage else Outcome.FAILED

    def _kind_of(self, line: bytes, number: int) -> bytes:
        """For a line that another program has rewritten, with its keys in any order."""
        try:
            return msgspec.json.decode(line, type=events.Event).event.encode()
        except _BAD_JSON:
            if not (self._has_events or self._stages.task_attempts):
                raise self._not_a_log() from None
            self._count_bad(number)
            return b""

    def _skip_rest(self, stream: Stream, piece: bytes, number: int, limit: int) -> None:
        size = len(piece)
        while piece and not piece.endswith(b"\n"):
            size += len(piece := stream.readline(BUFFER))
            if size > limit:
                raise ReadError(f"{self._source}, line {number}: it is over the limit of {limit >> 20} MiB")

    def _count_bad(self, number: int) -> None:
        """No message quotes a line, since it may hold a secret."""
        self._bad_lines += 1
        if self._bad_lines > MAX_BAD_LINES:
            raise ReadError(
                f"{self._source} is damaged: by line {number}, over {MAX_BAD_LINES} lines are not "
                "Spark events; copy it again"
            )

    def _not_a_log(self) -> ReadError:
        return ReadError(
            f"{self._source} is empty, or is not a log that Vanir knows; give a Spark event log (see "
            "spark.eventLog.dir), a MapReduce .jhist file, or a stage table named .csv"
        )

    def _log_started(self, event: events.LogStart) -> None:
        self._version = label(event.spark_version) if event.spark_version else self._version

    def _started(self, event: events.ApplicationStart) -> None:
        same = self._start and (self._start.app_id, self._start.timestamp) == (event.app_id, event.timestamp)
        if self._start and (self._end or not same):  # a copy of itself would count each task twice
            raise ReadError(f"{self._source} joins the logs of two applications; give each as its own file")
        self._start = event

    def _executor_added(self, event: events.ExecutorAdded) -> None:
        if len(self._executors.live) >= MAX_EXECUTORS:
            raise ReadError(f"{self._source} is over the limit of {MAX_EXECUTORS:,} executors at once")
        self._executors.add(event)

    def _executor_measured(self, event: events.StageExecutorMetrics) -> None:
        if event.executor_id != "driver" or self._executors.local:
            self._stages.sample_heap(event.executor_metrics.heap)

    def _job_ended(self, event: events.JobEnd) -> None:
        self._last_job = max(self._last_job, (event.job_id, event.job_result.result == "JobSucceeded"))


class _Executors:
    """The cores that the application held, as executors came and went."""

    def __init__(self) -> None:
        self.live: dict[str, tuple[int, str, int]] = {}  # cores, host and time added
        self.most_cores = self.most_hosts = 0
        self._cores = self._core_millis = 0
        self._hosts: dict[str, int] = {}

    @property
    def local(self) -> bool:
        return self.live.keys() == {"driver"}

    def add(self, event: events.ExecutorAdded) -> None:
        name, cores, host = (
            label(event.executor_id),
            event.executor_info.total_cores,
            event.executor_info.host,
        )
        self.remove(event)
        self.live[name] = (cores, host := label(host), event.timestamp)
        self._cores += cores
        self._hosts[host] = self._hosts.get(host, 0) + 1
        self.most_cores = max(self.most_cores, self._cores)
        self.most_hosts = max(self.most_hosts, len(self._hosts))

    def remove(self, event: events.ExecutorRemoved | events.ExecutorAdded) -> None:
        if gone := self.live.pop(label(event.executor_id), None):
            cores, host, added = gone
            self._cores -= cores
            self._core_millis += cores * max(event.timestamp - added, 0)
            self._hosts[host] -= 1
            if not self._hosts[host]:
                del self._hosts[host]

    def core_seconds(self, end: int) -> float:
        return (self._core_millis + sum(c * max(end - added, 0) for c, _, added in self.live.values())) / 1000


def _bytes(setting: str) -> int:
    """A memory setting such as "4g", or 0 if it is not one. A bare number is in MiB."""
    if not (size := _SIZE.fullmatch(setting)):
        return 0
    return int(size[1]) << 10 * "bkmgt".index((size[2] or size[3] or "m").lower())
