"""What one run on a cluster would teach."""

import numpy as np

from airflow_vanir.models.scaling import Array

# The results that tonight might bring, as quantiles, and the chance that each stands for.
RESULTS = np.array([0.02, 0.07, 0.15, 0.27, 0.42, 0.58, 0.73, 0.85, 0.93, 0.98])
CHANCES = np.array([0.04, 0.06, 0.10, 0.14, 0.16, 0.16, 0.14, 0.10, 0.06, 0.04])
LEAST_BLUR = 0.03  # in log time. Any sharper, and too few draws would match a result


def knowledge_gradient(draws: Array, nightly: Array, noise: float, rng: np.random.Generator) -> Array:
    """For each cluster, how much one run on it would lower the expected loss of the best choice after it.

    ``draws`` of log times and ``nightly`` losses have a column for each cluster. This values what a run says
    about other clusters too, so it finds worth in a safe step towards a risky prize, and in measuring the
    baseline again.
    """
    results = np.sort(draws + noise * rng.standard_normal((len(draws), 1), np.float32), axis=0)
    results, truths = (
        np.ascontiguousarray(x.T / (max(noise, LEAST_BLUR) * 2**0.5))
        for x in (results[(RESULTS * len(draws)).astype(int)], draws)
    )
    weights = (results[:, :, None] - truths[:, None, :]).reshape(-1, len(draws))
    weights *= -weights
    np.exp(weights.clip(-30, out=weights), out=weights)
    sums = weights @ np.column_stack([nightly, np.ones(len(draws))]).astype(np.float32)
    after = (sums[:, :-1] / sums[:, -1:]).reshape(*results.shape, -1)  # tried × result × chosen next
    return np.asarray((after[:, :, nightly.mean(0).argmin()] - after.min(2)) @ CHANCES)
