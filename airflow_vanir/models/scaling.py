"""How a job's run time may change with its cores, memory and input: a population of plausible curves.

Everything is relative to one reference run, and sizes are natural logarithms of the ratio to it. A curve is

    time^bend = serial + Σ parallel · (input · strain / cores)^bend + Σ overhead · cores^(rise · bend)

with one term of each sum for each pool of machines. At ``bend`` 1 this is Amdahl's law with a cost of
coordination; at a higher one the largest term hides the others, as when work overlaps. ``strain`` is the
extra work that lack of memory causes: a cliff where the total stops holding the data, and a steady pressure
as each core gets less. Where that work is waiting on disks, it slows the other terms too.

Arrays hold 32-bit floats, with the curves on their last axis. Each of the two about halves the time taken.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from airflow_vanir.models.tasks import Tasks

Array: TypeAlias = NDArray[Any]

# The share of jobs with a memory cliff within reach, by CPU use. A job that spills is busy with it.
CLIFF_SHARE = {0.55: 0.3, 0.88: 0.7}
CLIFF_BELOW = (
    0.5,
    1.2,
)  # the log ratio below the reference's memory that is within reach: if full, or unknown
CLIFF_NEAR_USE = (-0.5, 0.5)  # with memory to spare, the log ratio to what was used
CLIFF_DEPTH = (1.1, 7.0)  # the work that it adds, as a multiple of the rest
CLIFF_WIDTH = (0.04, 1.0)
# Of a node's memory, the share that a full heap takes. It differs with the node's size and the settings.
FULL_MEMORY = (0.55, 0.72)
PRESSURE_SHARE = 0.21  # of jobs slow down with less memory for each core
MAX_PRESSURE = 0.6
STRAIN_SHOWS = {0.2: 0.3, 0.8: 0.9}  # by CPU use, how often strain shows in it. An idle job waits on disks
# Quantiles of the CPU use that a working core shows. It is low where the work waits on disks or the network.
BUSY_CORE = {0.0: 0.03, 0.07: 0.38, 0.25: 0.62, 0.6: 0.82, 1.0: 0.95}
ANY_JOB = {0.0: 0.02, 0.2: 0.24, 0.65: 0.72, 1.0: 0.95}  # and of a job's CPU use, where it is not known
MAX_BEND = 1.7
LEAST_SERIAL = (0.02, 0.2)  # what even a fully busy job spends outside its parallel work
OVERHEAD_SKEW = 3.0  # the higher, the fewer jobs slow down as their cluster grows
RISE = (0.4, 1.0)
MAX_NODE_GAIN = 0.4


class Sizes(NamedTuple):
    """Clusters to predict. The first three fields are pool × cluster × 1, and the others cluster × 1."""

    cores: Array
    usable: Array  # the cores that the job's tasks can fill
    memory: Array
    node: Array  # the cores of one node
    data: Array  # the input

    @classmethod
    def of(cls, *fields: Array) -> "Sizes":
        """From arrays with a row for each cluster."""
        return cls(*(np.ascontiguousarray(field.T[..., None], np.float32) for field in fields))


@dataclass(frozen=True)
class Clues:
    """What the reference run showed. ``cpu`` and ``memory`` are shares for each pool, NaN where unknown."""

    cpu: Array
    memory: Array
    tasks: Tasks | None = None
    most_memory: float = 1.5  # the log of the most that is on offer

    @property
    def spilled(self) -> bool:
        return self.tasks is not None and self.tasks.spilled


class Curves(NamedTuple):
    """The first four fields have a number for each curve, and the others are pool × 1 × curve."""

    bend: Array
    serial: Array
    serial_growth: Array  # the power of the input size that the serial part grows with
    node_gain: Array  # the power of the node size that the serial part and the overhead shrink with
    parallel: Array
    overhead: Array
    rise: Array
    pressure: Array  # the power of the memory for each core that the work shrinks with
    strain_shows: Array  # 1 where the extra work shows as CPU use, and 0 where it waits on disks
    cliff_at: Array
    cliff_depth: Array
    cliff_width: Array  # the share of ``cliff_at`` that memory must fall short by, to pay the full depth

    @staticmethod
    def dimensions(pools: int) -> int:
        return 4 + 11 * pools

    @classmethod
    def from_uniform(cls, draws: Array, clues: Clues) -> "Curves":
        """The prior: maps columns of ``dimensions`` numbers, uniform between 0 and 1, to curves."""
        pools, (bend, least, growth, node_gain) = len(clues.cpu), draws[:4]
        of_pools = draws[4:].reshape(11, pools, 1, -1)
        share, busy, overhead, rise, pressure, shows, has_cliff, full, at, depth, width = of_pools
        cpu = np.maximum(clues.cpu, 0.005, dtype=np.float32)[:, None, None]
        if np.isnan(cpu).any():
            cpu = np.where(np.isnan(cpu), _look_up(share, ANY_JOB) / pools, cpu)
        bend = (1.0 if clues.tasks else MAX_BEND) ** bend
        parallel = _parallel_share(clues, cpu, busy) ** bend
        rest = np.maximum(1 - parallel.sum((0, 1)), _log_uniform(least, *LEAST_SERIAL))
        total = parallel.sum((0, 1)) + rest
        overhead = rest * overhead**OVERHEAD_SKEW / pools
        cliff_chance = 0.9 if clues.spilled else _look_up(cpu.sum(0), CLIFF_SHARE)
        return cls(
            bend=bend,
            serial=(rest - overhead.sum((0, 1))) / total,
            serial_growth=growth,
            node_gain=MAX_NODE_GAIN * node_gain,
            parallel=parallel / total,
            overhead=overhead / total,
            rise=_uniform(rise, *RISE),
            pressure=MAX_PRESSURE * np.sqrt(np.maximum(1 - pressure / PRESSURE_SHARE, 0)),
            strain_shows=(shows < _look_up(cpu.sum(0), STRAIN_SHOWS)).astype(np.float32),
            cliff_at=_cliff_at(clues, _uniform(full, *FULL_MEMORY), at),
            cliff_depth=(has_cliff < cliff_chance) * _log_uniform(depth, *CLIFF_DEPTH),
            cliff_width=_log_uniform(width, *CLIFF_WIDTH),
        )

    def first(self, count: int) -> "Curves":
        return Curves(*(field[..., :count] for field in self))

    def spilling(self, memory: Array | float) -> Array:
        """How far down its cliff each curve is, from 0 to 1, at each memory for one unit of input."""
        short = (1 - np.exp(memory, dtype=np.float32) * np.exp(-self.cliff_at)) / self.cliff_width
        return np.asarray(short.clip(0, 1))

    def log_strain(self, sizes: Sizes) -> Array:
        """Pool × cluster × curve."""
        before, after = (1 + self.cliff_depth * self.spilling(m) for m in (0.0, sizes.memory - sizes.data))
        return np.asarray(np.log(after / before) - self.pressure * (sizes.memory - sizes.cores))

    def log_seconds(self, sizes: Sizes, log_strain: Array | None = None) -> Array:
        """Cluster × curve. Passing ``log_strain`` saves working it out again."""
        strain = self.log_strain(sizes) if log_strain is None else log_strain
        parallel = (self.parallel * np.exp(self.bend * (strain + (sizes.data - sizes.usable)))).sum(0)
        waiting = self.serial + (self.overhead * np.exp(self.bend * self.rise * sizes.cores)).sum(0)
        on_disks = (strain * ((1 - self.strain_shows) / len(strain))).sum(0)
        waiting *= np.exp(
            self.bend * (self.serial_growth * sizes.data - self.node_gain * sizes.node + on_disks)
        )
        return np.asarray(np.log(parallel + waiting) / self.bend)


def _uniform(draws: Array, low: Array | float, high: float) -> Array:
    return np.asarray(low + draws * (high - low))


def _log_uniform(draws: Array, low: float, high: float) -> Array:
    return np.asarray(low * np.exp(math.log(high / low) * draws))


def _look_up(x: Array, table: dict[float, float]) -> Array:
    return np.asarray(np.interp(x, list(table), list(table.values())), np.float32)


def _parallel_share(clues: Clues, cpu: Array, busy: Array) -> Array:
    """The share of the run that each pool spends on parallel work: its CPU use, over that of a busy core."""
    if clues.tasks:
        return np.asarray(clues.tasks.share / (1 - 0.6 * busy**2.5))  # some of a task's cost is outside it
    return np.asarray(cpu / _look_up(busy, BUSY_CORE))


def _cliff_at(clues: Clues, full: Array, draws: Array) -> Array:
    """With memory to spare, a cliff lies near what was used. With none, it lies above or just below."""
    if clues.spilled:
        return _uniform(draws, 0.0, clues.most_memory)
    used = clues.memory.astype(np.float32)[:, None, None]
    lowest = -np.where(np.isnan(used), *CLIFF_BELOW[::-1]).astype(np.float32)
    near_use = np.log(np.maximum(used, 0.02) / FULL_MEMORY[1]) + _uniform(draws, *CLIFF_NEAR_USE)
    return np.where(used < full, near_use, _uniform(draws, lowest, clues.most_memory))
