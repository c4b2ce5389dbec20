"""Tunes a controller's parameters for each weight vector, with an evolution strategy."""

import numpy as np
from scipy.stats import qmc

COVARIANCE_LEARNING_RATE = 0.3


def search_parameters(evaluate, bounds, weights, seed=0):
    """Return the best parameters found for each row of `weights`, and their utilities.

    `evaluate` maps rows of parameters to rows of mean totals. Totals do not depend on the weights,
    so every weight vector selects from the candidates of all of them. The effort grows with the
    number of parameters whose `bounds` differ.
    """
    rng = np.random.default_rng(seed)
    low, high = np.array(bounds, float)
    size, free_count = len(low), np.count_nonzero(high > low)
    population_size, generation_count = 4 + 2 * free_count, 4 + 3 * free_count
    ranks = np.arange(1, population_size // 2 + 1)
    rank_weights = np.log(len(ranks) + 0.5) - np.log(ranks)
    rank_weights /= rank_weights.sum()

    points = np.vstack([np.zeros(size), np.ones(size), qmc.Sobol(size, seed=seed).random(128)])
    points *= high > low
    utilities = weights @ evaluate(low + points * (high - low)).T
    means = points[utilities.argmax(1)]
    # The spacing of the initial points, which is small in few dimensions.
    initial_deviation = min(0.25, len(points) ** (-1 / free_count))
    covariances = np.tile(initial_deviation**2 * np.eye(size), (len(weights), 1, 1))
    for _ in range(generation_count):
        noise = rng.standard_normal((len(weights), population_size, size))
        factors = np.linalg.cholesky(covariances + 1e-12 * np.eye(size))
        candidates = (means[:, None] + noise @ factors.mT).clip(0, high > low).reshape(-1, size)
        points = np.vstack([points, candidates])
        utilities = np.hstack([utilities, weights @ evaluate(low + candidates * (high - low)).T])
        # Deviations from the previous mean keep the variance large in the direction of progress.
        deviations = points[np.argsort(-utilities, axis=1)[:, : len(ranks)]] - means[:, None]
        elite_covariances = (rank_weights * deviations.mT) @ deviations
        covariances += COVARIANCE_LEARNING_RATE * (elite_covariances - covariances)
        means = means + rank_weights @ deviations
    return low + points[utilities.argmax(1)] * (high - low), utilities.max(1)
