"""Inspects, probes and steps a user's `gymnasium.vector.VectorEnv`."""
