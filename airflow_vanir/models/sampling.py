"""Drawing from a posterior with a population of particles."""

from collections.abc import Callable

import numpy as np

from airflow_vanir.models.scaling import Array

HEALTHY = 0.35  # the effective number of particles that a step must leave, as a share of those wanted
MOVES = 2
STEPS = 0.6 ** np.arange(16)  # the shares of the remaining likelihood that a step may take in


def posterior(
    log_likelihood: Callable[[Array], Array], prior: Array, count: int, steps: int, rng: np.random.Generator
) -> Array:
    """``count`` draws from the unit cube in proportion to the likelihood. ``prior`` holds uniform
    draws, one to a column.

    This is sequential Monte Carlo. Where plain weighting would leave few particles, the likelihood is brought
    in over up to ``steps`` steps. After each the particles are resampled, and then moved along the
    differences between them (differential evolution), so that they follow narrow ridges.
    """
    draws, fit, remaining = prior, log_likelihood(prior), 1.0
    for left in reversed(range(steps)):
        weights = np.exp(np.maximum(remaining * STEPS[:, None] * (fit - fit.max()), -50))
        healthy = weights.sum(1) ** 2 / (weights**2).sum(1) >= HEALTHY * count
        step = int(np.append(healthy[:-1], True).argmax()) if left else 0
        kept = _resample(weights[step], count, rng)
        draws, fit, remaining = draws.take(kept, 1), fit[kept], remaining * (1 - STEPS[step])
        for _ in range(0 if healthy[0] else MOVES):
            reach = 10 ** rng.uniform(-1, 0.1, count).astype(np.float32) * (
                rng.random(draws.shape, np.float32) < 0.35
            )
            apart = draws.take(rng.permutation(count), 1) - draws.take(rng.permutation(count), 1)
            moved = np.abs(1 - np.abs(1 - np.abs(draws + reach * apart)))  # off the walls
            moved_fit = log_likelihood(moved)
            accept = np.log(rng.random(count)) < (1 - remaining) * (moved_fit - fit)
            draws, fit = np.where(accept, moved, draws), np.where(accept, moved_fit, fit)
        if not remaining:
            break
    return draws


def _resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` places in proportion to their weights, evenly spread, in random order."""
    cumulative = np.cumsum(weights)
    return rng.permutation(np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1]))
