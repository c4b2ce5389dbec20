"""Pareto fronts: geometry, quality indicators, plotting and selection."""
