"""What happened when a job ran."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from statistics import fmean

from airflow_vanir.core import checks
from airflow_vanir.core.cluster import ClusterKey, Nodes, checked_cluster, cluster_key
from airflow_vanir.core.decision import Decision, Phase
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.stage import Stage

BINS = 10
MAX_SECONDS = 366 * 24 * 3600


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    OUT_OF_MEMORY = "out_of_memory"
    TIMED_OUT = "timed_out"
    FAILED = "failed"  # cause unknown
    APPLICATION_ERROR = "application_error"
    INTERRUPTED = "interrupted"
    LAUNCH_FAILED = "launch_failed"

    @property
    def too_small(self) -> bool:
        return self in (Outcome.OUT_OF_MEMORY, Outcome.TIMED_OUT)


_OUTCOMES = tuple(Outcome)  # quicker to go through than the enum


@dataclass(frozen=True)
class Usage:
    """A tier's mean CPU and memory use, as shares of 1.

    Each histogram counts samples in ten bins of use, from 0–10% up to 90–100%.
    """

    cpu: float | None = None
    memory: float | None = None
    cpu_histogram: tuple[float, ...] | None = None
    memory_histogram: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("cpu", "memory"):
            if (share := getattr(self, name)) is not None:
                checks.assign(self, **{name: checks.number(name, share, 0, 1)})
        for name in ("cpu_histogram", "memory_histogram"):
            if (bins := getattr(self, name)) is not None:
                if not hasattr(bins, "__len__") or len(bins) != BINS:
                    raise SettingError.of(name, bins, f"give {BINS} counts, or use Usage.from_samples")
                checks.assign(self, **{name: checks.numbers(name, bins)})

    @classmethod
    def from_samples(cls, cpu: Sequence[float] = (), memory: Sequence[float] = ()) -> "Usage":
        """From readings taken on all the tier's nodes, as shares of 1."""
        (cpu_mean, cpu_bins), (memory_mean, memory_bins) = _digest("cpu", cpu), _digest("memory", memory)
        return cls(cpu_mean, memory_mean, cpu_bins, memory_bins)


def _digest(name: str, samples: object) -> tuple[float | None, tuple[float, ...] | None]:
    if not isinstance(samples, Iterable):
        raise SettingError.of(name, samples, "give a list of readings, or leave it out")
    shares = [checks.number(name, sample, 0, 1) for sample in samples]
    bins = [0.0] * BINS
    for share in shares:
        bins[min(int(share * BINS), BINS - 1)] += 1
    return (fmean(shares), tuple(bins)) if shares else (None, None)


@dataclass(frozen=True, kw_only=True)
class Report:
    """The measurements of one run.

    :param seconds: from launch to the job's end, so it includes ``startup_seconds``.
    :param cost_usd: the bill, where it is known. Otherwise it is worked out from the prices.
    :param cluster: what really launched, where that differs from the decision.
    :param detail: a line for people about the outcome. It is stored, so it must hold no secret.
    """

    outcome: Outcome
    seconds: float = 0.0
    usage: Mapping[str, Usage] = field(default_factory=dict)
    cost_usd: float | None = None
    startup_seconds: float = 0.0
    cluster: dict[str, Nodes] | None = None
    input_bytes: int | None = None
    stages: tuple[Stage, ...] = ()
    detail: str = ""
    simulated: bool = False

    def __post_init__(self) -> None:
        outcome = checks.one_of("outcome", self.outcome, _OUTCOMES)
        seconds = checks.number("seconds", self.seconds, 0, MAX_SECONDS)
        if outcome is Outcome.SUCCEEDED and not seconds:
            raise SettingError.of("seconds", self.seconds, "give the time that the run took, above 0")
        usage = self.usage or {}
        if isinstance(usage, Mapping):
            usage = {tier: used for tier, used in usage.items() if used is not None}
        stages = self.stages or ()
        if not isinstance(stages, Sequence) or not all(isinstance(stage, Stage) for stage in stages):
            raise SettingError.of("stages", stages, "give a list of Stage(tasks=…, task_seconds=…)")
        checks.assign(
            self,
            outcome=outcome,
            seconds=seconds,
            usage=checks.by_name("usage", usage, Usage, "{'spark': Usage(cpu=0.5, memory=0.7)}"),
            startup_seconds=checks.number("startup_seconds", self.startup_seconds, 0, seconds),
            stages=tuple(stages),
            detail=checks.line(self.detail),
            simulated=bool(self.simulated),
        )
        if self.cost_usd is not None:
            checks.assign(self, cost_usd=checks.number("cost_usd", self.cost_usd))
        if self.input_bytes is not None:
            checks.assign(self, input_bytes=checks.whole("input_bytes", self.input_bytes))
        if self.cluster is not None:
            checks.assign(self, cluster=checked_cluster("cluster", self.cluster))


@dataclass(frozen=True, kw_only=True)
class Run(Report):
    """A report beside the decision that led to it, with the cluster, cost and input size filled in."""

    decision: Decision
    reported_at: datetime
    cluster: dict[str, Nodes] = field()
    cost_usd: float = field()

    def __post_init__(self) -> None:
        """Its parts were checked as a Report."""

    @property
    def run_id(self) -> str:
        return self.decision.run_id

    @property
    def attempt(self) -> int:
        return self.decision.attempt

    @property
    def phase(self) -> Phase:
        return self.decision.phase

    @cached_property
    def cluster_key(self) -> ClusterKey:
        return cluster_key(self.cluster)

    @cached_property
    def succeeded(self) -> bool:
        return self.outcome is Outcome.SUCCEEDED

    def failed_for_size(self, worked: Container[ClusterKey]) -> bool:
        """Whether its cluster's size may be to blame, given the clusters on which the job has succeeded."""
        return self.outcome.too_small or (self.outcome is Outcome.FAILED and self.cluster_key not in worked)
