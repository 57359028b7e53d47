"""Streams a MapReduce job history (.jhist): Avro events, as JSON lines or, from Hadoop 3, in binary."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import fastavro
import msgspec
from fastavro.schema import SchemaParseException, UnknownType

from airflow_vanir.core.checks import HUGE
from airflow_vanir.core.errors import ReadError
from airflow_vanir.core.run import Outcome
from airflow_vanir.readers.joblog import Amount, JobLog, Millis, StageLog, label, moment, most_at_once, share
from airflow_vanir.readers.unpack import Stream

MAX_EVENT = 2**20
MAX_EVENTS = 2_000_000  # a task takes four

_ENDS = {
    "JOB_FINISHED": Outcome.SUCCEEDED,
    "JOB_FAILED": Outcome.FAILED,
    "JOB_ERROR": Outcome.FAILED,
    "JOB_KILLED": Outcome.INTERRUPTED,
}
_BAD_AVRO = (ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, msgspec.DecodeError)


class _Counter(msgspec.Struct):
    name: str
    value: Amount


class _Group(msgspec.Struct):
    counts: list[_Counter]


class _Counters(msgspec.Struct):
    groups: list[_Group] = []


class _Fields(msgspec.Struct, rename="camel"):
    """What we take from any kind of event."""

    jobid: str = ""
    job_name: str = ""
    attempt_id: str = ""
    hostname: str = ""
    error: str = ""
    submit_time: Millis = 0
    launch_time: Millis = 0
    start_time: Millis = 0
    finish_time: Millis = 0
    total_maps: int = 0
    total_reduces: int = 0
    counters: dict[str, Any] | None = None

    def counts(self) -> dict[str, int]:
        """JSON wraps an optional field in the name of its type, and binary doesn't."""
        given = self.counters or {}
        groups = msgspec.convert(
            given if "groups" in given else next(iter(given.values()), {}), _Counters
        ).groups
        return {count.name: max(count.value, 0) for group in groups for count in group.counts}


class _JsonEvent(msgspec.Struct):
    type: str
    event: dict[str, _Fields]


def read_history(source: str, stream: Stream) -> JobLog:
    form, schema = stream.readline(100).strip(), stream.readline(MAX_EVENT)
    if form not in (b"Avro-Json", b"Avro-Binary"):
        raise ReadError(f"{source} is not a job history: it must start with Avro-Json or Avro-Binary")
    job = _Job(source)
    try:
        for kind, fields in (
            _json_events(source, stream) if form == b"Avro-Json" else _binary_events(schema, stream)
        ):
            job.add(kind, fields)
    except ReadError:
        raise
    except (*_BAD_AVRO, SchemaParseException, UnknownType):
        if not job.submitted:
            raise ReadError(f"{source} is a damaged job history; copy it again") from None
        job.damaged = True
    return job.finish()


def _json_events(source: str, stream: Stream) -> Iterator[tuple[str, _Fields]]:
    decode = msgspec.json.Decoder(_JsonEvent).decode
    blanks = 0
    for number, line in enumerate(iter(partial(stream.readline, MAX_EVENT), b""), 3):
        if len(line) == MAX_EVENT:
            raise ReadError(f"{source}, line {number}: it is over the limit of {MAX_EVENT >> 20} MiB")
        if line.isspace():
            if (blanks := blanks + 1) > number / 2 + 100:  # old versions leave one after each event
                raise ValueError("too many blank lines")
        else:
            event = decode(line)
            yield from ((event.type, fields) for fields in event.event.values())


def _binary_events(schema_line: bytes, stream: Stream) -> Iterator[tuple[str, _Fields]]:
    """Decodes from a window on the stream, so that a wrong length can't ask for more than it holds."""
    declared = msgspec.json.decode(schema_line)
    _check_schema(declared, set())
    schema = fastavro.parse_schema(declared)
    rest = b""
    while data := rest + (more := stream.read(2 * MAX_EVENT - len(rest))):
        window = io.BytesIO(data)
        while window.tell() < len(data) - (MAX_EVENT if more else 0):
            event: Any = fastavro.schemaless_reader(window, schema)
            yield str(event["type"]), msgspec.convert(event["event"], _Fields)
        rest = window.read()


def _check_schema(schema: Any, closed: set[str]) -> None:
    """As in Hadoop's own, no type may hold itself or take no bytes, and a record has two fields or
    more. Otherwise a few bytes could decode for ever, or into any amount of memory."""
    match schema:
        case "string" | "int" | "long" | "boolean" | "float" | "double" | "bytes":
            pass
        case str() if schema.rpartition(".")[2] in closed:
            pass
        case [*choices]:
            for choice in choices:
                _check_schema("int" if choice == "null" else choice, closed)
        case {"type": "record", "name": str(name), "fields": [_, _, *_] as fields}:
            for field in fields:
                _check_schema(field["type"], closed)
            _close(name, closed)
        case {"type": "enum", "name": str(name)}:
            _close(name, closed)
        case (
            {"type": "array", "items": inner} | {"type": "map", "values": inner} | {"type": "string" as inner}
        ):
            _check_schema(inner, closed)
        case _:
            raise ValueError("not Hadoop's schema")


