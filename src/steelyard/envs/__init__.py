"""Loading, validating and vectorizing Gymnasium environments, and the built-in JAX ones."""
