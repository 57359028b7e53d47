"""What each cluster that has run is worth at tonight's input size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_vanir.core.cluster import Cluster, Nodes, cluster_key
from airflow_vanir.core.decision import Estimate, Option
from airflow_vanir.core.limits import median_seconds
from airflow_vanir.core.run import Run, Usage
from airflow_vanir.core.space import allows
from airflow_vanir.strategies.base import Context

HEADROOM = 2  # a tier is all but certain to hold a job with this many times the memory that it was using


@dataclass(frozen=True)
class Result:
    """A cluster's typical run. One whose last run failed is infinitely slow and dear."""

    cluster: dict[str, Nodes]
    seconds: float
    cost_usd: float
    value: float  # whichever of the two is the objective
    load: float  # how much of the tighter limit it uses
    usage: Mapping[str, Usage]
    measured: bool  # False where it is scaled from runs at other input sizes

    @property
    def worked(self) -> bool:
        return self.seconds < math.inf

    @property
    def valid(self) -> bool:
        return self.worked and self.load <= 1


def same_size(one: int | None, other: int | None, change: float) -> bool:
    """An unknown size is taken to be the same as any other."""
    return not one or not other or max(one, other) / min(one, other) < 1 + change - 1e-9


class Results:
    def __init__(self, context: Context) -> None:
        self.context = context
        judged = {key: self._judge(runs) for key, runs in context.by_cluster.items()}
        self._by_key = {key: result for key, result in judged.items() if result}
        self.all = list(self._by_key.values())
        # Where another cluster launched than was asked for, asking again would get no further.
        for run in context.runs:
            if run.cluster != run.decision.cluster and (launched := judged[run.cluster_key]):
                self._by_key.setdefault(cluster_key(run.decision.cluster), launched)

    def of(self, cluster: Cluster) -> Result | None:
        return self._by_key.get(cluster_key(cluster))

    @property
    def tested(self) -> list[Cluster]:
        """The clusters that have run at this input size, or have failed."""
        keys = (key for key, result in self._by_key.items() if result.measured or not result.worked)
        return [{tier: Nodes(instance_type, count) for tier, instance_type, count in key} for key in keys]

    @cached_property
    def ranked(self) -> list[Result]:
        """The allowed clusters that work: the valid ones from the best down, then the nearest misses."""
        usable = (r for r in self.all if r.worked and allows(self.context.space, r.cluster))
        return sorted(usable, key=lambda r: (max(r.load, 1), not r.measured, r.value))

    @property
    def best(self) -> Result | None:
        """The best valid cluster."""
        return self.ranked[0] if self.ranked and self.ranked[0].valid else None

    def too_slow(self, result: Result) -> bool:
        return not result.worked or result.seconds > (self.context.limits.seconds or math.inf)

    def option(self, cluster: Cluster, seconds: Estimate) -> Option:
        return Option(dict(cluster), seconds, seconds.times(self.context.job.cost_usd(cluster, 1)))

    def sure_to_finish(self, cluster: Cluster) -> bool:
        """Whether no tier has smaller nodes than have worked, or less memory than the job has needed."""
        return bool(self._least_memory) and all(
            cluster[tier].machine.memory_gib >= node and cluster[tier].memory_gib >= total
            for tier, (node, total) in self._least_memory.items()
        )

    @cached_property
    def _least_memory(self) -> dict[str, tuple[float, float]]:
        def needed(result: Result, tier: str) -> float:
            used = result.usage.get(tier, Usage()).memory if result.measured else None
            return result.cluster[tier].memory_gib * min(1, HEADROOM * (used or 1))

        worked = [result for result in self.all if result.worked]
        worked = [result for result in worked if result.measured] or [r for r in worked if r is self.best]
        return {
            tier: (
                min(result.cluster[tier].machine.memory_gib for result in worked),
                min(needed(result, tier) for result in worked),
            )
            for tier in (self.context.space if worked else ())
        }

    def _judge(self, runs: Sequence[Run]) -> Result | None:
        job, size = self.context.job, self.context.input_bytes
        near = [run for run in runs if same_size(run.input_bytes, size, job.paper.input_change)]
        # A failure on a larger input says nothing about a smaller one.
        runs = near or [run for run in runs if run.succeeded or (run.input_bytes or 0) < (size or 0)]
        if not runs:
            return None
        last = runs[-1]
        seconds = median_seconds(runs, size, self.context.growth) if last.succeeded else math.inf
        cost = job.cost_usd(last.cluster, seconds)
        load = self.context.limits.load(seconds, cost) if last.succeeded else math.inf
        value = cost if job.objective == "cost" else seconds
        return Result(last.cluster, seconds, cost, value, load, last.usage, bool(near))
