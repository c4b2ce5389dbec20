"""Converts observations, actions, masks and rewards between environments and agents."""
