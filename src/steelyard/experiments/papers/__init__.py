"""Reproductions of published experiments, with their tables and figures."""
