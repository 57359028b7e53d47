"""Predicts a job's run time on any number of cores, from a few runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from airflow_vanir.core import checks
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.core.run import MAX_SECONDS
from airflow_vanir.core.stage import Stage
from airflow_vanir.models.sampling import posterior
from airflow_vanir.models.scaling import Array, Clues, Curves, Sizes
from airflow_vanir.models.tasks import Staged, Tasks

PARTICLES = 600
STEPS = 14
MAX_SIZES = 48  # more core counts than this are merged with their neighbours
MAX_CORES = 10**9
SCATTER = (0.003, 0.2)  # how far a run may typically lie from its job's curve, in log time
TAILS = 1.5  # Student's degrees of freedom: real runs have stragglers
TRUST = 1.5  # a run this far in log cores from the largest counts as twice as noisy
NEAR = 0.15  # the runs within about this log distance of a size correct the curve there
WANDER = (0.015, 2.5)  # how far a job strays over one unit of log cores with no runs: fixed, and in scatters
PLAIN_SHARE = 0.85  # of particles follow a plain law
AMDAHL_SHARE = 0.2  # of those follow Amdahl's
MAX_SLOPE = 1.05  # of a plain law, in log time for log cores
FLOOR = 0.02  # no number of cores takes a power law below this share of the largest run's time
CONTENTION_POWER = 3  # tasks slow down with this power of the cores, for up to twice the largest size
SPILLING = 1.15  # a small run whose tasks took this many times the least was spilling


@dataclass(frozen=True)
class _Runs:
    """The runs by core count, ascending. All is in logs, and ``cores`` is relative to the largest."""

    cores: Array
    seconds: Array
    work: Array | None  # the seconds spent in tasks
    spread: float  # of single runs around their size's median


class RuntimeModel:
    """A robust Bayesian fit of the scaling curves that the ``auto`` strategy also uses.

    A real job follows no one curve over all sizes, so the largest runs are trusted most, and a prediction is
    corrected by the runs nearest to it. Stages, where given, show how many cores the tasks can fill, and
    how the work itself swells with spill and contention.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = checks.whole("seed", seed)
        self._runs: _Runs | None = None

    def fit(
        self,
        cores: Iterable[float],
        seconds: Iterable[float],
        stages: Iterable[Sequence[Stage]] | None = None,
    ) -> "RuntimeModel":
        """Takes one entry for each run. One run is enough, and sizes may repeat."""
        counts, times = _numbers("cores", cores, MAX_CORES), _numbers("seconds", seconds, MAX_SECONDS)
        if not len(counts) or len(times) != len(counts):
            raise SettingError.of("seconds", seconds, "give one for each of the cores, and at least one")
        staged = [
            Staged(*run) for run in zip(counts, times, _checked_stages(stages, len(counts)), strict=True)
        ]
        work, largest = np.array([run.work for run in staged]), staged[int(counts.argmax())]
        self._reference = largest.cores
        self._clues = Clues(np.full(1, np.nan), np.full(1, np.nan), Tasks.of(largest, staged))
        self._runs = runs = _by_size(counts / largest.cores, times, work if work.all() else None)
        sizes, distrust = self._sizes(runs, runs.cores), (1 + (runs.cores / TRUST) ** 2).astype(np.float32)

        def log_likelihood(draws: Array) -> Array:
            return _robust_fit(runs.seconds - self._on_curves(runs, draws, sizes), _scatter(draws), distrust)

        rng = np.random.default_rng(self.seed)
        self._draws = posterior(
            log_likelihood,
            rng.random((3 + Curves.dimensions(1), 20 * PARTICLES), np.float32),
            PARTICLES,
            STEPS,
            rng,
        )
        self._luck, self._wander = rng.standard_t(TAILS, (2, PARTICLES, 1))
        return self

    def predict(self, cores: Iterable[float]) -> Array:
        """The typical run time in seconds."""
        return np.asarray(np.exp(np.median(self._log_seconds(cores)[0], axis=0)), float)

    def predict_range(self, cores: Iterable[float]) -> tuple[Array, Array]:
        """The times between which nine runs in ten should fall."""
        typical, error = self._log_seconds(cores)
        low, high = np.exp(np.quantile(typical + error, [0.05, 0.95], axis=0))
        return low, high

    def _sizes(self, runs: _Runs, cores: Array) -> Sizes:
        usable = np.append(cores, 0)
        if self._clues.tasks:
            usable = self._clues.tasks.usable(usable + np.log(self._reference))
        if runs.work is not None:
            usable = usable - _log_work(runs.cores, runs.work, np.append(cores, 0))
        same = np.zeros(len(cores))
        return Sizes.of(cores[:, None], usable[:-1, None] - usable[-1], cores[:, None], same, same)

    def _on_curves(self, runs: _Runs, draws: Array, sizes: Sizes) -> Array:
        """A few noisy runs seem to show bends that aren't there. So most particles follow a plain law with
        one number, its slope: Amdahl's, or a power law."""
        curves = Curves.from_uniform(draws[3:], self._clues).log_seconds(sizes).T
        if self._clues.tasks and len(runs.cores) < 3:  # then the stages say more about the slope
            return curves
        law, slope, usable = draws[1, :, None], MAX_SLOPE * np.sqrt(draws[2, :, None]), sizes.usable[..., 0]
        amdahl = np.log1p(slope.clip(0, 1) * np.expm1(-usable))
        power = np.log(FLOOR + (1 - FLOOR) * np.exp(-slope * usable))
        # Work that was measured already holds the losses that a power law stands for.
        plain = np.where((law < PLAIN_SHARE * AMDAHL_SHARE) | (runs.work is not None), amdahl, power)
        return np.where(law < PLAIN_SHARE, plain.astype(np.float32), curves)

    def _log_seconds(self, cores: Iterable[float]) -> tuple[Array, Array]:
        """Each particle's typical time (rows) at each size (columns), and a draw of one run's error."""
        if (runs := self._runs) is None:
            raise VanirError("the model has no runs yet: call fit first")
        wanted, where = np.unique(
            np.log(_numbers("cores", cores, MAX_CORES) / self._reference), return_inverse=True
        )
        residuals = runs.seconds - self._on_curves(runs, self._draws, self._sizes(runs, runs.cores))
        scatter = _scatter(self._draws)
        # A running median drops a lone straggler, and keeps a steady climb such as a cliff.
        padded = np.hstack([residuals[:, :1], residuals, _level_of_largest(residuals)])
        centres = np.median([padded[:, :-2], residuals, padded[:, 2:]], axis=0)
        distrusts = 1 + ((runs.cores[:, None] - runs.cores) / NEAR) ** 2
        levels = np.hstack([_level(residuals, centres[:, [i]], scatter * d) for i, d in enumerate(distrusts)])
        blend = np.array([np.interp(wanted, runs.cores, row) for row in np.eye(len(runs.cores))])
        gap = np.abs(wanted[:, None] - runs.cores).min(1, initial=np.inf)
        error = (
            np.maximum(scatter, runs.spread) * self._luck
            + (WANDER[0] + WANDER[1] * scatter) * np.sqrt(gap) * self._wander
        )
        typical = self._on_curves(runs, self._draws, self._sizes(runs, wanted)) + levels @ blend
        return typical[:, where], error[:, where]


