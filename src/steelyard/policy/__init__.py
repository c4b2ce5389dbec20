"""Trained policies: acting, input validation and serialization."""
