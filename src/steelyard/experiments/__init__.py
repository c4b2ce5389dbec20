"""Comparisons of agents, and reproductions of published experiments."""