def _close(name: str, closed: set[str]) -> None:
    if (short := name.rpartition(".")[2]) in closed:
        raise ValueError("a type is defined twice")
    closed.add(short)


class _Job:
    def __init__(self, source: str) -> None:
        self._source = source
        self.submitted: _Fields | None = None
        self.damaged = False
        self._stages = {"MAP": StageLog("map", "map"), "REDUCE": StageLog("reduce", "reduce", ("map",))}
        self._running: dict[int, int] = {}  # start times, by the hash of the attempt's id
        self._spans: list[tuple[int, int]] = []
        self._hosts: set[int] = set()
        self._start = self._attempts = self._events = 0
        self._end: int | None = None
        self._outcome: Outcome | None = None
        self._out_of_memory = False

    def add(self, kind: str, fields: _Fields) -> None:
        self._events += 1
        if self._events > MAX_EVENTS:
            raise ReadError(f"{self._source} is over the limit of {MAX_EVENTS:,} events for a job history")
        phase, _, step = kind.partition("_ATTEMPT_")
        if kind == "JOB_SUBMITTED":
            if self.submitted:
                raise ReadError(f"{self._source} joins the histories of two jobs; give each as its own file")
            self.submitted, self._start = fields, fields.submit_time
        elif kind == "JOB_INITED":  # the wait in YARN's queue is not the job's own time
            self._start = fields.launch_time
            for name, tasks in (("MAP", fields.total_maps), ("REDUCE", fields.total_reduces)):
                self._stages[name].tasks = min(max(tasks, 0), 2**31)
        elif kind in _ENDS:
            self._end, self._outcome = fields.finish_time, _ENDS[kind]
        elif phase in self._stages and step == "STARTED":
            self._running[hash(fields.attempt_id)] = fields.start_time
        elif phase in self._stages:
            self._attempts += 1
            if (start := self._running.pop(hash(fields.attempt_id), 0)) > 0:
                self._attempt_ended(self._stages[phase], step, start, fields)

    def _attempt_ended(self, stage: StageLog, step: str, start: int, fields: _Fields) -> None:
        self._spans.append((start, fields.finish_time))
        self._hosts.add(hash(fields.hostname))
        began, ended = ((time - self._start) / 1000 for time in (start, max(start, fields.finish_time)))
        stage.busy_seconds += ended - began
        if step == "FAILED":
            stage.failed_tasks += 1
            self._out_of_memory = any(
                s in fields.error for s in ("heap space", "memory limit", "GC overhead")
            )
        if step != "FINISHED":
            return
        if stage.after:  # a reducer starts early, and then waits for the last map
            began = min(max(began, self._stages["MAP"].end_seconds or 0), ended)
        stage.start_seconds = began if stage.start_seconds is None else min(stage.start_seconds, began)
        stage.end_seconds = max(stage.end_seconds or 0, ended)
        stage.count_success(ended - began)
        counts = fields.counts()
        stage.run_seconds += ended - began
        stage.cpu_seconds += counts.get("CPU_MILLISECONDS", 0) / 1000
        stage.gc_seconds += counts.get("GC_TIME_MILLIS", 0) / 1000
        stored = sum(
            n for name, n in counts.items() if name.endswith("_BYTES_READ") and name != "FILE_BYTES_READ"
        )
        stage.input_bytes += counts.get("BYTES_READ") or stored
        stage.shuffle_read_bytes += counts.get("REDUCE_SHUFFLE_BYTES", 0)
        stage.shuffle_write_bytes += counts.get("MAP_OUTPUT_MATERIALIZED_BYTES", 0)
        held = min(counts.get("PHYSICAL_MEMORY_BYTES", 0), int(HUGE))
        stage.peak_memory_bytes = max(stage.peak_memory_bytes, held)

    def finish(self) -> JobLog:
        if not self.submitted:
            raise ReadError(f"{self._source} is a job history with no job in it; copy it again")
        for stage in self._stages.values():
            stage.tasks = stage.tasks or stage.succeeded_tasks
        stages = tuple(stage for stage in self._stages.values() if stage.tasks)
        seconds = None if self._end is None else max(self._end - self._start, 0) / 1000
        cores = most_at_once(self._spans)
        too_small = self._outcome is Outcome.FAILED and self._out_of_memory
        return JobLog(
            source=self._source,
            engine="mapreduce",
            app_id=label(self.submitted.jobid) or None,
            name=label(self.submitted.job_name),
            ended_at=moment(self._end),
            seconds=seconds,
            partial=seconds is None or self.damaged,
            outcome=Outcome.OUT_OF_MEMORY if too_small else self._outcome,
            cores=cores,
            hosts=len(self._hosts) or None,
            task_attempts=self._attempts,
            input_bytes=min(self._stages["MAP"].input_bytes, int(HUGE)) or None,
            cpu=share(sum(stage.cpu_seconds for stage in stages), (cores or 0) * (seconds or 0)),
            stage_logs=stages,
        )
