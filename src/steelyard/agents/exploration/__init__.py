"""Exploration with discrete actions: epsilon-greedy, archive replay and their schedules."""
