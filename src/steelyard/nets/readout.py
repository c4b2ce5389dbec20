"""Linear readouts, fitted in one batch or recursively. Equation numbers are Oubbati et al.'s."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from steelyard.jax_utils.linalg import dot

_MAX_TRACE_GROWTH = 100.0
_RELATIVE_JITTER = 1e-6


class LeastSquares(NamedTuple):
    """Ridge regression (eq. 4), factorized once for any number of targets."""

    features: Array
    """(samples, features)"""
    eigenvectors: Array
    inverse_eigenvalues: Array
    """Of the regularized Gram matrix, `features.T @ features + ridge * I`."""

    @classmethod
    def factorize(cls, features: Array, ridge: float) -> LeastSquares:
        # Cholesky fails on a float32 Gram matrix whose rounding error exceeds `ridge`.
        eigenvalues, eigenvectors = jnp.linalg.eigh(dot(features.T, features))
        return cls(features, eigenvectors, 1 / (jnp.abs(eigenvalues) + ridge))

    def solve(self, targets: Array) -> Array:
        """Return the readout (features, outputs) for `targets` (samples, outputs)."""
        projections = dot(dot(targets.T, self.features), self.eigenvectors)
        return dot(projections * self.inverse_eigenvalues, self.eigenvectors.T).T


class RecursiveLeastSquares(NamedTuple):
    """Recursive least squares (eqs. 5–7) for several outputs with one covariance matrix P.

    P is `covariance - pending_factors.T @ pending_factors`. `update` reads the N × N matrix once
    and never writes it; `apply_pending_updates` applies a block of rank-one updates with one
    matrix product, and must be called at least once every `block_size` samples. `params` is exact
    after every sample.
    """

    params: Array
    """(outputs, features)"""
    covariance: Array
    pending_factors: Array
    """(block_size, features)"""
    pending_count: Array
    max_trace: Array

    @classmethod
    def create(
        cls, feature_count: int, output_size: int, ridge: float, block_size: int
    ) -> RecursiveLeastSquares:
        return cls(
            params=jnp.zeros((output_size, feature_count), jnp.float32),
            covariance=jnp.eye(feature_count, dtype=jnp.float32) / ridge,
            pending_factors=jnp.zeros((block_size, feature_count), jnp.float32),
            pending_count=jnp.int32(0),
            max_trace=jnp.float32(_MAX_TRACE_GROWTH * feature_count / ridge),
        )

    def update(self, features: Array, target: Array) -> RecursiveLeastSquares:
        """Add one sample. All-zero `features` leave `params` and P unchanged."""
        factors = self.pending_factors
        direction = dot(self.covariance, features) - dot(dot(factors, features), factors)
        variance = 1 + jnp.abs(dot(features, direction))
        error = target - dot(self.params, features)
        return self._replace(
            params=self.params + jnp.outer(error, direction / variance),
            pending_factors=factors.at[self.pending_count].set(direction / jnp.sqrt(variance)),
            pending_count=self.pending_count + 1,
        )

    def apply_pending_updates(self, forgetting: float = 1.0) -> RecursiveLeastSquares:
        """Write P to `covariance`, and discount all samples by `forgetting ** pending_count`.

        Forgetting inflates P without bound in directions that no sample excites, so the trace is
        limited to `max_trace`. A jitter just above float32's rounding keeps P positive definite.
        """
        size, factors = len(self.covariance), self.pending_factors
        trace = jnp.trace(self.covariance) - (factors**2).sum()
        scale = jnp.minimum(forgetting ** -self.pending_count.astype(float), self.max_trace / trace)
        jitter = _RELATIVE_JITTER * trace / size * jnp.eye(size)
        return self._replace(
            covariance=scale * (self.covariance - dot(factors.T, factors) + jitter),
            pending_factors=jnp.zeros_like(factors),
            pending_count=jnp.zeros_like(self.pending_count),
        )
