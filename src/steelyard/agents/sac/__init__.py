"""Soft actor-critic with a vector critic, conditioned on the weights."""
