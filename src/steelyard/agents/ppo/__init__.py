"""Proximal policy optimization, conditioned on the objective weights."""
