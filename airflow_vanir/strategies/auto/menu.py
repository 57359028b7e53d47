"""The nodes on offer for each tier tonight. A cluster is one row from each tier's menu."""

from collections.abc import Iterable, Sequence

import numpy as np

from airflow_vanir.core.cluster import Cluster, Nodes, cluster_key
from airflow_vanir.core.space import Space, TierSpace, allows
from airflow_vanir.models.scaling import Array
from airflow_vanir.strategies.auto.points import CORES, describe_nodes

STRIDE = 8  # no tier grows or shrinks by more than this many times beyond the sizes that it has had
MAX_COUNTS = 64  # for one type; a longer run of counts is thinned evenly in log count


class Menu:
    def __init__(self, space: Space, known: Iterable[Cluster], growth: float) -> None:
        """Those of ``known`` that ``space`` allows are kept, as ``keys`` and as rows. ``growth`` is tonight's
        input over the usual one."""
        kept = {cluster_key(cluster): cluster for cluster in known if allows(space, cluster)}
        self.keys = list(kept)
        self._tiers = {n: _TierMenu(tier, [c[n] for c in kept.values()], growth) for n, tier in space.items()}
        self.lengths = np.array([len(tier.counts) for tier in self._tiers.values()])
        self.known = np.array([tier.known for tier in self._tiers.values()]).T

    def describe(self, rows: Array) -> Array:
        return np.stack(
            [tier.columns[row] for tier, row in zip(self._tiers.values(), rows.T, strict=True)], 1
        )

    def cluster(self, rows: Array) -> dict[str, Nodes]:
        return {name: tier.nodes(row) for (name, tier), row in zip(self._tiers.items(), rows, strict=True)}

    def breed(self, parents: Array, count: int, leap: float, rng: np.random.Generator) -> Array:
        """Each child takes its tiers from two parents. A tier then stays, moves to a nearby count, or with
        chance ``leap`` goes to any type at a similar size."""
        tiers = len(self.lengths)
        pairs = rng.integers(len(parents), size=(2, count, 1))
        children = parents[np.where(rng.random((count, tiers)) < 0.5, *pairs), np.arange(tiers)]
        near = (children + rng.choice([-4, -2, -1, -1, 1, 1, 2, 4], children.shape)).clip(0, self.lengths - 1)
        far = np.array(
            [t.leap(rows, rng) for t, rows in zip(self._tiers.values(), children.T, strict=True)]
        ).T
        luck = (
            rng.random(children.shape) * (tiers / 3) ** 0.8
        )  # a lone tier mostly moves, and of many most stay
        return np.where(luck < leap, far, np.where(luck < leap + 0.3, near, children))

    def resize(self, row: Array, steps: Array) -> Array:
        """The cluster on the same types, with its tiers' log sizes changed by each row of ``steps``."""
        tiers = zip(self._tiers.values(), row, steps.T, strict=True)
        return np.array(
            [tier.near(tier.which[at], tier.columns[at, CORES] + step) for tier, at, step in tiers]
        ).T


class _TierMenu:
    """Rows are in order of type and then count. The ``known`` nodes are always among them."""

    def __init__(self, tier: TierSpace, known: Sequence[Nodes], growth: float) -> None:
        self._machines = list(tier.types.values())
        fewest = min(nodes.vcpus for nodes in known) * min(growth, 1) / STRIDE
        most = max(nodes.vcpus for nodes in known) * max(growth, 1) * STRIDE
        counts = {
            name: _thinned(tier.between(name, fewest / machine.vcpus, most / machine.vcpus))
            for name, machine in tier.types.items()
        }
        for nodes in known:
            if nodes.count not in counts[nodes.instance_type]:
                counts[nodes.instance_type] = sorted([*counts[nodes.instance_type], nodes.count])
        lengths = [len(c) for c in counts.values()]
        starts = dict(zip(counts, np.cumsum([0, *lengths]), strict=False))
        self.known = [starts[n.instance_type] + counts[n.instance_type].index(n.count) for n in known]
        self.which = np.repeat(np.arange(len(counts)), lengths)
        self.counts = np.array([count for of_type in counts.values() for count in of_type])
        self.columns = describe_nodes(self._machines, self.which, self.counts)
        # Each type's rows are lifted clear of the others', so that one search finds a size within a type.
        self._ladder = self.columns[:, CORES] + 1000 * self.which

    def nodes(self, row: int) -> Nodes:
        return Nodes(self._machines[self.which[row]], int(self.counts[row]))

    def leap(self, rows: Array, rng: np.random.Generator) -> Array:
        return self.near(
            rng.choice(self.which, len(rows)), self.columns[rows, CORES] + rng.normal(0, 0.6, len(rows))
        )

    def near(self, which: Array, cores: Array) -> Array:
        """The rows of these types that are nearest to these log cores."""
        return np.asarray(np.searchsorted((self._ladder[1:] + self._ladder[:-1]) / 2, cores + 1000 * which))


def _thinned(counts: Sequence[int]) -> Sequence[int]:
    if len(counts) <= MAX_COUNTS:
        return counts
    ratio = counts[-1] / counts[0]
    shares = (ratio ** (step / (MAX_COUNTS - 1)) - 1 for step in range(MAX_COUNTS))
    return sorted({counts[round(share / (ratio - 1) * (len(counts) - 1))] for share in shares})
