import jax
import numpy as np
import pytest

from steelyard.jax_utils.linalg import dot


@pytest.mark.parametrize(("backend", "requests_precision"), [("gpu", True), ("cpu", False)])
def test_dot_requests_full_precision_only_on_a_gpu(monkeypatch, backend, requests_precision):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    product = jax.jit(lambda x: dot(np.eye(64, dtype=np.float32), x))
    vector = np.full(64, 1 + 2**-20, np.float32)

    assert ("HIGHEST" in product.lower(vector).as_text()) == requests_precision
    np.testing.assert_array_equal(product(vector), vector)
