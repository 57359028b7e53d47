"""What a log says about one run of a job, whichever engine wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from airflow_vanir.core.errors import ReadError
from airflow_vanir.core.run import Outcome, Report, Usage
from airflow_vanir.core.stage import Stage

MAX_NAME = 200
Millis = Annotated[int, msgspec.Meta(ge=-1, le=2**45)]  # a time or a duration; -1 stands for "not set"
Amount = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class RunTableError(ReadError):
    """A table with a row for each run, where a log was expected."""


class StageLog(msgspec.Struct, gc=False):
    """One stage, with all its attempts. Times and bytes are totals over its tasks, unless named otherwise."""

    id: str
    name: str = ""
    after: tuple[str, ...] = ()  # the stages that it waited for
    attempts: int = 1
    tasks: int = 0
    succeeded_tasks: int = 0
    failed_tasks: int = 0
    start_seconds: float | None = None  # from the job's start
    end_seconds: float | None = None
    task_seconds: float = 0.0  # the mean of those that succeeded
    max_task_seconds: float = 0.0
    busy_seconds: float = 0.0  # failed and killed attempts too
    run_seconds: float = 0.0
    cpu_seconds: float = 0.0
    gc_seconds: float = 0.0
    shuffle_wait_seconds: float = 0.0
    input_bytes: int = 0
    shuffle_read_bytes: int = 0
    shuffle_write_bytes: int = 0
    spill_bytes: int = 0  # as it was in memory
    disk_spill_bytes: int = 0
    peak_memory_bytes: int = 0  # the most that one task held

    def count_success(self, seconds: float) -> None:
        self.succeeded_tasks += 1
        self.task_seconds += (seconds - self.task_seconds) / self.succeeded_tasks
        if seconds > self.max_task_seconds:
            self.max_task_seconds = seconds

    @property
    def seconds(self) -> float | None:
        if self.start_seconds is None or self.end_seconds is None:
            return None
        return max(self.end_seconds - self.start_seconds, 0.0)


@dataclass(frozen=True, kw_only=True)
class JobLog:
    """A value that the log doesn't hold is None. No setting of the job is kept, as any may be a secret.

    :param seconds: from the application's start to its end, so without the cluster's launch.
    :param partial: the log has no end, or has lost events.
    :param cores: the most that the job held at once.
    :param input_bytes: what the job read, without what it read again from its own cache.
    :param cpu: mean use of the cores that the job held, as a share of 1.
    :param memory: mean use of the executors' heap, as a share of 1.
    """

    source: str
    engine: str
    version: str | None = None
    app_id: str | None = None
    name: str | None = None
    ended_at: datetime | None = None
    seconds: float | None = None
    partial: bool = False
    outcome: Outcome | None = None
    cores: int | None = None
    mean_cores: float | None = None
    cores_per_task: int = 1
    hosts: int | None = None
    instance_type: str | None = None
    cost_usd: float | None = None
    task_attempts: int = 0
    input_bytes: int | None = None
    cpu: float | None = None
    memory: float | None = None
    stage_logs: tuple[StageLog, ...] = ()

    @property
    def measured_stages(self) -> list[StageLog]:
        return [stage for stage in self.stage_logs if stage.succeeded_tasks]

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages as the models take them, where a task has one core: a task with two counts as two.

        A stage that was cancelled or failed counts only the tasks that it finished.
        """
        each = self.cores_per_task
        return tuple(
            Stage(
                min(s.tasks, s.succeeded_tasks) * each,
                s.task_seconds,
                s.spill_bytes,
                s.peak_memory_bytes // each,
            )
            for s in self.measured_stages
        )

    @property
    def usage(self) -> Usage | None:
        return None if self.cpu is None and self.memory is None else Usage(self.cpu, self.memory)

    def report(self, tier: str, **known: Any) -> Report:
        """The run as a report on ``tier``. ``known`` gives other fields of ``Report``, and overrides ours.

        A partial log's stages and input size would understate the job, so they are left out.
        """
        fields: dict[str, Any] = {"outcome": self.outcome or Outcome.FAILED, "seconds": self.seconds or 0.0}
        if not self.partial:
            fields |= {"usage": {tier: self.usage}, "input_bytes": self.input_bytes, "stages": self.stages}
        return Report(**fields | known)


def label(text: str) -> str:
    """A name from a log, made safe for a terminal."""
    text = text[:MAX_NAME]
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def moment(millis: int | None) -> datetime | None:
    return None if millis is None else datetime.fromtimestamp(millis / 1000, UTC)


def share(used: float, available: float) -> float | None:
    return min(used / available, 1.0) if used > 0 and available > 0 else None


def most_at_once(spans: Sequence[tuple[int, int]]) -> int | None:
    """A span of no length counts as lasting one tick."""
    starts = sorted([start for start, _ in spans])
    ends = sorted([end if end > start else start + 1 for start, end in spans])
    ended = most = 0
    for begun, start in enumerate(starts, 1):
        while ends[ended] <= start:
            ended += 1
        if begun - ended > most:
            most = begun - ended
    return most or None