def _scatter(draws: Array) -> Array:
    return np.asarray(SCATTER[0] * (SCATTER[1] / SCATTER[0]) ** draws[0, :, None], np.float32)


def _log_work(cores: Array, work: Array, wanted: Array) -> Array:
    """The seconds spent in tasks: as measured between the runs, and swelling with contention past them."""
    size, seconds = np.exp(cores), np.exp(work - work.min())
    fits = (np.arange(len(work)) >= work.argmin()) | (seconds < SPILLING)
    swelling = 0.0
    if fits.sum() >= 3:
        slope, level = np.polyfit(size[fits] ** CONTENTION_POWER, seconds[fits], 1)
        swelling = max(slope, 0) / (level + slope)
    beyond = np.exp(wanted.clip(0, np.log(2))) ** CONTENTION_POWER - 1
    return np.asarray(np.interp(wanted, cores, work) + np.log1p(min(swelling, 1) * beyond))


def _level_of_largest(residuals: Array) -> Array:
    """Stragglers are slow, so the largest run is doubted only if it is slower than its neighbours suggest."""
    return np.asarray(np.minimum(residuals[:, -1:], np.median(residuals[:, -3:], axis=1, keepdims=True)))


def _level(residuals: Array, centre: Array, spread: Array) -> Array:
    """For each particle, the offset that suits the runs near ``centre``, giving little weight to outliers."""
    weights = 1 / (TAILS * spread**2 + (residuals - centre) ** 2) ** 2 * spread**2
    return np.asarray((weights * residuals).sum(1, keepdims=True) / weights.sum(1, keepdims=True))


def _robust_fit(residuals: Array, scatter: Array, distrust: Array) -> Array:
    spread = scatter * distrust
    errors = (residuals - _level(residuals, _level_of_largest(residuals), spread)) / spread
    freedom = residuals.shape[1] - 1  # one went into the level
    return np.asarray(-(TAILS + 1) / 2 * np.log1p(errors**2 / TAILS).sum(1) - freedom * np.log(scatter[:, 0]))


def _by_size(cores: Array, seconds: Array, work: Array | None) -> _Runs:
    cores, seconds = np.log(cores), np.log(seconds)
    distinct, size = np.unique(cores, return_inverse=True)
    size = size * min(len(distinct), MAX_SIZES) // len(distinct)

    def medians(values: Array) -> Array:
        return np.array([np.median(values[size == s]) for s in range(size.max() + 1)], np.float32)

    repeats = np.abs(seconds - medians(seconds)[size])[np.bincount(size)[size] > 1]
    spread = float(np.quantile(repeats, 0.9)) / 2 if len(repeats) else 0.0
    return _Runs(medians(cores), medians(seconds), None if work is None else medians(np.log(work)), spread)


def _numbers(setting: str, values: object, most: float) -> Array:
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise SettingError.of(setting, values, "give a list of numbers")
    return np.array([checks.number(setting, value, 1e-6, most) for value in values], float)


def _checked_stages(stages: Iterable[Sequence[Stage]] | None, runs: int) -> list[Sequence[Stage]]:
    given = [()] * runs if stages is None else stages if isinstance(stages, Iterable) else []
    staged = [run or () for run in given]
    lists = all(isinstance(run, Sequence) and all(isinstance(s, Stage) for s in run) for run in staged)
    if len(staged) != runs or not lists:
        raise SettingError.of("stages", stages, f"give a list of Stage for each of the {runs} runs")
    return list(staged)
