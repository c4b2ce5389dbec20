"""Checks that an environment is suitable for training."""
