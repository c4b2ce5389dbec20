"""Reservoir computing for adaptive dynamic programming (Oubbati, Oess, Fischer and Palm)."""

from steelyard.agents.rc_adp.config import RCADP

__all__ = ["RCADP"]
