"""Preprocessing and normalization of observations and returns."""
