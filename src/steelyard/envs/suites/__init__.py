"""Adapts the environments of other JAX libraries by their methods, without importing them."""
