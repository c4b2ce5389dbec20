"""Measuring a policy on whole episodes."""
