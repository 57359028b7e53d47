"""What the runs so far say about every cluster's log time: one of many scaling curves, plus quirks."""

import numpy as np

from airflow_vanir.core.space import Space
from airflow_vanir.models.sampling import posterior
from airflow_vanir.models.scaling import Array, Curves
from airflow_vanir.strategies.auto.evidence import Evidence
from airflow_vanir.strategies.auto.frame import Frame
from airflow_vanir.strategies.auto.points import Points
from airflow_vanir.strategies.auto.quirks import Quirks, Traits
from airflow_vanir.strategies.auto.samples import Samples

CURVES = (768, 2560)  # in the prior: as many as WORK allows, since few samples leave more to the curves
WORK = 40_000  # in curves × pools × samples
DRAWS = 320
STEPS = 2
MOST_TOGETHER = 32


class Belief:
    """``DRAWS`` equally likely accounts of the job."""

    def __init__(self, samples: Samples, space: Space, rng: np.random.Generator) -> None:
        self._frame = frame = Frame(samples, space)
        self._quirks = Quirks(frame)
        evidence = Evidence(samples, frame, self._quirks)
        half = rng.standard_normal((MOST_TOGETHER, DRAWS // 2), np.float32)
        self._normals = np.stack([half, -half], axis=2).reshape(-1, DRAWS)

        def log_likelihood(draws: Array) -> Array:
            return evidence.log_likelihood(Curves.from_uniform(draws, frame.clues))

        pools = len(frame.clues.cpu)
        count = np.clip(WORK // (pools * len(samples.points)), *CURVES)
        prior = rng.random((Curves.dimensions(pools), count), np.float32)
        self._curves = Curves.from_uniform(posterior(log_likelihood, prior, DRAWS, STEPS, rng), frame.clues)
        residuals = evidence.residuals(self._curves)
        self._scatter = evidence.scatter(residuals)
        self._readings, self._inverse = evidence.readings, np.linalg.inv(evidence.covariance(self._scatter))
        self._pulls = self._inverse @ residuals

    def draw_each(self, points: Points, draws: int, relative: bool) -> Array:
        """Draws (rows) of each cluster's typical log time, cheap for many clusters but not joint among them.
        With ``relative``, they are right as differences from the first cluster."""
        times, means, cross = self._means(points, draws)
        explained = cross @ self._inverse
        variance = self._quirks.within(times).at(self._scatter) - (explained * cross).sum(1)
        if relative:
            with_first = self._quirks.between(times, self._quirks.traits(points[:1])).at(self._scatter)[:, 0]
            variance += variance[0] - 2 * (with_first - explained @ cross[0])
        normals, spread = self._normals[0, :draws], np.sqrt(variance.clip(1e-9)).astype(np.float32)
        return np.asarray(means + np.outer(spread, normals / normals.std())).T

    def draw_together(self, points: Points) -> Array:
        """Joint draws (rows) of the typical log times of up to ``MOST_TOGETHER`` clusters."""
        times, means, cross = self._means(points, DRAWS)
        covariance = self._quirks.between(times, times).at(self._scatter) - cross @ self._inverse @ cross.T
        root = np.linalg.cholesky(covariance + 1e-6 * np.eye(len(points))).astype(np.float32)
        return np.asarray(means + root @ self._normals[: len(points)]).T

    def _means(self, points: Points, draws: int) -> tuple[Traits, Array, Array]:
        times = self._quirks.traits(points)
        cross = self._quirks.between(times, self._readings).at(self._scatter)
        on_curves = self._curves.first(draws).log_seconds(self._frame.sizes(points)) + self._frame.level(
            points
        )
        return times, on_curves + (cross @ self._pulls[:, :draws]).astype(np.float32), cross
