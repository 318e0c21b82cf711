"""The Almost Stochastic Order test (del Barrio et al., 2018; Dror et al., 2019), as in section 6.4.6."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm


def almost_stochastic_order(
    better: Sequence[float], worse: Sequence[float], *, alpha: float = 0.05, resamples: int = 1000, seed: int = 0
) -> float:
    """ε_min, an upper bound at confidence 1 - `alpha` on the violation ratio. Below 0.5, `better` is the better."""
    rng = np.random.default_rng(seed)
    resampled = [rng.choice(np.sort(scores), (resamples, len(scores))) for scores in (better, worse)]
    margin = norm.ppf(1 - alpha) * violation_ratio(*resampled).std()
    return float(np.clip(violation_ratio(np.asarray(better), np.asarray(worse)) + margin, 0, 1))


def violation_ratio(better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """The share of the squared Wasserstein distance that lies where `worse` has the higher quantile; 0.5 if equal.

    Scores are along the last axis.
    """
    # Repeating each sample by the other's size puts both quantile functions on one grid, so the integral is exact.
    gap = np.sort(worse).repeat(better.shape[-1], -1) - np.sort(better).repeat(worse.shape[-1], -1)
    distance = np.square(gap).sum(-1)
    return np.divide(np.square(gap.clip(0)).sum(-1), distance, out=np.full(np.shape(distance), 0.5), where=distance > 0)
