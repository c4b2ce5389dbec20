"""Objective weights, and the schedules that change them during training."""
